"""Walking and rewriting. A rewrite returns unchanged subtrees as they are.

In oneDNN: `ir_visitor_t`, `ir_mutator_t` (gemm/jit/dsl/ir/core.hpp).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import TypeVar

from gpujit.ir.expr import Expr, Var
from gpujit.ir.stmt import Alloc, ExprMap, For, Group, Let, Stmt, StmtMap

S = TypeVar("S", bound=Stmt)


def walk(root: Stmt) -> Iterator[Stmt]:
    """Every statement, parents first, in program order."""
    pending = [root]
    while pending:
        yield (stmt := pending.pop())
        pending += stmt.children[::-1]


def find(root: Stmt, kind: type[S]) -> list[S]:
    return [stmt for stmt in walk(root) if isinstance(stmt, kind)]


def find_groups(root: Stmt, label: str) -> list[Group]:
    return [group for group in find(root, Group) if group.label == label]


def subexpressions(root: Expr) -> Iterator[Expr]:
    """Every occurrence of every node, parents first."""
    pending = [root]
    while pending:
        yield (expr := pending.pop())
        pending += expr.children[::-1]


def bound_variable(stmt: Stmt) -> Var | None:
    if isinstance(stmt, (Let, For)):
        return stmt.var
    return stmt.buf if isinstance(stmt, Alloc) else None


def used_variables(root: Stmt) -> set[Var]:
    used: set[Var] = set()
    for stmt in walk(root):
        for expr in stmt.exprs:
            used |= expr.variables
    return used


def rewrite_stmts(root: Stmt, change: StmtMap) -> Stmt:
    """Apply `change` to every statement, children first."""

    def visit(stmt: Stmt) -> Stmt:
        return change(stmt.map_children(visit))

    return visit(root)


def rewrite_leaves(root: Stmt, kind: type[S], change: Callable[[S], Stmt]) -> Stmt:
    """Apply `change` to each outermost statement of `kind`, such as every call."""

    def visit(stmt: Stmt) -> Stmt:
        return change(stmt) if type(stmt) is kind else stmt.map_children(visit)

    return visit(root)


def rewrite_exprs(root: Stmt, change: ExprMap) -> Stmt:
    """Apply `change` to each whole expression of every statement, in program order."""

    def visit(stmt: Stmt) -> Stmt:
        return stmt.map_exprs(change).map_children(visit)

    return visit(root)


def bottom_up(rule: ExprMap, memo: dict[Expr, Expr] | None = None) -> ExprMap:
    """Make `rule` apply to every node of an expression, children first and once for each distinct node."""
    done = {} if memo is None else memo

    def visit(expr: Expr) -> Expr:
        if (result := done.get(expr)) is None:
            result = done[expr] = rule(expr.map_children(visit))
        return result

    return visit


def substitution(values: Mapping[Var, Expr]) -> ExprMap:
    """Replace variables all at once, with no folding. Keep the function to keep its memo."""
    replaced = frozenset(values)
    done: dict[Expr, Expr] = dict(values.items())

    def visit(expr: Expr) -> Expr:
        if replaced.isdisjoint(expr.variables):
            return expr
        if (result := done.get(expr)) is None:
            result = done[expr] = expr.map_children(visit)
        return result

    return visit


def substitute(root: Stmt, values: Mapping[Var, Expr]) -> Stmt:
    return rewrite_exprs(root, substitution(values))
