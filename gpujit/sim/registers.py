"""Register buffers during lowering: their bounds, and which of their bytes may be undefined.

Register offsets are constants, so both are settled before the launch. Where a read cannot be proved
defined, the buffer is poisoned on entry, and a run with another poison shows whether it matters.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from gpujit.ir.expr import Expr, Int, Ptr, Var
from gpujit.sim.assembler import Assembler
from gpujit.sim.faults import Kind, Site
from gpujit.sim.patterns import Pattern


@dataclass(slots=True, eq=False)
class RegisterBuffer:
    name: str
    start: int  # in the frame
    size: int
    undefined: int  # a bit for each byte that some path has not written
    logical: dict[int, int] = field(default_factory=dict)  # of each physical register that is permuted
    needs_poison: bool = False


class Registers:
    def __init__(self, assembler: Assembler) -> None:
        self.assembler = assembler
        self.buffers: dict[Var, RegisterBuffer] = {}
        self.doubtful_reads: list[Site] = []  # the first of each buffer

    def resolve(self, pointer: Expr | None) -> tuple[RegisterBuffer, int]:
        offset = 0
        if type(pointer) is Ptr and type(pointer.offset) is Int:
            offset, pointer = pointer.offset.value, pointer.base
        if type(pointer) is not Var or (buffer := self.buffers.get(pointer)) is None:
            raise self.assembler.fault(Kind.MALFORMED, f"{pointer} is not a place in registers here")
        return buffer, offset

    def locate(self, buffer: RegisterBuffer, offset: int, size: int) -> int:
        """The frame offset of bytes that must lie within the buffer."""
        if offset < 0 or size < 0 or offset + size > buffer.size:
            cause = f"bytes {offset} to {offset + size} lie outside a register buffer of {buffer.size}"
            raise self.assembler.fault(Kind.REGISTER_BOUNDS, cause, buffer.name, offset)
        return buffer.start + offset

    def read(self, buffer: RegisterBuffer, offset: int, pattern: Pattern) -> int:
        start = self.locate(buffer, offset, pattern.span)
        if buffer.undefined and (missing := buffer.undefined >> offset & pattern.touched):
            if not buffer.needs_poison:
                first = offset + (missing & -missing).bit_length() - 1
                self.doubtful_reads.append(Site(self.assembler.line, buffer=buffer.name, offset=first))
            buffer.needs_poison = True
        return start

    def write(self, buffer: RegisterBuffer, offset: int, pattern: Pattern) -> int:
        start = self.locate(buffer, offset, pattern.span)
        if buffer.undefined:
            buffer.undefined &= ~(pattern.touched << offset)
        return start

    def snapshot(self) -> list[tuple[RegisterBuffer, int]]:
        return [(buffer, buffer.undefined) for buffer in self.buffers.values() if buffer.undefined]

    @staticmethod
    def join(other_path: list[tuple[RegisterBuffer, int]]) -> None:
        """Control may also arrive from where this snapshot was taken."""
        for buffer, undefined in other_path:
            buffer.undefined |= undefined
