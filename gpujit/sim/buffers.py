"""The memory that kernels work on, and what the host does to it between them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from gpujit.ir.layout import Layout
from gpujit.ir.types import U8
from gpujit.sim.tensors import Array, Bytes, Tensor


@dataclass(frozen=True, slots=True)
class Buffer:
    """An argument of a kernel. The simulator never changes `data`, which may be longer than the tensor."""

    tensor: Tensor
    data: Bytes | None  # None: an output that starts undefined
    is_output: bool = False
    must_be_written: bool = True  # every element of an output
    padding_must_be_zero: bool = True
    is_scratch: bool = False
    # In place of `data`, for a sample: the values at these rows of coordinates. Padding is zero.
    values_at: Callable[[Array], Array] | None = None

    @staticmethod
    def scratch(size: int, data: Bytes | None = None) -> Buffer:
        """Memory that kernels may write, but that holds no tensor and is not judged."""
        return Buffer(Tensor(Layout.dense(U8, [("a", max(size, 1))]), (size,)), data, is_scratch=True)

    @property
    def size(self) -> int:
        return self.tensor.size if self.data is None else self.data.size

    @property
    def starts_undefined(self) -> bool:
        return self.data is None and self.values_at is None

    @property
    def is_writable(self) -> bool:
        return self.is_output or self.is_scratch or self.starts_undefined

    @property
    def is_judged(self) -> bool:
        return self.is_writable and not self.is_scratch


class Pointer(NamedTuple):
    buffer: str
    offset: int = 0  # in bytes


@dataclass(frozen=True, slots=True)
class Fill:
    """The host repeats `pattern` over `size` bytes."""

    target: Pointer
    pattern: bytes
    size: int


@dataclass(frozen=True, slots=True)
class Copy:
    target: Pointer
    source: Pointer
    size: int
