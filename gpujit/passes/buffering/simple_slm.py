"""inject_simple_slm_buffering: fill one SLM buffer while multiplying out of another, without unrolling.

Multiplies run one or two iterations behind the loads, and catch up after the loop; counters in registers pick
the buffers. Legal when both A and B go through SLM, so that a multiply needs nothing else from its iteration.

Like oneDNN, it puts no barrier after the last multiply. Inside an outer loop, two buffers and an odd number
of iterations therefore let a thread refill the buffer that another is still reading.

In oneDNN: `simple_slm_buffering_injector_t` (conv/jit/pipeline.cpp).
"""

from __future__ import annotations

from typing import Final

from gpujit.errors import BadConfig
from gpujit.ir.context import Context
from gpujit.ir.expr import Expr, Load, Var, broadcast, eq
from gpujit.ir.funcs import WHERE, Builtin
from gpujit.ir.stmt import EMPTY, Alloc, Call, If, Stmt, seq, store
from gpujit.ir.traverse import find
from gpujit.ir.types import S32
from gpujit.passes.buffering.compute_loop import ComputeLoop
from gpujit.passes.buffering.sync import Sync
from gpujit.passes.buffering.tokens import Tokens
from gpujit.passes.conv_options import ConvOptions
from gpujit.passes.editing import Template, edit, rewrite_shared, send_of, slm_alloc
from gpujit.repairs import Repair

# Byte offsets of the counters: the buffer to fill, the buffer to read, and the iterations done.
_FILLING: Final = 0
_READING: Final = 4
_DONE: Final = 8
_SYNCHRONISING: Final = (Builtin.BARRIER, Builtin.SIGNAL, Builtin.SLM_FENCE)


def inject_simple_slm_buffering(root: Stmt, context: Context, options: ConvOptions) -> Stmt:
    sync, buffers = Sync.of(options), options.slm_bufs
    if options.gmem_bufs != 1:
        raise BadConfig(f"without unrolling, SLM takes one register buffer, not {options.gmem_bufs}")
    if buffers <= 1:
        return root
    if options.slm_for_one_operand:
        raise BadConfig("without unrolling, several SLM buffers must hold both A and B")
    loop = ComputeLoop(root, "inject_simple_slm_buffering")
    counters = context.new_buffer("slm_idx")
    advance = _advance(counters, buffers)

    def in_buffer(stmt: Stmt, counter: int) -> Stmt:
        return _shift_slm(stmt, options.slm_buffer_size * Load(S32, counters, counter))

    moved = [group for _, s2r_load, mul in loop.subtiles for group in (s2r_load, mul)]
    multiply = in_buffer(seq(moved), _READING)
    late_multiply = Template(multiply, loop.nest.variables)
    if Repair.DELAY_MULTIPLY_INDICES.is_on:  # the masks of a zero point of the weights depend on them
        multiply = late_multiply.fill(loop.nest.values_behind(buffers - 1))
    multiply_when_ready = If(
        Load(S32, counters, _DONE) >= buffers - 1,
        seq([multiply, sync.before_store(multiplied=True)]),
        sync.before_store(multiplied=False),
    )
    changes: dict[Stmt, Stmt] = dict.fromkeys(moved, EMPTY)
    changes |= {call: EMPTY for call in find(loop.group, Call) if call.func in _SYNCHRONISING}
    changes[loop.g2s_load] = seq([sync.before_load(), loop.g2s_load, sync.after_load()])
    changes[loop.g2s_store] = seq(
        [multiply_when_ready, in_buffer(loop.g2s_store, _FILLING), advance, sync.after_store()]
    )
    changes.pop(EMPTY, None)  # for the parts that the loop lacks

    start = [store(counters, _FILLING, 0), store(counters, _READING, 1), store(counters, _DONE, 0)]
    stmts = [sync.before_loop(), *start, edit(loop.group, changes), sync.after_loop()]
    for position in range(loop.nest.size - (buffers - 1), loop.nest.size):
        if position >= 0:
            stmts.append(late_multiply.fill(loop.nest.values_at(position)))
        stmts.append(advance)
    if Repair.WAIT_AFTER_LAST_MULTIPLY.is_on:
        stmts.append(Call(Builtin.BARRIER))
    body = Tokens(context.gpu).assign(seq(stmts)) if options.assigns_tokens else seq(stmts)

    slm = slm_alloc(root)
    buffered = {} if loop.group is EMPTY else {loop.group: Alloc(counters, context.grf_size, body=body)}
    return edit(root, buffered, {slm.buf: slm.size + options.slm_buffer_size * (buffers - 1)})


def _advance(counters: Var, buffers: int) -> Stmt:
    """Add one to every counter, and wrap the two that pick buffers."""
    wraps = eq(Load(S32.x(2), counters), broadcast(buffers, 2))
    return seq(
        [
            store(counters, 0, Load(S32.x(4), counters) + broadcast(1, 4)),
            store(counters, 0, broadcast(0, 2), mask=wraps),
        ]
    )


def _shift_slm(root: Stmt, offset: Expr) -> Stmt:
    def shift(stmt: Stmt) -> Stmt:
        if isinstance(stmt, Call) and (send := send_of(stmt)) and send.slm:
            return stmt.with_arg(WHERE, stmt.arg(WHERE) + offset)
        return stmt

    return rewrite_shared(root, shift)
