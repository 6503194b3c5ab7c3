"""Finds runs of mad, dp4a and dpas in machine code, so that they are fused as the IR's are."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Final

from gpujit.errors import Unimplemented
from gpujit.ir.funcs import Dpas, Mad
from gpujit.ir.types import S8, S32, U8
from gpujit.isa.instruction import File, Instruction, Opcode, Operand, Register
from gpujit.sim.assembler import all_lanes
from gpujit.sim.faults import Kind
from gpujit.sim.from_isa.operands import Operands
from gpujit.sim.from_isa.register_file import region
from gpujit.sim.multiply import Rows, check_dpas, emit_dpases, emit_mads, mad_lanes
from gpujit.sim.patterns import dense, strided

MULTIPLIES: Final = frozenset({Opcode.MAD, Opcode.DP4A, Opcode.DPAS, Opcode.DPASW})
_UNIT_SHIFT: Final = 5  # the bytes that a bit of `Term.reads` or `Term.writes` stands for

# One object for each shape, so that `is` compares.
_mad = lru_cache(maxsize=None)(Mad)
_dpas = lru_cache(maxsize=None)(Dpas)


@dataclass(slots=True, eq=False)
class Term:
    """One multiply of a run, with frame offsets for its operands. `acc` is negative for none."""

    shape: Mad | Dpas  # the same object for all that may run together
    rows: int
    dst: int
    acc: int
    src1: int
    src2: int
    reads: int  # what it multiplies
    writes: int


def _units(start: int, size: int) -> int:
    first = start >> _UNIT_SHIFT
    return all_lanes((start + size - 1 >> _UNIT_SHIFT) - first + 1) << first


def _step(operand: Operand) -> int | None:
    """Of a plain operand in the general registers: the elements from one lane to the next."""
    if type(operand) is not Register or operand.file is not File.GRF or operand.negated or operand.absolute:
        return None
    return operand.vertical if operand.width == 1 else None


class Multiplies:
    def __init__(self, operands: Operands) -> None:
        self.operands, self.asm, self.file = operands, operands.asm, operands.file

    def term(self, instruction: Instruction) -> Term | None:
        """None for a mad or dp4a that must be lowered alone."""
        dst, sources = instruction.dst, instruction.sources
        assert dst is not None, "every multiply has a destination"
        is_plain = not (instruction.predicate or instruction.condition or instruction.saturate)
        if instruction.systolic:
            if not is_plain:
                raise Unimplemented("the simulator has no dpas with a predicate, a condition or saturation")
            return self._systolic(instruction, dst)
        if any(source.type.is_float and source.type.bits <= 8 for source in sources):
            raise self.asm.fault(Kind.MALFORMED, f"no {instruction.opcode} multiplies 8-bit floats")
        if instruction.lanes < 8 or not is_plain or not instruction.no_mask:
            return None
        acc_step, step1, step2 = map(_step, sources)
        if _step(dst) != 1 or acc_step != 1 or step1 is None or step2 is None:
            return None
        acc, src1, src2 = sources
        if acc.type is not dst.type and not (
            acc.type.is_int and dst.type.is_int and acc.type.size == dst.type.size
        ):
            return None
        shape: Mad | Dpas
        if instruction.opcode is Opcode.MAD:
            shape = _mad(instruction.lanes, dst.type, src1.type, src2.type, step1, step2)
            if not mad_lanes(shape):
                return None
        else:
            if step1 == 0:
                src1, src2, step1, step2 = src2, src1, step2, step1
            if (step1, step2) != (1, 0) or {dst.type.size, src1.type.size, src2.type.size} != {4}:
                return None
            shape = _dpas(instruction.lanes, 1, 1, S32, src1.type, src2.type)
            check_dpas(self.asm, shape)
        return self._regional(shape, instruction.lanes, dst, acc, src1, src2)

    def _regional(self, shape: Mad | Dpas, lanes: int, dst: Register, *sources: Operand) -> Term | None:
        file, size, places = self.file, lanes * dst.type.size, []
        for source in sources:
            assert type(source) is Register, "checked by the caller"
            pattern = region(source.type.size, lanes if source.vertical else 1, source.vertical, 1, 0)
            places.append((file.read_block(source, pattern), pattern.span))
        (acc, _), src1, src2 = places
        start = file.write_block(dst, dense(size), defines=False)
        reads, writes = _units(*src1) | _units(*src2), _units(start, size)
        if reads & writes or 0 < abs(start - acc) < size:
            return None
        file.write_block(dst, dense(size))
        return Term(shape, 1, start, acc, src1[0], src2[0], reads, writes)

    def _systolic(self, instruction: Instruction, dst: Register) -> Term:
        assert instruction.systolic is not None, "checked by the caller"
        file, (depth, rows), (acc, src1, src2) = self.file, instruction.systolic, instruction.sources
        if not (type(acc) is Register and type(src1) is Register and type(src2) is Register):
            raise self.asm.fault(Kind.MALFORMED, "a dpas has an immediate")
        if acc.file is not File.NULL and acc.type.size != dst.type.size:
            raise Unimplemented(f"the simulator has no dpas that adds {acc.type} to make {dst.type}")
        is_dpasw, sum_type = instruction.opcode is Opcode.DPASW, S32 if dst.type.is_int else dst.type
        dpas = _dpas(instruction.lanes, depth, rows, sum_type, src1.type, src2.type, is_dpasw)
        check_dpas(self.asm, dpas)
        first, second = (
            file.read_block(src1, dense(dpas.src1_size)),
            file.read_block(src2, dense(dpas.src2_size)),
        )
        added = -1 if acc.file is File.NULL else file.read_block(acc, dense(dpas.dst_size))
        start = file.write_block(dst, dense(dpas.dst_size))
        reads = _units(first, dpas.src1_size) | _units(second, dpas.src2_size)
        # Any number of rows can run together, but the halves of a dpasw must be alike.
        shape = dpas if is_dpasw else _dpas(instruction.lanes, depth, 0, sum_type, src1.type, src2.type)
        return Term(shape, rows, start, added, first, second, reads, _units(start, dpas.dst_size))

    def lower_run(self, run: list[Term]) -> None:
        shape, src1, src2 = run[0].shape, [term.src1 for term in run], [term.src2 for term in run]
        if isinstance(shape, Mad):
            emit_mads(self.asm, shape, [(term.dst, term.acc) for term in run], src1, src2)
            return
        rows = max([term.rows for term in run])
        dpas = _dpas(
            shape.simd, shape.depth, rows, shape.dst_type, shape.src1_type, shape.src2_type, shape.is_dpasw
        )
        results = [Rows(index, 0, term.rows, term.dst, term.acc) for index, term in enumerate(run)]
        emit_dpases(self.asm, dpas, results, src1, src2)

    def lower_dp4a(self, instruction: Instruction) -> None:
        """One that fits no run, as when it sums the bytes of a register."""
        operands, dst, lanes = self.operands, instruction.dst, instruction.lanes
        if dst is None or dst.file is not File.GRF or instruction.condition or instruction.saturate:
            raise Unimplemented("the simulator has no dp4a with a condition or saturation")
        mask = operands.enabled(instruction)
        total = operands.read(instruction.sources[0], lanes, S32)
        first, second = (self._bytes_of(source, lanes) for source in instruction.sources[1:])
        for a, b in zip(first, second, strict=True):
            total = self.asm.dword_op("mad", lanes, total, a, b)
        operands.write(dst, lanes, self.asm.convert(total, S32, dst.type, lanes), mask)

    def _bytes_of(self, source: Operand, lanes: int) -> list[int]:
        asm, dwords = self.asm, self.operands.read(source, lanes, S32)
        byte_type = S8 if source.type.is_signed else U8
        columns = [asm.gather(dwords + byte, strided(1, (lanes, 4))) for byte in range(4)]
        return [asm.convert(column, byte_type, S32, lanes) for column in columns]
