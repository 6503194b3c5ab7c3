"""Scoreboard tokens for the calls that complete out of order. They change no value.

In oneDNN: `sbid_manager_t`, `sbid_assigner_t` (conv/jit/pipeline.cpp).
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from itertools import count

from gpujit.hw import Arch, Gpu
from gpujit.ir.funcs import REGS, Builtin, Dpas, Send, SendOp
from gpujit.ir.stmt import Call, Stmt


class Tokens:
    """Calls on the same registers get the same token; when all are taken, the one longest unused."""

    def __init__(self, gpu: Gpu, regs: int = 128) -> None:
        # A limit of the hardware: the scoreboard tokens that one thread has.
        self._count = 16 if gpu.arch < Arch.XEHPC or (gpu.arch is Arch.XE2 and regs < 256) else 32
        self._holders: dict[Hashable, int] = {}  # least recently used first

    def _take(self, holder: Hashable) -> int:
        holders = self._holders
        if holder not in holders and len(holders) < self._count:
            token = len(holders)
        else:
            token = holders.pop(holder if holder in holders else next(iter(holders)))
        holders[holder] = token
        return token

    def assign(self, root: Stmt) -> Stmt:
        prefetches = count()
        assigned: dict[Stmt, Stmt] = {}

        def visit(stmt: Stmt) -> Stmt:
            if type(stmt) is not Call:
                return stmt.map_children(visit)
            func = stmt.func
            holder: Hashable
            if type(func) is Dpas and not func.is_dp4a and not stmt.atomic:
                holder = stmt.args[2]
            elif type(func) is Send:
                holder = next(prefetches) if func.op is SendOp.PREFETCH else stmt.args[REGS]
            elif func is Builtin.SIGNAL or func is Builtin.SLM_FENCE or func is Builtin.BARRIER:
                holder = Builtin.BARRIER
            else:
                return stmt
            # A statement that occurs twice keeps its first token, even if that has since changed hands.
            return assigned.setdefault(stmt, replace(stmt, token=self._take(holder)))

        return visit(root)
