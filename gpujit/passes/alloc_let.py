"""optimize_alloc_let: drop unused lets and unread buffers, and inline a let that is used once.

A let is not inlined into a loop, where its value would be computed again on each iteration.

In oneDNN: `alloc_let_optimizer_t` (jit/pass/alloc.cpp).
"""

from __future__ import annotations

from collections import Counter
from typing import Final

from gpujit.ir.context import Context
from gpujit.ir.expr import Expr, Var
from gpujit.ir.interning import node_cache
from gpujit.ir.stmt import EMPTY, Alloc, Call, For, Let, Stmt, Store

_occurrences: Final[dict[Expr, tuple[Expr, ...]]] = node_cache()


def optimize_alloc_let(body: Stmt, context: Context) -> Stmt:
    census = _Census()
    census.visit(body)
    return _remove(body, census.needless) if census.needless else body


def _variables_with_repeats(expr: Expr) -> tuple[Expr, ...]:
    if (found := _occurrences.get(expr)) is None:
        found = (expr,) if type(expr) is Var else sum(map(_variables_with_repeats, expr.children), ())
        _occurrences[expr] = found
    return found


class _Census:
    """Decides from the inside out, so that the uses in a dropped let do not count."""

    def __init__(self) -> None:
        self.needless: set[Stmt] = set()
        self.uses: Counter[Expr] = Counter()  # in the innermost loop so far
        self.unsorted: list[Expr] = []  # more of them, since one bulk count is faster than many
        self.in_loops: set[Expr] = set()

    def take_uses(self, var: Var) -> int:
        self.flush()
        return self.uses.pop(var, 0)

    def flush(self) -> None:
        if self.unsorted:
            self.uses.update(self.unsorted)
            self.unsorted = []

    def visit(self, stmt: Stmt) -> None:
        if type(stmt) is Call:
            for arg in stmt.args:
                if arg is not None:
                    self.unsorted += _occurrences.get(arg) or _variables_with_repeats(arg)
        elif type(stmt) is Store:  # which is no use of its own buffer, even if it reads it
            for expr in stmt.exprs[1:]:
                used = _variables_with_repeats(expr)
                self.unsorted += [var for var in used if var is not stmt.buf] if stmt.buf in used else used
        elif type(stmt) is Let:
            self.let(stmt)
        elif type(stmt) is Alloc:
            self.visit(stmt.body)
            if not self.take_uses(stmt.buf):
                self.needless.add(stmt)
        elif type(stmt) is For:
            self.flush()
            outer, self.uses = self.uses, Counter()
            self.parts(stmt)
            self.take_uses(stmt.var)
            self.in_loops.update(self.uses)
            outer.update(self.uses)
            self.uses = outer
        else:
            self.parts(stmt)

    def parts(self, stmt: Stmt) -> None:
        for expr in stmt.exprs:
            self.unsorted += _variables_with_repeats(expr)
        for child in stmt.children:
            self.visit(child)

    def let(self, stmt: Let) -> None:
        self.in_loops.discard(stmt.var)
        self.parts(stmt)
        uses = self.take_uses(stmt.var)
        if not uses or (uses == 1 and stmt.value is not None and stmt.var not in self.in_loops):
            self.needless.add(stmt)
        if not uses and stmt.value is not None:
            self.uses.subtract(_variables_with_repeats(stmt.value))


def _remove(body: Stmt, needless: set[Stmt]) -> Stmt:
    inlined: dict[Var, Expr] = {}
    inlined_vars = inlined.keys()
    unread: set[Var] = set()

    def substitute(expr: Expr) -> Expr:
        if inlined_vars.isdisjoint(expr.variables):
            return expr
        return inlined[expr] if type(expr) is Var else expr.map_children(substitute)

    def visit(stmt: Stmt) -> Stmt:
        if stmt not in needless:
            if type(stmt) is Store and stmt.buf in unread:
                return EMPTY
            return (stmt.map_exprs(substitute) if inlined else stmt).map_children(visit)
        if type(stmt) is Alloc:
            unread.add(stmt.buf)
            result = visit(stmt.body)
            unread.discard(stmt.buf)
            return result
        assert type(stmt) is Let
        if stmt.value is not None:
            inlined[stmt.var] = substitute(stmt.value)
        result = visit(stmt.body)
        if stmt.value is not None:
            inlined.popitem()  # unlike `pop`, it leaves no dead slot for `isdisjoint` to scan
        return result

    return visit(body)
