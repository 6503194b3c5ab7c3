"""optimize_int64_exprs: in each sum, add the 32-bit terms first, so that few additions are 64-bit.

The 32-bit part may then overflow, which fix_int32_overflow repairs next.

In oneDNN: `int64_expr_optimizer_t` (jit/pass/pass.cpp).
"""

from __future__ import annotations

from gpujit.ir.context import Context
from gpujit.ir.expr import HOLDS_SUM, Binary, Expr
from gpujit.ir.ops import Op
from gpujit.ir.stmt import Stmt
from gpujit.ir.traverse import rewrite_exprs
from gpujit.simplify import reorder_64_bit_add


def optimize_int64_exprs(body: Stmt, context: Context) -> Stmt:
    done: dict[Expr, Expr] = {}

    def visit(expr: Expr) -> Expr:
        if not expr.holds & HOLDS_SUM:
            return expr
        if (result := done.get(expr)) is None:
            result = expr.map_children(visit)
            if type(result) is Binary and result.op is Op.ADD:
                result = reorder_64_bit_add(result)
            done[expr] = result
        return result

    return rewrite_exprs(body, visit)
