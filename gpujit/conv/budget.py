"""Whether a finished kernel fits the GPU. The plan's estimate covers the main loop alone.

oneDNN learns this from its register allocator (dsl/ir/codegen), so the rules here are our own estimate.
"""

from __future__ import annotations

from typing import Final

from gpujit.conv.config.fields import Config
from gpujit.errors import OverBudget
from gpujit.ir.scopes import peak_regs
from gpujit.ir.stmt import Alloc, Memory, Stmt
from gpujit.ir.traverse import walk
from gpujit.repairs import Repair

_PAYLOAD_REGS: Final = 4  # the thread's header, local ids and arguments, at the least


def check_budget(cfg: Config, body: Stmt, spare_regs: int) -> None:
    """`spare_regs` are kept free for the arguments and temporaries that only machine code has."""
    gpu = cfg.gpu
    allocs = [stmt for stmt in walk(body) if type(stmt) is Alloc]
    needed = peak_regs(body, gpu.grf_size) + spare_regs
    if cfg.tg_grid[2] > 1 and not Repair.SPLIT_SUM_BUFFER.is_on:
        needed = max(needed, _regs_to_reduce(allocs, gpu.grf_size, spare_regs))
    if needed > cfg.regs:
        raise OverBudget(f"{cfg.tiling}: over the register budget: needs {needed} of {cfg.regs}")
    share = gpu.slm_share(cfg.regs, cfg.tiling.tg.elems)
    if (slm := sum(alloc.size for alloc in allocs if alloc.memory is Memory.SLM)) > share:
        raise OverBudget(f"{cfg.tiling}: over the SLM budget: needs {slm} of {share} bytes")


def _regs_to_reduce(allocs: list[Alloc], grf_size: int, spare_regs: int) -> int:
    """Summing over threads takes one unbroken range, which cannot span the C that lies among A and B.

    With no `spare_regs`, this counts only what is sure to be taken.
    """
    sizes = {alloc.buf.name: alloc.register_bytes(grf_size) for alloc in allocs if alloc.bank_conflict}
    largest = max(alloc.register_bytes(grf_size) for alloc in allocs if not alloc.bank_conflict)
    operands = [size for name, size in sizes.items() if name != "c"]
    may_lead = sizes["c"] > max(operands)  # oneDNN's fallback places the largest of the three first
    if largest <= sum(operands) or (may_lead and not spare_regs):
        return 0
    return max(spare_regs, _PAYLOAD_REGS) + (sum(sizes.values()) + largest) // grf_size
