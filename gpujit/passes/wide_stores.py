"""split_wide_stores: cut each store into pieces of two registers, the most that one instruction writes.

In oneDNN: `store_splitter_t` (jit/pass/pass.cpp).
"""

from __future__ import annotations

from gpujit.errors import PassError
from gpujit.ir.context import Context
from gpujit.ir.expr import Binary, Expr, Load, Shuffle
from gpujit.ir.stmt import Stmt, Store, seq
from gpujit.ir.traverse import rewrite_leaves


def split_wide_stores(body: Stmt, context: Context) -> Stmt:
    limit = 2 * context.grf_size

    def split(stmt: Store) -> Stmt:
        lanes, stride = stmt.value.type.lanes, stmt.stride or stmt.value.type.base.size
        if lanes * stride <= limit:
            return stmt
        step = limit // stride
        return seq(  # as in oneDNN, the pieces lose the store's mask
            Store(
                stmt.buf, stmt.offset + i * stride, _slice(stmt.value, i, min(i + step, lanes)), stmt.stride
            )
            for i in range(0, lanes, step)
        )

    return rewrite_leaves(body, Store, split)


def _slice(expr: Expr, begin: int, end: int) -> Expr:
    if type(expr) is Shuffle:
        return expr.slice(begin, end)
    if type(expr) is Binary:
        return Binary(expr.op, _slice(expr.a, begin, end), _slice(expr.b, begin, end))
    if type(expr) is Load:
        offset = expr.offset + begin * (expr.stride or expr.type.base.size)
        return Load(expr.type.x(end - begin), expr.buf, offset, expr.stride)
    raise PassError("split_wide_stores", expr, "only shuffles, loads and binary operations can be split")
