"""lift_send_2d_header_store: write the fixed fields of a 2D header once, where it is allocated.

The base address, and x and y unless they are constant, stay next to the message. The other fields describe
the surface and the block, so they are constant, and inject_send gives each message a header of its own.

In oneDNN: `send_2d_header_store_lifter_t` (gemm/jit/dsl/ir/pass/send.cpp).
"""

from __future__ import annotations

from typing import Final

from gpujit.ir.context import Context
from gpujit.ir.expr import Const, Expr
from gpujit.ir.funcs import WHERE
from gpujit.ir.stmt import EMPTY, Alloc, Call, Stmt, Store, seq
from gpujit.ir.traverse import find
from gpujit.passes.editing import send_of

# Byte offsets in a 2D header, fixed by the hardware.
_BASE: Final = 0
_COORDINATES: Final = (20, 24)


def lift_send_2d_header_store(root: Stmt, context: Context) -> Stmt:
    lifted: dict[Expr, list[Stmt]] = {
        call.arg(WHERE): [] for call in find(root, Call) if (send := send_of(call)) and send.block_2d
    }

    def visit(stmt: Stmt) -> Stmt:
        if type(stmt) is Store and stmt.buf in lifted and _is_fixed(stmt):
            lifted[stmt.buf].append(stmt)
            return EMPTY
        stmt = stmt.map_children(visit)
        if type(stmt) is Alloc and (stores := lifted.get(stmt.buf)):
            lifted[stmt.buf] = []
            return stmt.with_body(seq([*stores, stmt.body]))
        return stmt

    return visit(root) if lifted else root


def _is_fixed(field: Store) -> bool:
    return isinstance(field.value, Const) if field.offset in _COORDINATES else field.offset != _BASE
