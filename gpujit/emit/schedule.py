"""A loop nest, shaped by splitting and fusing loops and handing them to threads and vectors.

From `gemm_schedule_t` and `loop_t` in jit/ir/gemm_schedule.hpp.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from math import prod

from gpujit.arith import round_up
from gpujit.errors import BadConfig
from gpujit.ir.expr import ONE, ZERO, Expr, Int, Operand, Var, as_expr, cast, eq
from gpujit.ir.layout import DIMS
from gpujit.ir.stmt import For, Let, Stmt, nest
from gpujit.ir.traverse import substitution, used_variables
from gpujit.ir.types import S32, U16
from gpujit.simplify import simplify
from gpujit.tensor.grid import Grid, Region
from gpujit.tensor.view import View


class Level(IntEnum):
    """Who runs the iterations of a loop, from the outermost in."""

    KERNEL_GRID = 0
    SERIAL = 1
    THREAD_GROUP = 2
    TENSORIZED = 3


@dataclass(slots=True, eq=False)
class _Loop:
    var: Var
    bound: int
    sources: tuple[_Loop, ...] = ()  # the loop that this is a half of, or those that it fuses
    halves: tuple[_Loop, _Loop] | None = None  # outer, inner
    fused_into: _Loop | None = None
    level: Level = Level.SERIAL
    supplier: Var | None = None  # the grid index that it is bound to
    unroll: int = 1
    init: Expr | None = None
    step: Expr = ONE

    @property
    def is_leaf(self) -> bool:
        return self.halves is None and self.fused_into is None

    @property
    def fuses(self) -> tuple[_Loop, ...]:
        return self.sources if self.sources and self.sources[0].fused_into is self else ()

    def pieces(self) -> list[tuple[_Loop, Level]]:
        """What this loop was split into, outermost first."""
        if self.halves:
            return self.halves[0].pieces() + self.halves[1].pieces()
        return [(self, (self.fused_into or self).level)]

    def value(self, levels: Collection[Level]) -> Expr:
        """The loop's variable in terms of its pieces, with 0 for those outside `levels`."""
        if self.halves:
            outer, inner = self.halves
            return outer.value(levels) * inner.bound + inner.value(levels)
        return self.var if self.fused_into or self.level in levels else ZERO

    def start(self, levels: Collection[Level]) -> Expr:
        """Like `value`, but a fused loop is at the level of the fusion, and a single iteration is 0."""
        if self.bound == 1:
            return ZERO
        if self.halves:
            outer, inner = self.halves
            return outer.start(levels) * inner.bound + inner.start(levels)
        return self.var if (self.fused_into or self).level in levels else ZERO

    def unpacking(self) -> list[Let]:
        """The lets that recover the loops fused into this one."""
        lets = []
        for i, part in enumerate(self.fuses):
            value = self.var // prod(inner.bound for inner in self.fuses[i + 1 :])
            lets.append(Let(part.var, value % part.bound if i else value))
        return lets


def thread_indices(kernel_grid: Grid, tg_grid: Grid, simd: int) -> tuple[list[Let], list[Expr]]:
    """The lets that turn local ids into thread indices, and the ranges of all ids and indices."""
    lets, conditions = [], []
    for axis, (index, size) in enumerate(zip(tg_grid.indices, tg_grid.sizes, strict=True)):
        local_id = Var(f"local_id{axis}", U16)
        conditions += _in_range(local_id, size if axis else size * simd)
        conditions += _in_range(kernel_grid.indices[axis], kernel_grid.sizes[axis])
        conditions += _in_range(index, size)
        lets.append(Let(index, cast(local_id if axis else local_id // simd, S32)))
    return lets, conditions


def _in_range(var: Var, bound: int) -> list[Expr]:
    return [var >= 0, var < bound]


class Schedule:
    """One loop for each variable of `views`. `walked` sizes the dimensions of a walk order."""

    def __init__(
        self, views: Iterable[View], kernel_grid: Grid, tg_grid: Grid, walked: Mapping[str, int] | None = None
    ) -> None:
        self.kernel_grid = kernel_grid
        self.tg_grid = tg_grid
        self.grid_vars = {dim: Var(f"{dim}_grid_var") for dim in sorted(walked or ())}
        self._walked = {var: (walked or {})[dim] for dim, var in self.grid_vars.items()}
        self._loops: dict[Var, _Loop] = {}  # outermost first
        for view in views:
            for var, size in zip(view.vvars, view.vdims.values(), strict=True):
                self._loops.setdefault(var, _Loop(var, size))

    def bound(self, var: Var) -> int:
        return self._loops[var].bound

    def set_bound(self, var: Var, bound: int) -> None:
        self._loops[var].bound = bound

    def roots(self, var: Var) -> list[Var]:
        """The variables of the views that `var` was made from."""
        return [root for source in self._loops[var].sources for root in self.roots(source.var)] or [var]

    def first_serial_root(self) -> Var | None:
        """The view's variable behind the outermost serial loop that runs more than once."""
        for var, loop in self._loops.items():
            if loop.is_leaf and loop.level is Level.SERIAL and loop.bound > 1:
                return self.roots(var)[0]
        return None

    def split(self, var: Var, factor: int, outer_name: str = "", inner_name: str = "") -> tuple[Var, Var]:
        """Split a loop into an outer and an inner one. A view's own loop is rounded up to `factor`."""
        loop = self._loops[var]
        if not loop.sources:
            loop.bound = round_up(loop.bound, factor)
        if loop.bound % factor:
            raise BadConfig(f"the {loop.bound} iterations of {var} cannot be split by {factor}")
        outer = self._add(outer_name or _derived_name([var], "outer"), loop.bound // factor, (loop,))
        inner = self._add(inner_name or _derived_name([var], "inner"), factor, (loop,))
        loop.halves = outer, inner
        return outer.var, inner.var

    def fuse(self, variables: Sequence[Var]) -> Var:
        """One loop for all of these, the first outermost."""
        parts = tuple(self._loops[var] for var in variables)
        fused = self._add(_derived_name(variables, "fused"), prod(part.bound for part in parts), parts)
        for part in parts:
            part.fused_into = fused
        return fused.var

    def _add(self, name: str, bound: int, sources: tuple[_Loop, ...]) -> _Loop:
        loop = _Loop(Var(name), bound, sources)
        self._loops[loop.var] = loop
        return loop

    def unroll(self, var: Var, factor: int) -> None:
        self._loops[var].unroll = factor

    def tensorize(self, var: Var) -> None:
        self._loops[var].level = Level.TENSORIZED

    def bind(self, var: Var, index: Var) -> None:
        """Run the loop across `index`, which is of either grid or one of `grid_vars`."""
        loop = self._loops[var]
        loop.supplier = index
        loop.level = Level.THREAD_GROUP if index in self.tg_grid.indices else Level.KERNEL_GRID

    def reorder(self, variables: Sequence[Var]) -> None:
        """Put these loops in this order, in the places that they now hold."""
        moved, replacements = set(variables), iter(variables)
        order = [next(replacements) if var in moved else var for var in self._loops]
        self._loops = {var: self._loops[var] for var in order}

    def set_dynamic_bounds(self, var: Var, init: Expr, step: Operand) -> None:
        loop = self._loops[var]
        loop.init, loop.step = self.expand(init), self.expand(as_expr(step))

    def expand(self, expr: Expr, levels: Collection[Level] = tuple(Level)) -> Expr:
        """Spell `expr` in the variables that its loops were split into, with 0 for those outside `levels`."""
        loops = self._loops
        expr = substitution({v: loops[v].value(levels) for v in expr.variables if v in loops})(expr)
        return substitution({v: ZERO for v in expr.variables if v in loops and loops[v].bound == 1})(expr)

    def extent(self, root: Var, level: Level) -> int:
        """How much of `root` the loops at `level` and inside it cover."""
        return prod([piece.bound for piece, at in self._loops[root].pieces() if at >= level])

    def group_region(self, view: View) -> Region:
        """What one thread group covers in one iteration."""
        return self._region(view, Level.THREAD_GROUP, (Level.KERNEL_GRID, Level.SERIAL))

    def thread_region(self, view: View, relative: bool = True) -> Region:
        """What one thread covers in one iteration, relative to its group's region or not."""
        region = self._region(view, Level.TENSORIZED, (Level.THREAD_GROUP,))
        return region if relative else self.group_region(view).sub(region.tile, region.start)

    def _region(self, view: View, level: Level, positioned_by: tuple[Level, ...]) -> Region:
        tile, start = {}, {}
        for dim, var in zip(DIMS, view.vvars, strict=False):
            tile[dim] = self.extent(var, level)
            start[dim] = simplify(self._loops[var].start(positioned_by))
        return Region(tile, start)

    def conditions(self) -> list[Expr]:
        """What is known of the loop variables, once the schedule is complete."""
        conditions = []
        for var, loop in self._loops.items():
            if loop.fused_into:
                conditions += _in_range(var, loop.bound)
            elif loop.is_leaf and not loop.fuses:
                conditions += (
                    _in_range(var, loop.bound) if loop.supplier is None else [eq(var, loop.supplier)]
                )
        return conditions

    def grid_var_conditions(self) -> list[Expr]:
        return [c for var, size in self._walked.items() for c in _in_range(var, size)]

    def loop_nest(self, body: Stmt) -> Stmt:
        """Wrap `body` in the serial loops."""
        used = used_variables(body)
        for var, loop in reversed(self._loops.items()):
            if loop.is_leaf and loop.level is Level.SERIAL:
                body = nest(loop.unpacking(), body)
                if var in used or loop.bound != 1 or loop.init is not None:
                    init = ZERO if loop.init is None else loop.init
                    body = For(var, init, Int(loop.bound), body, loop.step, loop.unroll)
        return body

    def bindings(self, body: Stmt) -> Stmt:
        """Wrap `body` in the lets that take the bound loops' variables from the grids."""
        for var, loop in reversed(self._loops.items()):
            if loop.is_leaf and loop.supplier is not None:
                body = Let(var, loop.supplier, nest(loop.unpacking(), body))
        return body


def _derived_name(variables: Iterable[Var], suffix: str) -> str:
    return "_".join([*(var.name.removesuffix("_idx") for var in variables), suffix])
