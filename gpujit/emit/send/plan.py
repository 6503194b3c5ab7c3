"""What is asked of a send plan, and what every plan answers: `send_plan_t` in jit/ir/send_plan.hpp."""

from __future__ import annotations

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from typing import Self

from gpujit.arith import div_up
from gpujit.emit.send.block_2d import Hint2d
from gpujit.errors import BadConfig
from gpujit.hw import Gpu
from gpujit.ir.expr import Expr
from gpujit.ir.funcs import Send, SendOp
from gpujit.ir.layout import Layout
from gpujit.ir.stmt import Stmt
from gpujit.tensor.grid import split_in
from gpujit.tensor.view import View


@dataclass(frozen=True, slots=True)
class Access:
    gpu: Gpu
    view: View
    op: SendOp
    slm: bool
    hint: Hint2d | None  # the 2D block to try first
    cache_hint: str
    fill: bool  # masked loads clear their payload
    prefer_dense: bool  # avoid gaps between scattered payloads, even at the cost of more messages
    try_legacy: bool  # before XeHPC, join small blocks that differ only in their masks


class SendPlan(ABC):
    """Planning takes integers alone. Addresses and masks are built when `stmt` asks for them."""

    access: Access
    reg_layout: Layout
    hint: Hint2d | None
    is_2d: bool
    is_scattered: bool
    full_size: int  # bytes of registers, before any split
    split_factor: int = 1

    @abstractmethod
    def stmt(
        self, mem_buf: Expr, reg_buf: Expr | None, subtile: int = 0, pattern: Expr | None = None
    ) -> Stmt:
        """The messages of one subtile. Masked loads leave `pattern` in place of zeros."""

    @abstractmethod
    def describe(self, tag: str) -> str:
        """The plan as oneDNN logs it."""

    @abstractmethod
    def message_counts(self) -> Iterable[tuple[Send, int]]:
        """Each kind of message, and how many there are of it."""

    @abstractmethod
    def _splits_at(self, starts: list[int]) -> bool:
        """Whether subtiles can start at these register offsets."""

    @property
    def slm(self) -> bool:
        return self.access.slm

    @property
    def reg_buf_size(self) -> int:
        return div_up(self.full_size, self.split_factor)

    def estimate_regs(
        self, with_buffer: bool = True, with_headers: bool = True, reuse_headers: bool = False
    ) -> int:
        grf_size = self.access.gpu.grf_size
        size = self.reg_buf_size if with_buffer else 0
        if with_headers:
            headers = [(send.header_size(grf_size), count) for send, count in self.message_counts()]
            if reuse_headers:
                size += max([header for header, _ in headers], default=0)
            else:
                size += sum([header * count for header, count in headers])
        return div_up(size, grf_size)

    def can_split(self, factor: int) -> bool:
        return factor == 1 or bool((starts := self.subtile_starts(factor)) and self._splits_at(starts))

    def split(self, factor: int) -> Self:
        """The same messages in `factor` subtiles, which take turns in a buffer that much smaller."""
        if not self.can_split(factor):
            raise BadConfig(f"the messages for {self.reg_layout} cannot be split in {factor}")
        plan = copy(self)
        plan.split_factor = factor
        return plan

    def subtile_starts(self, factor: int) -> list[int]:
        """Where each subtile starts in the unsplit buffer, in bytes. Empty if the layout does not divide."""
        if (tile := split_in(self.reg_layout, factor)) is None:
            return []
        return [self.reg_layout.byte_index(start) for start in self.reg_layout.tile_starts(tile)]


def subtile_of(starts: list[int], offset: int) -> int:
    return bisect_right(starts, offset) - 1


def stays_in_subtile(starts: list[int], offset: int, size: int) -> bool:
    return subtile_of(starts, offset) == subtile_of(starts, offset + size - 1)
