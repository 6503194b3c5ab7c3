"""4-bit floats in registers, two to a byte with the first in the low half.

The machine moves whole bytes, so a reorder works on a copy that has an f32 for each half byte.
"""

from __future__ import annotations

from itertools import pairwise
from typing import Final

import numpy as np
from numpy.typing import NDArray

from gpujit.errors import Unimplemented
from gpujit.ir.layout import Layout
from gpujit.ir.types import F32, HF8, S64, U8, U32
from gpujit.sim.assembler import Assembler
from gpujit.sim.patterns import Pattern, element_offsets, pattern_at
from gpujit.sim.registers import RegisterBuffer, Registers

_MAGNITUDES: Final = (0, 0.5, 1, 1.5, 2, 3, 4, 6)  # of f4_e2m1, by their code
_SIGN: Final = 8
_HF8_TO_F4: Final = 2.0**6  # the two types' exponent biases are 7 and 1


class WideCopy:
    """Stands in for the elements of `layout` that start `first` half bytes into `buffer`."""

    def __init__(self, registers: Registers, buffer: RegisterBuffer, first: int, layout: Layout) -> None:
        self.registers, self.original = registers, buffer
        self.halves = first + np.sort(element_offsets(layout.blocks, list(layout.tile)))
        self.bytes = np.unique(self.halves // 2)
        size = 2 * F32.size * (int(self.bytes[-1]) + 1)
        self.buffer = RegisterBuffer(buffer.name, registers.assembler.temporary(size), size, undefined=0)

    def unpack(self) -> None:
        """Fill the copy from the registers."""
        asm, packed = self.registers.assembler, pattern_at(self.bytes, 1)
        loaded = asm.gather(self.registers.read(self.original, 0, packed), packed)
        for half, floats in enumerate(widen_halves(asm, loaded, packed.elements)):
            asm.scatter(self.buffer.start, _one_half(self.bytes, half), floats)

    def pack(self) -> None:
        """Round the copy into the registers."""
        if self.halves.size != 2 * self.bytes.size:
            raise Unimplemented("the simulator cannot write half of a byte")
        asm, packed = self.registers.assembler, pattern_at(self.bytes, 1)
        lanes = _Lanes(asm, packed.elements)
        low, high = (lanes.encode(asm.gather(self.buffer.start, _one_half(self.bytes, i))) for i in range(2))
        pairs = lanes.add(low, lanes.op("mul", high, 16))
        asm.scatter(self.registers.write(self.original, 0, packed), packed, lanes.as_bytes(pairs))


def widen_halves(asm: Assembler, start: int, count: int) -> tuple[int, int]:
    """The low halves of `count` bytes, and their high halves, each as dense f32."""
    lanes, pairs = _Lanes(asm, count), asm.convert(start, U8, S64, count)
    return lanes.decode(pairs), lanes.decode(lanes.op("div", pairs, 16))


def _one_half(byte_offsets: NDArray[np.int64], half: int) -> Pattern:
    return pattern_at((2 * byte_offsets + half) * F32.size, F32.size)


class _Lanes:
    """Arithmetic on `count` integers at a time. Arguments and results are offsets in the frame."""

    def __init__(self, asm: Assembler, count: int) -> None:
        self.asm, self.count = asm, count

    def op(self, name: str, value: int, number: int) -> int:
        each = self.asm.splat(self.asm.integer(number), S64.size, self.count)
        return self.asm.int_op(name, S64, self.count, value, each)

    def add(self, a: int, b: int) -> int:
        return self.asm.int_op("add", S64, self.count, a, b)

    def as_bytes(self, value: int) -> int:
        return self.asm.convert(value, S64, U8, self.count)

    def decode(self, codes: int) -> int:
        """Moved to the places of an 8-bit float, the low four bits give the same number but for a factor."""
        asm = self.asm
        magnitude, sign = self.op("and", codes, _SIGN - 1), self.op("and", codes, _SIGN)
        as_hf8 = self.as_bytes(self.add(self.op("mul", magnitude, 4), self.op("mul", sign, 16)))
        factor = asm.splat(asm.constant(np.float32(_HF8_TO_F4).tobytes()), F32.size, self.count)
        return asm.float_op("mul", F32, self.count, asm.convert(as_hf8, HF8, F32, self.count), factor)

    def encode(self, floats: int) -> int:
        """A code counts the midpoints that the magnitude has passed. Ties go to the even code."""
        bits = self.asm.convert(floats, U32, S64, self.count)
        magnitude = self.op("and", bits, 2**31 - 1)
        code = self.op("mul", self.op("div", bits, 2**31), _SIGN)
        for lower_code, neighbours in enumerate(pairwise(_MAGNITUDES)):
            midpoint = int(np.float32(sum(neighbours) / 2).view(np.uint32))
            least = midpoint if lower_code % 2 else midpoint + 1
            code = self.add(code, self.op("min", self.op("div", magnitude, least), 1))
        return code
