"""lift_alloc: allocate the compute loop's buffers once, around the loop.

Widening a scope is always legal. It costs registers, and lets a header outlive an iteration. With
`reuse_headers`, headers stay where they are. An alloc inside a lifted one is not looked at.

In oneDNN: `alloc_lifter_t` (jit/pass/alloc.cpp).
"""

from __future__ import annotations

from gpujit.ir.context import Context
from gpujit.ir.funcs import WHERE
from gpujit.ir.stmt import Alloc, Call, Group, Stmt, nest
from gpujit.ir.traverse import find
from gpujit.passes.editing import send_of


def lift_alloc(root: Stmt, context: Context, reuse_headers: bool = False) -> Stmt:
    def visit(stmt: Stmt) -> Stmt:
        if type(stmt) is Group and stmt.label == "compute_loop":
            return _lift_out_of(stmt, reuse_headers)
        return stmt.map_children(visit)

    return visit(root)


def _lift_out_of(loop: Group, reuse_headers: bool) -> Stmt:
    kept = {call.args[WHERE] for call in find(loop, Call) if send_of(call)} if reuse_headers else set()
    lifted: list[Alloc] = []

    def visit(stmt: Stmt) -> Stmt:
        if type(stmt) is Alloc and stmt.buf not in kept:
            lifted.append(stmt)
            return stmt.body
        return stmt.map_children(visit)

    body = visit(loop)
    return nest(lifted, body)
