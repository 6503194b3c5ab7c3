"""lift_buffer_offsets_in_send: move the `n` of a message's `mem[n]` into its offset operand.

In oneDNN: `buffer_offset_lifter_t` (gemm/jit/dsl/ir/pass/send.cpp).
"""

from __future__ import annotations

from gpujit.ir.context import Context
from gpujit.ir.expr import Ptr, broadcast
from gpujit.ir.funcs import MEM, WHERE, Send
from gpujit.ir.stmt import Call, Stmt
from gpujit.ir.traverse import rewrite_leaves


def lift_buffer_offsets_in_send(body: Stmt, context: Context) -> Stmt:
    return rewrite_leaves(body, Call, _lift)


def _lift(call: Call) -> Stmt:
    if type(call.func) is not Send or type(mem := call.args[MEM]) is not Ptr:
        return call
    where = call.arg(WHERE)
    return call.with_arg(MEM, mem.base).with_arg(WHERE, where + broadcast(mem.offset, where.type.lanes))
