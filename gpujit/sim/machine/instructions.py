"""LLVM code for the instructions that touch only a thread's frame, one method for each family.

They check nothing: the lowering has checked every offset.
"""

from __future__ import annotations

from typing import Final

from llvmlite import ir

from gpujit.sim.machine import bytecode as bc
from gpujit.sim.machine.conversions import convert
from gpujit.sim.machine.multiplies import Multiplies
from gpujit.sim.machine.shortcuts import Shortcuts
from gpujit.sim.machine.vectors import (
    I1,
    I8,
    I16,
    I32,
    I64,
    INTEGERS,
    STORAGE,
    Emitter,
    Value,
    constant,
    size_of,
    vector_of,
)

_RELATIONS: Final = {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}
_WIDE_THEN_CHUNK: Final = (2 * bc.CHUNK, bc.CHUNK)


class Instruction(Multiplies, Shortcuts):
    def emit_int(self, op: str, lanes: int) -> None:
        """The table holds the mask and the bias that wrap a result to its type."""
        e = self.e
        mask, bias = e.load(self.table, I64), e.load(e.add(self.table, 8), I64)

        def chunk(start: Value) -> None:
            exact = _int_op(e, op, *[self.read(x, start, I64, lanes) for x in (self.a, self.b, self.c)])
            biases = e.splat(bias, lanes)
            wrapped = e.sub(e.and_(e.add(exact, biases), e.splat(mask, lanes)), biases)
            self.write(start, wrapped)
            if op in ("add", "sub", "mul", "mad", "shl"):
                lost = e.test(wrapped, "!=", exact)
                if lanes > 1:
                    lost = e.and_(lost, e.lanes_below(e.sub(self.n, start), lanes))
                    lost = e.test(e.bits(lost), "!=", 0)
                with e.builder.if_then(e.and_(lost, e.test(bias, "==", 2**31)), likely=False):
                    e.store(e.add(self.frame, bc.OVERFLOW_SLOT), e.field(self.pc, bc.LINE))

        self.chunks(lanes, chunk)

    def emit_modular(self, op: str, size: int, lanes: int) -> None:
        """On whole dwords or qwords, which need no wrapping."""

        def chunk(start: Value, lanes: int) -> None:
            operands = [self.read(x, start, INTEGERS[size], lanes) for x in (self.a, self.b, self.c)]
            self.write(start, _int_op(self.e, op, *operands))

        if lanes == 1:
            chunk(I64(0), 1)
        else:
            self.e.in_pieces(self.padded_count(), _WIDE_THEN_CHUNK if size == 4 else (bc.CHUNK,), chunk)

    def emit_carry(self, op: str, lanes: int) -> None:
        """The sum or difference of unsigned dwords. The carry or borrow goes to C, in 64-bit lanes."""
        e = self.e

        def chunk(start: Value) -> None:
            a, b = (e.cast("zext", self.read(x, start, I32, lanes), I64) for x in (self.a, self.b))
            exact = getattr(e, op)(a, b)
            self.write(start, e.cast("trunc", exact, I32))
            e.store(e.at(self.c, start, 8), e.and_(e.lshr(exact, 32), 1))

        self.chunks(lanes, chunk)

    def emit_float(self, op: str, kind: str) -> None:
        e = self.e

        def chunk(start: Value, lanes: int) -> None:
            a, b, c = (self.read(x, start, STORAGE[kind], lanes) for x in (self.a, self.b, self.c))
            if op == "trunc_unless":
                truncates = e.test(e.and_(e.load(self.c, I32), bc.NEAREST_BIT), "==", 0)
                self.write(start, e.select(truncates, e.call("trunc", a), a))
            else:
                self.write(start, _float_op(e, op, a, b, c))

        self.e.in_pieces(self.padded_count(), _WIDE_THEN_CHUNK if kind == "f32" else (bc.CHUNK,), chunk)

    def emit_compare(self, op: str, kind: str, lanes: int) -> None:
        """A bit for each lane. One s32 gives its answer in every bit, as a flag needs it."""
        e = self.e

        def chunk(start: Value, bits: Value) -> list[Value]:
            a, b = (self.read(x, start, STORAGE[kind], lanes) for x in (self.a, self.b))
            more = e.bits(e.test(a, _RELATIONS[op], b))
            return [e.or_(bits, e.shl(e.builder.zext(more, I64), start))]

        (bits,) = self.chunks(lanes, chunk, I64(0))
        if lanes > 1:
            bits = e.and_(bits, e.lshr(I64(-1), e.sub(I64(64), self.n)))
        elif kind == "s32":
            bits = e.sub(I64(0), bits)
        e.store(self.dst, bits)

    def emit_flag(self, size: int) -> None:
        """Take from A the bits that both B and C have."""
        e = self.e
        old, new, b, c = (e.load(x, INTEGERS[size]) for x in (self.dst, self.a, self.b, self.c))
        e.store(self.dst, e.xor(old, e.and_(e.xor(old, new), e.and_(b, c))))

    def emit_select(self, size: int, lanes: int) -> None:
        """A where the bit of C is set, else B."""
        e = self.e

        def chunk(start: Value) -> None:
            chosen = e.builder.trunc(e.load(e.add(self.c, e.lshr(start, 3)), I8), ir.IntType(lanes))
            a, b = (self.read(x, start, INTEGERS[size], lanes) for x in (self.a, self.b))
            self.write(start, e.select(e.builder.bitcast(chosen, vector_of(I1, lanes)), a, b))

        self.chunks(lanes, chunk)

    def emit_splat(self, size: int) -> None:
        value = self.e.load(self.a, INTEGERS[size])
        widths = _WIDE_THEN_CHUNK if size == 4 else (bc.CHUNK,)
        self.e.in_pieces(
            self.padded_count(), widths, lambda i, lanes: self.write(i, self.e.splat(value, lanes))
        )

    def emit_convert(self, src: str, dst: str) -> None:
        def chunk(start: Value, lanes: int) -> None:
            value = self.read(self.a, start, STORAGE[src], lanes)
            self.write(start, convert(self.e, value, src, dst, self.features.native_f16))

        widest = 64 // max(size_of(STORAGE[src]), size_of(STORAGE[dst]))
        self.e.in_pieces(self.padded_count(), [n for n in (32, 16, 8) if n <= widest], chunk)

    def emit_widen(self, kind: str) -> None:
        """One integer to 64 bits."""
        self.e.store(self.dst, convert(self.e, self.e.load(self.a, STORAGE[kind]), kind, "s64", False))

    def emit_copy(self, size: int) -> None:
        """`size` bytes, or if that is 0, N bytes."""
        if size:
            self.e.store(self.dst, self.e.load(self.a, INTEGERS[size]))
        else:
            self.e.copy(self.dst, self.a, self.n)

    def emit_move(self, size: int) -> None:
        """N pieces of `size` bytes. The table has the offset of each from DST and from A."""
        e = self.e

        def piece(index: Value) -> None:
            entry = e.at(self.table, index, 8)
            value = e.load(e.add(self.a, e.field(entry, 1)), I8, size)
            e.store(e.add(self.dst, e.field(entry, 0)), value)

        e.loop(self.n, 1, piece)

    def emit_pack(self, size: int, step: int) -> None:
        """Every `step`th element of A."""
        e, element = self.e, INTEGERS[size]

        def chunk(start: Value, lanes: int) -> None:
            wide = self.read(self.a, e.mul(start, step), element, lanes * step)
            self.write(start, e.shuffle(wide, wide, range(0, lanes * step, step)))

        e.in_pieces(self.padded_count(), _WIDE_THEN_CHUNK, chunk)

    def emit_spread(self, size: int, step: int) -> None:
        """To every `step`th element of DST. N is whole chunks."""
        e, element = self.e, INTEGERS[size]

        def chunk(start: Value, lanes: int) -> None:
            first, count = e.mul(start, step), lanes * step
            new = self.read(self.a, start, element, lanes)
            repeated = e.shuffle(new, new, [i // step for i in range(count)])
            order = [i if i % step else count + i for i in range(count)]
            self.write(first, e.shuffle(self.read(self.dst, first, element, count), repeated, order))

        e.in_pieces(self.n, _WIDE_THEN_CHUNK, chunk)

    def emit_lookup(self) -> None:
        """N dwords of the frame, at the 16-bit offsets in A, which are cut down to the one at B."""
        e = self.e

        def one(index: Value) -> None:
            offset = e.call("umin", self.read(self.a, index, I16, 1), e.load(self.b, I16))
            self.write(index, e.load(e.add(self.frame, e.builder.zext(offset, I64)), I32))

        e.loop(self.n, 1, one)

    def emit_fill(self) -> None:
        """N dwords with the one at A."""
        value = self.e.load(self.a, I32)
        self.e.in_pieces(self.n, (16, 8, 4, 2, 1), lambda i, lanes: self.write(i, self.e.splat(value, lanes)))

    def emit_interleave(self, size: int) -> None:
        """VNNI: N times, turn a dword's worth of rows, B elements long, into one row of dwords."""
        e, rows = self.e, 4 // size
        length = e.field(self.pc, bc.B)

        def group(_: Value, first: Value) -> list[Value]:
            def columns(column: Value) -> None:
                starts = [e.add(e.at(first, row, length), column) for row in range(rows)]
                parts = [self.read(self.a, start, INTEGERS[size], 16) for start in starts]
                dwords = [e.shl(e.cast("zext", part, I32), 8 * size * i) for i, part in enumerate(parts)]
                packed = dwords[0]
                for more in dwords[1:]:
                    packed = e.or_(packed, more)
                e.store(e.at(e.at(self.dst, first, size), column, 4), packed)

            e.loop(length, 16, columns)
            return [e.at(first, rows, length)]

        e.loop(self.n, 1, group, I64(0))


def _int_op(e: Emitter, op: str, a: Value, b: Value, c: Value) -> Value:
    match op:
        case "mad":
            return e.add(a, e.mul(b, c))
        case "div" | "mod":
            # The CPU traps on these, and lanes past the last hold anything.
            traps = e.or_(e.test(b, "==", 0), e.and_(e.test(b, "==", -1), e.test(a, "==", -(2**63))))
            b = e.select(traps, 1, b)
            quotient, remainder = e.sdiv(a, b), e.srem(a, b)
            rounded_up = e.and_(e.test(remainder, "!=", 0), e.test(e.xor(remainder, b), "<", 0))
            if op == "div":
                return e.select(rounded_up, e.sub(quotient, 1), quotient)
            return e.select(rounded_up, e.add(remainder, b), remainder)
        case "shl" | "shr" | "lshr":
            bits = getattr(a.type, "element", a.type).width
            return getattr(e, "ashr" if op == "shr" else op)(a, e.and_(b, bits - 1))
        case "min" | "max":
            return e.call(f"s{op}", a, b)
        case "and" | "or":
            return getattr(e, f"{op}_")(a, b)
    return getattr(e, op)(a, b)


def _float_op(e: Emitter, op: str, a: Value, b: Value, c: Value) -> Value:
    match op:
        case "mad":
            return e.call("fmuladd", b, c, a)
        case "min" | "max":  # like the GPU's, they pass over a NaN
            takes_b = e.or_(e.test(b, "<" if op == "min" else ">", a), e.test(a, "!=", a))
            return e.select(takes_b, b, a)
        case "prelu":
            return e.select(e.test(a, ">", constant(a.type, 0.0)), a, e.fmul(a, b))
        case "trunc" | "rint" | "floor" | "ceil":
            return e.call(op, a)
    return getattr(e, f"f{op}")(a, b)
