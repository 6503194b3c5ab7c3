"""Emits instructions, lays out the frame, and moves and converts data within it."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Final

import numpy as np
from numpy.typing import NDArray

from gpujit.arith import round_up
from gpujit.errors import Unimplemented
from gpujit.ir.types import F32, F64, S64, Type
from gpujit.sim.faults import Fault, Kind, Site
from gpujit.sim.machine import bytecode as bc
from gpujit.sim.machine.bytecode import OPCODES
from gpujit.sim.patterns import Pattern
from gpujit.sim.program import Bytecode

MAX_FRAME_BYTES: Final = 4 << 20
_STORED_AS: Final = {"tf32": "f32", "u64": "s64", "byte.ptr": "s64"}
_COPY: Final = {size: OPCODES["copy", size] for size in (0, 2, 4, 8)}
_UNUSED: Final = bc.ZERO_SLOT
_FILL: Final = OPCODES["fill",]


def all_lanes(lanes: int) -> int:
    return (1 << lanes) - 1


@cache
def working_type(type_: Type) -> Type:
    """How lanes of this type are held between instructions."""
    if type_.bits == 4:
        raise Unimplemented(f"the simulator has no {type_.kind}")
    if type_.is_float:
        return F64 if type_.base is F64 else F32
    return S64


@cache
def holds_all(wide: Type, narrow: Type) -> bool:
    return wide.min <= narrow.min and narrow.max <= wide.max


@cache
def _route(src: Type, dst: Type, saturate: bool) -> tuple[tuple[int, Type], ...]:
    """The conversion instructions from one type to another, each with its result. Opcode 0 clamps."""
    a, b = (_STORED_AS.get(t.kind, t.kind) for t in (src, dst))
    working_type(src), working_type(dst)
    if src.is_int and dst.is_int:
        if saturate and not holds_all(dst, src):
            if src.size <= 4 and dst.size <= 2:
                return _route(src, F32, False) + _route(F32, dst, False)
            return (*_route(src, S64, False), (0, dst), *_route(S64, dst, False))
        if src.size == dst.size:
            return ()
        b = f"s{dst.bits}"
    if a == b:
        return ()
    if (opcode := OPCODES.get(("convert", a, b))) is not None:
        return ((opcode, dst),)
    if not all(t.is_int or t.is_float for t in (src, dst)):
        raise Fault(Kind.MALFORMED, f"nothing converts {src} to {dst}")
    if any(t.is_float and t.size < 4 for t in (src, dst)):
        return _route(src, F32, False) + _route(F32, dst, False)
    via = F64 if a == "f32" else S64
    return _route(src, via, False) + _route(via, dst, src.is_float)


class Assembler:
    """Values are frame offsets. Temporaries form a stack: set `top` back to free them."""

    def __init__(self) -> None:
        self.code: list[int] = []
        self.tables = bytearray()
        self.constants: dict[bytes, int] = {}
        self.line = 0
        self.bottom = bc.ZERO_SLOT
        self.top = self.peak = 0
        self._table_offsets: dict[bytes, int] = {}
        self._integers: dict[int, int] = {0: bc.ZERO_SLOT}
        self._wraps: dict[Type, int] = {}
        # The last instruction's result, if it could as well go elsewhere: offset, bytes, bytes in an operand.
        self._fresh: tuple[int, int, int] | None = None

    def fault(self, kind: Kind, cause: str, buffer: str = "", offset: int | None = None) -> Fault:
        return Fault(kind, cause, Site(self.line, buffer=buffer, offset=offset))

    def emit(
        self, op: int, dst: int = 0, a: int = 0, b: int = 0, c: int = 0, n: int = 0, aux: int = 0
    ) -> int:
        """Returns the instruction's index in `code`."""
        self._fresh = None
        self.code += (op, dst, a, b, c, n, aux, self.line)
        return len(self.code) - 8

    def land(self, jump: int) -> None:
        """Make the next instruction the target of an earlier jump."""
        self._fresh = None
        self.code[jump + bc.AUX] = len(self.code) - jump

    def jump_back(self, target: int, steps: int) -> None:
        """`steps` count toward the limit for an endless loop."""
        self.emit(bc.REPEAT, n=steps, aux=target - len(self.code))

    def code_since(self, first: int) -> list[int]:
        """Final: no later `place` changes it."""
        self._fresh = None
        return self.code[first:]

    def repeat(self, code: list[int]) -> None:
        self._fresh = None
        self.code += code

    def rows(self) -> NDArray[np.int32]:
        return np.frombuffer(array("i", self.code), np.int32).reshape(-1, 8)

    def finish(self, code: NDArray[np.int32], unneeded: Sequence[int] = ()) -> Bytecode:
        """Jumps are relative until now, so that code can be copied. `unneeded` instructions are dropped."""
        keep = np.ones(len(code), np.bool_)
        keep[[index // 8 for index in unneeded]] = False
        jumps = np.flatnonzero(code[:, bc.OP] <= max(bc.JUMPS))
        code[jumps, bc.AUX] = (np.cumsum(keep) - keep)[
            jumps + code[jumps, bc.AUX] // 8
        ] * bc.INSTRUCTION_BYTES
        origin = round_up(-self.bottom, 64)
        frame = bytearray(origin + self.peak + bc.FRAME_SLACK)
        for data, offset in self.constants.items():
            frame[origin + offset : origin + offset + len(data)] = data
        tables = np.frombuffer(self.tables + bytes(8), np.uint8)
        return Bytecode(code[keep], tables, np.frombuffer(frame, np.uint8), origin)

    def temporary(self, size: int) -> int:
        offset = self.top
        self.top += size + 63 & -64
        if self.top > self.peak:
            self.peak = self.top
            if self.top > MAX_FRAME_BYTES:
                raise self.fault(Kind.OVER_BUDGET, f"a thread needs over {MAX_FRAME_BYTES >> 20} MiB")
        return offset

    def scalar(self) -> int:
        """A slot that nothing else will ever use."""
        self.bottom -= 8
        return self.bottom

    def constant(self, data: bytes) -> int:
        if (offset := self.constants.get(data)) is None:
            offset = self.constants[data] = self.bottom = self.bottom - len(data) & -8
        return offset

    def integer(self, value: int) -> int:
        if (offset := self._integers.get(value)) is None:
            offset = self._integers[value] = self.constant((value % 2**64).to_bytes(8, "little"))
        return offset

    def table(self, data: bytes) -> int:
        if (offset := self._table_offsets.get(data)) is None:
            offset = self._table_offsets[data] = len(self.tables)
            self.tables += data
        return offset

    def table_of(self, fields: Iterable[int]) -> int:
        values = tuple(fields)
        return self.table(struct.pack(f"{len(values)}i", *values))

    def vector_op(
        self,
        op: int,
        size: int,
        n: int,
        a: int,
        b: int = _UNUSED,
        c: int = _UNUSED,
        aux: int = 0,
        operand_size: int = 0,
    ) -> int:
        """An instruction on `n` lanes whose result has lanes of `size` bytes."""
        padded = n + bc.CHUNK - 1 & -bc.CHUNK
        dst = self.temporary(padded * size)
        self.code += (op, dst, a, b, c, n, aux, self.line)
        self._fresh = dst, padded * size, padded * (operand_size or size)
        return dst

    def scalar_op(
        self, op: int, a: int, b: int = _UNUSED, c: int = _UNUSED, aux: int = 0, size: int = 8
    ) -> int:
        """One whose operands never change gets a slot of its own, so that its result can be used again."""
        lasting = a < 0 and b < 0 and c < 0
        dst = self.scalar() if lasting else self.temporary(8)
        self.code += (op, dst, a, b, c, 1, aux, self.line)
        self._fresh = None if lasting else (dst, size, size)
        return dst

    def int_op(self, op: str, type_: Type, n: int, a: int, b: int, c: int = _UNUSED) -> int:
        """The result wraps to `type_`."""
        if type_.bits == 64 and op in bc.QWORD_OPS:
            if n == 1:
                return self.scalar_op(OPCODES["modular", op, 8, 1], a, b, c)
            return self.vector_op(OPCODES["modular", op, 8, bc.CHUNK], 8, n, a, b, c)
        if (wrap := self._wraps.get(type_)) is None:
            mask, bias = ((1 << type_.bits) - 1, -type_.min) if type_.is_int and type_.bits < 64 else (-1, 0)
            wrap = self._wraps[type_] = self.table(struct.pack("qq", mask, bias))
        if n == 1:
            return self.scalar_op(OPCODES["int", op, 1], a, b, c, wrap)
        return self.vector_op(OPCODES["int", op, bc.CHUNK], 8, n, a, b, c, wrap)

    def dword_op(self, op: str, n: int, a: int, b: int, c: int = _UNUSED) -> int:
        if n == 1:
            return self.scalar_op(OPCODES["modular", op, 4, 1], a, b, c, size=4)
        return self.vector_op(OPCODES["modular", op, 4, bc.CHUNK], 4, n, a, b, c)

    def float_op(self, op: str, type_: Type, n: int, a: int, b: int, c: int = _UNUSED) -> int:
        return self.vector_op(OPCODES["float", op, type_.kind], type_.size, n, a, b, c)

    def splat(self, value: int, size: int, n: int) -> int:
        return value if n == 1 else self.vector_op(OPCODES["splat", size], size, n, value)

    def select(self, mask: int, size: int, n: int, a: int, b: int) -> int:
        if n == 1 and size == 8:
            return self.scalar_op(OPCODES["select", 8, 1], a, b, mask)
        return self.vector_op(OPCODES["select", size, bc.CHUNK], size, n, a, b, mask)

    def clamp(self, value: int, type_: Type, n: int) -> int:
        for op, limit in (("max", type_.min), ("min", min(type_.max, S64.max))):
            value = self.int_op(op, S64, n, value, self.splat(self.integer(limit), 8, n))
        return value

    def convert(self, value: int, src: Type, dst: Type, n: int, saturate: bool = False) -> int:
        """`n` dense elements. Floats always saturate on the way to integers."""
        if src is dst:
            return value
        if n == 1 and src.is_int and dst.is_int and not saturate:
            if src.size < dst.size:
                return self.scalar_op(OPCODES["widen", src.kind], value)
            return value  # its low bytes come first
        for opcode, result in _route(src, dst, saturate):
            if opcode:
                value = self.vector_op(opcode, result.size, n, value, operand_size=src.size)
                src = result
            else:
                value = self.clamp(value, result, n)
        return value

    def place(self, dst: int, value: int, size: int) -> None:
        """Copy `size` bytes, or where that is safe have the instruction that made them write to `dst`."""
        if self._fresh and self._fresh[0] == value and self._fresh[1] == size:
            reach = self._fresh[2]
            for operand in self.code[-6:-3]:
                if 0 <= operand < dst + size and dst < operand + reach and (operand != dst or reach != size):
                    break
            else:
                self.code[bc.DST - 8], self._fresh = dst, None
                return
        if size > 8 and 0 < abs(dst - value) < size:
            self.emit(_COPY[0], aside := self.temporary(size), value, n=size)
            value = aside
        if dst != value:
            self.emit(_COPY.get(size, _COPY[0]), dst, value, n=size)

    def fill(self, dst: int, dword: int, size: int) -> int:
        index = self.emit(_FILL, dst, dword, n=size // 4)
        if size % 4:
            self.place(dst + (size & -4), dword, size % 4)
        return index

    def gather(self, start: int, pattern: Pattern) -> int:
        if not pattern.piece:
            return start
        dst = self.temporary(pattern.size)
        if pattern.step:
            self.emit(OPCODES["pack", *pattern.step], dst, start, _UNUSED, _UNUSED, pattern.elements)
        else:
            self.move(dst, start, pattern.piece, pattern.gather)
        self._fresh = dst, pattern.size, max(pattern.span, pattern.size + 1)  # never safe in place
        return dst

    def scatter(self, start: int, pattern: Pattern, value: int) -> None:
        if not pattern.piece:
            return self.place(start, value, pattern.size)
        if value < start + pattern.span and start < value + pattern.size:
            self.emit(_COPY[0], aside := self.temporary(pattern.size), value, n=pattern.size)
            value = aside
        if pattern.step:
            self.emit(OPCODES["spread", *pattern.step], start, value, n=pattern.elements)
            return None
        return self.move(start, value, pattern.piece, pattern.scatter)

    def move(self, dst: int, src: int, piece: int, table: bytes) -> None:
        self.emit(OPCODES["move", piece], dst, src, src, src, len(table) // 8, self.table(table))
