"""optimize_barrier: drop a kernel's first barrier if it is in no loop and no SLM message precedes it.

There is then nothing for it to order.

In oneDNN: `barrier_optimizer_t` (jit/pass/barrier.cpp).
"""

from __future__ import annotations

from gpujit.ir.context import Context
from gpujit.ir.funcs import Builtin, Send
from gpujit.ir.stmt import EMPTY, Call, For, Stmt


def optimize_barrier(root: Stmt, context: Context) -> Stmt:
    seen: set[Stmt] = set()

    def first_use_of_slm(stmt: Stmt) -> Stmt | None:
        """The first barrier or SLM message, or the outermost loop around it."""
        if type(stmt) is Call:
            func = stmt.func
            return stmt if func is Builtin.BARRIER or (type(func) is Send and func.slm) else None
        if stmt not in seen:
            seen.add(stmt)
            for child in stmt.children:
                if (found := first_use_of_slm(child)) is not None:
                    return stmt if type(stmt) is For else found
        return None

    first = first_use_of_slm(root)
    if not isinstance(first, Call) or first.func is not Builtin.BARRIER:
        return root
    pending = [first]

    def visit(stmt: Stmt) -> Stmt:
        if stmt in pending:  # only this occurrence: the copies of an unrolled loop share their statements
            pending.clear()
            return EMPTY
        return stmt.map_children(visit) if pending else stmt

    return visit(root)
