"""inject_prefetch_pipeline: issue each prefetch some iterations before its data is needed.

The two innermost loops that move the prefetch each get a prologue for their first iterations, and prefetch
ahead in the rest. Prefetches change no value, so it is legal in any perfect nest with constant bounds.

In oneDNN: `prefetch_pipeliner_t` (conv/jit/pipeline.cpp).
"""

from __future__ import annotations

from typing import Final

from gpujit.ir.context import Context
from gpujit.ir.expr import Int, Var
from gpujit.ir.stmt import EMPTY, For, If, Let, Stmt, seq
from gpujit.ir.traverse import find, find_groups, substitute, used_variables
from gpujit.passes.conv_options import ConvOptions
from gpujit.passes.editing import Template, edit, loop_range
from gpujit.repairs import Repair

_PIPELINED_LOOPS: Final = 2  # oneDNN's heuristic


def inject_prefetch_pipeline(root: Stmt, context: Context, options: ConvOptions) -> Stmt:
    groups = find_groups(root, "compute_loop")
    loops = find(groups[0], For)[::-1] if len(groups) == 1 else []
    prefetches = find_groups(loops[0], "prefetch") if loops else []
    if len(prefetches) != 1:
        return root
    ahead: Stmt = prefetches[0]
    work = edit(loops[0].body, {ahead: EMPTY})
    pipelined = 0
    for loop in loops:
        span = loop_range(loop, "inject_prefetch_pipeline")
        if pipelined == _PIPELINED_LOOPS:
            ahead, work = EMPTY, seq([ahead, work])
        elif loop.var in used_variables(ahead):
            pipelined += 1
            lead = min(span.start + options.prefetch_bufs, span.stop)
            if span.start < span.stop - lead:
                work = seq(
                    [If(loop.var < span.stop - lead, substitute(ahead, {loop.var: loop.var + lead})), work]
                )
            ahead = _prologue(loop, lead, ahead)
        # oneDNN passes the unroll factor as the step, so a loop marked for unrolling skips iterations.
        step = 1 if Repair.KEEP_LOOP_STEP.is_on else loop.unroll
        work = For(loop.var, loop.init, loop.bound, work, step=Int(step))
    return edit(root, {groups[0]: seq([ahead, work])})


def _prologue(loop: For, lead: int, prefetch: Stmt) -> Stmt:
    prologue = For(loop.var, loop.init, Int(lead), prefetch, step=Int(lead if lead <= loop.unroll else 1))
    return Template(prologue, [], renamed=(For, Let)).fill(
        {}, lambda var: Var(f"prefetch_{var.name}", var.type)
    )
