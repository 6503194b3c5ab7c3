"""What a kernel exercises: the passes that changed it, and its kinds of instruction and message."""

from __future__ import annotations

from itertools import pairwise
from typing import Final

from gpujit.ir.funcs import Builtin, Dpas, Eltwise, Func, Mad, Reduce, Reorder, Send
from gpujit.ir.stmt import Alloc, Call, Stmt
from gpujit.ir.traverse import walk
from gpujit.kernel import Kernel

INSTRUCTIONS: Final = ("mad", "dp4a", "dpas", "dpasw", "reorder", "reduce", "eltwise", "barrier")
SENDS: Final = (
    *("load_block", "load_scattered", "load_2d", "store_block", "store_scattered", "store_2d"),
    *("prefetch", "prefetch_2d", "atomic_fadd", "atomic_add", "slm"),
)
# The buffer that gives each kind of zero-point compensation away.
_COMPENSATION_BUFFERS: Final = {
    "zp_comp": "zp_comp",
    "zp_mask": "zp_mask",
    "zp_src_buf": "zp_src_buf",
    "wei_zero_points": "zp_wei",
    "dst_zero_points": "zp_dst",
}
COMPENSATIONS: Final = tuple(_COMPENSATION_BUFFERS.values())
# Spelled out, and held to the pipelines by a test, so that a report need not import the passes.
PASSES: Final = (
    *("merge_slm_buffers", "inject_simple_slm_buffering", "inject_prefetch_pipeline", "inject_slm_reorder"),
    *("lift_buffer_offsets_in_send", "simplify_pass", "inject_send", "split_wide_stores", "lift_alloc"),
    *("lift_send_2d_header_store", "hoist_send_masks", "split_shuffle", "fixup_if_conditions"),
    *("optimize_int64_exprs", "fix_int32_overflow", "eliminate_common_subexprs", "hoist_exprs"),
    *("loop_strength_reduce", "optimize_alloc_let", "update_loops_for_unrolling", "inject_unrolling"),
    *(
        "unroll_loops",
        "optimize_peephole",
        "optimize_barrier",
        "inject_dp4a",
        "inject_bank_conflict_attribute",
    ),
)
FEATURES: Final = {"pass": PASSES, "instruction": INSTRUCTIONS, "send": SENDS, "compensation": COMPENSATIONS}


def kernel_features(kernel: Kernel) -> list[str]:
    features = body_features(kernel.body)
    features |= {after.name for before, after in pairwise(kernel.stages) if after.body is not before.body}
    return sorted(features)


def body_features(body: Stmt) -> set[str]:
    funcs: dict[int, Func] = {}
    features = set()
    for stmt in walk(body):
        if isinstance(stmt, Call):
            funcs[id(stmt.func)] = stmt.func
        elif isinstance(stmt, Alloc) and stmt.buf.name in _COMPENSATION_BUFFERS:
            features.add(_COMPENSATION_BUFFERS[stmt.buf.name])
    return (features | {_feature(func) for func in funcs.values()}) - {""}


def _feature(func: Func) -> str:
    match func:
        case Send(slm=True):
            return "slm"
        case Send(op) if func.block_2d:
            return f"{op.value}_2d"
        case Send(op):
            shaped = f"{op.value}_{'block' if func.is_block else 'scattered'}"
            return shaped if shaped in SENDS else op.value
        case Dpas():
            return "dp4a" if func.is_dp4a else "dpasw" if func.is_dpasw else "dpas"
        case Mad() | Reorder() | Reduce() | Eltwise():
            return type(func).__name__.lower()
        case _:
            return "barrier" if func in (Builtin.BARRIER, Builtin.BARRIER_WAIT) else ""
