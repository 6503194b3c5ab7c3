"""LLVM code for the instructions that touch only a thread's frame, one method for each family.

They check nothing: the lowering has checked every offset.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final

from llvmlite import ir

from gpujit.sim import bytecode as bc
from gpujit.sim.conversions import convert
from gpujit.sim.vectors import (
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
    lanes_of,
    size_of,
    vector_of,
)

_RELATIONS: Final = {"lt": "<", "le": "<=", "eq": "==", "ne": "!="}
_WIDE_THEN_CHUNK: Final = (2 * bc.CHUNK, bc.CHUNK)


def define_straight_run(module: ir.Module, native_f16: bool) -> ir.Function:
    """`f(pc, frame, tables)` runs these instructions from `pc` on, and returns the first of another kind."""
    function = ir.Function(module, ir.FunctionType(I64, [I64] * 3), module.get_unique_name("straight_run"))
    function.linkage = "internal"
    function.attributes.add("noinline")
    function.attributes.add("optsize")  # the loops are short, and unrolling them is most of compile time
    first, frame, tables = function.args
    entry, head, advance, leave = (function.append_basic_block() for _ in range(4))
    e = Emitter(builder := ir.IRBuilder(entry))
    builder.branch(head)
    builder.position_at_end(head)
    pc = builder.phi(I64)
    switch = builder.switch(e.field(pc, bc.OP), leave)
    for (family, *parameters), opcode in bc.OPCODES.items():
        switch.add_case(I64(opcode), block := function.append_basic_block())
        builder.position_at_end(block)
        getattr(_Instruction(e, pc, frame, tables, native_f16), f"emit_{family}")(*parameters)
        builder.branch(advance)
    builder.position_at_end(advance)
    pc.add_incoming(first, entry)
    pc.add_incoming(e.add(pc, bc.INSTRUCTION_BYTES), advance)
    builder.branch(head)
    builder.position_at_end(leave)
    builder.ret(pc)
    return function


class _Instruction:
    def __init__(self, e: Emitter, pc: Value, frame: Value, tables: Value, native_f16: bool) -> None:
        self.e, self.pc, self.frame, self.native_f16 = e, pc, frame, native_f16
        self.dst, self.a, self.b, self.c = (self.operand(pc, field) for field in (bc.DST, bc.A, bc.B, bc.C))
        self.n = e.field(pc, bc.N)
        self.table = e.add(tables, e.field(pc, bc.AUX))

    def operand(self, record: Value, field: int) -> Value:
        return self.e.add(self.frame, self.e.field(record, field))

    def read(self, address: Value, start: Value, element: Any, lanes: int) -> Value:
        return self.e.load(self.e.at(address, start, size_of(element)), element, lanes)

    def write(self, start: Value, value: Value) -> None:
        self.e.store(self.e.at(self.dst, start, size_of(getattr(value.type, "element", value.type))), value)

    def chunks(self, lanes: int, body: Callable[..., Any], *carried: Value) -> Any:
        return body(I64(0), *carried) if lanes == 1 else self.e.loop(self.n, lanes, body, *carried)

    def padded_count(self) -> Value:
        return self.e.and_(self.e.add(self.n, bc.CHUNK - 1), -bc.CHUNK)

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
                    lost = e.test(e.builder.bitcast(lost, ir.IntType(lanes)), "!=", 0)
                with e.builder.if_then(e.and_(lost, e.test(bias, "==", 2**31)), likely=False):
                    e.store(e.add(self.frame, bc.OVERFLOW_SLOT), e.field(self.pc, bc.LINE))

        self.chunks(lanes, chunk)

    def emit_float(self, op: str, kind: str) -> None:
        def chunk(start: Value, lanes: int) -> None:
            operands = [self.read(x, start, STORAGE[kind], lanes) for x in (self.a, self.b, self.c)]
            self.write(start, _float_op(self.e, op, *operands))

        self.e.in_pieces(self.padded_count(), _WIDE_THEN_CHUNK if kind == "f32" else (bc.CHUNK,), chunk)

    def emit_compare(self, op: str, kind: str, lanes: int) -> None:
        e = self.e

        def chunk(start: Value, bits: Value) -> list[Value]:
            a, b = (self.read(x, start, STORAGE[kind], lanes) for x in (self.a, self.b))
            more = e.builder.bitcast(e.test(a, _RELATIONS[op], b), ir.IntType(lanes))
            return [e.or_(bits, e.shl(e.builder.zext(more, I64), start))]

        (bits,) = self.chunks(lanes, chunk, I64(0))
        e.store(self.dst, bits if lanes == 1 else e.and_(bits, e.lshr(I64(-1), e.sub(I64(64), self.n))))

    def emit_select(self, size: int, lanes: int) -> None:
        """A where the bit of C is set, else B."""
        e = self.e
        bits = e.load(self.c, I64)

        def chunk(start: Value) -> None:
            chosen = e.builder.trunc(e.lshr(bits, start), ir.IntType(lanes))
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
            self.write(start, convert(self.e, value, src, dst, self.native_f16))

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

    def emit_mad(self, kind: str, lanes: int, a_stride: int, ways: int) -> None:
        """N chains of mads, `ways` at a time, each with its sum kept in a CPU register.

        An entry is dst, acc, the number of links, the first a and b, and the step of each.
        """
        e, element = self.e, STORAGE[kind]

        def abreast(index: Value) -> None:
            entries = [e.at(self.table, e.add(index, way), 28) for way in range(ways)]
            links, a_step, b_step = (e.field(entries[0], field) for field in (2, 5, 6))
            firsts = [(self.operand(entry, 3), self.operand(entry, 4)) for entry in entries]
            if ways == bc.SHARING_WAYS:  # loads, not multiplies, limit the speed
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

    def emit_dpas(self, kind: str, packed: int, depth: int, width: int) -> None:
        """N dpas on operands already widened to `kind`, `width` of their B lanes at a time.

        An entry is dst, acc, 1 or 0 as acc moves with dst or not, the number of rows, src1 and src2.
        The `packed` products of a lane stay side by side until the row's last step.
        """
        e, element = self.e, STORAGE[kind]
        simd = I64(8) if width == 8 else e.field(self.pc, bc.B)
        lane_bytes = packed * size_of(element)

        def sums(weights: list[Value], row: Value) -> Value:
            total = None
            for d, weight in enumerate(weights):
                repeated = e.splat(e.load(e.add(row, d * lane_bytes), ir.IntType(8 * lane_bytes)), 8)
                total = _accumulate(e, total, weight, e.builder.bitcast(repeated, weight.type))
            return total

        def one(index: Value) -> None:
            entry = e.at(self.table, index, 24)
            dst, acc, src1, src2 = (self.operand(entry, field) for field in (0, 1, 4, 5))
            acc_moves, rows = e.field(entry, 2), e.field(entry, 3)

            def some_rows(lane: Value, first: Value, count: int) -> None:
                # Weights that are loaded outside the loop get widened there, which hides pmaddwd from LLVM.
                starts = [e.at(src1, e.at(lane, d, simd), lane_bytes) for d in range(depth)]
                weights = [
                    [e.load(e.add(start, half * lane_bytes), element, 8 * packed) for start in starts]
                    for half in range(0, width, 8)
                ]
                eights = [
                    sums(half, e.at(src2, e.add(first, row), depth * lane_bytes))
                    for row in range(count)
                    for half in weights
                ]
                for at in range(0, len(eights), 2):  # two lie together, in one row or in two rows of eight
                    total, lanes = eights[at], 8
                    if at + 1 < len(eights):
                        total, lanes = e.shuffle(total, eights[at + 1], range(2 * lanes_of(total))), 16
                    while lanes_of(total) > lanes:
                        total = _add_pairs(e, total)
                    offset = e.mul(e.at(lane, e.add(first, at * 8 // width), simd), 4)
                    before = e.load(e.at(acc, acc_moves, offset), total.type.element, lanes)
                    e.store(e.add(dst, offset), (e.add if kind == "s16" else e.fadd)(before, total))

            def columns(lane: Value) -> None:
                fours = e.and_(rows, -4)
                e.loop(fours, 4, lambda row: some_rows(lane, row, 4))
                e.loop(e.and_(rows, 3), 1, lambda row: some_rows(lane, e.add(fours, row), 1))

            e.loop(simd, width, columns)

        e.loop(self.n, 1, one)


def _add_pairs(e: Emitter, value: Value) -> Value:
    even, odd = (e.shuffle(value, value, range(first, lanes_of(value), 2)) for first in (0, 1))
    return e.add(even, odd) if value.type.element == I32 else e.fadd(even, odd)


def _accumulate(e: Emitter, total: Value | None, a: Value, b: Value) -> Value:
    if a.type.element != I16:
        return e.fmul(a, b) if total is None else e.call("fmuladd", a, b, total)
    # LLVM knows this shape as one instruction (pmaddwd).
    pairs = _add_pairs(e, e.mul(e.cast("sext", a, I32), e.cast("sext", b, I32)))
    return pairs if total is None else e.add(total, pairs)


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
        case "shl" | "shr":
            return (e.shl if op == "shl" else e.ashr)(a, e.and_(b, 63))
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
        case "trunc":
            return e.call("trunc", a)
    return getattr(e, f"f{op}")(a, b)
