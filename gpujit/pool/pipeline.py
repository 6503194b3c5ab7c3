"""The passes that a pooling kernel goes through, in oneDNN's order."""

from __future__ import annotations

from typing import Final

from gpujit.passes.alloc_let import optimize_alloc_let
from gpujit.passes.cse import eliminate_common_subexprs
from gpujit.passes.external_vars import inject_external_var_let
from gpujit.passes.inject_send import inject_send
from gpujit.passes.overflow import fix_int32_overflow
from gpujit.passes.pipeline import Step
from gpujit.passes.send_offsets import lift_buffer_offsets_in_send
from gpujit.passes.simplify_pass import simplify_pass
from gpujit.passes.wide_stores import split_wide_stores

POOL_PIPELINE: Final = tuple(
    Step(run.__name__, run)
    for run in (
        inject_external_var_let,
        simplify_pass,
        lift_buffer_offsets_in_send,
        inject_send,
        split_wide_stores,
        fix_int32_overflow,
        eliminate_common_subexprs,
        simplify_pass,
        optimize_alloc_let,
    )
)
