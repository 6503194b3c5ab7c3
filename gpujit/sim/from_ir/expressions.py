"""Expressions to instructions."""

from __future__ import annotations

import struct
from array import array
from collections.abc import Callable
from typing import Any, Final

from gpujit.ir.expr import (
    Binary,
    Bool,
    Cast,
    Const,
    Expr,
    Float,
    Int,
    Load,
    Neg,
    Ptr,
    Select,
    Shuffle,
    Ternary,
    Var,
)
from gpujit.ir.ops import BITWISE, COMPARISONS, Op
from gpujit.ir.types import BOOL, F32, F64, S64, Type, common_type
from gpujit.sim.assembler import Assembler, all_lanes, holds_all, working_type
from gpujit.sim.faults import Kind
from gpujit.sim.machine import bytecode as bc
from gpujit.sim.machine.bytecode import OPCODES
from gpujit.sim.patterns import Pattern, strided
from gpujit.sim.registers import RegisterBuffer, Registers

_MIRRORED: Final = {Op.GT: "lt", Op.GE: "le"}
_NAMES: Final = {op: op.name.lower() for op in Op} | {Op.IDIV: "div", Op.IMOD: "mod"}
_DIVISIONS: Final = frozenset({Op.DIV, Op.MOD, Op.IDIV, Op.IMOD})


class ExprLowering:
    """`value(expr)` is the frame offset of `expr`, held in its working type."""

    def __init__(self, assembler: Assembler, registers: Registers, unbound: Callable[[Var], int]) -> None:
        self.asm, self.registers, self.unbound = assembler, registers, unbound
        self.known: dict[Expr, int] = {}  # variables in scope, and lasting results; newest last
        self.updated: Load | None = (
            None  # the target of the store at hand, which may read itself lane by lane
        )
        self._rules: dict[type, Callable[[Any], int]] = {
            **dict.fromkeys((Int, Bool, Float), lambda expr: self._constants([expr.value], expr.type)),
            Var: unbound,
            Ptr: lambda expr: self.value(Binary(Op.ADD, Cast(S64, expr.base), expr.offset)),
            Load: self._load,
            Neg: self._negate,
            Binary: self._binary,
            Ternary: self._ternary,
            Select: self._select,
            Cast: self._cast,
            Shuffle: self._shuffle,
        }

    def value(self, expr: Expr) -> int:
        if (offset := self.known.get(expr)) is None:
            if expr.type.lanes > bc.MAX_LANES:
                raise self.asm.fault(Kind.MALFORMED, f"a vector has more than {bc.MAX_LANES} lanes")
            if (offset := self._rules[type(expr)](expr)) < 0:
                self.known[expr] = offset
        return offset

    def forget_since(self, count: int) -> None:
        """Leave a scope that was entered when `known` had this many entries."""
        for _ in range(len(self.known) - count):
            self.known.popitem()

    def value_as(self, expr: Expr, type_: Type) -> int:
        """Converted as C would, and broadcast if `expr` is a scalar."""
        if expr.type is type_:
            return self.value(expr)
        if expr.type.lanes != type_.lanes:
            if expr.type.lanes != 1:
                raise self.asm.fault(Kind.MALFORMED, f"{expr.type} is used as {type_}")
            return self.value_as(Shuffle((expr,), (0,) * type_.lanes), type_)
        if expr.type.is_int and type_.is_int and type_.bits == 64:
            return self.value(expr)
        return self.value(Cast(type_, expr))

    def _constants(self, numbers: list[Any], type_: Type) -> int:
        if type_.is_bool:
            return self.asm.integer(sum(bool(number) << lane for lane, number in enumerate(numbers)))
        if type_.is_float:
            return self.asm.constant(array("d" if type_.base is F64 else "f", numbers).tobytes())
        if len(numbers) == 1:
            return self.asm.integer(numbers[0])
        return self.asm.constant(struct.pack(f"{len(numbers)}Q", *[number % 2**64 for number in numbers]))

    def place_of(self, load: Load) -> tuple[RegisterBuffer, Pattern]:
        (buffer, _), type_ = self.registers.resolve(load.buf), load.type
        stride = type_.base.size if load.stride is None else load.stride
        if not (type_.is_int or type_.is_float) or not 0 <= stride <= 4096:
            raise self.asm.fault(Kind.MALFORMED, f"registers cannot be accessed as {load}")
        return buffer, strided(type_.base.size, (type_.lanes, stride))

    def _load(self, load: Load) -> int:
        buffer, pattern = self.place_of(load)
        if load is self.updated:
            self.updated = None
            return self.fetch(self.registers.locate(buffer, load.offset, pattern.span), pattern, load.type)
        return self.fetch(self.registers.read(buffer, load.offset, pattern), pattern, load.type)

    def fetch(self, start: int, pattern: Pattern, type_: Type) -> int:
        return self.asm.convert(self.asm.gather(start, pattern), type_.base, working_type(type_), type_.lanes)

    def _rounded(self, value: int, type_: Type) -> int:
        """Narrow floats are worked on as f32, and rounded after each operation."""
        if type_.bits >= 32:
            return value
        narrow = self.asm.convert(value, F32, type_.base, type_.lanes)
        return self.asm.convert(narrow, type_.base, F32, type_.lanes)

    def _negate(self, expr: Neg) -> int:
        type_ = expr.type
        if type_.is_bool:
            return self.asm.int_op(
                "xor", S64, 1, self.value(expr.a), self.asm.integer(all_lanes(type_.lanes))
            )
        return self._arithmetic(Op.MUL, type_, expr.a, Int(-1))

    def _binary(self, expr: Binary) -> int:
        op, a, b, type_ = expr.op, expr.a, expr.b, expr.type
        if op in COMPARISONS:
            return self._compare(op, a, b)
        if op is Op.DIV_UP:
            return self.value_as(Binary(Op.DIV, Binary(Op.ADD, a, Binary(Op.SUB, b, Int(1))), b), type_)
        if type_.is_bool and op in BITWISE:
            type_ = BOOL.x(max(a.type.lanes, b.type.lanes))
            return self.asm.int_op(_NAMES[op], S64, 1, self.value_as(a, type_), self.value_as(b, type_))
        return self._arithmetic(op, type_, a, b)

    def _ternary(self, expr: Ternary) -> int:
        if expr.op is Op.MAD:
            return self._arithmetic(Op.MAD, expr.type, expr.a, expr.b, expr.c)
        if expr.op is Op.ADD3:
            return self._arithmetic(
                Op.ADD, expr.type, Binary(Op.ADD, Cast(expr.type, expr.a), expr.b), expr.c
            )
        return self._arithmetic(expr.op, expr.type, expr.a, expr.b)

    def _arithmetic(self, op: Op, type_: Type, *operands: Expr) -> int:
        asm, name, lanes = self.asm, _NAMES[op], type_.lanes
        if type_.is_float and name in bc.FLOAT_OPS:
            values = [self.value_as(operand, type_) for operand in operands]
            result = asm.float_op(name, working_type(type_), lanes, *values)
            return result if op is Op.MIN or op is Op.MAX else self._rounded(result, type_)
        if type_.is_float or type_.is_bool or name not in bc.INT_OPS:
            raise asm.fault(Kind.MALFORMED, f"{op.value} does not apply to {type_}")
        # Wrapping the operands first would change only the results of these.
        exact = type_ if op is Op.MIN or op is Op.MAX else S64.x(lanes)
        values = [self.value_as(operand, exact) for operand in operands]
        if op in _DIVISIONS:
            divisor = operands[1].value if type(operands[1]) is Int else 0
            if divisor > 0 and divisor & divisor - 1 == 0:
                name, number = ("shr", divisor.bit_length() - 1) if name == "div" else ("and", divisor - 1)
                values[1] = self.value_as(Int(number), exact)
            elif not divisor:
                asm.emit(bc.CHECK_DIVISOR, a=values[1], n=lanes)
        return asm.int_op(name, type_, lanes, *values)

    def _compare(self, op: Op, a: Expr, b: Expr) -> int:
        asm, type_ = self.asm, common_type(a.type, b.type)
        if type_.is_bool:
            type_ = S64.x(type_.lanes)
        left, right = self.value_as(a, type_), self.value_as(b, type_)
        if op in _MIRRORED:
            left, right = right, left
        name, kind = _MIRRORED.get(op) or _NAMES[op], working_type(type_).kind
        if type_.lanes == 1 and kind == "s64":
            return asm.scalar_op(OPCODES["compare", name, kind, 1], left, right)
        bits = asm.temporary(8)
        asm.emit(OPCODES["compare", name, kind, bc.CHUNK], bits, left, right, n=type_.lanes)
        return bits

    def _select(self, expr: Select) -> int:
        type_ = expr.type
        mask = self.value_as(expr.cond, BOOL.x(type_.lanes))
        a, b = self.value_as(expr.a, type_), self.value_as(expr.b, type_)
        if not type_.is_bool:
            return self.asm.select(mask, working_type(type_).size, type_.lanes, a, b)
        differing = self.asm.int_op("and", S64, 1, self.asm.int_op("xor", S64, 1, a, b), mask)
        return self.asm.int_op("xor", S64, 1, b, differing)

    def _cast(self, expr: Cast) -> int:
        asm, a, source, target = self.asm, expr.a, expr.a.type, expr.type
        lanes = target.lanes
        if expr.packs_mask:
            if not (
                (source.is_bool and lanes == 1 and target.is_int)
                or (target.is_bool and source.is_int and source.lanes == 1)
            ):
                return self.value_as(a, target)
            kept = min(lanes if target.is_bool else target.bits, 64)
            return asm.int_op("and", S64, 1, self.value(a), asm.integer(all_lanes(kept)))
        if target.is_bool:
            return self.value(a) if source.is_bool else self._compare(Op.NE, a, Int(0))
        if source.is_bool:
            if lanes == 1 and target.is_int:
                return self.value(a)
            one, zero = (self._constants([number] * lanes, target) for number in (1, 0))
            return asm.select(self.value(a), working_type(target).size, lanes, one, zero)
        literals = a.lanes if type(a) is Shuffle else [a]
        if source.is_int and not expr.saturate and all(type(lane) is Int for lane in literals):
            numbers = [lane.value for lane in literals if isinstance(lane, Int)]
            if target.is_int:
                return self._constants([target.wrap(number) for number in numbers], target)
            return self._rounded(self._constants(numbers, target), target)
        value, held = self.value(a), working_type(source)
        if target.is_float:
            return self._rounded(asm.convert(value, held, working_type(target), lanes), target)
        if source.is_float:
            whole = asm.float_op("trunc", held, lanes, value, value)
            return asm.clamp(asm.convert(whole, held, S64, lanes), target, lanes)
        if expr.saturate:
            return asm.clamp(value, target, lanes)
        if target.bits == 64 or holds_all(target, source):
            return value
        return asm.int_op("or", target, lanes, value, value)

    def _shuffle(self, expr: Shuffle) -> int:
        asm, type_, lanes = self.asm, expr.type, expr.type.lanes
        if all(isinstance(child, Const) for child in expr.children):
            return self._constants([lane.value for lane in expr.lanes if isinstance(lane, Const)], type_)
        values = [self.value_as(child, type_.base) for child in expr.children]
        if type_.is_bool:
            weights = [0] * len(values)
            for lane, index in enumerate(expr.indices):
                weights[index] |= 1 << lane
            bits = bc.ZERO_SLOT
            for value, weight in zip(values, weights, strict=True):
                bits = asm.int_op("mad", S64, 1, bits, value, asm.integer(weight))
            return bits
        size = working_type(type_).size
        if len(values) == 1:
            return asm.splat(values[0], size, lanes)
        moves = [field for lane, index in enumerate(expr.indices) for field in (lane * size, values[index])]
        asm.move(dst := asm.temporary(lanes * size), 0, size, array("i", moves).tobytes())
        return dst
