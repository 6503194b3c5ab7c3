"""What the parts of a zero-point plan share, such as `get_kw_ic_from_b_view`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Final, NamedTuple, TypeAlias

from gpujit.conv.problem import is_small
from gpujit.emit.gemm import GemmSchedule
from gpujit.emit.schedule import Level
from gpujit.hw import Arch, Gpu
from gpujit.ir.expr import Expr, Load, Var, broadcast, retype
from gpujit.ir.layout import Layout
from gpujit.ir.stmt import Stmt, store
from gpujit.ir.types import Type

GetBuffer: TypeAlias = Callable[[str, int], Var]  # by name, grown to so many bytes

# Dimensions of the weights (goidhw) and of their compensation.
GROUP: Final = "a"
OC: Final = "b"
IC: Final = "c"
KW: Final = "f"


class Channels(NamedTuple):
    """Which channels of the weights are the output's, and which are summed over."""

    kept: str
    summed: str


FORWARD: Final = Channels(kept=OC, summed=IC)
BACKWARD: Final = Channels(kept=IC, summed=OC)


def simd_widths(gpu: Gpu) -> tuple[int, ...]:
    return (32, 16, 8) if gpu.arch >= Arch.XEHPC else (16, 8)


def starts_with(layout: Layout, dim: str, multiple: int, index: int = 0) -> bool:
    """Whether block `index` runs along `dim` for a multiple of so many elements."""
    return any(block.dim == dim and block.size % multiple == 0 for block in layout.blocks[index : index + 1])


def fill_dword(target: Expr, source: Expr, source_type: Type, type_: Type) -> Stmt:
    """Repeat the first element of `source` across the first dword of `target`."""
    lanes = 4 // type_.size
    return store(target, 0, retype(broadcast(Load(source_type, source), lanes), type_.x(lanes)))


def describe(title: str, facts: Mapping[str, object], width: int = 13) -> list[str]:
    return [f"{title}:", *[f"  {name + ':':{width}}{value}" for name, value in facts.items()]]


@dataclass(frozen=True, slots=True)
class WeightsPosition:
    """Where a thread's tile of the weights starts along `ic` and `kw`, and how far those really go."""

    ic_start: Expr
    ic: int
    kw_start: Expr
    kw: int

    @staticmethod
    def of(schedule: GemmSchedule) -> WeightsPosition:
        view = schedule.views["b"]
        outside = Level.KERNEL_GRID, Level.SERIAL, Level.THREAD_GROUP
        ic_start, kw_start = (schedule.expand(view.var_of(dim), outside) for dim in (IC, KW))
        return WeightsPosition(ic_start, view.vdims[IC], kw_start, view.vdims[KW])

    def kw_mask(self, type_: Type, kw: int, simd: int) -> Expr | None:
        """With few channels, `kw` is part of the tile and so may be padded: whether this one is real."""
        if not is_small(type_, self.ic):
            return None
        return broadcast(self.kw_start, simd) < broadcast(self.kw - kw, simd)
