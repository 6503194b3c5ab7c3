"""Reorders, reductions, eltwise and `zero_out` to instructions."""

from __future__ import annotations

import struct
from typing import Final

import numpy as np

from gpujit.arith import div_up
from gpujit.errors import Unimplemented
from gpujit.ir.dtypes import dropped_bits, float_limits
from gpujit.ir.expr import Expr, Int
from gpujit.ir.funcs import Eltwise, Reduce, Reorder
from gpujit.ir.layout import Layout
from gpujit.ir.stmt import Call
from gpujit.ir.types import F4_E2M1, F32, S32, S64, U32, Type
from gpujit.sim.assembler import Assembler, working_type
from gpujit.sim.faults import Kind
from gpujit.sim.machine import bytecode as bc
from gpujit.sim.machine.bytecode import OPCODES
from gpujit.sim.nibbles import WideCopy
from gpujit.sim.patterns import dense, matched
from gpujit.sim.registers import RegisterBuffer, Registers

_MAX_ELEMENTS: Final = 1 << 16
_MASK_BITS: Final = 64
_SIGN: Final = 1 << 31
_LEAST_NAN: Final = 0x7F800001


def constant_argument(asm: Assembler, argument: Expr | None) -> int:
    if type(argument) is not Int or not 0 <= argument.value < 1 << 24:
        raise asm.fault(Kind.MALFORMED, f"{argument} is not a size or offset in registers")
    return argument.value


def lower_zero_out(call: Call, registers: Registers) -> None:
    asm = registers.assembler
    size = constant_argument(asm, call.args[1])
    asm.fill(registers.write(*registers.resolve(call.args[0]), dense(size)), bc.ZERO_SLOT, size)


def _operand(registers: Registers, pointer: Expr | None, layout: Layout) -> tuple[RegisterBuffer, int]:
    """The buffer, and where the layout starts in it: in bytes, or in half bytes for a 4-bit float."""
    asm = registers.assembler
    if layout.type is not F4_E2M1:
        working_type(layout.type)
    if layout.elems() > _MAX_ELEMENTS or any(block.size < 1 or block.stride < 0 for block in layout.blocks):
        raise asm.fault(Kind.MALFORMED, f"{layout} is not a layout of registers")
    buffer, offset = registers.resolve(pointer)
    offset = offset * layout.packing + constant_argument(asm, layout.offset) * layout.type.size
    last = sum([(size - 1) * stride for _, size, stride in layout.blocks])
    registers.locate(buffer, offset // layout.packing, div_up((last + 1) * layout.type.size, layout.packing))
    return buffer, offset


def lower_reorder(call: Call, func: Reorder | Reduce, registers: Registers) -> None:
    """Also a reduction, which is a reorder that adds."""
    asm, src, dst = registers.assembler, func.src, func.dst
    source, target = _operand(registers, call.args[1], src), _operand(registers, call.args[0], dst)
    kept = {dim: size for dim, size in dst.tile.items() if size > 1}
    if any(src.elems(dim) != size for dim, size in kept.items()) or (
        type(func) is Reorder and src.elems() != dst.elems()
    ):
        raise asm.fault(Kind.MALFORMED, f"{src} and {dst} differ in shape")
    if src.type is F4_E2M1:
        (wide_src := WideCopy(registers, *source, src)).unpack()
        src, source = src.retype(F32), (wide_src.buffer, source[1] * F32.size)
    if dst.type is F4_E2M1 and type(func) is Reorder:
        wide_dst = WideCopy(registers, *target, dst)
        _move(registers, Reorder(src, dst.retype(F32)), source, (wide_dst.buffer, target[1] * F32.size))
        wide_dst.pack()
    else:
        _move(registers, type(func)(src, dst), source, target)


def _move(
    registers: Registers,
    func: Reorder | Reduce,
    source: tuple[RegisterBuffer, int],
    target: tuple[RegisterBuffer, int],
) -> None:
    asm, src, dst = registers.assembler, func.src, func.dst
    reads, writes = matched(src.blocks, src.type.size, dst.blocks, dst.type.size)
    values, count = asm.gather(registers.read(*source, reads), reads), writes.elements
    if type(func) is Reorder:
        values = asm.convert(values, src.type, dst.type, count, saturate=True)
    else:
        held = working_type(dst.type)
        terms = asm.convert(values, src.type, held, reads.elements)
        total = asm.convert(asm.gather(registers.read(*target, writes), writes), dst.type, held, count)

        def add(a: int, b: int, n: int) -> int:
            return asm.int_op("add", S64, n, a, b) if held is S64 else asm.float_op("add", held, n, a, b)

        rows, row_bytes = reads.elements // count, count * held.size
        while rows:
            if rows % 2:
                total = add(total, terms + (rows - 1) * row_bytes, count)
            if rows := rows // 2:
                terms = add(terms, terms + rows * row_bytes, rows * count)
        values = asm.convert(total, held, dst.type, count)
    asm.scatter(registers.write(*target, writes), writes, values)


def lower_eltwise(call: Call, func: Eltwise, registers: Registers) -> None:
    asm = registers.assembler
    count = constant_argument(asm, call.args[0])
    x = start = registers.read(*registers.resolve(call.args[1]), dense(4 * count))

    def each(number: float) -> int:
        return asm.splat(asm.constant(struct.pack("f", number)), 4, count)

    def op(name: str, *operands: int) -> int:
        return asm.float_op(name, F32, count, *operands)

    match alg := func.alg.removesuffix("_use_dst_for_bwd").removesuffix("_dst"):
        case "relu" if func.alpha:
            x = op("prelu", x, each(func.alpha))
        case "relu":  # `max` would lose NaN, and `prelu` would make one of minus infinity
            zeros = each(0)
            for done in range(0, count, _MASK_BITS):
                part, n, bits = x + 4 * done, min(_MASK_BITS, count - done), asm.temporary(8)
                asm.emit(OPCODES["compare", "le", F32.kind, bc.CHUNK], bits, part, zeros, n=n)
                asm.place(part, asm.select(bits, 4, n, zeros, part), 4 * n)
        case "linear":
            x = op("mad", each(func.beta), x, each(func.alpha))
        case "clip" | "clip_v2":
            x = op("min", op("max", x, each(func.alpha)), each(func.beta))
        case "abs":
            x = op("prelu", x, each(-1))
        case "square":
            x = op("mul", x, x)
        case _ if alg in bc.ELTWISE_ALGORITHMS:
            parameters = asm.constant(struct.pack("ff", func.alpha, func.beta))
            asm.emit(bc.ELTWISE, x, parameters, bc.ELTWISE_ALGORITHMS.index(alg), n=count)
        case _:
            raise Unimplemented(f"the simulator has no eltwise {func.alg}")
    asm.place(start, x if func.scale == 1 else op("mul", x, each(func.scale)), 4 * count)


def lower_stochastic_round(call: Call, type_: Type, registers: Registers) -> None:
    """Add noise to the bits that `type_` lacks, drop them, saturate, and flush subnormals to zero.

    A GPU makes each element's noise in machine code, from the seed. Here it is the seed itself.
    """
    asm = registers.assembler
    limits = float_limits(type_ if type_.is_float else F32)  # an integer saturates later, in its reorder
    count = constant_argument(asm, call.args[0])
    start = registers.read(*registers.resolve(call.args[1]), dense(4 * count))
    seed = registers.read(*registers.resolve(call.args[2]), dense(4))
    dropped = (1 << dropped_bits(type_)) - 1
    largest, least = map(int, np.array([limits.max, limits.smallest_normal], np.float32).view(np.uint32))

    def op(name: str, a: int, b: int) -> int:
        return asm.int_op(name, S64, count, a, b)

    def each(number: int) -> int:
        return asm.splat(asm.integer(number), 8, count)

    def reaches(value: int, bound: int) -> int:
        return op("min", op("div", value, each(bound)), each(1))

    bits = asm.convert(start, U32, S64, count)
    size = op("and", bits, each(_SIGN - 1))
    noise = op("and", asm.splat(asm.convert(seed, U32, S64, 1), 8, count), each(dropped))
    ceiling = op("max", each(largest), op("mul", reaches(size, _LEAST_NAN), size))
    size = op("min", op("and", op("add", size, noise), each(~dropped)), ceiling)
    bits = op("mul", op("or", size, op("and", bits, each(_SIGN))), reaches(size, least))
    asm.place(start, asm.convert(bits, S64, S32, count), 4 * count)
