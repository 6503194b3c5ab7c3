"""A small vocabulary over llvmlite's builder, for code that works on whole vectors.

Only generic LLVM vectors appear here, so LLVM picks the instructions for whatever CPU it runs on.
Addresses are plain int64 values.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final, TypeAlias

from llvmlite import ir

Value: TypeAlias = Any

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
FLOAT: Final = ir.FloatType()
DOUBLE: Final = ir.DoubleType()
INTEGERS: Final = {1: I8, 2: I16, 4: I32, 8: I64}
STORAGE: Final = {
    **dict.fromkeys(("s8", "u8", "bf8", "hf8"), I8),
    **dict.fromkeys(("s16", "u16", "f16", "bf16"), I16),
    **{"s32": I32, "u32": I32, "s64": I64, "f32": FLOAT, "f64": DOUBLE},
}


def size_of(element: Any) -> int:
    if isinstance(element, ir.IntType):
        return element.width // 8
    return 4 if element == FLOAT else 8


def vector_of(element: Any, lanes: int) -> Any:
    return element if lanes == 1 else ir.VectorType(element, lanes)


def lanes_of(value: Value) -> int:
    return getattr(value.type, "count", 1)


def constant(type_: Any, number: float) -> Value:
    if isinstance(type_, ir.VectorType):
        return ir.Constant(type_, [ir.Constant(type_.element, number)] * type_.count)
    return ir.Constant(type_, number)


class Emitter:
    """Wraps a builder. A Python number is accepted wherever the other operand fixes its type."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self.builder = builder

    def __getattr__(self, name: str) -> Callable[[Value, Value], Value]:
        """Any two-operand instruction of the builder: `add`, `and_`, `fmul`."""
        return lambda a, b: getattr(self.builder, name)(a, self.like(a, b))

    @staticmethod
    def like(model: Value, value: Value) -> Value:
        return constant(model.type, value) if isinstance(value, (int, float)) else value

    def at(self, address: Value, index: Value, stride: Value) -> Value:
        return self.add(address, self.mul(self.like(address, index), stride))

    def load(self, address: Value, element: Any, lanes: int = 1) -> Value:
        type_ = vector_of(element, lanes)
        return self.builder.load(self.builder.inttoptr(address, type_.as_pointer()), align=1, typ=type_)

    def store(self, address: Value, value: Value) -> None:
        self.builder.store(value, self.builder.inttoptr(address, value.type.as_pointer()), align=1)

    def field(self, record: Value, index: int) -> Value:
        """An int32 of an instruction or table entry."""
        return self.builder.sext(self.load(self.add(record, 4 * index), I32), I64)

    def word(self, record: Value, index: int) -> Value:
        """An int64 of the machine's record or of a buffer's."""
        return self.load(self.add(record, 8 * index), I64)

    def cast(self, how: str, value: Value, element: Any) -> Value:
        """Apply `zext`, `fptosi`, `bitcast` and so on, lane by lane."""
        return getattr(self.builder, how)(value, vector_of(element, lanes_of(value)))

    def test(self, a: Value, relation: str, b: Value) -> Value:
        is_int = isinstance(getattr(a.type, "element", a.type), ir.IntType)
        ordered = self.builder.fcmp_unordered if relation == "!=" else self.builder.fcmp_ordered
        return (self.builder.icmp_signed if is_int else ordered)(relation, a, self.like(a, b))

    def bits(self, flags: Value) -> Value:
        """A vector of booleans as one integer."""
        return self.builder.bitcast(flags, ir.IntType(lanes_of(flags)))

    def select(self, condition: Value, a: Value, b: Value) -> Value:
        a = self.like(b, a)
        return self.builder.select(condition, a, self.like(a, b))

    def call(self, name: str, first: Value, *rest: Value, returns: Any = None) -> Value:
        """Call the overloaded intrinsic `llvm.NAME`."""
        element = getattr(first.type, "element", first.type)
        vector = f"v{lanes_of(first)}" if lanes_of(first) > 1 else ""
        operands = [first, *[self.like(first, value) for value in rest]]
        return self.call_named(
            f"llvm.{name}.{vector}{element.intrinsic_name}", returns or first.type, operands
        )

    def call_named(self, name: str, returns: Any, operands: Sequence[Value]) -> Value:
        module, signature = self.builder.module, ir.FunctionType(returns, [value.type for value in operands])
        return self.builder.call(module.globals.get(name) or ir.Function(module, signature, name), operands)

    def shuffle(self, a: Value, b: Value, indices: Iterable[int]) -> Value:
        order = list(indices)
        return self.builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(order)), order))

    def splat(self, scalar: Value, lanes: int) -> Value:
        if lanes == 1:
            return scalar
        empty = ir.Constant(ir.VectorType(scalar.type, lanes), ir.Undefined)
        return self.shuffle(self.builder.insert_element(empty, scalar, I32(0)), empty, [0] * lanes)

    def lanes_below(self, count: Value, lanes: int) -> Value:
        """A mask of the first `count` lanes."""
        numbers = ir.Constant(ir.VectorType(I32, lanes), list(range(lanes)))
        return self.test(numbers, "<", self.splat(self.builder.trunc(count, I32), lanes))

    def loop(self, end: Value, step: int, body: Callable[..., Any], *carried: Value) -> Sequence[Value]:
        """Run `body(index, *carried)`, which returns the next `carried`, while the index is below `end`."""
        builder = self.builder
        before = builder.block
        head, inside, after = (builder.append_basic_block() for _ in range(3))
        builder.branch(head)
        builder.position_at_end(head)
        index, *values = phis = [builder.phi(value.type) for value in (I64(0), *carried)]
        builder.cbranch(self.test(index, "<", end), inside, after)
        builder.position_at_end(inside)
        results = body(index, *values) or ()
        for phi, first, following in zip(
            phis, (I64(0), *carried), (self.add(index, step), *results), strict=True
        ):
            phi.add_incoming(first, before)
            phi.add_incoming(following, builder.block)
        builder.branch(head)
        builder.position_at_end(after)
        return values

    def in_pieces(self, count: Value, widths: Sequence[int], body: Callable[[Value, int], None]) -> None:
        """Cover `count` with `body(start, width)`: the first width repeatedly, then each half once."""
        self.loop(self.and_(count, -widths[0]), widths[0], lambda start: body(start, widths[0]))
        for width in widths[1:]:
            with self.builder.if_then(self.test(self.and_(count, width), "!=", 0)):
                body(self.and_(count, -2 * width), width)

    def warm_cache(self, address: Value) -> None:
        """A hint to the CPU, which any address may be given."""
        pointer = self.builder.inttoptr(address, I8.as_pointer())
        signature = ir.FunctionType(ir.VoidType(), [pointer.type, I32, I32, I32])
        prefetch = self.builder.module.declare_intrinsic("llvm.prefetch", [pointer.type], signature)
        self.builder.call(prefetch, [pointer, I32(0), I32(3), I32(1)])  # to read, in every level, as data

    def copy(self, dst: Value, src: Value, size: Value) -> None:
        """Inline, since most copies are too short to repay a call of memcpy."""

        def piece(start: Value, width: int) -> None:
            self.store(self.add(dst, start), self.load(self.add(src, start), I8, width))

        whole = self.and_(size, -64)
        self.loop(whole, 64, lambda start: piece(start, 64))
        for widths, bits in (((32, 16), 48), ((8, 4, 2, 1), 15)):
            with self.builder.if_then(self.test(self.and_(size, bits), "!=", 0)):
                for width in widths:
                    with self.builder.if_then(self.test(self.and_(size, width), "!=", 0)):
                        piece(self.and_(size, -2 * width), width)
