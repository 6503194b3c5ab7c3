"""The compute loop taken apart: its nest of loops and the labelled parts of one step.

In oneDNN: `compute_step_t`, `compute_loop_nest_t` (conv/jit/pipeline.cpp).
"""

from __future__ import annotations

from collections import defaultdict
from math import prod
from typing import Final

from gpujit.errors import PassError
from gpujit.ir.expr import Expr, Int, Var
from gpujit.ir.funcs import Builtin
from gpujit.ir.stmt import EMPTY, Call, For, Group, Let, Seq, Stmt
from gpujit.passes.editing import loop_range

_PARTS: Final = frozenset({"g2s_load", "g2s_store", "prefetch", "g2r_load", "s2r_load", "mul"})


class LoopNest:
    """Loops with constant bounds, innermost first, seen as one run of iterations."""

    def __init__(self, loops: list[For], pass_name: str) -> None:
        self.loops = loops
        self.ranges = [loop_range(loop, pass_name) for loop in loops]
        self.size = prod(map(len, self.ranges))
        self.inner_size = prod(map(len, self.ranges[:-1]))
        self.variables = [loop.var for loop in loops]

    def values_at(self, position: int) -> dict[Var, Expr]:
        """The loop variables at this iteration. Past the end, they start again."""
        values: dict[Var, Expr] = {}
        for var, span in zip(self.variables, self.ranges, strict=True):
            position, index = divmod(position, len(span))
            values[var] = Int(span[index])
        return values

    def values_behind(self, iterations: int) -> dict[Var, Expr]:
        """The loop variables so many iterations ago, in terms of their present values."""
        position: Expr = Int(0)
        for var, span in reversed(list(zip(self.variables, self.ranges, strict=True))):
            position = position * len(span) + (var - span.start) // span.step
        position -= iterations
        values: dict[Var, Expr] = {}
        for var, span in zip(self.variables, self.ranges, strict=True):
            values[var] = position % len(span) * span.step + span.start
            position //= len(span)
        return values


class ComputeLoop:
    """A part that the kernel lacks is EMPTY. `subtiles` has a (g2r_load, s2r_load, mul) for each."""

    def __init__(self, root: Stmt, pass_name: str) -> None:
        self._pass_name = pass_name
        self._groups: dict[str, list[Stmt]] = defaultdict(list)
        self._loops: list[For] = []
        self.lets: list[Let] = []  # around the parts, outermost first
        self.is_nested = False  # in a loop that is not pipelined
        self._search(root, in_loop=False)

        self.group, self.c_zero_out = self._only("compute_loop"), self._only("c_zero_out")
        self.g2s_load, self.g2s_store = self._only("g2s_load"), self._only("g2s_store")
        self.prefetch = self._only("prefetch")
        columns = [self._groups[label] for label in ("g2r_load", "s2r_load", "mul")]
        if len(set(map(len, columns))) > 1:
            raise PassError(pass_name, self.group, "each mul needs one g2r_load and one s2r_load")
        self.subtiles = list(zip(*columns, strict=True))
        self.nest = LoopNest(self._loops[::-1], pass_name)

    def _only(self, label: str) -> Stmt:
        first, *others = self._groups[label] or [EMPTY]
        if others:
            raise PassError(self._pass_name, others[0], f"the kernel has more than one {label}")
        return first

    def _search(self, stmt: Stmt, in_loop: bool) -> None:
        if type(stmt) is Group:
            self._groups[stmt.label].append(stmt)
            if stmt.label == "compute_loop":
                self.is_nested = in_loop
                self._take_apart(stmt.body)
            elif stmt.label == "kernel":
                self._search(stmt.body, in_loop)
        else:
            for child in stmt.children:
                self._search(child, in_loop or type(stmt) is For)

    def _take_apart(self, stmt: Stmt) -> None:
        if type(stmt) is Group:
            self._groups[stmt.label].append(stmt)
            if stmt.label in _PARTS:
                return
        elif type(stmt) is Let:
            self.lets.append(stmt)
        elif type(stmt) is For:
            if self.lets:
                raise PassError(self._pass_name, self.lets[-1], "only the innermost loop may hold a let")
            self._loops.append(stmt)
        elif (
            self._loops
            and type(stmt) is not Seq
            and not (type(stmt) is Call and stmt.func is Builtin.BARRIER)
        ):
            raise PassError(self._pass_name, stmt, "this is in the compute loop but in none of its parts")
        for child in stmt.children:
            self._take_apart(child)
