"""Reads an instruction's sources and masks, and writes its destination and flag."""

from __future__ import annotations

import struct
from functools import lru_cache
from typing import Final

import numpy as np

from gpujit.errors import Unimplemented
from gpujit.ir.dtypes import numpy_type
from gpujit.ir.types import F32, F64, S32, S64, U8, U16, U32, U64, Type
from gpujit.isa.instruction import Immediate, Instruction, Operand, Register
from gpujit.sim.assembler import Assembler, all_lanes
from gpujit.sim.from_isa.register_file import RegisterFile
from gpujit.sim.machine import bytecode as bc
from gpujit.sim.machine.bytecode import OPCODES

UNSIGNED: Final = {1: U8, 2: U16, 4: U32, 8: U64}
_STRUCT_LETTERS: Final = {"f16": "e", "f32": "f", "tf32": "f", "f64": "d"}


def is_uniform(operand: Operand) -> bool:
    """Whether every lane has the same value, whatever their number."""
    if type(operand) is Register:
        return not (operand.vertical or operand.horizontal)
    return operand.type.lanes == 1


def numbers_of(immediate: Immediate) -> list[float]:
    """One, or the eight of a packed vector."""
    bits, type_ = immediate
    if type_.is_int:
        return [type_.base.wrap(bits >> lane * type_.bits) for lane in range(type_.lanes)]
    data = bits.to_bytes(type_.size, "little")
    if type_.kind in _STRUCT_LETTERS:
        return list(struct.unpack(_STRUCT_LETTERS[type_.kind], data))
    if type_.lanes > 1:
        raise Unimplemented(f"the simulator has no immediate of type {type_}")
    return [float(np.frombuffer(data, numpy_type(type_))[0])]


def is_plain_constant(source: Operand, type_: Type) -> bool:
    """Whether `immediate_bytes` gives what a move of it to this type writes."""
    if type(source) is not Immediate:
        return False
    return source.type is type_ or (source.type.is_int and (type_.is_int or type_ is F32))


@lru_cache(maxsize=4096)
def immediate_bytes(immediate: Immediate, lanes: int, type_: Type) -> bytes:
    """Integers wrap. A float `type_` is f32 or f64, unless it is the immediate's own."""
    if immediate.type is type_:
        return immediate.bits.to_bytes(type_.size, "little") * lanes
    numbers = numbers_of(immediate)
    if type_.is_float:
        packed = [struct.pack(_STRUCT_LETTERS[type_.kind], number) for number in numbers]
    else:
        packed = [(int(number) % 2**type_.bits).to_bytes(type_.size, "little") for number in numbers]
    return b"".join([packed[lane % len(packed)] for lane in range(lanes)])


class Operands:
    """Values are frame offsets of dense elements. A mask has a bit for each lane, and may have junk above."""

    def __init__(self, assembler: Assembler, file: RegisterFile, simd: int, fewest_items: int) -> None:
        self.asm, self.file, self.simd = assembler, file, simd
        self.fewest_items = fewest_items  # that any thread is dispatched with

    def each(self, number: float, lanes: int, type_: Type) -> int:
        if type_.is_float:
            return self.asm.constant(struct.pack(_STRUCT_LETTERS[type_.kind], number) * lanes)
        return self.asm.constant((int(number) % 2**type_.bits).to_bytes(type_.size, "little") * lanes)

    def operate(self, op: str, type_: Type, lanes: int, a: int, b: int, c: int = bc.ZERO_SLOT) -> int:
        """`type_` is S32, S64, F32 or F64."""
        if type_ is S32:
            return self.asm.dword_op(op, lanes, a, b, c)
        if type_ is S64:
            return self.asm.int_op(op, S64, lanes, a, b, c)
        return self.asm.float_op(op, type_, lanes, a, b, c)

    def read(self, operand: Operand, lanes: int, type_: Type, is_logic: bool = False) -> int:
        """As `type_`, after its modifiers. A logical instruction negates bit by bit."""
        asm = self.asm
        if type(operand) is not Register:
            return asm.constant(immediate_bytes(operand, lanes, type_))
        count = lanes if operand.vertical or operand.horizontal else 1
        value = asm.convert(asm.gather(*self.file.read(operand, count)), operand.type, type_, count)
        if operand.negated or operand.absolute:
            value = self._modified(operand, value, count, type_, is_logic)
        return value if count == lanes else asm.splat(value, type_.size, lanes)

    def _modified(self, operand: Register, value: int, lanes: int, type_: Type, is_logic: bool) -> int:
        if type_.is_float:
            bits = S32 if type_ is F32 else S64
            if operand.absolute:
                value = self.operate("and", bits, lanes, value, self.each(bits.max, lanes, bits))
            if operand.negated:
                value = self.operate("xor", bits, lanes, value, self.each(bits.min, lanes, bits))
            return value
        if is_logic:
            return self.operate("xor", type_, lanes, value, self.each(-1, lanes, type_))
        if operand.absolute:
            opposite = self.operate("sub", type_, lanes, self.each(0, lanes, type_), value)
            value = self.operate("max", type_, lanes, value, opposite)
        if operand.negated:
            value = self.operate("sub", type_, lanes, self.each(0, lanes, type_), value)
        return value

    def converted(self, value: int, lanes: int, src: Type, dst: Type, saturate: bool) -> int:
        """From float to integer, cr0 chooses the rounding. A float saturates to between 0 and 1."""
        asm = self.asm
        if src.is_float and dst.is_int:
            value = asm.float_op("trunc_unless", src, lanes, value, value, self.file.control.start)
        elif saturate and dst.is_float:
            held = F64 if src is F64 else F32
            value = asm.convert(value, src, held, lanes)
            value = asm.float_op("max", held, lanes, value, self.each(0, lanes, held))
            value, src = asm.float_op("min", held, lanes, value, self.each(1, lanes, held)), held
        return asm.convert(value, src, dst, lanes, saturate)

    def write(self, dst: Register, lanes: int, value: int, mask: int | None, defines: bool = True) -> None:
        """`value` has the destination's own type."""
        asm = self.asm
        start, pattern = self.file.write(dst, lanes, defines=defines and mask is None)
        if mask is not None:
            value = self.select(mask, pattern.size // lanes, lanes, value, asm.gather(start, pattern))
        asm.scatter(start, pattern, value)

    def select(self, mask: int, size: int, lanes: int, a: int, b: int) -> int:
        asm = self.asm
        if size >= 4:
            return asm.select(mask, size, lanes, a, b)
        a, b = (asm.convert(value, UNSIGNED[size], U32, lanes) for value in (a, b))
        return asm.convert(asm.select(mask, 4, lanes, a, b), U32, UNSIGNED[size], lanes)

    def enabled(self, instruction: Instruction, with_predicate: bool = True) -> int | None:
        """The mask of the lanes that run, or None if all do."""
        mask = self.predicate(instruction) if instruction.predicate and with_predicate else None
        if instruction.no_mask or (dispatched := self.dispatched(instruction)) == instruction.lanes:
            return mask
        bits = self.asm.integer(all_lanes(dispatched))
        return bits if mask is None else self.asm.int_op("and", S64, 1, mask, bits)

    def dispatched(self, instruction: Instruction) -> int:
        """How many of the instruction's lanes the hardware's own mask leaves on."""
        if instruction.no_mask:
            return instruction.lanes
        end = min(instruction.first_lane + instruction.lanes, self.simd)
        if end > self.fewest_items:
            raise Unimplemented("the simulator has no masked instruction in a thread that is not full")
        return max(0, end - instruction.first_lane)

    def predicate(self, instruction: Instruction) -> int:
        asm, predicate, lanes = self.asm, instruction.predicate, instruction.lanes
        assert predicate is not None, "checked by the caller"
        first, bits = 16 * instruction.flag + instruction.first_lane, predicate.group or lanes
        if bits < lanes:
            raise Unimplemented(f"the simulator has no predicate {predicate.reduction}{predicate.group}h")
        mask, shift = self.file.read_flag(first, bits), first % 16
        if shift:
            mask = asm.int_op("shr", S64, 1, mask, asm.integer(shift))
        if predicate.reduction:
            mask = self.exactly(mask, bits)
            test, bound = ("eq", all_lanes(bits)) if predicate.reduction == "all" else ("ne", 0)
            mask = asm.scalar_op(OPCODES["compare", test, "s32", 1], mask, asm.integer(bound))
        if predicate.inverted:
            mask = asm.int_op("xor", S64, 1, self._widened(mask, lanes), asm.integer(-1))
        return mask

    def exactly(self, mask: int, lanes: int) -> int:
        """With no junk above its lanes."""
        return self.asm.int_op("and", S64, 1, self._widened(mask, lanes), self.asm.integer(all_lanes(lanes)))

    def _widened(self, mask: int, lanes: int) -> int:
        """Reading more than a flag's last write would stall the CPU."""
        return self.asm.convert(mask, U16 if lanes <= 16 else U32, S64, 1)

    def write_flag(self, instruction: Instruction, bits: int, mask: int | None) -> None:
        """Lanes that do not run keep their bits."""
        asm, lanes = self.asm, instruction.lanes
        first = 16 * instruction.flag + instruction.first_lane
        flag, shift = self.file.write_flag(first, lanes, defines=mask is None), first % 16
        mask = asm.integer(-1) if mask is None else mask
        if shift:
            bits, mask = (asm.int_op("shl", S64, 1, value, asm.integer(shift)) for value in (bits, mask))
        size = 2 if shift + lanes <= 16 else 4
        asm.emit(OPCODES["flag", size], flag, bits, mask, asm.integer(all_lanes(lanes) << shift))
