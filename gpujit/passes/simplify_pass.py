"""simplify_pass: simplify every expression under what its enclosing loops, branches and lets imply.

It also inlines lets of constants and of plain variables, and removes loops of one iteration,
branches that are decided and stores of a register to itself.

In oneDNN: `stmt_simplifier_t` (gemm/jit/dsl/ir/pass/simplify.cpp).
"""

from __future__ import annotations

from typing import Any

from gpujit.ir.context import Context
from gpujit.ir.expr import FALSE, ONE, TRUE, ZERO, Binary, Const, Expr, Int, Load, Var, all_lanes_are, retype
from gpujit.ir.ops import Op
from gpujit.ir.ranges import Constraints
from gpujit.ir.stmt import EMPTY, Call, For, Group, If, Let, Stmt, Store, While
from gpujit.simplify import simplify
from gpujit.simplify.comparisons import negate


def simplify_pass(body: Stmt, context: Context) -> Stmt:
    return simplify_stmt(body, context.constraints)


def simplify_stmt(body: Stmt, constraints: Constraints) -> Stmt:
    return _Walk(constraints).visit(body)


class _Walk:
    def __init__(self, constraints: Constraints) -> None:
        self.constraints = constraints
        self.inlined: dict[Var, Expr] = {}
        self.inlined_vars = self.inlined.keys()
        # Memos that hold for the current constraints and inlined values.
        self.substituted: dict[Expr, Expr] = {}
        self.done: dict[Any, Any] = {}  # expressions, and the groups that unrolled iterations share

    def substitute(self, expr: Expr) -> Expr:
        if self.inlined_vars.isdisjoint(expr.variables):
            return expr
        if type(expr) is Var:
            return self.inlined[expr]
        if (result := self.substituted.get(expr)) is None:
            result = self.substituted[expr] = expr.map_children(self.substitute)
        return result

    def simplify_binaries(self, expr: Expr) -> Expr:
        """Only binary nodes start the simplifier, so `u64(0)` or a lone variable stays as it is."""
        if type(expr) is Binary:
            return simplify(expr, self.constraints)
        return expr.map_children(self.simplify_binaries) if expr.children else expr

    def operand(self, expr: Expr) -> Expr:
        if (result := self.done.get(expr)) is None:
            result = self.done[expr] = self.simplify_binaries(self.substitute(expr))
        return result

    def whole(self, expr: Expr) -> Expr:
        return simplify(self.substitute(expr), self.constraints)

    def under(self, constraints: Constraints, body: Stmt) -> Stmt:
        if constraints is self.constraints:
            return self.visit(body)
        outer = self.constraints, self.done
        self.constraints, self.done = constraints, {}
        body = self.visit(body)
        self.constraints, self.done = outer
        return body

    def inline(self, var: Var, value: Expr, body: Stmt) -> Stmt:
        outer = self.substituted, self.done
        self.inlined[var], self.substituted, self.done = value, {}, {}
        body = self.visit(body)
        self.inlined.popitem()  # unlike `pop`, it leaves no dead slot for `isdisjoint` to scan
        self.substituted, self.done = outer
        return body

    def visit(self, stmt: Stmt) -> Stmt:
        if type(stmt) is Call:
            return stmt.map_exprs(self.operand)
        if type(stmt) is Store:
            stored = stmt.map_exprs(self.operand)
            is_no_op = type(stored) is Store and type(stored.value) is Load and stored.value is stored.target
            return EMPTY if is_no_op else stored
        if type(stmt) is Let:
            return self.let(stmt)
        if type(stmt) is For:
            return self.loop(stmt)
        if type(stmt) is If:
            return self.branch(stmt)
        if type(stmt) is While:
            cond = self.whole(stmt.cond)
            body = EMPTY if cond is FALSE else self.visit(stmt.body)
            return EMPTY if body is EMPTY else While(cond, body)
        if type(stmt) is Group:
            if stmt not in self.done:
                self.done[stmt] = stmt.map_children(self.visit)
            return self.done[stmt]
        return stmt.map_children(self.visit)

    def let(self, stmt: Let) -> Stmt:
        var = stmt.var
        if (only := self.constraints[var].value) is not None:
            return self.inline(var, retype(Int(only), var.type), stmt.body)
        if stmt.value is None:
            return stmt.map_children(self.visit)
        value = self.whole(stmt.value)
        if isinstance(value, Const):
            return self.inline(var, retype(value, var.type), stmt.body)
        if type(value) is Var:
            return self.inline(var, value, stmt.body)
        return Let(var, value, self.under(self.constraints.assume_equal(var, value), stmt.body))

    def loop(self, stmt: For) -> Stmt:
        if self.whole(stmt.init) is ZERO and self.whole(stmt.bound) is ONE:
            return self.inline(stmt.var, ZERO, stmt.body)
        init, bound, step = map(self.operand, stmt.exprs)
        # The range comes from the limits as written: one that only simplifies to a constant gives none.
        inside = self.constraints.assume(
            Binary(Op.GE, stmt.var, self.substitute(stmt.init)),
            Binary(Op.LT, stmt.var, self.substitute(stmt.bound)),
        )
        return For(stmt.var, init, bound, self.under(inside, stmt.body), step, stmt.unroll)

    def branch(self, stmt: If) -> Stmt:
        cond = self.whole(stmt.cond)
        if all_lanes_are(cond, TRUE):
            return self.visit(stmt.body)
        if all_lanes_are(cond, FALSE):
            return self.visit(stmt.else_body)
        body = self.under(self.constraints.assume(cond), stmt.body)
        if stmt.else_body is EMPTY:
            return If(cond, body)
        return If(cond, body, self.under(self.constraints.assume(negate(cond)), stmt.else_body))
