"""Where a thread's registers lie in its frame, and which of their bytes may be undefined."""

from __future__ import annotations

from functools import lru_cache
from typing import Final

import numpy as np

from gpujit.errors import Unimplemented
from gpujit.isa.instruction import File, Register
from gpujit.isa.kernel import MachineKernel
from gpujit.sim.assembler import Assembler, all_lanes
from gpujit.sim.patterns import Pattern, dense, pattern_at
from gpujit.sim.registers import RegisterBuffer, Registers

_ACCUMULATORS: Final = 10
_FLAG_BYTES: Final = 32
_SMALL_FILES: Final = {File.FLAG: _FLAG_BYTES, File.ADDRESS: 32, File.SCALAR: 64, File.CONTROL: 16}


@lru_cache(maxsize=1024)
def region(size: int, lanes: int, vertical: int, width: int, horizontal: int, spacing: int = 1) -> Pattern:
    """`spacing` is 2 for the low halves of the wide accumulator."""
    lane = np.arange(lanes)
    return pattern_at((lane // width * vertical + lane % width * horizontal) * size * spacing, size)


def is_wide(register: Register) -> bool:
    """A dword lane of the accumulator holds more than 32 bits: we keep 64, apart from its floats."""
    return register.file is File.ACCUMULATOR and register.type.is_int and register.type.size == 4


class RegisterFile:
    """`read` and `write` check an access, and return its frame offset."""

    def __init__(self, assembler: Assembler, kernel: MachineKernel) -> None:
        self.asm, self.grf_size = assembler, kernel.grf_size
        self.registers = Registers(assembler)
        self.grf = self._allocate("registers", kernel.registers * self.grf_size)
        self.wide = self._allocate("acc", 2 * _ACCUMULATORS * self.grf_size)
        self.files = {file: self._allocate(file.value, size) for file, size in _SMALL_FILES.items()}
        self.files[File.ACCUMULATOR] = self._allocate("acc", _ACCUMULATORS * self.grf_size)
        self.control, self.flags = self.files[File.CONTROL], self.files[File.FLAG]
        # A condition writes single bits, so flags are tracked by the bit.
        self._flag_bits = RegisterBuffer("flag bits", 0, 8 * _FLAG_BYTES, all_lanes(8 * _FLAG_BYTES))
        self.tracked = [self.grf, self.wide, *self.files.values(), self._flag_bits]
        self.flags.undefined = 0
        self.updated: tuple[int, Pattern] | None = None
        self.has_read_updated = False

    def _allocate(self, name: str, size: int) -> RegisterBuffer:
        return RegisterBuffer(name, self.asm.temporary(size), size, all_lanes(size))

    @property
    def needs_poison(self) -> bool:
        return any(buffer.needs_poison for buffer in self.tracked)

    def read(self, register: Register, lanes: int) -> tuple[int, Pattern]:
        file, number, offset, type_, vertical, width, horizontal = register[:7]
        pattern = region(type_.size, lanes, vertical, width, horizontal)
        if file is File.GRF:
            start = number * self.grf_size + offset
            if self.updated == (start, pattern):
                self.has_read_updated = True
                return self.registers.locate(self.grf, start, pattern.span), pattern
            return self.registers.read(self.grf, start, pattern), pattern
        if is_wide(register):
            pattern = region(type_.size, lanes, vertical, width, horizontal, 2)
        buffer, offset = self._place(register)
        if file is File.FLAG:
            self.registers.read(self._flag_bits, 8 * offset, dense(8 * pattern.span))
        return self.registers.read(buffer, offset, pattern), pattern

    def begin_update(self, dst: Register, lanes: int) -> None:
        """Updating undefined lanes in place leaves them undefined, and does no harm yet."""
        if dst.file is File.GRF:
            self.updated = self._block_start(dst), region(dst.type.size, lanes, dst.vertical, 1, 0)

    def end_update(self) -> bool:
        """Whether the result is defined: that is, none of the sources was the destination itself."""
        defines, self.updated, self.has_read_updated = not self.has_read_updated, None, False
        return defines

    def write(self, register: Register, lanes: int, defines: bool) -> tuple[int, Pattern]:
        """A write under a mask `defines` nothing for certain. The wide accumulator takes 64-bit lanes."""
        size = register.type.size
        if register.file is File.GRF:
            buffer, offset = self.grf, register.number * self.grf_size + register.offset
        else:
            (buffer, offset), size = self._place(register), 8 if is_wide(register) else size
        pattern = region(size, lanes, register.vertical, register.width, register.horizontal)
        if not defines:
            return self.registers.locate(buffer, offset, pattern.span), pattern
        if buffer is self.flags:
            self.registers.write(self._flag_bits, 8 * offset, dense(8 * pattern.span))
        return self.registers.write(buffer, offset, pattern), pattern

    def product_lanes(self, dst: Register, lanes: int) -> tuple[int, Pattern]:
        """The lanes of the accumulator that `mach` reads: those of its destination.

        Where a strided destination runs into a second register, its lanes fill the gaps that the first left.
        """
        first, step = (0, 1) if dst.file is File.NULL else (dst.offset // 4, dst.vertical)
        per_register = self.grf_size // 4
        if step > 1 and lanes * step > per_register:
            pattern = region(8, lanes, 1, per_register // step, step)
        else:
            pattern = region(8, lanes, step, 1, 0)
        return self.registers.read(self.wide, 8 * first, pattern), pattern

    def _place(self, register: Register) -> tuple[RegisterBuffer, int]:
        offset = register.number * (4 if register.file is File.FLAG else self.grf_size) + register.offset
        if is_wide(register):
            return self.wide, 2 * offset
        if register.file not in self.files:
            raise Unimplemented(f"the simulator has no operand in {register.file}")
        return self.files[register.file], offset

    def read_block(self, register: Register, pattern: Pattern, skip: int = 0) -> int:
        return self.registers.read(self.grf, self._block_start(register) + skip, pattern)

    def write_block(self, register: Register, pattern: Pattern, defines: bool = True) -> int:
        if defines:
            return self.registers.write(self.grf, self._block_start(register), pattern)
        return self.registers.locate(self.grf, self._block_start(register), pattern.span)

    def _block_start(self, register: Register) -> int:
        """Any other file gives an offset out of bounds."""
        return register.number * self.grf_size + register.offset if register.file is File.GRF else -1

    def read_flag(self, first_bit: int, bits: int) -> int:
        """The frame offset of the 16-bit half in which the bits start."""
        self.registers.read(self._flag_bits, first_bit, dense(bits))
        return self.flags.start + first_bit // 16 * 2

    def write_flag(self, first_bit: int, bits: int, defines: bool) -> int:
        self.registers.locate(self._flag_bits, first_bit, bits)
        if defines:
            self.registers.write(self._flag_bits, first_bit, dense(bits))
        return self.flags.start + first_bit // 16 * 2

    def snapshot(self) -> list[int]:
        return [buffer.undefined for buffer in self.tracked]

    def join(self, other_path: list[int]) -> bool:
        """Control may also arrive from where this snapshot was taken. Returns whether that is news."""
        before = self.snapshot()
        for buffer, undefined in zip(self.tracked, other_path, strict=True):
            buffer.undefined |= undefined
        return self.snapshot() != before
