"""Finds runs of mad and dpas in the IR, and checks their registers."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gpujit.ir.expr import ZERO, Binary, Cast, Expr, Load, Ptr
from gpujit.ir.funcs import Dpas, Mad
from gpujit.ir.ops import Op
from gpujit.ir.stmt import Call, Stmt, Store
from gpujit.ir.types import Type
from gpujit.sim.assembler import working_type
from gpujit.sim.faults import Kind
from gpujit.sim.machine import bytecode as bc
from gpujit.sim.multiply import Rows, check_dpas, emit_dpases, emit_mads, mad_lanes
from gpujit.sim.patterns import Pattern, dense, strided
from gpujit.sim.registers import Registers

DST, ACC, SRC1, SRC2 = range(4)


def _base(pointer: Expr | None) -> Expr | None:
    return pointer.base if type(pointer) is Ptr else pointer


def _may_overlap(call: Call) -> bool:
    """Whether writing part of dst may change an operand of the rest."""
    operands = call.args[SRC1:] if call.args[ACC] is call.args[DST] else call.args[ACC:]
    return _base(call.args[DST]) in map(_base, operands)


def _shape(func: Dpas | Mad) -> object:
    if isinstance(func, Mad):
        return func
    return func.simd, func.depth, func.dst_type, func.src1_type, func.src2_type, func.is_dpasw and func.rows


def run_length(stmts: Sequence[Stmt], start: int, first: Call, func: Dpas | Mad) -> int:
    """How many statements from `start` multiply the same two buffers alike, changing neither."""
    sources = src1, src2 = _base(first.args[SRC1]), _base(first.args[SRC2])
    shape, end = _shape(func), start
    while end < len(stmts) and type(call := stmts[end]) is Call and len(args := call.args) == 4:
        if call.func is not func and not (isinstance(call.func, (Dpas, Mad)) and _shape(call.func) == shape):
            break
        if _base(args[SRC1]) is not src1 or _base(args[SRC2]) is not src2 or _base(args[DST]) in sources:
            break
        end += 1
    return max(1, end - start)


class MultiplyLowering:
    """Each method starts on the line of the run's first call and leaves the line on its last."""

    def __init__(self, registers: Registers, lower_store: Callable[[Store], None], grf_size: int) -> None:
        self.registers, self.asm = registers, registers.assembler
        self.lower_store, self.grf_size = lower_store, grf_size

    def _sources(self, calls: Sequence[Call], position: int, patterns: Sequence[Pattern]) -> list[int]:
        """The frame offset of each call's operand."""
        registers, first_line = self.registers, self.asm.line
        seen: dict[tuple[Expr | None, int], int] = {}
        starts = []
        for index, (call, pattern) in enumerate(zip(calls, patterns, strict=True)):
            if (start := seen.get(key := (call.args[position], pattern.span))) is None:
                self.asm.line = first_line + index
                start = seen[key] = registers.read(*registers.resolve(key[0]), pattern)
            starts.append(start)
        self.asm.line = first_line
        return starts

    def mad(self, calls: Sequence[Call], func: Mad) -> None:
        asm, registers = self.asm, self.registers
        operands = [(SRC1, func.src1_type, func.src1_stride), (SRC2, func.src2_type, func.src2_stride)]
        if not 1 <= func.simd <= bc.MAX_LANES or not all(0 <= stride <= 32 for _, _, stride in operands):
            raise asm.fault(Kind.MALFORMED, "no mad has this width or stride")
        if any(type_.is_float and type_.bits <= 8 for _, type_, _ in operands):
            raise asm.fault(Kind.MALFORMED, "no mad multiplies 8-bit floats")
        lanes = mad_lanes(func)
        if not lanes or (func.simd > lanes and any(_may_overlap(call) for call in calls)):
            return self._mad_as_stores(calls, func)
        factors = []
        for position, type_, stride in operands:
            pattern = strided(type_.size, (func.simd if stride else 1, stride * type_.size))
            factors.append(self._sources(calls, position, [pattern] * len(calls)))
        result, sums = dense(func.dst_size), []
        places: dict[Expr | None, int] = {}
        asm.line -= 1
        for call in calls:
            asm.line += 1
            target, accumulator = call.args[DST], call.args[ACC]
            if accumulator is not target or (dst := places.get(target)) is None:
                acc = -1 if accumulator is ZERO else registers.read(*registers.resolve(accumulator), result)
                dst = places[target] = registers.write(*registers.resolve(target), result)
            else:
                acc = dst
            sums.append((dst, acc))
        return emit_mads(asm, func, sums, *factors)

    def _mad_as_stores(self, calls: Sequence[Call], func: Mad) -> None:
        """For the rare shapes and types, such as an f16 accumulator."""
        result = func.dst_type.x(func.simd)
        wide = working_type(result)

        def read(call: Call, position: int, type_: Type, stride: int) -> Expr:
            self.registers.resolve(call.args[position])
            lanes = func.simd if stride else 1
            load = Load(type_.x(lanes), call.arg(position), 0, stride * type_.size or None)
            return Cast(wide.x(lanes), load)

        self.asm.line -= 1
        for call in calls:
            self.asm.line += 1
            a = read(call, SRC1, func.src1_type, func.src1_stride)
            value = Binary(Op.MUL, a, read(call, SRC2, func.src2_type, func.src2_stride))
            if call.args[ACC] is not ZERO:
                value = Binary(Op.ADD, read(call, ACC, func.dst_type, 1), value)
            self.registers.resolve(call.args[DST])
            target = Load(result, call.arg(DST))
            self.lower_store(Store(target.buf, target.offset, Cast(result, value)))

    def dpas(self, calls: Sequence[Call], func: Dpas) -> None:
        asm, first_line = self.asm, self.asm.line
        funcs = [call.func for call in calls if isinstance(call.func, Dpas)]
        by_rows = {other.rows: other for other in funcs}
        for other in by_rows.values():
            check_dpas(asm, other)
        src1 = self._sources(calls, SRC1, [dense(func.src1_size)] * len(calls))
        src2 = self._sources(calls, SRC2, [dense(other.src2_size) for other in funcs])
        results: list[Rows] = []
        for index, (call, other) in enumerate(zip(calls, funcs, strict=True)):
            asm.line = first_line + index
            results += [Rows(index, *part) for part in self._results(call, other)]
        emit_dpases(asm, by_rows[max(by_rows)], results, src1, src2)

    def _results(self, call: Call, func: Dpas) -> list[tuple[int, int, int, int]]:
        """The first row, row count, dst and acc of each part that lies together in logical registers."""
        registers, row_bytes = self.registers, 4 * func.simd
        places = [registers.resolve(call.args[DST])]
        if call.args[ACC] is not ZERO:
            places.append(registers.resolve(call.args[ACC]))
        parts = [(0, func.rows, [offset for _, offset in places])]
        if func.is_dpasw and any(buffer.logical for buffer, _ in places):
            parts = []
            for row in range(func.rows):
                offsets = []
                for buffer, offset in places:
                    register, within = divmod(offset + row * row_bytes, self.grf_size)
                    offsets.append(buffer.logical.get(register, register) * self.grf_size + within)
                first, count, starts = parts[-1] if parts else (0, 0, [])
                if offsets == [start + count * row_bytes for start in starts]:
                    parts[-1] = first, count + 1, starts
                else:
                    parts.append((row, 1, offsets))
        results = []
        for first, count, offsets in parts:
            pattern = dense(count * row_bytes)
            acc = registers.read(places[1][0], offsets[1], pattern) if places[1:] else bc.ZERO_SLOT
            results.append((first, count, registers.write(places[0][0], offsets[0], pattern), acc))
        return results
