"""What a call can invoke: messages, multiplies, reorders, reductions, eltwise and the builtins.

In oneDNN: `send_t` (gemm/jit/dsl/ir/send.hpp); `dpas_t`, `mad_t` (gemm/jit/dsl/ir/fma.hpp); `reorder_t`
(gemm/jit/dsl/ir/reorder.hpp); `reduce_t` (gemm/jit/dsl/ir/reduce.hpp); `eltwise_t` (jit/ir/eltwise.hpp);
`builtin_t` (gemm/jit/dsl/ir/core.hpp).
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from typing import Final, TypeAlias

from gpujit.arith import round_up, round_up_pow2
from gpujit.ir.expr import Expr
from gpujit.ir.layout import Layout
from gpujit.ir.types import HWORD, OWORD, Type

ALL_SLOTS: Final = 0xFFFFFFFF

# Positions among the arguments of a send. WHERE is a byte offset until inject_send makes it a header.
MEM, WHERE, REGS, MASK, X, Y, PATTERN = range(7)


class SendOp(Enum):
    LOAD = "load"
    STORE = "store"
    PREFETCH = "prefetch"
    ATOMIC_ADD = "atomic_add"
    ATOMIC_FADD = "atomic_fadd"
    ATOMIC_CMPWR = "atomic_cmpwr"


@dataclass(frozen=True, slots=True)
class Block2d:
    """`count` blocks side by side, each `height` rows of `width` elements."""

    count: int
    height: int
    width: int
    vnni: bool = False
    transpose: bool = False
    surface: tuple[Expr, Expr, Expr] | None = None  # width, height and pitch in elements; v2 has none


@dataclass(frozen=True, slots=True)
class Send:
    """A message. Arguments: mem, where, regs, mask, x, y, pattern."""

    op: SendOp
    type: Type  # of one slot, or of one element of a 2D block
    slots: int = 1
    slm: bool = False
    lsc: bool = False
    fill: bool = True  # a masked load first clears its payload
    slot_mask: int = ALL_SLOTS
    block_2d: Block2d | None = None
    cache_hint: str = ""  # "load_once"

    @property
    def is_atomic(self) -> bool:
        return self.op not in (SendOp.LOAD, SendOp.STORE, SendOp.PREFETCH)

    @property
    def is_block(self) -> bool:
        return self.type.base is OWORD or self.type.base is HWORD

    @property
    def is_scattered(self) -> bool:
        return self.block_2d is None and not self.is_block

    @property
    def has_all_slots(self) -> bool:
        return ~self.slot_mask & ((1 << self.slots) - 1) == 0

    @property
    def address_size(self) -> int:
        return 4 if self.slm else 8

    @property
    def access_size(self) -> int:
        """Bytes of memory touched."""
        if block := self.block_2d:
            return self.type.size * block.count * block.height * block.width
        return self.type.size * self.slots

    @property
    def slot_stride(self) -> int:
        """Bytes from one slot to the next in registers."""
        return max(4, self.type.size)

    def payload_size(self, grf_size: int) -> int:
        if (block := self.block_2d) is None:
            return round_up(self.slot_stride * self.slots, grf_size)
        rows, row = (block.width, block.height) if block.transpose else (block.height, block.width)
        return round_up(self.type.size * rows * round_up_pow2(row), grf_size) * block.count

    def header_size(self, grf_size: int) -> int:
        return grf_size if self.block_2d else round_up(self.address_size * self.slots, grf_size)


@dataclass(frozen=True, slots=True)
class Dpas:
    """dpas, dpasw, or with depth 1 and one row dp4a. Arguments: dst, acc, src1, src2."""

    simd: int
    depth: int
    rows: int
    dst_type: Type
    src1_type: Type
    src2_type: Type
    is_dpasw: bool = False

    @property
    def is_dp4a(self) -> bool:
        return self.depth == 1 and self.rows == 1

    @property
    def dst_size(self) -> int:
        return 4 * self.simd * self.rows

    @property
    def src1_size(self) -> int:
        return 4 * self.simd * self.depth

    @property
    def src2_size(self) -> int:
        return (2 if self.is_dpasw else 4) * self.depth * self.rows


@dataclass(frozen=True, slots=True)
class Mad:
    """Arguments: dst, acc, src1, src2. Strides are in elements."""

    simd: int
    dst_type: Type
    src1_type: Type
    src2_type: Type
    src1_stride: int
    src2_stride: int

    @property
    def dst_size(self) -> int:
        return self.simd * self.dst_type.size

    @property
    def src1_size(self) -> int:
        return self.src1_type.size * max(1, self.src1_stride * self.simd)

    @property
    def src2_size(self) -> int:
        return self.src2_type.size * max(1, self.src2_stride * self.simd)


@dataclass(frozen=True, slots=True)
class Reorder:
    """Copies by coordinate and converts. Arguments: dst, src."""

    src: Layout
    dst: Layout


@dataclass(frozen=True, slots=True)
class Reduce:
    """Adds to dst the sum over the dimensions that it lacks. Arguments: dst, src."""

    src: Layout
    dst: Layout


@dataclass(frozen=True, slots=True)
class Eltwise:
    """Applies a formula to f32 values in place. Arguments: count, buffer, and the seed of one that rounds."""

    alg: str
    scale: float = 1.0
    alpha: float = 0.0
    beta: float = 0.0


STOCHASTIC_ROUND: Final = Eltwise("stochastic_round", alpha=1.0)


class Builtin(Enum):
    BARRIER = "barrier"
    SLM_FENCE = "slm_fence"
    SIGNAL = "signal"
    BARRIER_WAIT = "barrier_wait"
    ZERO_OUT = "zero_out"  # arguments: buffer, bytes


Func: TypeAlias = Send | Dpas | Mad | Reorder | Reduce | Eltwise | Builtin
