"""Joins moves of constants to neighbouring bytes: oneDNN clears buffers and builds vectors piece by piece."""

from __future__ import annotations

from typing import NamedTuple

from gpujit.isa.instruction import File, Instruction
from gpujit.sim.assembler import Assembler
from gpujit.sim.from_isa.operands import immediate_bytes, is_plain_constant
from gpujit.sim.from_isa.register_file import RegisterFile
from gpujit.sim.patterns import dense


class Constant(NamedTuple):
    start: int  # in the frame
    data: bytes


class Constants:
    def __init__(self, assembler: Assembler, file: RegisterFile) -> None:
        self.asm, self.file = assembler, file
        self.start, self.pending = 0, b""

    def of_move(self, move: Instruction) -> Constant | None:
        dst, source = move.dst, move.sources[0]
        if dst is None or dst.file is not File.GRF or not is_plain_constant(source, dst.type):
            return None
        if move.predicate or move.condition or move.saturate or not move.no_mask:
            return None
        if move.lanes > 1 and dst.vertical != 1:
            return None
        data = immediate_bytes(source, move.lanes, dst.type)
        return Constant(self.file.write_block(dst, dense(len(data))), data)

    def add(self, constant: Constant) -> None:
        if self.pending and constant.start != self.start + len(self.pending):
            self.flush()
        if not self.pending:
            self.start = constant.start
        self.pending += constant.data

    def flush(self) -> None:
        asm, data, self.pending = self.asm, self.pending, b""
        if len(data) > 8 and data == data[:4] * (len(data) // 4):
            asm.fill(self.start, asm.constant(data[:4]), len(data))
        else:
            asm.place(self.start, asm.constant(data), len(data))
