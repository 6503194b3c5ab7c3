"""Queries and edits that several passes share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import reduce
from operator import add

from gpujit.errors import PassError
from gpujit.ir.expr import HOLDS_LOAD, Binary, Expr, Int, Shuffle, Var, base_of, fold_all
from gpujit.ir.funcs import Dpas, Mad, Send
from gpujit.ir.ops import Op
from gpujit.ir.stmt import Alloc, Call, For, Group, Let, Memory, Stmt, StmtMap, Store
from gpujit.ir.traverse import bound_variable, substitution, walk


def reads_registers(expr: Expr) -> bool:
    return bool(expr.holds & HOLDS_LOAD)


def terms(expr: Expr) -> list[Expr]:
    """The operands of a sum, left to right. Those under a broadcast come out as scalars."""
    if type(expr) is Binary and expr.op is Op.ADD:
        return terms(expr.a) + terms(expr.b)
    if type(expr) is Shuffle and expr.is_broadcast:
        return terms(expr.children[0])
    return [expr]


def total(operands: Iterable[Expr]) -> Expr:
    return reduce(add, operands)


def send_of(stmt: Stmt) -> Send | None:
    return stmt.func if type(stmt) is Call and type(stmt.func) is Send else None


def is_main_multiply(call: Call) -> bool:
    """Whether this multiplies A by B. oneDNN tells zero-point arithmetic apart by its buffers' names."""
    return isinstance(call.func, (Dpas, Mad)) and not (
        base_of(call.arg(2)).name.startswith("zp_") or base_of(call.arg(3)).name.startswith("zp_")
    )


def loop_range(loop: For, pass_name: str) -> range:
    """The values of the loop's variable, for a pass that needs constant bounds and some iteration."""
    if not isinstance(loop.init, Int) or not isinstance(loop.bound, Int):
        raise PassError(pass_name, loop, "the bounds are not constant")
    if loop.bound.value <= loop.init.value:
        raise PassError(pass_name, loop, "the loop is empty")
    return range(loop.init.value, loop.bound.value)


def slm_alloc(root: Stmt) -> Alloc:
    """The one SLM buffer that merge_slm_buffers leaves."""
    for stmt in walk(root):
        if isinstance(stmt, Alloc) and stmt.memory is Memory.SLM:
            return stmt
    raise ValueError("the kernel has no SLM buffer")


def rewrite_shared(root: Stmt, change: StmtMap) -> Stmt:
    """Apply `change`, which must be pure, to every call and store.

    Unrolled iterations share their groups, so each is rewritten once and stays shared.
    """
    groups: dict[Stmt, Stmt] = {}

    def visit(stmt: Stmt) -> Stmt:
        kind = type(stmt)
        if kind is Call or kind is Store:
            return change(stmt)
        if kind is not Group:
            return stmt.map_children(visit)
        if stmt not in groups:
            groups[stmt] = stmt.map_children(visit)
        return groups[stmt]

    return visit(root)


def edit(root: Stmt, replacements: Mapping[Stmt, Stmt], sizes: Mapping[Var, int] | None = None) -> Stmt:
    """Swap whole statements, found by identity, and resize the buffers allocated outside them."""

    def visit(stmt: Stmt) -> Stmt:
        if stmt in replacements:
            return replacements[stmt]
        if sizes and isinstance(stmt, Alloc) and stmt.buf in sizes:
            stmt = replace(stmt, size=sizes[stmt.buf])
        return stmt.map_children(visit)

    return visit(root)


class Template:
    """A statement to copy many times. The copies share every part that does not vary.

    `parameters` are given values in each copy, and what the `renamed` kinds of statement bind is renamed.
    """

    def __init__(self, body: Stmt, parameters: Iterable[Var], renamed: tuple[type[Stmt], ...] = ()) -> None:
        self.body = body
        self._locals: dict[Var, None] = {}
        self._varying: set[Stmt] = set()
        variables = set(parameters)

        def varies(stmt: Stmt) -> bool:
            if found := isinstance(stmt, renamed) and (var := bound_variable(stmt)) is not None:
                variables.add(var)
                self._locals[var] = None
            for expr in stmt.exprs:
                found = found or not variables.isdisjoint(expr.variables)
            for child in stmt.children:
                found |= varies(child)
            if found:
                self._varying.add(stmt)
            return found

        varies(body)

    def fill(
        self, values: Mapping[Var, Expr], rename: Callable[[Var], Var] | None = None, fold: bool = False
    ) -> Stmt:
        varying = self._varying
        if not varying:
            return self.body
        fresh = {var: rename(var) for var in self._locals} if rename else {}
        substitute = substitution({**values, **fresh})
        change = (lambda expr: fold_all(substitute(expr))) if fold else substitute

        def visit(stmt: Stmt) -> Stmt:
            if stmt not in varying:
                return stmt
            stmt = stmt.map_exprs(change).map_children(visit)
            if type(stmt) is Let and stmt.var in fresh:
                return Let(fresh[stmt.var], stmt.value, stmt.body)
            if type(stmt) is For and stmt.var in fresh:
                return replace(stmt, var=fresh[stmt.var])
            if type(stmt) is Alloc and stmt.buf in fresh:
                return replace(stmt, buf=fresh[stmt.buf])
            return stmt

        return visit(self.body)
