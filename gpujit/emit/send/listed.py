"""A plan that lists its messages one by one, for views whose strides are not all fixed.

From `ir_send_plan_t` in jit/ir/send_plan.cpp.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from gpujit.emit.send.plan import Access, SendPlan, stays_in_subtile, subtile_of
from gpujit.ir.expr import Expr, buffer
from gpujit.ir.funcs import Send, SendOp
from gpujit.ir.layout import Layout
from gpujit.ir.printer import format_stmt
from gpujit.ir.stmt import Call, Stmt, seq


class Operands(NamedTuple):
    send: Send  # it may become an LSC message once its mask is known
    where: Expr
    mask: Expr
    x: Expr | None = None
    y: Expr | None = None


class Message(NamedTuple):
    send: Send
    reg: int
    operands: Callable[[], Operands]


class ListedPlan(SendPlan):
    def __init__(self, access: Access, messages: list[Message], reg_layout: Layout, size: int) -> None:
        self.access, self.messages, self.reg_layout, self.full_size = access, messages, reg_layout, size
        self.hint = access.hint  # oneDNN goes on reporting it here even if no 2D message came of it
        self.is_2d = any(message.send.block_2d for message in messages)
        self.is_scattered = any(message.send.is_scattered for message in messages)

    @cached_property
    def _operands(self) -> list[Operands]:
        return [message.operands() for message in self.messages]

    def message_counts(self) -> Iterable[tuple[Send, int]]:
        return [(message.send, 1) for message in self.messages]

    def _splits_at(self, starts: list[int]) -> bool:
        grf_size = self.access.gpu.grf_size
        return all(
            stays_in_subtile(starts, reg, send.payload_size(grf_size)) for send, reg, _ in self.messages
        )

    def stmt(
        self, mem_buf: Expr, reg_buf: Expr | None, subtile: int = 0, pattern: Expr | None = None
    ) -> Stmt:
        # A reproduced fault: `pattern` is dropped, so masked lanes are zero.
        starts = self.subtile_starts(self.split_factor)
        calls = []
        for message, (send, where, mask, x, y) in zip(self.messages, self._operands, strict=True):
            if self.split_factor == 1 or subtile_of(starts, message.reg) == subtile:
                reg = message.reg - (starts[subtile] if self.split_factor > 1 else 0)
                regs = None if reg_buf is None or send.op is SendOp.PREFETCH else reg_buf[reg]
                calls.append(Call(send, (mem_buf, where, regs, mask, x, y, None)))
        return seq(calls)

    def describe(self, tag: str) -> str:
        if not self.messages:
            return f"{tag}:\n(nil)"
        whole = self.split(1).stmt(buffer("mem"), buffer("reg"))
        return f"{tag}:\n{format_stmt(whole, annotate=True).rstrip()}\n"
