"""The passes of a convolution, as `builder_t::build` (conv/jit/ir_builder.cpp) orders and selects them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from gpujit.hw import Arch, Gpu
from gpujit.ir.context import Context
from gpujit.ir.stmt import Group, Stmt
from gpujit.kernel import Stage
from gpujit.passes.alloc_let import optimize_alloc_let
from gpujit.passes.bank_conflict import inject_bank_conflict_attribute
from gpujit.passes.barrier import optimize_barrier
from gpujit.passes.buffer_access import verify_buffer_access
from gpujit.passes.buffering.prefetch import inject_prefetch_pipeline
from gpujit.passes.buffering.simple_slm import inject_simple_slm_buffering
from gpujit.passes.buffering.unrolling import inject_unrolling
from gpujit.passes.conv_options import RESERVED_REGS, ConvOptions
from gpujit.passes.cse import eliminate_common_subexprs
from gpujit.passes.dp4a import inject_dp4a
from gpujit.passes.external_vars import inject_external_var_let
from gpujit.passes.hoist_exprs import hoist_exprs
from gpujit.passes.hoist_masks import hoist_send_masks
from gpujit.passes.if_conditions import fixup_if_conditions
from gpujit.passes.inject_send import inject_send
from gpujit.passes.int64 import optimize_int64_exprs
from gpujit.passes.lift_2d_headers import lift_send_2d_header_store
from gpujit.passes.lift_alloc import lift_alloc
from gpujit.passes.merge_slm import merge_slm_buffers
from gpujit.passes.overflow import fix_int32_overflow
from gpujit.passes.peephole import optimize_peephole
from gpujit.passes.pipeline import Edit, Step, run_pipeline
from gpujit.passes.send_offsets import lift_buffer_offsets_in_send
from gpujit.passes.simplify_pass import simplify_pass
from gpujit.passes.sink_lets import update_loops_for_unrolling
from gpujit.passes.slm_reorder import inject_slm_reorder
from gpujit.passes.split_shuffle import split_shuffle
from gpujit.passes.strength_reduce import loop_strength_reduce
from gpujit.passes.unroll import unroll_loops
from gpujit.passes.wide_stores import split_wide_stores


def conv_pipeline(gpu: Gpu, options: ConvOptions) -> tuple[Step, ...]:
    unroll, uses_slm = options.unroll, options.slm_bufs > 0
    buffers_simply = uses_slm and not unroll
    prefetches_simply = options.prefetch_bufs > 0 and not uses_slm and not unroll
    has_spare_slm = gpu.arch >= Arch.XEHPC and not uses_slm and not options.k_slicing
    hoist_masks = partial(hoist_send_masks, reserved_regs=RESERVED_REGS)
    cse = partial(eliminate_common_subexprs, reserved_regs=RESERVED_REGS, gmem_bufs=options.gmem_bufs)
    return (
        Step("inject_external_var_let", inject_external_var_let, required=True),
        Step("merge_slm_buffers", merge_slm_buffers, required=True),
        Step(
            "inject_simple_slm_buffering",
            partial(inject_simple_slm_buffering, options=options),
            buffers_simply,
        ),
        Step("simplify_pass", simplify_pass, prefetches_simply),  # removes the loops that run once
        Step(
            "inject_prefetch_pipeline", partial(inject_prefetch_pipeline, options=options), prefetches_simply
        ),
        Step("inject_slm_reorder", partial(inject_slm_reorder, options=options), has_spare_slm),
        Step("lift_buffer_offsets_in_send", lift_buffer_offsets_in_send, required=True),
        Step("simplify_pass", simplify_pass),
        Step("inject_send", inject_send, required=True),
        Step("split_wide_stores", split_wide_stores, required=True),
        Step("lift_alloc", partial(lift_alloc, reuse_headers=options.reuse_headers), required=unroll),
        Step("lift_send_2d_header_store", lift_send_2d_header_store),
        Step("hoist_send_masks", partial(hoist_masks, label="c_store", share_conjuncts=False)),
        Step("split_shuffle", split_shuffle),
        Step("fixup_if_conditions", fixup_if_conditions, required=True),
        Step("optimize_int64_exprs", optimize_int64_exprs),
        Step("fix_int32_overflow", fix_int32_overflow),
        Step("eliminate_common_subexprs", cse),
        Step("hoist_exprs", partial(hoist_exprs, reserved_regs=RESERVED_REGS)),
        Step("loop_strength_reduce", loop_strength_reduce, unroll, required=True),
        Step("optimize_alloc_let", optimize_alloc_let, required=unroll),
        Step("update_loops_for_unrolling", update_loops_for_unrolling, unroll, required=True),
        Step("inject_unrolling", partial(inject_unrolling, options=options), unroll),
        Step("hoist_send_masks", partial(hoist_masks, label="compute_loop", share_conjuncts=True)),
        Step("unroll_loops", unroll_loops),
        Step("simplify_pass", simplify_pass),
        Step("optimize_alloc_let", optimize_alloc_let),
        Step("optimize_peephole", optimize_peephole, gpu.arch > Arch.XELP),
        Step("optimize_barrier", optimize_barrier),
        Step("inject_dp4a", inject_dp4a, options.fma == "dp4a", required=True),
        Step("inject_bank_conflict_attribute", inject_bank_conflict_attribute),
        Step("verify_buffer_access", _label_and_verify, required=True),
    )


def run_conv_passes(
    body: Stmt, context: Context, options: ConvOptions, edits: Sequence[Edit] = ()
) -> tuple[tuple[Stage, ...], Stmt]:
    """Every stage, and the final kernel."""
    stages = run_pipeline(conv_pipeline(context.gpu, options), body, context, edits)
    return stages, stages[-1].body


def _label_and_verify(body: Stmt, context: Context) -> Stmt:
    return verify_buffer_access(Group("kernel", body), context)
