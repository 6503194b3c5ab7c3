"""The register budget of the two hoisting passes.

In oneDNN: `hoist_exprs`, `hoist_send_masks` (jit/pass/hoist.cpp).
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf

from gpujit.ir.context import Context
from gpujit.ir.scopes import peak_regs
from gpujit.ir.stmt import Stmt


def hoist_within_budget(
    hoist: Callable[[float], Stmt], root: Stmt, context: Context, reserved_regs: int
) -> Stmt:
    """Hoist freely; if that fills the registers, start again with only the bytes that `root` has spare."""
    available = context.regs - reserved_regs
    hoisted = hoist(inf)
    if hoisted is root or peak_regs(hoisted, context.grf_size) < available:
        return hoisted
    return hoist((available - peak_regs(root, context.grf_size)) * context.grf_size)
