"""Which common subexpressions to give up when their variables do not fit in the registers.

In oneDNN: `cse_skipper_t`, `cse_var_entry_t` (gemm/jit/dsl/ir/pass/cse.cpp).
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from gpujit.arith import round_up
from gpujit.ir.cxx_order import std_sort
from gpujit.ir.expr import Binary, Cast, Expr, Neg, Shuffle, Var
from gpujit.ir.stmt import Alloc, Let, Stmt


class Binding(NamedTuple):
    key: Expr  # of the expression as it was before the pass
    value: Expr  # in terms of other bindings
    refs: int


def cost_of(expr: Expr) -> tuple[int, list[Var]]:
    """oneDNN's count of the instructions in `expr`, and the variables that it looks at on the way."""
    cost, variables = 0, []
    pending = [expr]
    while pending:
        node = pending.pop()
        if type(node) is Binary or type(node) is Neg:
            cost += 1
            pending += node.children
        elif type(node) is Var:
            variables.append(node)
        elif type(node) is Cast:
            cost += 1 if node.type.is_bool else 0
        elif type(node) is Shuffle and not node.is_broadcast:
            cost += node.type.lanes
    return cost, variables


def over_budget(body: Stmt, bindings: Mapping[Var, Binding], limit: int, grf_size: int) -> list[Binding]:
    """The bindings to drop so that `body` stays within `limit` bytes of registers."""
    budget = _Budget(bindings, limit, grf_size)
    budget.visit(body)
    return [bindings[var] for var in budget.dropped]


class _Budget:
    def __init__(self, bindings: Mapping[Var, Binding], limit: int, grf_size: int) -> None:
        self.bindings, self.grf_size = bindings, grf_size
        self.spare = limit
        self.in_scope: list[Var] = []
        self.dropped: set[Var] = set()
        self.costs: dict[Var, tuple[int, list[Var]]] = {}

    def visit(self, stmt: Stmt) -> None:
        if type(stmt) is Alloc:
            self.take(size := stmt.register_bytes(self.grf_size))
            self.visit(stmt.body)
            self.spare += size
        elif type(stmt) is Let:
            if is_ours := stmt.var in self.bindings:
                self.in_scope.append(stmt.var)
            self.take(size := stmt.register_bytes)
            self.visit(stmt.body)
            if is_ours:
                self.in_scope.pop()
            self.spare += 0 if stmt.var in self.dropped else size
        else:
            for child in stmt.children:
                self.visit(child)

    def take(self, size: int) -> None:
        self.spare -= size
        if self.spare >= 0:
            return
        kept = [var for var in self.in_scope if var not in self.dropped]
        while self.spare < 0 and kept:
            cheapest, *kept = std_sort(kept, self.worth())
            self.dropped.add(cheapest)
            self.spare += _size(cheapest)

    def worth(self) -> dict[Var, float]:
        """The instructions that each variable in scope saves, per byte that it takes."""
        worth: dict[Var, float] = {}
        recomputed: dict[Var, int] = {}
        for var in self.in_scope:
            binding = self.bindings[var]
            if var not in self.costs:
                self.costs[var] = cost_of(binding.value)
            cost, variables = self.costs[var]
            for part in variables:
                cost += recomputed.get(part, 0)
            if var in self.dropped:
                recomputed[var] = cost * binding.refs
            else:
                worth[var] = cost * binding.refs / _size(var)
        return worth


def _size(var: Var) -> int:
    """A variable takes whole dwords."""
    return round_up(var.type.size, 4)
