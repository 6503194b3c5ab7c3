"""Reorders between register buffers, with both layouts brought to their simplest common form.

From `reorder_t::normalize` in dsl/ir/reorder.cpp.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from gpujit.errors import BadConfig
from gpujit.ir.expr import Expr
from gpujit.ir.funcs import Reorder
from gpujit.ir.layout import DIMS, Block, Layout, merge_blocks
from gpujit.ir.stmt import Call

_Blocks = tuple[Block, ...]


def reorder_stmt(src: Layout, dst: Layout, src_buf: Expr, dst_buf: Expr) -> Call:
    return Call(make_reorder(src, dst), (dst_buf, src_buf))


def make_reorder(src: Layout, dst: Layout) -> Reorder:
    """Fuse the neighbouring blocks that both sides share, then name what is left `a`, `b`, ...

    `16a16b16c` to `16c16a16b` becomes `256a16b` to `16b256a`.
    """
    if src.elems() != dst.elems():
        raise BadConfig(f"cannot reorder {src} into {dst}")
    src_blocks, dst_blocks, ndims = _simplest(src.blocks, dst.blocks)
    return Reorder(
        Layout(src.type, src_blocks, src.offset, ndims), Layout(dst.type, dst_blocks, dst.offset, ndims)
    )


class _Seam(NamedTuple):
    """Where a block meets the one inside it."""

    position: int  # of the outer block
    inner: Block
    outer: Block
    below_inner: int  # how much of each block's dimension lies inside the inner block
    below_outer: int


@lru_cache(maxsize=4096)
def _simplest(src: _Blocks, dst: _Blocks) -> tuple[_Blocks, _Blocks, int]:
    used = {block.dim for block in src + dst if block.size != 1}
    src, dst = _significant(src, used), _significant(dst, used)
    src_seams, dst_seams = _seams(src), _seams(dst)
    src_fused: dict[int, str] = {}
    dst_fused: dict[int, str] = {}
    for dim in src_seams.keys() & dst_seams.keys():
        for left, right in _in_step(src_seams[dim], dst_seams[dim]):
            if fused_dim := _fused_dim(left, right):
                src_fused[left.position] = dst_fused[right.position] = fused_dim
    src, dst = _fuse(src, src_fused), _fuse(dst, dst_fused)
    names = dict(zip(sorted({block.dim for block in src + dst}), DIMS, strict=False))
    src, dst = (tuple([Block(names[dim], *rest) for dim, *rest in side]) for side in (src, dst))
    return src, dst, len(names)


def _significant(blocks: _Blocks, used: set[str]) -> _Blocks:
    """Drop the blocks of size 1, unless one is all that stands for a dimension of the other side."""
    last = {block.dim: i for i, block in enumerate(blocks)}
    needed = used - {block.dim for block in blocks if block.size != 1}
    return merge_blocks(
        b for i, b in enumerate(blocks) if b.size != 1 or (b.dim in needed and last[b.dim] == i)
    )


def _seams(blocks: _Blocks) -> dict[str, list[_Seam]]:
    """The seams of a layout from the inside out, grouped by the dimension of the outer block."""
    seams: dict[str, list[_Seam]] = {}
    below = {block.dim: 1 for block in blocks}
    for position in range(1, len(blocks)):
        inner, outer = blocks[position - 1 : position + 1]
        seams.setdefault(outer.dim, []).append(
            _Seam(position, inner, outer, below[inner.dim], below[outer.dim])
        )
        below[inner.dim] *= inner.size
    return seams


def _in_step(left: list[_Seam], right: list[_Seam]) -> Iterator[tuple[_Seam, _Seam]]:
    """Walk both lists outwards, advancing whichever has covered less of the dimension."""
    i = j = 0
    while i < len(left) and j < len(right):
        yield left[i], right[j]
        lead = left[i].below_outer - right[j].below_outer
        left_ends, right_ends = i + 1 == len(left), j + 1 == len(right)
        if right_ends or (lead <= 0 and not left_ends):
            i += 1
        if left_ends or (lead >= 0 and not right_ends):
            j += 1


def _fused_dim(left: _Seam, right: _Seam) -> str | None:
    """The dimension that both seams' blocks can join, if they can."""
    if left.inner.dim != right.inner.dim or left.below_outer != right.below_outer:
        return None
    if any(seam.outer.stride != seam.inner.stride * seam.inner.size for seam in (left, right)):
        return None
    same_reach = left.below_inner * left.inner.size == right.below_inner * right.inner.size
    if same_reach and left.outer.size == right.outer.size:
        return left.inner.dim
    return left.outer.dim if same_reach and left.inner.size == right.inner.size else None


def _fuse(blocks: _Blocks, seams: dict[int, str]) -> _Blocks:
    fused: list[Block] = []
    for position, block in enumerate(blocks):
        if position in seams:
            inner = fused.pop()
            # Joining inwards follows the inner block, even if that has itself just been renamed.
            dim = block.dim if seams[position] == block.dim else inner.dim
            block = Block(dim, inner.size * block.size, inner.stride)
        fused.append(block)
    return tuple(fused) or (Block("a", 1, 1),)
