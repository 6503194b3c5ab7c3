"""Send plans: the messages that move a view between memory and registers, and the layout that results.

As in `create_send_plan` (jit/ir/send_plan.cpp), there are two planners: one for views with fixed strides,
and a slower one for the rest.
"""

from __future__ import annotations

from gpujit.emit.send.block_2d import DpasOperand, Hint2d, has_fixed_strides, hint_2d
from gpujit.emit.send.greedy import plan_greedily
from gpujit.emit.send.plan import Access, SendPlan
from gpujit.emit.send.regular import plan_regularly
from gpujit.hw import Gpu
from gpujit.ir.funcs import SendOp
from gpujit.ir.ranges import UNCONSTRAINED, Constraints
from gpujit.tensor.view import View

__all__ = ["DpasOperand", "Hint2d", "SendPlan", "hint_2d", "plan_prefetch", "plan_send"]


def plan_send(
    gpu: Gpu,
    view: View,
    op: SendOp,
    *,
    slm: bool = False,
    hint: Hint2d | None = None,
    cache_hint: str = "",
    fill: bool = True,
    prefer_dense: bool = False,
    try_legacy: bool = True,
    constraints: Constraints | None = None,
) -> SendPlan:
    """Plan `op` on `view`. `Access` explains the options; `constraints` serve only the slower planner."""
    access = Access(gpu, view, op, slm, hint, cache_hint, fill, prefer_dense, try_legacy)
    if has_fixed_strides(view):
        return plan_regularly(access)
    return plan_greedily(access, constraints or UNCONSTRAINED)


def plan_prefetch(
    gpu: Gpu,
    view: View,
    *,
    hint: Hint2d | None = None,
    cache_hint: str = "",
    prefer_dense: bool = False,
    constraints: Constraints | None = None,
) -> SendPlan | None:
    """Plan a prefetch, or None if it would take scattered messages, which are not worth their headers."""
    plan = plan_send(
        gpu,
        view,
        SendOp.PREFETCH,
        hint=hint,
        cache_hint=cache_hint,
        prefer_dense=prefer_dense,
        constraints=constraints,
    )
    return None if plan.is_scattered else plan
