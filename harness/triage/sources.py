"""Where oneDNN v3.13.1 keeps each stage of a kernel, for an issue to point at."""

from __future__ import annotations

from typing import Final

from gpujit.problem import Primitive
from harness.trials.trial import CODE_GENERATOR

ROOT: Final = "src/gpu/intel/"
_DSL: Final = "gemm/jit/dsl/ir/"

BUILDERS: Final = {
    Primitive.CONV: "conv/jit/ir_builder.cpp",
    Primitive.CONV_V2: "conv/jit/v2/builder.cpp",
    Primitive.POOL: "pool/jit/ir_builder.cpp",
}
_STAGES_BY_FILE: Final = {
    "conv/jit/ir_builder.cpp": ("verify_buffer_access",),
    "conv/jit/pipeline.cpp": ("inject_simple_slm_buffering", "inject_prefetch_pipeline", "inject_unrolling"),
    "conv/jit/v2/builder.cpp": ("fixup_idiv",),
    "jit/pass/alloc.cpp": ("lift_alloc", "optimize_alloc_let"),
    "jit/pass/bank_conflict.cpp": ("inject_bank_conflict_attribute",),
    "jit/pass/barrier.cpp": ("optimize_barrier",),
    "jit/pass/hoist.cpp": ("hoist_exprs", "hoist_send_masks"),
    "jit/pass/overflow.cpp": ("fix_int32_overflow",),
    "jit/pass/pass.cpp": (
        "inject_external_var_let",
        "split_wide_stores",
        "fixup_if_conditions",
        "optimize_int64_exprs",
    ),
    "jit/pass/peephole.cpp": ("optimize_peephole",),
    "jit/pass/shuffle_splitter.cpp": ("split_shuffle",),
    "jit/pass/slm.cpp": ("merge_slm_buffers", "inject_slm_reorder"),
    "jit/pass/strength_reduce.cpp": ("loop_strength_reduce",),
    "jit/pass/unroll.cpp": ("update_loops_for_unrolling", "unroll_loops"),
    f"{_DSL}codegen/codegen.cpp": (CODE_GENERATOR,),
    f"{_DSL}pass/cse.cpp": ("eliminate_common_subexprs",),
    f"{_DSL}pass/dp4a.cpp": ("inject_dp4a",),
    f"{_DSL}pass/send.cpp": ("inject_send", "lift_buffer_offsets_in_send", "lift_send_2d_header_store"),
    f"{_DSL}pass/simplify.cpp": ("simplify_pass",),
}
STAGES: Final = {stage: path for path, stages in _STAGES_BY_FILE.items() for stage in stages}
