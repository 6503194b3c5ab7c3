"""Runs of mad and dpas to instructions. A run's operands are widened once for all of it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import zip_longest
from operator import itemgetter
from typing import Final

from gpujit.errors import Unimplemented
from gpujit.ir.expr import ZERO, Binary, Cast, Expr, Load, Ptr
from gpujit.ir.funcs import Dpas, Mad
from gpujit.ir.ops import Op
from gpujit.ir.stmt import Call, Stmt, Store
from gpujit.ir.types import F32, S8, S16, S32, U8, Type
from gpujit.sim import bytecode as bc
from gpujit.sim.assembler import working_type
from gpujit.sim.bytecode import OPCODES
from gpujit.sim.faults import Kind
from gpujit.sim.patterns import Pattern, dense, strided
from gpujit.sim.registers import RegisterBuffer, Registers

DST, ACC, SRC1, SRC2 = range(4)
_DP4A_LANES: Final = {"s32": S8, "u32": U8}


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


class _Chains:
    """Joins mads on one dst whose operands move by constant steps. A chain is the machine's table entry."""

    def __init__(self, dst_size: int) -> None:
        self.dst_size = dst_size
        self.in_order: list[list[int]] = []
        self.by_dst: dict[int, list[list[int]]] = {}
        self.independent = True  # no mad so far touches the dst of another chain

    def add(self, dst: int, acc: int, a: int, b: int) -> None:
        if dst % self.dst_size or 0 <= acc != dst:
            self.independent = False
        earlier = self.by_dst.setdefault(dst, [])
        if earlier and acc == dst and self.independent:
            _, _, links, first_a, first_b, a_step, b_step = chain = earlier[-1]
            if links == 1:
                chain[2], chain[5], chain[6] = 2, a - first_a, b - first_b
                return
            if a == first_a + links * a_step and b == first_b + links * b_step:
                chain[2] += 1
                return
        earlier.append([dst, acc, 1, a, b, 0, 0])
        self.in_order.append(earlier[-1])

    def batches(self, a_is_scalar: bool) -> Iterator[tuple[int, list[list[int]]]]:
        """Like chains run several abreast, since each link of one must wait for the last."""
        if not self.independent:
            yield 1, self.in_order
            return
        for turn in zip_longest(*self.by_dst.values()):
            chains = list(filter(None, turn))
            sharing: list[list[int]] = []
            if a_is_scalar:
                sharing, chains = _in_teams(chains, bc.SHARING_WAYS, itemgetter(2, 4, 5, 6))
            abreast, alone = _in_teams(chains, bc.MAD_WAYS, itemgetter(2, 5, 6))
            batches = (bc.SHARING_WAYS, sharing), (bc.MAD_WAYS, abreast), (1, alone)
            yield from [(ways, batch) for ways, batch in batches if batch]


def _in_teams(
    chains: list[list[int]], size: int, key: Callable[[list[int]], Hashable]
) -> tuple[list[list[int]], list[list[int]]]:
    """As many as make whole teams of one key each, and the rest."""
    alike: dict[Hashable, list[list[int]]] = {}
    for chain in chains:
        alike.setdefault(key(chain), []).append(chain)
    teams, rest = [], []
    for members in alike.values():
        spare = len(members) % size
        rest += members[:spare]
        teams += members[spare:]
    return teams, rest


class MultiplyLowering:
    """Each method starts on the line of the run's first call and leaves the line on its last."""

    def __init__(self, registers: Registers, lower_store: Callable[[Store], None], grf_size: int) -> None:
        self.registers, self.asm = registers, registers.assembler
        self.lower_store, self.grf_size = lower_store, grf_size

    def _sources(
        self, calls: Sequence[Call], position: int, patterns: Sequence[Pattern]
    ) -> tuple[RegisterBuffer, list[int], int]:
        """The buffer, the frame offset of each call's operand, and the end of the last."""
        registers, first_line = self.registers, self.asm.line
        seen: dict[tuple[Expr | None, int], int] = {}
        starts, end = [], 0
        for index, (call, pattern) in enumerate(zip(calls, patterns, strict=True)):
            if (start := seen.get(key := (call.args[position], pattern.span))) is None:
                self.asm.line = first_line + index
                buffer, offset = registers.resolve(key[0])
                start = seen[key] = registers.read(buffer, offset, pattern)
                end = max(end, start + pattern.span)
            starts.append(start)
        self.asm.line = first_line
        return buffer, starts, end

    def _widen(self, starts: list[int], end: int, step: int, src: Type, dst: Type) -> list[int]:
        """Convert every element, `step` bytes apart, from the first operand to `end`."""
        if src is dst and step == src.size:
            return starts
        low = min(starts)
        if any((start - low) % step for start in starts):
            moved = {start: self._widen([start], end, step, src, dst)[0] for start in dict.fromkeys(starts)}
            return [moved[start] for start in starts]
        count = (end - low - src.size) // step + 1
        wide = self.asm.convert(self.asm.gather(low, strided(src.size, (count, step))), src, dst, count)
        return [wide + (start - low) // step * dst.size for start in starts]

    def mad(self, calls: Sequence[Call], func: Mad) -> None:
        asm, registers = self.asm, self.registers
        operands = [(SRC1, func.src1_type, func.src1_stride), (SRC2, func.src2_type, func.src2_stride)]
        if not 1 <= func.simd <= bc.MAX_LANES or not all(0 <= stride <= 32 for _, _, stride in operands):
            raise asm.fault(Kind.MALFORMED, "no mad has this width or stride")
        if any(type_.is_float and type_.bits <= 8 for _, type_, _ in operands):
            raise asm.fault(Kind.MALFORMED, "no mad multiplies 8-bit floats")
        kind = "s32" if func.dst_type.kind == "u32" else func.dst_type.kind
        lanes = next((n for k, n in bc.MAD_SHAPES if k == kind and func.simd % n == 0), 0)
        operands.sort(key=lambda operand: operand[2] > 0)
        if not lanes or not operands[1][2] or any(t.is_int != func.dst_type.is_int for _, t, _ in operands):
            return self._mad_as_stores(calls, func)
        if func.simd > lanes and any(_may_overlap(call) for call in calls):
            return self._mad_as_stores(calls, func)
        columns = []
        for position, type_, stride in operands:
            pattern = strided(type_.size, (func.simd if stride else 1, stride * type_.size))
            _, starts, end = self._sources(calls, position, [pattern] * len(calls))
            columns.append(self._widen(starts, end, max(1, stride) * type_.size, type_, func.dst_type))
        result, piece, a_moves = dense(func.dst_size), lanes * func.dst_type.size, operands[0][2] > 0
        chains = _Chains(piece)
        places: dict[Expr | None, int] = {}
        asm.line -= 1
        for call, a, b in zip(calls, *columns, strict=True):
            asm.line += 1
            target, accumulator = call.args[DST], call.args[ACC]
            if accumulator is not target or (dst := places.get(target)) is None:
                acc = -1 if accumulator is ZERO else registers.read(*registers.resolve(accumulator), result)
                dst = places[target] = registers.write(*registers.resolve(target), result)
            else:
                acc = dst
            for at in range(0, func.dst_size, piece):
                chains.add(dst + at, bc.ZERO_SLOT if acc < 0 else acc + at, a + at * a_moves, b + at)
        for ways, batch in chains.batches(a_is_scalar=not a_moves):
            table = asm.table_of(field for chain in batch for field in chain)
            asm.emit(OPCODES["mad", kind, lanes, int(a_moves), ways], n=len(batch), aux=table)
        return None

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
        asm = self.asm
        types = [func.src1_type, func.src2_type]
        if func.is_dp4a:
            types = [_DP4A_LANES.get(type_.kind, type_) for type_ in types]
        wide, packed = S16 if types[0].is_int else F32, 4 // types[0].size
        opcode = OPCODES.get(("dpas", wide.kind, packed, func.depth, min(func.simd, 16)))
        funcs = [call.func for call in calls if isinstance(call.func, Dpas)]
        if func.dst_type not in (F32, S32):
            raise Unimplemented(f"the simulator has no dpas that accumulates in {func.dst_type}")
        if (
            opcode is None
            or func.simd not in (8, 16, 32)
            or types[0].bits != types[1].bits
            or any(type_.is_int != func.dst_type.is_int for type_ in types)
            or not all(1 <= f.rows <= 8 and not (f.is_dpasw and f.rows % 2) for f in funcs)
        ):
            raise asm.fault(Kind.MALFORMED, "no dpas has this shape and these types")
        _, starts, end = self._sources(calls, SRC1, [dense(func.src1_size)] * len(calls))
        weights = self._widen(starts, end, types[0].size, types[0], wide)
        _, starts, end = self._sources(calls, SRC2, [dense(f.src2_size) for f in funcs])
        if func.is_dpasw:
            starts, end = self._share(starts, func.src2_size)
        rows = self._widen(starts, end, types[1].size, types[1], wide)
        entries: list[int] = []
        first_line, row_bytes = asm.line, func.depth * packed * wide.size
        for index, (call, f) in enumerate(zip(calls, funcs, strict=True)):
            asm.line = first_line + index
            for row, count, dst, acc in self._results(call, f):
                entries += (dst, acc, acc >= 0, count, weights[index], rows[index] + row * row_bytes)
        asm.emit(opcode, b=func.simd, n=len(entries) // 6, aux=asm.table_of(entries))

    def _share(self, starts: list[int], half: int) -> tuple[list[int], int]:
        """Join each half of a dpasw's src2 with the other thread's."""
        distinct = sorted(set(starts))
        joined = self.asm.temporary(2 * half * len(distinct))
        first = 0
        for last, start in enumerate(distinct):
            if distinct[last + 1 : last + 2] != [start + half]:
                self.asm.emit(
                    bc.EXCHANGE, joined + 2 * half * first, distinct[first], half, n=last + 1 - first
                )
                first = last + 1
        return [joined + 2 * half * distinct.index(start) for start in starts], joined + 2 * half * len(
            distinct
        )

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
