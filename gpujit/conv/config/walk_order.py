"""The order in which thread groups cover the problem, chosen so that neighbours share the L3 cache.

From `compute_walk_order` and `get_default_walk_order` in conv/jit/config.cpp. The sizes are their heuristics.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from math import prod
from typing import Final, NamedTuple

from gpujit.arith import div_up
from gpujit.conv.config.fields import Blocks, Setup, Tiling
from gpujit.conv.problem import LAYOUT_DIMS
from gpujit.errors import BadConfig
from gpujit.hw import CACHE_LINE, Arch
from gpujit.ir.layout import DIMS
from gpujit.kernel import WalkOrder

# For each axis of the grid, from the fastest dimension.
_FWD: Final = (("oc",), ("ow", "oh", "od", "g"), ("mb",))
_BWD_D: Final = (("ic",), ("iw", "ih", "id", "g"), ("mb",))
_BWD_W: Final = (("oc",), ("ic", "kw", "kh", "kd", "ow", "oh", "od"), ("g", "mb"))
_SPATIAL_FIRST: Final = {"ow": 0, "iw": 0, "kw": 0, "oh": 1, "ih": 1, "kh": 1, "od": 2, "id": 2, "kd": 2}
_MAX_BLOCKED_GROUPS: Final = 1 << 20  # the range of the kernel's emulated division


class _Step(NamedTuple):
    dim: str
    size: int
    axis: int


def choose_walk_order(setup: Setup, tiling: Tiling, grid: Blocks, regs: int) -> WalkOrder:
    if (forced := setup.overrides.walk_order) is not None:
        steps = _forced(forced, grid)
    else:
        default = _default(setup, grid)
        steps = _cache_blocked(setup, tiling, grid, regs, default) or default
    return tuple(tuple(step[:2] for step in steps if step.axis == axis) for axis in range(3))


def format_walk_order(order: WalkOrder) -> str:
    return ",".join("".join(f"{dim}{size}" for dim, size in axis) for axis in order)


def _forced(order: WalkOrder, grid: Blocks) -> list[_Step]:
    steps = [_Step(dim, size, axis) for axis, blocks in enumerate(order) for dim, size in blocks]
    for step in steps:
        if step.dim not in grid:
            raise BadConfig(f"walk-order names {step.dim}, but the grid is {grid}")
        if any(other.dim == step.dim and other.axis != step.axis for other in steps):
            raise BadConfig(f"walk-order puts {step.dim} on two axes")
    return _complete(steps, grid)


def _complete(steps: Iterable[_Step], grid: Blocks) -> list[_Step]:
    """Add what `steps` leave uncovered, join neighbours, and trim a dimension's only step to its size."""
    steps = list(steps)
    for dim, size in grid.items():
        own = [step for step in steps if step.dim == dim]
        if (rest := div_up(size, prod(step.size for step in own))) > 1:
            steps.append(_Step(dim, rest, own[0].axis if own else 0))
    joined: list[_Step] = []
    for step in steps:
        if joined and (joined[-1].dim, joined[-1].axis) == (step.dim, step.axis):
            step = step._replace(size=step.size * joined.pop().size)
        joined.append(step)
    counts = Counter(step.dim for step in joined)
    return [step._replace(size=grid[step.dim]) if counts[step.dim] == 1 else step for step in joined]


def _fastest(dim: str, steps: list[_Step], grid: Blocks) -> list[_Step]:
    return _complete([_Step(dim, grid[dim], 0), *[step for step in steps if step.dim != dim]], grid)


def _default(setup: Setup, grid: Blocks) -> list[_Step]:
    conv, l3 = setup.conv, setup.gpu.l3_bytes
    axes = conv.by_direction(_FWD, _BWD_D, _BWD_W)
    steps = [_Step(dim, grid[dim], axis) for axis, dims in enumerate(axes) for dim in dims if dim in grid]
    steps = _with_close_groups(setup, _complete(steps, grid), grid)
    # Weights that overflow a small cache are lost to it anyway, so the rows of src get to stay.
    reuses_rows = conv.is_fwd and conv.h.kernel > 1 and "oh" in grid
    if reuses_rows and l3 <= 4 << 20 and _tensor_bytes(setup, "wei", Blocks(conv.shape)) >= l3:
        return _fastest("oh", steps, grid)
    return steps


def _with_close_groups(setup: Setup, steps: list[_Step], grid: Blocks) -> list[_Step]:
    """Walk the groups first if several of them share a cache line."""
    layout = (setup.dst if setup.conv.is_bwd_d else setup.src).layout
    if "g" not in grid or [block.dim for block in layout.blocks[:2]] != ["c", "b"]:
        return steps
    line = CACHE_LINE * (4 if setup.gpu.arch is Arch.XE2 else 1)
    return _fastest("g", steps, grid) if layout.blocks[0].size * layout.type.size < line else steps


def _cache_blocked(
    setup: Setup, tiling: Tiling, grid: Blocks, regs: int, default: list[_Step]
) -> list[_Step] | None:
    """An order that finishes one cache-sized block of groups before the next. None if that gains nothing."""
    conv, gpu = setup.conv, setup.gpu
    if conv.is_dw or gpu.has_dg2_workarounds or grid.elems <= gpu.groups_per_wave(regs, tiling.tg.elems):
        return None
    if _fits_cache(setup, tiling, grid) or not _fits_cache(setup, tiling, Blocks()):
        return None
    inner = _cached_groups(setup, tiling, grid)
    dims = [step.dim for step in default]
    steps = [_Step(dim, inner[dim], 0) for dim in dims if dim in inner]
    for dim in sorted(dims, key=lambda dim: conv.gemm_dim(dim) in "bk"):
        if (rest := div_up(grid[dim], inner[dim])) > 1:
            steps.append(_Step(dim, rest, 0))
    steps = _with_close_groups(setup, _complete(steps, grid), grid)
    if len(steps) > len(grid) and prod(step.size for step in steps) > _MAX_BLOCKED_GROUPS:
        return None
    return steps


def _cached_groups(setup: Setup, tiling: Tiling, grid: Blocks) -> Blocks:
    """A block of thread groups, roughly square in M and N, whose inputs fit the cache."""
    conv = setup.conv
    growing = [dim for dim in grid if conv.gemm_dim(dim) in "mn"]
    growing.sort(key=lambda dim: _SPATIAL_FIRST.get(dim, len(_SPATIAL_FIRST)))
    inner, tried = Blocks(), Blocks()
    while growing:
        sizes = conv.to_gemm(inner)
        shorter = "m" if sizes["m"] < sizes["n"] else "n"
        dim = next((dim for dim in growing if conv.gemm_dim(dim) == shorter), growing[0])
        tried[dim] = min(2 * tried[dim], grid[dim])
        if tried[dim] == grid[dim]:
            growing.remove(dim)
        if _fits_cache(setup, tiling, larger := Blocks(inner | {dim: tried[dim]})):
            inner = larger
    if conv.is_fwd and tiling.loop["kh"] > 1 and conv.h.stride == 1:
        # The kh loop reads each row of src several times, which favours a square.
        w, h = inner["ow"], inner["oh"]
        while grid["oh"] % (2 * h) == 0 and w % 2 == 0 and w >= 4 * h:
            w, h = w // 2, 2 * h
        inner.update(ow=w, oh=h)
    return inner


def _fits_cache(setup: Setup, tiling: Tiling, groups: Blocks) -> bool:
    tile = Blocks({dim: tiling.group_block(dim) * groups[dim] for dim in setup.conv.shape})
    return sum(_tensor_bytes(setup, name, tile) for name in setup.conv.operands[:2]) <= setup.gpu.l3_bytes


def _tensor_bytes(setup: Setup, name: str, tile: Mapping[str, int]) -> int:
    """How much of an input `tile` reads."""
    conv, layout = setup.conv, setup.tensor(name).layout
    spans = dict(tile)
    for x, axis in conv.axes.items():
        reach = (tile[f"k{x}"] - 1) * (axis.dilation + 1)
        if conv.is_bwd_d:
            spans[f"o{x}"] = min(axis.output, div_up(tile[f"i{x}"] + reach, axis.stride))
        else:
            spans[f"i{x}"] = min(axis.input, (tile[f"o{x}"] - 1) * axis.stride + reach + 1)
    sizes = [min(spans[dim], layout.elems(DIMS[i])) for i, dim in enumerate(LAYOUT_DIMS[name])]
    return layout.type.size * prod(sizes)
