"""Moves, arithmetic, logic and comparisons to instructions.

Each extends its sources by their own types, works in a type that loses nothing the destination keeps,
and converts the result.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Final, NamedTuple

from gpujit.errors import Unimplemented
from gpujit.hw import Arch
from gpujit.ir.types import F32, F64, S32, S64, U16, U32, U64, Type
from gpujit.isa.instruction import Condition, File, Immediate, Instruction, Opcode, Operand, Register
from gpujit.sim.assembler import holds_all
from gpujit.sim.faults import Kind
from gpujit.sim.from_isa.operands import (
    UNSIGNED,
    Operands,
    immediate_bytes,
    is_plain_constant,
    is_uniform,
    numbers_of,
)
from gpujit.sim.from_isa.register_file import is_wide
from gpujit.sim.machine import bytecode as bc
from gpujit.sim.machine.bytecode import OPCODES
from gpujit.sim.patterns import dense

_PLAIN: Final = {Opcode.ADD: "add", Opcode.MUL: "mul", Opcode.MAD: "mad", Opcode.MADM: "mad"}
_LOGIC: Final = {Opcode.AND: "and", Opcode.OR: "or", Opcode.XOR: "xor"}
_ROUNDINGS: Final = {Opcode.RNDE: "rint", Opcode.RNDD: "floor", Opcode.RNDU: "ceil", Opcode.RNDZ: "trunc"}
_FUNCTIONS: Final = {
    Opcode.MATH_EXP: "exp2",
    Opcode.MATH_LOG: "log2",
    Opcode.MATH_SQT: "sqrt",
    Opcode.MATH_TANH: "tanh",
    Opcode.MATH_SIGM: "logistic",
}
# The least f16, as bits, that rounds to each of 0.5, 1, 1.5, 2, 3, 4 and 6. Ties go to even codes.
_E2M1_STEPS: Final = (0x3401, 0x3A00, 0x3D01, 0x3F00, 0x4101, 0x4300, 0x4501)
_TABLE_BYTES: Final = 64  # of `shfl`
_MIRRORED: Final = {Condition.GT: "lt", Condition.GE: "le"}
_EXTREMES: Final = {Condition.LT: "min", Condition.LE: "min", Condition.GT: "max", Condition.GE: "max"}
_USES_CONDITION: Final = frozenset({Opcode.SEL, Opcode.CSEL})  # and writes no flag
_USES_ACCUMULATOR: Final = frozenset({Opcode.ADDC, Opcode.SUBB, Opcode.MACH, Opcode.MACL})
_NEVER_UNIFORM: Final = _USES_ACCUMULATOR | {Opcode.MOVI, Opcode.SHFL}


class Result(NamedTuple):
    value: int
    type: Type


def _fits_s32(operand: Operand) -> bool:
    if type(operand) is Immediate:
        return numbers_of(operand)[0] <= S32.max and operand.type.bits <= 32
    return holds_all(S32, operand.type)


def _exact_type(sources: tuple[Operand, ...]) -> Type:
    """One that holds the value of each source."""
    if floats := [source.type for source in sources if source.type.is_float]:
        return F64 if F64 in floats else F32
    return S32 if all(map(_fits_s32, sources)) else S64


def _result_type(instruction: Instruction, dst: Register) -> Type:
    """For operations whose low bits depend only on the low bits of their sources."""
    for source in instruction.sources:
        if source.type.is_float:
            return _exact_type(instruction.sources)
    wraps = dst.type.is_int and dst.type.size <= 4 and not instruction.saturate
    return S32 if wraps and not is_wide(dst) else S64


class Arithmetic:
    def __init__(self, operands: Operands, arch: Arch) -> None:
        self.operands, self.asm, self.file, self.arch = operands, operands.asm, operands.file, arch
        # Each takes the instruction, its destination, and the number of lanes to compute.
        self.rules: dict[Opcode, Callable[[Instruction, Register, int], Result]] = {
            **dict.fromkeys(_PLAIN, self._plain),
            **dict.fromkeys(_LOGIC, self._logic),
            **dict.fromkeys(_ROUNDINGS, self._round),
            **dict.fromkeys(_FUNCTIONS, self._function),
            **dict.fromkeys((Opcode.SHL, Opcode.SHR, Opcode.ASR), self._shift),
            **dict.fromkeys((Opcode.MATH_INV, Opcode.MATH_FDIV, Opcode.MATH_INVM), self._divide),
            **dict.fromkeys((Opcode.ADDC, Opcode.SUBB), self._carry),
            **dict.fromkeys((Opcode.MACH, Opcode.MACL), self._finish_product),
            Opcode.MOV: self._move,
            Opcode.MOVI: self._move_indirect,
            Opcode.SHFL: self._look_up_halves,
            Opcode.NOT: self._not,
            Opcode.BFN: self._truth_table,
            Opcode.DNSCL: self._to_4_bit_floats,
            Opcode.ADD3: self._add3,
            Opcode.SEL: self._select,
            Opcode.CSEL: self._select_by_source,
        }

    def lower(self, instruction: Instruction) -> None:
        operands, opcode, dst, lanes = self.operands, instruction.opcode, instruction.dst, instruction.lanes
        if dst is None or (opcode not in self.rules and opcode is not Opcode.CMP):
            raise Unimplemented(f"the simulator has no instruction {opcode}")
        if dst.file is File.NULL and not instruction.condition and opcode not in _USES_ACCUMULATOR:
            return None  # it is there for its waits
        mask = operands.enabled(instruction, with_predicate=opcode is not Opcode.SEL)
        if opcode is Opcode.CMP:
            return self._compare_sources(instruction, dst, mask)
        if opcode is Opcode.MOV and self._copies(instruction, dst, mask):
            return None
        if mask is not None and opcode in _USES_ACCUMULATOR:
            raise Unimplemented(f"the simulator has no {opcode} under a mask")
        count = 1 if lanes == 1 or self._is_uniform(instruction) else lanes
        sets_flag = instruction.condition is not None and opcode not in _USES_CONDITION
        if count > 1 and not sets_flag and opcode not in _USES_ACCUMULATOR:
            self.file.begin_update(dst, lanes)
        value, type_ = self.rules[opcode](instruction, dst, count)
        defines = self.file.end_update()
        if count < lanes:
            value = self.asm.splat(value, type_.size, lanes)
        stored = S64 if is_wide(dst) else dst.type
        value = operands.converted(value, lanes, type_, stored, instruction.saturate)
        bits = self._test_result(instruction, value, stored) if sets_flag else None
        if dst.file is not File.NULL:
            operands.write(dst, lanes, value, mask, defines)
        if bits is not None:
            operands.write_flag(instruction, bits, mask)
        return None

    @staticmethod
    def _is_uniform(instruction: Instruction) -> bool:
        if instruction.predicate or instruction.opcode in _NEVER_UNIFORM:
            return False
        return all(map(is_uniform, instruction.sources))

    def _copies(self, instruction: Instruction, dst: Register, mask: int | None) -> bool:
        """Lowers a move that only copies or repeats bits, which is a third of all instructions."""
        asm, source, lanes, size = self.asm, instruction.sources[0], instruction.lanes, dst.type.size
        if instruction.saturate or instruction.condition or dst.file is File.ACCUMULATOR:
            return False
        if type(source) is Register:
            same_bits = source.type is dst.type or (source.type.is_int and dst.type.is_int)
            if source.type.size != size or not same_bits or source.negated or source.absolute:
                return False
            if lanes > 1 and size >= 4 and is_uniform(source):
                value = self.operands.read(source, lanes, source.type)
            else:
                value = asm.gather(*self.file.read(source, lanes))
        elif is_plain_constant(source, dst.type):
            value = asm.constant(immediate_bytes(source, lanes, dst.type))
        else:
            return False
        self.operands.write(dst, lanes, value, mask)
        return True

    def _read_all(self, instruction: Instruction, lanes: int, type_: Type) -> list[int]:
        return [self.operands.read(source, lanes, type_) for source in instruction.sources]

    def _read_bits(self, instruction: Instruction, dst: Register, lanes: int) -> tuple[list[int], Type]:
        if (type_ := _result_type(instruction, dst)).is_float:
            raise self.asm.fault(Kind.MALFORMED, f"{instruction.opcode} does not apply to floats")
        return [
            self.operands.read(source, lanes, type_, is_logic=True) for source in instruction.sources
        ], type_

    def _move(self, instruction: Instruction, dst: Register, lanes: int) -> Result:
        [source] = instruction.sources
        type_ = _exact_type(instruction.sources)
        if type(source) is Register and type_.is_int:
            if source.negated or source.absolute:
                type_ = _result_type(instruction, dst)
            elif lanes == instruction.lanes:
                type_ = source.type  # one conversion will do
        return Result(self.operands.read(source, lanes, type_), type_)

    def _move_indirect(self, instruction: Instruction, dst: Register, lanes: int) -> Result:
        """Each lane reads at its own word of a0. oneDNN shuffles the counters of stochastic rounding so."""
        asm, file, source = self.asm, self.file, instruction.sources[0]
        if (
            type(source) is not Register
            or source.file is not File.INDIRECT
            or source.offset
            or source.type.size != 4
        ):
            raise Unimplemented("the simulator has movi only for dwords, with no displacement")
        addresses, _ = file.read(Register(File.ADDRESS, 0, 2 * source.number, U16, 1), lanes)
        file.registers.read(file.grf, 0, dense(file.grf.size))  # any register may be meant
        last = asm.integer(file.grf.size - 4)
        return Result(
            asm.vector_op(OPCODES["lookup",], 4, lanes, addresses, last, 0, operand_size=file.grf.size),
            dst.type,
        )

    def _look_up_halves(self, instruction: Instruction, dst: Register, lanes: int) -> Result:
        """Half i of a lane is half i of the table's dword at nibble i of its byte. Xe3p widens 4 bits so."""
        asm, operands, (table, indices) = self.asm, self.operands, instruction.sources
        if type(table) is not Register or (table.type.size, indices.type.size, dst.type.size) != (4, 1, 4):
            raise Unimplemented("the simulator has shfl only for 16-bit results")

        def with_constant(op: str, value: int, number: int) -> int:
            return operands.operate(op, S32, lanes, value, operands.each(number, lanes, S32))

        start, pairs = self.file.read_block(table, dense(_TABLE_BYTES)), operands.read(indices, lanes, S32)
        last, halves = asm.integer(start + _TABLE_BYTES - 4), []
        for half in range(2):
            index = with_constant("and", with_constant("shr", pairs, 4 * half), 15)
            places = asm.convert(with_constant("add", with_constant("shl", index, 2), start), S32, U16, lanes)
            found = asm.vector_op(OPCODES["lookup",], 4, lanes, places, last)
            halves.append(with_constant("and", found, S32.wrap(0xFFFF << 16 * half)))
        return Result(operands.operate("or", S32, lanes, *halves), S32)

    def _plain(self, instruction: Instruction, dst: Register, lanes: int) -> Result:
        type_ = _result_type(instruction, dst)
        values = self._read_all(instruction, lanes, type_)
        return Result(self.operands.operate(_PLAIN[instruction.opcode], type_, lanes, *values), type_)

    def _add3(self, instruction: Instruction, dst: Register, lanes: int) -> Result:
        type_, operate = _result_type(instruction, dst), self.operands.operate
        a, b, c = self._read_all(instruction, lanes, type_)
        return Result(operate("add", type_, lanes, operate("add", type_, lanes, a, b), c), type_)

    def _logic(self, instruction: Instruction, dst: Register, lanes: int) -> Result:
        values, type_ = self._read_bits(instruction, dst, lanes)
        return Result(self.operands.operate(_LOGIC[instruction.opcode], type_, lanes, *values), type_)

    def _not(self, instruction: Instruction, dst: Register, lanes: int) -> Result:
        [value], type_ = self._read_bits(instruction, dst, lanes)
        return Result(
            self.operands.operate("xor", type_, lanes, value, self.operands.each(-1, lanes, type_)), type_
        )

    def _truth_table(self, instruction: Instruction, dst: Register, lanes: int) -> Result:
        operands = self.operands
        values, type_ = self._read_bits(instruction, dst, lanes)
        choices = [operands.each(-(instruction.truth_table >> row & 1), lanes, type_) for row in range(8)]
        for value in values:  # each source chooses between two rows, bit by bit
            pairs, choices = zip(choices[::2], choices[1::2], strict=True), []
            for if_clear, if_set in pairs:
                differing = operands.operate("xor", type_, lanes, if_clear, if_set)
                chosen = operands.operate("and", type_, lanes, differing, value)
                choices.append(operands.operate("xor", type_, lanes, if_clear, chosen))
        return Result(choices[0], type_)

    def _to_4_bit_floats(self, instruction: Instruction, dst: Register, lanes: int) -> Result:
        """A lane of the first two sources holds two f16 each, which become bytes 0 and 2 of the result."""

        operands = self.operands

        def apply(op: str, value: int, number: int) -> int:
            return operands.operate(op, S32, lanes, value, operands.each(number, lanes, S32))

        packed = operands.each(0, lanes, S32)
        for source, place in zip(instruction.sources[:2], (0, 16), strict=True):
            pair = operands.read(source, lanes, S32)
            magnitudes, codes = apply("and", pair, 0x7FFF7FFF), apply("and", apply("lshr", pair, 12), 0x80008)
            for step in _E2M1_STEPS:  # both halves at once: one that reaches the step carries into its sign
                carries = apply("lshr", apply("add", magnitudes, (0x8000 - step) * 0x10001), 15)
                codes = operands.operate("add", S32, lanes, codes, apply("and", carries, 0x10001))
            byte = apply("and", operands.operate("or", S32, lanes, codes, apply("lshr", codes, 12)), 0xFF)
            packed = operands.operate("or", S32, lanes, packed, apply("shl", byte, place))
        return Result(packed, U32)

    def _shift(self, instruction: Instruction, dst: Register, lanes: int) -> Result:
        """`asr` brings in the sign only if its source has one, and `shr` never."""
        operands, (source, distance) = self.operands, instruction.sources
        if (type_ := _result_type(instruction, dst)).is_float:
            raise self.asm.fault(Kind.MALFORMED, f"{instruction.opcode} does not apply to floats")
        op = "shl"
        if instruction.opcode is Opcode.ASR and source.type.is_signed:
            op = "shr"
        elif instruction.opcode is not Opcode.SHL:
            op = "lshr"
            if source.type.lanes == 1:
                source = source._replace(type=UNSIGNED[source.type.size])
        if source.type.bits == 64:
            type_ = S64
        value, count = operands.read(source, lanes, type_), operands.read(distance, lanes, type_)
        if type_ is S64 and 64 not in (source.type.bits, dst.type.bits):
            count = operands.operate("and", S64, lanes, count, operands.each(31, lanes, S64))
        return Result(operands.operate(op, type_, lanes, value, count), type_)

    def _float_type(self, instruction: Instruction) -> Type:
        if not (type_ := _exact_type(instruction.sources)).is_float:
            raise self.asm.fault(Kind.MALFORMED, f"{instruction.opcode} does not apply to integers")
        return type_

    def _round(self, instruction: Instruction, dst: Register, lanes: int) -> Result:
        type_ = self._float_type(instruction)
        [value] = self._read_all(instruction, lanes, type_)
        return Result(self.asm.float_op(_ROUNDINGS[instruction.opcode], type_, lanes, value, value), type_)

    def _function(self, instruction: Instruction, dst: Register, lanes: int) -> Result:
        asm = self.asm
        if self._float_type(instruction) is F64:
            raise Unimplemented(f"the simulator has no {instruction.opcode} in f64")
        result = asm.temporary(4 * lanes)
        asm.place(result, self.operands.read(instruction.sources[0], lanes, F32), 4 * lanes)
        algorithm = bc.ELTWISE_ALGORITHMS.index(_FUNCTIONS[instruction.opcode])
        asm.emit(bc.ELTWISE, result, asm.constant(struct.pack("ff", 0, 0)), algorithm, n=lanes)
        return Result(result, F32)

    def _divide(self, instruction: Instruction, dst: Register, lanes: int) -> Result:
        """`math.invm` starts a division that `madm` refines. Ours is exact, and says so in its flag."""
        type_ = self._float_type(instruction)
        if instruction.opcode is Opcode.MATH_INV:
            values = [
                self.operands.each(1, lanes, type_),
                self.operands.read(instruction.sources[0], lanes, type_),
            ]
        else:
            values = self._read_all(instruction, lanes, type_)
        return Result(self.asm.float_op("div", type_, lanes, *values), type_)

    def _accumulator(self, dst: Register) -> Register:
        """Its lanes go with the destination's."""
        return Register(File.ACCUMULATOR, 0, 0 if dst.file is File.NULL else dst.offset, U32, 1)

    def _carry(self, instruction: Instruction, dst: Register, lanes: int) -> Result:
        asm, op = self.asm, "add" if instruction.opcode is Opcode.ADDC else "sub"
        a, b = self._read_all(instruction, lanes, S32)
        accumulator, _ = self.file.write(self._accumulator(dst), lanes, defines=True)
        if lanes == 1:
            return Result(asm.scalar_op(OPCODES["carry", op, 1], a, b, accumulator, size=4), U32)
        carries = asm.temporary(8 * lanes + 8 * bc.CHUNK) if lanes % bc.CHUNK else accumulator
        value = asm.vector_op(OPCODES["carry", op, bc.CHUNK], 4, lanes, a, b, carries)
        if carries != accumulator:
            asm.place(accumulator, carries, 8 * lanes)
        return Result(value, U32)

    def _finish_product(self, instruction: Instruction, dst: Register, lanes: int) -> Result:
        """A `mul` has left src0 times the low half of src1 in the accumulator."""
        asm, operands = self.asm, self.operands
        a, b = self._read_all(instruction, lanes, S64)
        start, pattern = self.file.product_lanes(dst, lanes)
        high_half = asm.int_op("and", S64, lanes, b, operands.each(~0xFFFF, lanes, S64))
        product = asm.int_op("mad", S64, lanes, asm.gather(start, pattern), a, high_half)
        # Before XeHPC there is no opcode for macl: it is a mach that leaves the accumulator alone.
        if instruction.opcode is Opcode.MACL or (
            self.arch < Arch.XEHPC and "AccWrEn" not in instruction.options
        ):
            return Result(product, S64)
        high = asm.int_op("shr", S64, lanes, product, operands.each(32, lanes, S64))
        asm.scatter(start, pattern, product)
        return Result(high, S64)

    def _select(self, instruction: Instruction, dst: Register, lanes: int) -> Result:
        type_ = _exact_type(instruction.sources)
        a, b = self._read_all(instruction, lanes, type_)
        if instruction.predicate:
            return Result(
                self.asm.select(self.operands.predicate(instruction), type_.size, lanes, a, b), type_
            )
        if instruction.condition not in _EXTREMES:
            raise Unimplemented(f"the simulator has no sel with the condition {instruction.condition}")
        return Result(self.operands.operate(_EXTREMES[instruction.condition], type_, lanes, a, b), type_)

    def _select_by_source(self, instruction: Instruction, dst: Register, lanes: int) -> Result:
        type_ = _exact_type(instruction.sources)
        a, b, tested = self._read_all(instruction, lanes, type_)
        bits = self._compare(instruction, type_, lanes, tested, self.operands.each(0, lanes, type_))
        return Result(self.asm.select(bits, type_.size, lanes, a, b), type_)

    def _compare(self, instruction: Instruction, type_: Type, lanes: int, a: int, b: int) -> int:
        asm, relation = self.asm, instruction.condition
        if relation in _MIRRORED:
            a, b, name = b, a, _MIRRORED[relation]
        elif (name := str(relation)) not in bc.COMPARISONS:
            raise Unimplemented(f"the simulator has no condition {relation}")
        if lanes == 1 and type_ is S32:
            return asm.scalar_op(OPCODES["compare", name, "s32", 1], a, b)
        asm.emit(OPCODES["compare", name, type_.kind, bc.CHUNK], bits := asm.temporary(8), a, b, n=lanes)
        return bits

    def _test_result(self, instruction: Instruction, value: int, stored: Type) -> int:
        if instruction.condition is Condition.EARLY_OUT:
            return self.asm.integer(-1)
        lanes, type_ = instruction.lanes, _exact_type((Register(File.GRF, 0, 0, stored),))
        value = self.asm.convert(value, stored, type_, lanes)
        return self._compare(instruction, type_, lanes, value, self.operands.each(0, lanes, type_))

    def _compare_sources(self, instruction: Instruction, dst: Register, mask: int | None) -> None:
        operands, sources, lanes = self.operands, instruction.sources, instruction.lanes
        type_ = _exact_type(sources)
        count = 1 if type_ is S32 and all(map(is_uniform, sources)) else lanes
        values = self._read_all(instruction, count, type_)
        if (
            type_ is S64
            and all(not source.type.is_signed for source in sources)
            and U64 in (s.type for s in sources)
        ):
            values = [
                operands.operate("xor", S64, count, v, operands.each(S64.min, count, S64)) for v in values
            ]
        bits = self._compare(instruction, type_, count, *values)
        if dst.file is not File.NULL:
            ones, zeros = (operands.each(number, lanes, UNSIGNED[dst.type.size]) for number in (-1, 0))
            operands.write(dst, lanes, operands.select(bits, dst.type.size, lanes, ones, zeros), mask)
        operands.write_flag(instruction, bits, mask)
