"""fixup_if_conditions: compare in every SIMD lane, so that the whole thread takes a branch.

Both sides of each scalar comparison in a condition are broadcast, which changes no outcome.

In oneDNN: `if_condition_fixer_t` (jit/pass/pass.cpp).
"""

from __future__ import annotations

from gpujit.ir.context import Context
from gpujit.ir.expr import Binary, Expr, broadcast
from gpujit.ir.ops import COMPARISONS
from gpujit.ir.stmt import If, Stmt


def fixup_if_conditions(root: Stmt, context: Context) -> Stmt:
    def widen(expr: Expr) -> Expr:
        if isinstance(expr, Binary) and expr.op in COMPARISONS and expr.type.lanes == 1:
            return Binary(expr.op, broadcast(expr.a, context.simd), broadcast(expr.b, context.simd))
        return expr.map_children(widen)

    def visit(stmt: Stmt) -> Stmt:
        return (stmt.map_exprs(widen) if type(stmt) is If else stmt).map_children(visit)

    return visit(root)
