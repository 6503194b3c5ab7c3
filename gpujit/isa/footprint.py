"""Which bytes of the registers an instruction reads and writes, and in which pipe it runs.

The pipes are those of `getPipe` in nGEN's `ngen_auto_swsb.hpp`.
"""

from __future__ import annotations

from functools import cache, lru_cache
from typing import Final, NamedTuple

from gpujit.arith import div_up, round_up_pow2
from gpujit.hw import Arch
from gpujit.ir.types import Type
from gpujit.isa.instruction import (
    MATH,
    TYPES,
    File,
    Immediate,
    Instruction,
    Opcode,
    Operand,
    Pipe,
    Register,
    Systolic,
    takes_token,
)
from gpujit.isa.kernel import MachineKernel
from gpujit.isa.message import Action, Message, Shape

SCALAR_REGISTER: Final = 1024  # s0 counts as this register, which no general operand can reach
SYSTOLIC_UNIT: Final = "dpas"
MATH_UNIT: Final = "math"
_BLOCK_SHAPE_AT: Final = 28  # the byte of a 2D header


class Span(NamedTuple):
    start: int  # a byte of the register file
    bytes: int  # a bit for each byte from there
    registers: int  # a bit for each register, from r0

    def overlaps(self, other: Span) -> bool:
        if self.start > other.start:
            return bool(other.bytes >> self.start - other.start & self.bytes)
        return bool(self.bytes >> other.start - self.start & other.bytes)


class Footprint(NamedTuple):
    reads: list[Span]
    write: Span
    registers_read: int
    pipe: Pipe | None  # of an in-order instruction
    unit: str  # of one that takes a token


NOTHING: Final = Span(0, 0, 0)
_NO_FOOTPRINT: Final = Footprint([], NOTHING, 0, None, "")


def footprints(kernel: MachineKernel) -> list[Footprint]:
    """One for each instruction. An instruction that recurs gets the same object."""
    arch, grf_size, is_listed = kernel.arch, kernel.grf_size, bool(kernel.statements)
    distinct = {id(instruction): instruction for instruction in kernel.instructions}
    known = {key: _footprint(instruction, arch, grf_size, is_listed) for key, instruction in distinct.items()}
    found = [known[id(instruction)] for instruction in kernel.instructions]
    if any(_understates_result(instruction.message) for instruction in distinct.values()):
        _measure_2d_results(kernel, found)
    return found


def _understates_result(message: Message | None) -> bool:
    """The descriptor of a 2D load cannot count 32 registers, and Xe3p's counts none."""
    if message is None or message.result_registers not in (0, 31):
        return False
    return message.shape is Shape.BLOCK_2D and message.action is Action.LOAD


def _measure_2d_results(kernel: MachineKernel, found: list[Footprint]) -> None:
    """By the constant last put where the header has the shape of its block."""
    shapes: dict[int, int] = {}
    for index, instruction in enumerate(kernel.instructions):
        dst, message = instruction.dst, instruction.message
        if dst is None:
            continue
        first = instruction.sources[0]
        if isinstance(first, Immediate):
            if dst.offset == _BLOCK_SHAPE_AT:
                shapes[dst.number] = first.bits
        elif message and _understates_result(message) and first.number in shapes:
            size = _block_registers(message, shapes[first.number], kernel.grf_size) * kernel.grf_size
            found[index] = found[index]._replace(write=_block(dst, size, kernel.grf_size))


def _block_registers(message: Message, shape: int, grf_size: int) -> int:
    width, height, count = ((shape >> shift & 255) + 1 for shift in (0, 8, 16))
    if message.transposed:
        width, height = height, width
    return count * div_up(round_up_pow2(width) * height * message.element_bytes, grf_size)


def _footprint(instruction: Instruction, arch: Arch, grf_size: int, is_listed: bool) -> Footprint:
    opcode, lanes, dst, sources = instruction[:4]
    if dst is None:
        return _NO_FOOTPRINT
    pipe = None
    if message := instruction.message:
        write, *reads = _message_spans(instruction, message, grf_size)
        unit = message.descriptor.unit
    elif instruction.systolic:
        write, *reads = _systolic_spans(instruction, instruction.systolic, grf_size)
        unit = SYSTOLIC_UNIT
    else:
        write = region_span(dst, lanes, grf_size)
        reads = [region_span(source, lanes, grf_size) for source in sources]
        if write is NOTHING and dst.file is File.NULL and opcode is Opcode.MOV and not instruction.condition:
            reads = []  # nGEN's way round a fault of XeHPC's: it drops the value, which may be stale
        types = [source.type for source in sources[:2]]
        if is_listed:
            write, types = _as_listed(write, sources, grf_size)
        pipe = _pipe(arch, opcode, dst.file, dst.type, *types)
        unit = "" if pipe else MATH_UNIT
    registers_read = 0
    for span in reads:
        registers_read |= span.registers
    return Footprint(reads, write, registers_read, pipe, unit)


def _as_listed(write: Span, sources: tuple[Operand, ...], grf_size: int) -> tuple[Span, list[Type]]:
    """nGEN works out a listing's waits apart from the binary's, with two oversights that no GPU meets.

    It misses what a destination spills from the middle of one register into the next, and takes
    immediates for bytes. A listing is held only to the waits that follow from that.
    """
    if offset := write.start % grf_size:
        write = write._replace(bytes=write.bytes % (1 << grf_size - offset))
    return write, [TYPES["ub"] if isinstance(source, Immediate) else source.type for source in sources[:2]]


@cache
def _pipe(arch: Arch, opcode: Opcode, dst_file: File, dst_type: Type, *types: Type) -> Pipe | None:
    if takes_token(opcode, TYPES["df"] in (dst_type, types[0]), arch):
        return None
    if arch is Arch.XELP:
        return Pipe.ALL
    if opcode in MATH:
        return Pipe.MATH
    if dst_file is File.SCALAR:
        return Pipe.SCALAR
    if arch < Arch.XEHPC:
        if any(type_.bits == 64 for type_ in (dst_type, *types)):
            return Pipe.LONG
    elif dst_type is TYPES["df"]:
        return Pipe.LONG
    if arch >= Arch.XE3P and opcode in (Opcode.MOV, Opcode.SRND) and dst_type is not types[0]:
        return Pipe.INTEGER
    return Pipe.FLOAT if dst_type.is_float else Pipe.INTEGER


@lru_cache(maxsize=1 << 15)
def region_span(operand: Operand, lanes: int, grf_size: int) -> Span:
    """Only general registers and s0 count: the hardware orders the uses of the others itself."""
    if isinstance(operand, Immediate) or operand.file not in (File.GRF, File.SCALAR):
        return NOTHING
    number = operand.number if operand.file is File.GRF else SCALAR_REGISTER
    shape = _shape(operand.type.bits, operand.vertical, operand.width, operand.horizontal, lanes)
    return _span(number * grf_size + operand.offset, shape, grf_size)


@lru_cache(maxsize=1 << 10)
def _shape(bits: int, vertical: int, width: int, horizontal: int, lanes: int) -> int:
    region = Register(File.GRF, 0, 0, TYPES["ub"], vertical, width, horizontal)
    element = (1 << div_up(bits, 8)) - 1
    shape = 0
    for lane in range(lanes):
        shape |= element << region.element(lane) * bits // 8
    return shape


def _span(start: int, shape: int, grf_size: int) -> Span:
    first, last = start // grf_size, (start + shape.bit_length() - 1) // grf_size
    return Span(start, shape, (2 << last) - (1 << first))


def _block(operand: Operand | None, size: int, grf_size: int) -> Span:
    if size == 0 or not isinstance(operand, Register) or operand.file is not File.GRF:
        return NOTHING
    return _span(operand.number * grf_size + operand.offset, (1 << size) - 1, grf_size)


def _message_spans(instruction: Instruction, message: Message, grf_size: int) -> list[Span]:
    counts = (message.result_registers, message.address_registers, message.data_registers)
    operands = (instruction.dst, *instruction.sources)
    spans = [
        _block(operand, count * grf_size, grf_size) for operand, count in zip(operands, counts, strict=True)
    ]
    if message.base_at is not None:
        spans.append(_span(SCALAR_REGISTER * grf_size + message.base_at, 0xFF, grf_size))
    return spans


def _systolic_spans(instruction: Instruction, systolic: Systolic, grf_size: int) -> list[Span]:
    dst, (addend, right, left) = instruction.dst, instruction.sources
    assert dst is not None
    results = systolic.repeats * instruction.lanes
    own_rows = div_up(systolic.repeats, 2) if instruction.opcode is Opcode.DPASW else systolic.repeats
    return [
        _block(dst, results * dst.type.size, grf_size),
        _block(addend, results * addend.type.size, grf_size),
        _block(right, systolic.depth * instruction.lanes * 4, grf_size),
        _block(left, own_rows * systolic.depth * 4, grf_size),
    ]
