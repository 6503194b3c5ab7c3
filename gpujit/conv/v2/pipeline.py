"""The passes of a v2 kernel, in oneDNN's order.

In oneDNN: `build_ir` (conv/jit/v2/builder.cpp).
"""

from __future__ import annotations

from functools import partial

from gpujit.conv.v2.descriptor import Descriptor
from gpujit.conv.v2.dims import RUN_TIME_SIZES
from gpujit.ir.context import Context
from gpujit.ir.expr import Binary, Expr, Var
from gpujit.ir.ops import Op
from gpujit.ir.stmt import Stmt
from gpujit.ir.traverse import bottom_up, rewrite_exprs
from gpujit.passes.alloc_let import optimize_alloc_let
from gpujit.passes.bank_conflict import inject_bank_conflict_attribute
from gpujit.passes.conv_options import RESERVED_REGS, ConvOptions
from gpujit.passes.cse import eliminate_common_subexprs
from gpujit.passes.external_vars import inject_external_var_let
from gpujit.passes.fixup_idiv import fixup_idiv
from gpujit.passes.if_conditions import fixup_if_conditions
from gpujit.passes.inject_send import inject_send
from gpujit.passes.merge_slm import merge_slm_buffers
from gpujit.passes.pipeline import Step
from gpujit.passes.simplify_pass import simplify_pass
from gpujit.passes.slm_reorder import inject_slm_reorder
from gpujit.passes.wide_stores import split_wide_stores


def v2_pipeline(desc: Descriptor) -> tuple[Step, ...]:
    slm_is_free = not any(dim in desc.loops for dim in desc.tg)
    through_slm = partial(
        inject_slm_reorder, options=ConvOptions(threads=desc.threads), folds_lone_threads=True
    )
    return (
        Step("fixup_idiv", fixup_idiv, required=True),
        Step("inject_external_var_let", _declare_arguments, required=True),
        Step("merge_slm_buffers", merge_slm_buffers, required=True),
        Step("inject_slm_reorder", through_slm, slm_is_free),
        Step("inject_send", inject_send, required=True),
        Step("simplify_pass", simplify_pass),
        Step("optimize_alloc_let", optimize_alloc_let),
        Step("split_wide_stores", split_wide_stores, required=True),
        Step("fixup_if_conditions", fixup_if_conditions, required=True),
        Step("eliminate_common_subexprs", partial(eliminate_common_subexprs, reserved_regs=RESERVED_REGS)),
        Step("inject_bank_conflict_attribute", inject_bank_conflict_attribute),
    )


def _declare_arguments(root: Stmt, context: Context) -> Stmt:
    """Declare the run-time arguments, and spell out `div_up`, which no instruction computes."""

    def lower(expr: Expr) -> Expr:
        if type(expr) is Var and expr.name in RUN_TIME_SIZES:
            # A new variable, as in oneDNN: the simplifier remembers how it spelled sums of the old one.
            return Var(expr.name, expr.type)
        return (expr.a + expr.b - 1) // expr.b if type(expr) is Binary and expr.op is Op.DIV_UP else expr

    return inject_external_var_let(rewrite_exprs(root, bottom_up(lower)), context)
