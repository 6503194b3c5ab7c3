"""Grids of threads, and how a layout is shared out among them.

In oneDNN: `grid_info_t`, `grid_splitter_t`, `split_exact` (jit/ir/tensor.hpp).
"""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import product
from math import gcd, prod

from gpujit.ir.expr import ZERO, Expr, Var
from gpujit.ir.layout import Coord, Layout, Tile


@dataclass(frozen=True, slots=True)
class Region:
    """A tile and where it starts."""

    tile: Tile
    start: Coord = field(default_factory=dict)

    def sub(self, tile: Tile, start: Coord) -> Region:
        """A part of this region; `start` is relative to it."""
        moved = {dim: self.start.get(dim, ZERO) + value for dim, value in start.items()}
        return Region(tile, {**self.start, **moved})


@dataclass(frozen=True, slots=True)
class Grid:
    sizes: tuple[int, ...]
    indices: tuple[Var, ...]

    @staticmethod
    def named(prefix: str, sizes: tuple[int, ...]) -> Grid:
        return Grid(sizes, tuple(Var(f"{prefix}{axis}") for axis in range(len(sizes))))

    def __str__(self) -> str:
        return " x ".join(map(str, self.sizes))

    @property
    def elems(self) -> int:
        return prod(self.sizes)

    def sub_grid(self, *axes: int) -> Grid:
        return Grid(tuple(self.sizes[axis] for axis in axes), tuple(self.indices[axis] for axis in axes))


def split(layout: Layout, grid: Grid) -> tuple[Region, Grid] | None:
    """Each thread's part of `layout`, and the largest corner of `grid` that can share it evenly."""
    corners = [sizes[::-1] for sizes in product(*[range(1, size + 1) for size in grid.sizes[::-1]])]
    for sizes in sorted(corners, key=lambda sizes: -prod(sizes)):
        corner = Grid(sizes, grid.indices)
        if region := split_exact(layout, corner):
            return region, corner
    return None


def split_exact(layout: Layout, grid: Grid) -> Region | None:
    """Each thread's part of `layout`, if all of `grid` can share it evenly."""
    wanted, remainder = divmod(layout.elems(), grid.elems)
    if remainder:
        return None
    tile: dict[str, int] = {}
    elems = 1
    for dim, size, _ in layout.blocks:
        taken = min(size, wanted // elems)
        tile[dim] = tile.get(dim, 1) * taken
        elems *= taken
    return split_by_tile(layout, tile, grid) if elems == wanted else None


def split_in(layout: Layout, parts: int) -> dict[str, int] | None:
    """The innermost tile of which `parts` copies make up `layout`, if there is one."""
    if parts == 1:
        return layout.tile
    wanted, remainder = divmod(layout.elems(), parts)
    if remainder:
        return None
    tile: dict[str, int] = {}
    for dim, size, _ in layout.blocks:
        taken = min(size, wanted)
        if size % taken or wanted % taken:
            return None
        tile[dim] = tile.get(dim, 1) * taken
        if (wanted := wanted // taken) == 1:
            break
    return tile


def split_by_tile(layout: Layout, tile: Tile, grid: Grid) -> Region | None:
    """Deal the blocks outside `tile` to the axes of `grid`, the innermost to the last axis."""
    if grid.elems == 1:
        return Region(tile)
    axes = [(index, size) for index, size in zip(grid.indices, grid.sizes, strict=True) if size > 1]
    dealt = 1  # of the current axis
    inside = dict(tile)
    covered: dict[str, int] = {}
    start: dict[str, Expr] = {}
    for dim, size, _ in layout.blocks:
        while size > 1:
            if (wanted := inside.get(dim, 1)) > 1:
                part = min(wanted, size)
                if max(wanted, size) % part:
                    return None
                inside[dim] = wanted // part
            else:
                if not axes or (part := gcd(size, axes[-1][1] // dealt)) == 1:
                    return None
                index: Expr = axes[-1][0] if dealt == 1 else axes[-1][0] // dealt
                dealt *= part
                if dealt == axes[-1][1]:
                    axes.pop()
                    dealt = 1
                else:
                    index %= part
                start[dim] = start.get(dim, ZERO) + index * covered.get(dim, 1)
            covered[dim] = covered.get(dim, 1) * part
            size //= part
    return Region(tile, start)
