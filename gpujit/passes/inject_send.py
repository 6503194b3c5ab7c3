"""inject_send: give each message a header buffer, and store its address or 2D block there.

In oneDNN: `send_injector_t` (gemm/jit/dsl/ir/pass/send.cpp).
"""

from __future__ import annotations

from typing import Final

from gpujit.errors import PassError
from gpujit.ir.context import Context
from gpujit.ir.expr import Expr, Int, Var, broadcast, cast
from gpujit.ir.funcs import MASK, MEM, PATTERN, REGS, WHERE, Block2d, Send, X, Y
from gpujit.ir.stmt import Alloc, Call, Stmt, Store, seq
from gpujit.ir.traverse import rewrite_leaves
from gpujit.ir.types import POINTER, S32, U32, U64
from gpujit.simplify import expand, simplify

# Byte offsets in a header, fixed by the hardware.
_FIRST_2D_FIELD: Final = 8  # six dwords follow the address
_LEGACY_SLM_ADDRESS: Final = 8


def inject_send(body: Stmt, context: Context) -> Stmt:
    def with_header(call: Call) -> Stmt:
        if type(send := call.func) is not Send or call.arg(WHERE).type is POINTER:
            return call
        if type(mem := call.args[MEM]) is not Var:
            raise PassError("inject_send", call, "the memory operand is not a plain buffer")
        header = context.new_buffer("h")
        address = offset_store(send, header, mem, call.arg(WHERE))
        # Multiplied out, addresses have more subexpressions in common.
        stmts = [Store(header, address.offset, expand(simplify(address.value, context.constraints)))]
        if send.block_2d:
            fields = _block_fields(call, send, send.block_2d)
            stmts += [Store(header, _FIRST_2D_FIELD + 4 * i, field) for i, field in enumerate(fields)]
        pattern = call.args[PATTERN] if len(call.args) > PATTERN else None
        call = call.with_args((mem, header, call.args[REGS], call.args[MASK], None, None, pattern))
        return Alloc(header, send.header_size(context.grf_size), body=seq([*stmts, call]))

    return rewrite_leaves(body, Call, with_header)


def offset_store(send: Send, header: Var, mem: Expr, offset: Expr) -> Store:
    """The store that aims `header` at `offset` bytes into `mem`."""
    lanes = offset.type.lanes
    if not send.slm:
        return Store(header, 0, cast(broadcast(cast(mem, U64), lanes) + offset, U64.x(lanes)))
    if send.is_block and not send.lsc:  # these count in their own unit
        return Store(header, _LEGACY_SLM_ADDRESS, cast(offset // send.type.base.size, U32.x(lanes)))
    return Store(header, 0, cast(offset, U32.x(lanes)))


def _block_fields(call: Call, send: Send, block: Block2d) -> list[Expr]:
    """The dwords that follow the address in a 2D header. The hardware takes each size less one."""
    if block.surface is None:
        raise PassError("inject_send", call, "the 2D message has no surface")
    width, height, pitch = block.surface
    surface = [cast(size - 1, S32) for size in (width * send.type.size, height, pitch * send.type.size)]
    shape = ((block.count - 1) << 16) + ((block.height - 1) << 8) + (block.width - 1)
    return [*surface, call.arg(X), call.arg(Y), Int(shape)]
