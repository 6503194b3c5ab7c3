"""The passes of a pooling kernel, as `builder_t::try_build` (pool/jit/ir_builder.cpp) orders them."""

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

POOL_PIPELINE: Final = (
    Step("inject_external_var_let", inject_external_var_let, required=True),
    Step("simplify_pass", simplify_pass),
    Step("lift_buffer_offsets_in_send", lift_buffer_offsets_in_send, required=True),
    Step("inject_send", inject_send, required=True),
    Step("split_wide_stores", split_wide_stores, required=True),
    Step("fix_int32_overflow", fix_int32_overflow),
    Step("eliminate_common_subexprs", eliminate_common_subexprs),
    Step("simplify_pass", simplify_pass),
    Step("optimize_alloc_let", optimize_alloc_let),
)
