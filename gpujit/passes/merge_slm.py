"""merge_slm_buffers: one SLM buffer for the whole kernel.

Each SLM alloc becomes an offset into it, placed above those that enclose it. Buffers whose scopes do not
nest share space, which is legal as long as a barrier separates their uses.

In oneDNN: `slm_buffer_merger_t` (jit/pass/slm.cpp).
"""

from __future__ import annotations

from gpujit.ir.context import Context
from gpujit.ir.expr import buffer
from gpujit.ir.stmt import Alloc, Memory, Stmt
from gpujit.ir.traverse import substitute


def merge_slm_buffers(root: Stmt, context: Context) -> Stmt:
    slm = buffer("slm")
    used = peak = 0

    def visit(stmt: Stmt) -> Stmt:
        nonlocal used, peak
        if type(stmt) is not Alloc or stmt.memory is not Memory.SLM:
            return stmt.map_children(visit)
        used += stmt.size
        peak = max(peak, used)
        body = visit(stmt.body)
        used -= stmt.size
        return substitute(body, {stmt.buf: slm[used]})

    body = visit(root)
    return Alloc(slm, peak, Memory.SLM, body)
