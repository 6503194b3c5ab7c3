"""A tile of a tensor: where it lies, which of its elements exist, and how threads can share it.

In oneDNN: `view_t`, `plane_t`, `grid_splitter_t` (jit/ir/v2/tensor.hpp).
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import gcd, prod
from typing import Final, NamedTuple

from gpujit.conv.v2.linear import exact_quotient, pow2_divisor
from gpujit.conv.v2.requirements import Requirements
from gpujit.conv.v2.tensors import Indexing, Run, Span, Tensor
from gpujit.errors import BadConfig
from gpujit.ir.expr import ONE, ZERO, Expr, Int, Var
from gpujit.ir.layout import Tile, format_tile
from gpujit.simplify import simplify_rewrite

_ANY_BLOCK: Final = 1 << 10  # larger than any block of a tile, so it limits none


class Mask(NamedTuple):
    """Along `dim`, an element exists if its position is below `bound`."""

    dim: str
    indexing: Indexing
    start: Expr  # the position of the tile's first element
    bound: Expr
    block: int  # `start` is a multiple of it

    def scale(self, index: str) -> Expr | None:
        return dict(self.indexing.scales).get(index)


class Plane(NamedTuple):
    """The two innermost blocks of a tile, as a rectangle on a 2D surface."""

    row: Run
    rows: Run
    x: Mask
    y: Mask


@dataclass(frozen=True, slots=True)
class View:
    tensor: Tensor
    coord: Mapping[str, Expr]
    tile: Tile
    offset: Expr  # in elements
    runs: tuple[Run, ...]
    masks: tuple[Mask, ...]

    @staticmethod
    def of(
        tensor: Tensor, coord: Mapping[str, Expr], tile: Tile, limits: Mapping[Var, int] | None = None
    ) -> View:
        masks = []
        for dim, bound in tensor.sizes().items():
            indexing = tensor.indexing(dim)
            fixed = prod([size.value for name, size, _ in tensor.spans if name == dim and type(size) is Int])
            block = _ANY_BLOCK if fixed % 2 else fixed & -fixed  # its largest power-of-two factor
            if indexing.is_direct:
                block = gcd(block, pow2_divisor(coord.get(dim, ZERO)))
            masks.append(
                Mask(dim, indexing, simplify_rewrite(indexing.shift(coord, indexing.constant)), bound, block)
            )
        return View(tensor, coord, tile, *tensor.locate(coord, tile, limits or {}), tuple(masks))

    def plane(self) -> Plane | None:
        if len(self.runs) < 2:
            return None
        row, rows = self.runs[:2]
        if row.stride is not ONE or sum(run.dim in (row.dim, rows.dim) for run in self.runs) != 2:
            return None
        along = [[mask for mask in self.masks if mask.scale(run.dim) is not None] for run in (row, rows)]
        match along:
            case [[x], [y]] if row.dim != rows.dim and x.scale(row.dim) is ONE:
                return Plane(row, rows, x, y) if type(y.scale(rows.dim)) in (Int, Var) else None
        return None

    def plane_offset(self, plane: Plane) -> Expr:
        """Where the surface that holds `plane` starts, in elements."""
        corner = dict.fromkeys((plane.x.dim, plane.y.dim), Indexing(ZERO, ()))
        tensor = replace(self.tensor, windows={**self.tensor.windows, **corner})
        return tensor.locate(self.coord, self.tile, {})[0]

    def sampled(self, step: int, reqs: Requirements) -> View | None:
        """Every `step`-th element along the innermost dimension: enough to prefetch each cache line."""
        (dim, size, stride), *outer = self.tensor.spans
        if stride is not ONE or any(span.dim == dim for span in outer) or self.tile.get(dim, 1) % step:
            return None
        mask = next(mask for mask in self.masks if mask.dim == dim)
        if not (
            mask.indexing.is_direct and reqs.divides(step, mask.start) and reqs.divides(step, mask.bound)
        ):
            return None
        view = View.of(
            replace(self.tensor, spans=(Span(dim, size // step, Int(step)), *outer)),
            {**self.coord, dim: exact_quotient(self.coord[dim], step)},
            {**self.tile, dim: self.tile[dim] // step},
        )
        scaled = Indexing(ZERO, ((dim, Int(step)),))
        masks = [
            Mask(dim, scaled, found.start * step, size, found.block) if found.dim == dim else found
            for found in view.masks
        ]
        return replace(view, masks=tuple(masks))


@dataclass(slots=True)
class ThreadShare:
    """Deals a tile out to the threads of a group, taking digits off their indices as it goes."""

    pending: list[tuple[Expr, int]]  # (what is left of an index, how many values that has)
    lets: dict[Var, Expr] = field(default_factory=dict)
    limits: dict[Var, int] = field(default_factory=dict)

    def split(self, tensor: Tensor, coord: Mapping[str, Expr], tile: Tile) -> View:
        """One thread's part. Threads differ in the outermost blocks."""
        threads = prod(count for _, count in self.pending)
        runs = tensor.locate(coord, tile, {})[1]
        own, uneven = divmod(prod(tile.values()), threads)
        if uneven or prod(run.size for run in runs) != own * threads:
            raise BadConfig(f"{threads} threads cannot share tile {format_tile(tile)} evenly")
        start, sizes = dict(coord), dict(tile)
        inside: dict[str, int] = {}
        for dim, size, _ in runs:
            kept = gcd(size, own)
            own //= kept
            if kept < size:
                sizes[dim] //= size // kept
                step = self._take(size // kept) * (inside.get(dim, 1) * kept)
                start[dim] = simplify_rewrite(start.get(dim, ZERO) + step)
            inside[dim] = inside.get(dim, 1) * size
        return View.of(tensor, start, sizes, self.limits)

    def _take(self, count: int) -> Expr:
        index: Expr = ZERO
        wanted = count
        while wanted > 1:
            digit, values = self.pending.pop(0)
            if max(values, wanted) % min(values, wanted):
                raise BadConfig(f"{values} threads cannot share a block of {wanted}")
            if values > wanted:
                self.pending.insert(0, (digit // wanted, values // wanted))
                digit %= wanted
            index = wanted * index + digit
            wanted //= min(values, wanted)
        index = simplify_rewrite(index)
        if type(index) is Var:
            return index
        var = Var(f"virt_grid_idx{len(self.lets)}")
        self.lets[var], self.limits[var] = index, count
        return var
