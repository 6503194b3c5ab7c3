"""verify_buffer_access: check that every access to registers stays inside its buffer. It changes nothing.

In oneDNN: `verify_buffer_access` (conv/jit/ir_builder.cpp).
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TypeAlias

from gpujit.errors import PassError
from gpujit.ir.context import Context
from gpujit.ir.expr import ZERO, Expr, Load, Ptr, as_int
from gpujit.ir.funcs import REGS, Dpas, Eltwise, Mad, Reduce, Reorder, Send, SendOp
from gpujit.ir.stmt import Alloc, Call, Group, Stmt, Store
from gpujit.ir.traverse import subexpressions
from gpujit.ir.types import F32
from gpujit.passes.editing import reads_registers

Access: TypeAlias = tuple[Expr | None, int]  # an address, and the bytes from it on


def verify_buffer_access(root: Stmt, context: Context) -> Stmt:
    sizes: dict[Expr | None, int] = {}  # of the buffers in scope
    checked_groups: set[Stmt] = set()  # unrolled iterations share theirs
    grf_size = context.grf_size

    def check(stmt: Stmt, accesses: Iterable[Access]) -> None:
        for address, size in accesses:
            buf, start = (address.base, as_int(address.offset)) if type(address) is Ptr else (address, 0)
            if buf not in sizes:
                raise PassError("verify_buffer_access", stmt, f"'{buf}' is not allocated")
            if start + size > sizes[buf]:
                reason = f"bytes {start} to {start + size} of '{buf}' are used, and it has {sizes[buf]}"
                raise PassError("verify_buffer_access", stmt, reason)

    def visit(stmt: Stmt) -> None:
        if type(stmt) is Call:
            check(stmt, _by_call(stmt, grf_size))
        elif type(stmt) is Alloc:
            sizes[stmt.buf] = stmt.size
            visit(stmt.body)
            del sizes[stmt.buf]
        elif stmt not in checked_groups:
            if type(stmt) is Group:
                checked_groups.add(stmt)
            check(stmt, _by_operands(stmt))
            for child in stmt.children:
                visit(child)

    visit(root)
    return root


def _by_call(call: Call, grf_size: int) -> Iterable[Access]:
    func, args = call.func, call.args
    if isinstance(func, (Mad, Dpas)):
        dst, acc, src1, src2 = args
        size = func.dst_size
        return (
            (dst, size),
            (dst if acc is ZERO else acc, size),
            (src1, func.src1_size),
            (src2, func.src2_size),
        )
    if isinstance(func, Send):
        return () if func.op is SendOp.PREFETCH else [(args[REGS], func.payload_size(grf_size))]
    if isinstance(func, (Reorder, Reduce)):
        return (args[0], func.dst.size_bytes()), (args[1], func.src.size_bytes())
    if isinstance(func, Eltwise):
        return [(args[1], as_int(call.arg(0)) * F32.size)]
    return ()


def _by_operands(stmt: Stmt) -> Iterable[Access]:
    places = [stmt.target] if type(stmt) is Store else []
    for expr in stmt.exprs:
        if reads_registers(expr):
            places += [node for node in subexpressions(expr) if type(node) is Load]
    for place in places:
        lane = place.type.base.size
        yield place.buf[place.offset], (place.type.lanes - 1) * (place.stride or lane) + lane
