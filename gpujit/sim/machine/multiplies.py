"""LLVM code for runs of mad and dpas, where most of a convolution's time goes."""

from __future__ import annotations

from collections.abc import Sequence

from llvmlite import ir

from gpujit.sim.machine import bytecode as bc
from gpujit.sim.machine.operands import Operands
from gpujit.sim.machine.vectors import (
    FLOAT,
    I16,
    I32,
    I64,
    STORAGE,
    Emitter,
    Value,
    constant,
    lanes_of,
    size_of,
)


class Multiplies(Operands):
    @property
    def sum_bytes(self) -> int:
        """Sums get half of the vector registers: 8 of AVX2's, or 16 of AVX-512's."""
        return self.features.lanes * 4 * self.features.lanes

    def emit_mad(self, kind: str, lanes: int, a_stride: int, ways: int) -> None:
        """N chains of mads, `ways` at a time, each with its sum kept in a CPU register.

        An entry is dst, acc, the number of links, the first a and b, and the step of each.
        """
        e, element = self.e, STORAGE[kind]
        shares_b = ways == bc.SHARING_WAYS  # loads, not multiplies, limit the speed
        ways = min(ways, self.sum_bytes // (lanes * size_of(element)))

        def abreast(index: Value) -> None:
            entries = [e.at(self.table, e.add(index, way), 28) for way in range(ways)]
            links, a_step, b_step = (e.field(entries[0], field) for field in (2, 5, 6))
            firsts = [(self.operand(entry, 3), self.operand(entry, 4)) for entry in entries]
            if shares_b:
                firsts = [(a, firsts[0][1]) for a, _ in firsts]

            def link(_: Value, a_moved: Value, b_moved: Value, *totals: Value) -> list[Value]:
                following = [e.add(a_moved, a_step), e.add(b_moved, b_step)]
                for (a, b), total in zip(firsts, totals, strict=True):
                    x = e.load(e.add(a, a_moved), element, lanes if a_stride else 1)
                    x, y = x if a_stride else e.splat(x, lanes), e.load(e.add(b, b_moved), element, lanes)
                    following.append(
                        e.add(total, e.mul(x, y)) if kind == "s32" else e.call("fmuladd", x, y, total)
                    )
                return following

            accumulators = [e.load(self.operand(entry, 1), element, lanes) for entry in entries]
            totals = e.loop(links, 1, link, I64(0), I64(0), *accumulators)[2:]
            for entry, total in zip(entries, totals, strict=True):
                e.store(self.operand(entry, 0), total)

        e.loop(self.n, ways, abreast)

    def emit_dpas(self, kind: str, packed: int, depth: int, simd: int) -> None:
        """N dpas on operands already widened to `kind`.

        An entry is dst, acc, 1 or 0 as acc moves with dst or not, the number of rows, src1 and src2.
        The `packed` products of a lane stay side by side until the row's last step.
        """
        e, element = self.e, STORAGE[kind]
        lane_bytes, width = packed * size_of(element), min(simd, self.features.lanes)
        eight = ir.VectorType(I32, 4 * packed) if kind == "s16" else ir.VectorType(element, 8 * packed)

        def sums(src1: Value, src2: Value, rows: int) -> Sequence[Value]:
            """Of eight lanes each, row by row. Unrolled, LLVM would hold all the weights and spill them."""

            def step(d: Value, *totals: Value) -> list[Value]:
                start = e.at(src1, d, simd * lane_bytes)
                weights = [
                    e.load(e.at(start, at, lane_bytes), element, 8 * packed) for at in range(0, width, 8)
                ]
                factors = []
                for row in range(rows):
                    factor = e.load(e.at(src2, e.add(d, row * depth), lane_bytes), ir.IntType(8 * lane_bytes))
                    repeated = e.builder.bitcast(e.splat(factor, 8), weights[0].type)
                    factors += [(weight, repeated) for weight in weights]
                return [_accumulate(e, total, *pair) for total, pair in zip(totals, factors, strict=True)]

            return e.loop(I64(depth), 1, step, *[constant(eight, 0)] * (rows * width // 8))

        def one(index: Value) -> None:
            entry = e.at(self.table, index, 24)
            dst, acc, src1, src2 = (self.operand(entry, field) for field in (0, 1, 4, 5))
            acc_moves, rows = e.field(entry, 2), e.field(entry, 3)

            def some_rows(lane: Value, first: Value, count: int) -> None:
                eights = sums(e.at(src1, lane, lane_bytes), e.at(src2, first, depth * lane_bytes), count)
                together = self.features.lanes // 8  # two lie in one row, or in two rows of eight
                for at in range(0, len(eights), together):
                    total, lanes = eights[at], 8
                    if together == 2 and at + 1 < len(eights):
                        total, lanes = e.shuffle(total, eights[at + 1], range(2 * lanes_of(total))), 16
                    while lanes_of(total) > lanes:
                        total = _add_pairs(e, total)
                    offset = e.mul(e.at(lane, e.add(first, at * 8 // width), simd), 4)
                    before = e.load(e.at(acc, acc_moves, offset), total.type.element, lanes)
                    e.store(e.add(dst, offset), (e.add if kind == "s16" else e.fadd)(before, total))

            def columns(lane: Value) -> None:
                row_bytes = width // 8 * eight.count * size_of(eight.element)
                heights = (8, 4) if 8 * row_bytes <= self.sum_bytes else (4,)
                e.in_pieces(rows, heights, lambda row, count: some_rows(lane, row, count))
                e.loop(e.and_(rows, 3), 1, lambda row: some_rows(lane, e.add(e.and_(rows, -4), row), 1))

            e.loop(I64(simd), width, columns)

        e.loop(self.n, 1, one)

    def emit_dot(self, kind: str, depth: int, simd: int) -> None:
        """As `dpas`, with the CPU's own instruction, if it has one, on operands that are not widened.

        `kind` is bf16, or for bytes the one operand that has a sign.
        """
        e = self.e
        if not (self.features.bf16_product if kind == "bf16" else self.features.dot_product):
            return
        element, plus = (FLOAT, e.fadd) if kind == "bf16" else (I32, e.add)
        # A row of eight lanes fills half a vector, so there each lane takes two steps of depth side by side.
        steps = 2 if simd == depth == 8 and self.features.dot_product == 16 else 1
        width = min(simd, 16)

        def multiply_add(total: Value, src1: Value, src2: Value) -> Value:
            if kind == "bf16":
                name = f"llvm.x86.avx512bf16.dpbf16ps.{32 * lanes_of(total)}"
                return e.call_named(name, total.type, (total, src1, src2))
            return self._dot_product(total, *((src2, src1) if kind == "src1" else (src1, src2)))

        def sums(weights: Sequence[Value], src2: Value, rows: int) -> list[Value]:
            totals = [constant(ir.VectorType(element, steps * width), 0)] * rows
            for turn, weight in enumerate(weights):
                for row in range(rows):
                    factor = e.load(e.add(src2, 4 * (row * depth + turn * steps)), ir.IntType(32 * steps))
                    repeated = e.builder.bitcast(e.splat(factor, width), weight.type)
                    totals[row] = multiply_add(totals[row], weight, repeated)
            if steps == 2 and rows > 1:
                totals = [e.shuffle(totals[row], totals[row + 1], range(32)) for row in range(0, rows, 2)]
            return [_add_pairs(e, total) for total in totals] if steps == 2 else totals

        def one(index: Value) -> None:
            entry = e.at(self.table, index, 24)
            dst, acc, src1, src2 = (self.operand(entry, field) for field in (0, 1, 4, 5))
            acc_moves, rows = e.field(entry, 2), e.field(entry, 3)

            def columns(lane: Value) -> None:
                starts = [e.at(src1, e.at(lane, d, simd), 4) for d in range(0, depth, steps)]
                weights = [e.load(start, I32, steps * width) for start in starts]
                order = [step * width + column for column in range(width) for step in range(steps)]
                weights = [e.shuffle(weight, weight, order) for weight in weights]

                def some_rows(first: Value, count: int) -> None:
                    totals = sums(weights, e.at(src2, first, 4 * depth), count)
                    for row, total in zip(range(0, count, count // len(totals)), totals, strict=True):
                        offset = e.mul(e.at(lane, e.add(first, row), simd), 4)
                        before = e.load(e.at(acc, acc_moves, offset), element, lanes_of(total))
                        e.store(e.add(dst, offset), plus(before, total))

                e.in_pieces(rows, (8, 4, 2, 1) if self.features.lanes == 16 else (2, 1), some_rows)

            e.loop(I64(simd), width, columns)

        e.loop(self.n, 1, one)

    def _dot_product(self, total: Value, unsigned: Value, signed: Value) -> Value:
        e, lanes = self.e, lanes_of(total)
        if lanes <= self.features.dot_product:
            return e.call_named(
                f"llvm.x86.avx512.vpdpbusd.{32 * lanes}", total.type, (total, unsigned, signed)
            )
        halves = [
            self._dot_product(*[e.shuffle(value, value, half) for value in (total, unsigned, signed)])
            for half in (range(lanes // 2), range(lanes // 2, lanes))
        ]
        return e.shuffle(halves[0], halves[1], range(lanes))


def _add_pairs(e: Emitter, value: Value) -> Value:
    even, odd = (e.shuffle(value, value, range(first, lanes_of(value), 2)) for first in (0, 1))
    return e.add(even, odd) if value.type.element == I32 else e.fadd(even, odd)


def _accumulate(e: Emitter, total: Value, a: Value, b: Value) -> Value:
    if a.type.element != I16:
        return e.call("fmuladd", a, b, total)
    # LLVM knows this shape as one instruction (pmaddwd).
    pairs = _add_pairs(e, e.mul(e.cast("sext", a, I32), e.cast("sext", b, I32)))
    return e.add(total, pairs)
