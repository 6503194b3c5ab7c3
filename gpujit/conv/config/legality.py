"""The rules that a tiling must keep for its kernel to be right, whoever chose it.

oneDNN checks its own tilings in `conv_blocking_checker_t` (conv/jit/tiler.cpp), and not an override.
"""

from __future__ import annotations

from collections.abc import Iterator

from gpujit.arith import is_pow2
from gpujit.conv.config.fields import Blocks, BwdDOptimize, Setup, Tiling
from gpujit.conv.problem import LAYOUT_DIMS, Conv
from gpujit.ir.layout import DIMS


def thread_group_dims(conv: Conv) -> tuple[tuple[str, ...], ...]:
    """The dimensions that each axis of a thread group may split: those of N, of M and of K."""
    n, m, k = ("oc",), ("ic",), tuple[str, ...]()
    if conv.is_bwd_w:
        return (m, n, k) if conv.ab_swap else (n, m, k)
    points = ("mb", "ow" if conv.is_fwd else "iw")
    channels, k = (n, m) if conv.is_fwd else (m, n)
    return (points, channels, k) if conv.ab_swap else (channels, points, k)


def inner_blocks(setup: Setup, dim: str) -> Iterator[tuple[str, list[int]]]:
    """For each tensor that is blocked along `dim`, its blocks but the outermost, from the inside."""
    for name in ("src", "wei", "dst"):
        if dim in LAYOUT_DIMS[name]:
            letter = DIMS[LAYOUT_DIMS[name].index(dim)]
            if sizes := [b.size for b in setup.tensor(name).layout.blocks if b.dim == letter][:-1]:
                yield name, sizes


def nests(pieces: tuple[int, ...], blocks: list[int]) -> bool:
    """Whether each running product of `pieces` cuts a block evenly or holds whole blocks."""
    cut = 1
    for piece in pieces:
        cut, edge = cut * piece, 1
        for block in blocks:
            edge *= block
            if cut % edge and edge % cut:
                return False
    return True


def broken_rules(setup: Setup, tiling: Tiling, regs: int) -> Iterator[str]:
    conv, shape = setup.conv, setup.conv.shape
    for level in (*tiling, setup.overrides.unroll or Blocks()):
        for dim in level.keys() - shape.keys():
            yield f"{dim} is not one of this problem's dimensions, {' '.join(shape)}"
    splittable = [dim for axis in thread_group_dims(conv) for dim in axis]
    for dim, size in tiling.tg.items():
        if size > 1 and dim not in splittable:
            yield f"a thread group can split {', '.join(splittable)}, but not {dim}"
    if tiling.tg.elems > (most := setup.gpu.max_tg_size(regs, setup.simd)):
        yield f"{tiling.tg.elems} threads are more than the {most} of a group on {setup.gpu.name}"
    for dim, size in shape.items():
        reduces = conv.gemm_dim(dim) == "k"
        if reduces and tiling.group_block(dim) < size and not (conv.is_bwd_w and setup.global_reduction):
            yield f"one thread group must sum all {size} of {dim}, but covers {tiling.group_block(dim)}"
        if not reduces and tiling.loop[dim] > 1:
            yield f"only a dimension that is summed over can have a loop, and {dim} is not"
        if tiling.iter[dim] > 1 and (dim[-1] in "dh" or (dim == "kw" and conv.is_bwd_d)):
            yield f"a register tile cannot span {dim}"
        for name, blocks in inner_blocks(setup, dim):
            if not nests((tiling.iter[dim], tiling.tg[dim]), blocks):
                yield f"the tiles of {dim} straddle the blocks of {name}, {setup.tensor(name).compute}"
    if not fits_bwd_d_optimize(setup, tiling.iter["iw"], tiling.tg["iw"]):
        yield f"with {setup.bwd_d_optimize.value}, a thread group must skip the same kw for all its iw"


def fits_bwd_d_optimize(setup: Setup, iw_iter: int, iw_tg: int) -> bool:
    """Whether all the columns of a thread group skip the same iterations of `kw`."""
    if setup.bwd_d_optimize is BwdDOptimize.SKIP_OUT_OF_BOUND_W:
        return iw_iter == iw_tg == 1
    if setup.bwd_d_optimize is BwdDOptimize.SKIP_STRIDED_DHW:
        return iw_iter == 1 and is_pow2(iw_tg) and setup.conv.w.input // setup.conv.w.stride % iw_tg == 0
    return True
