"""The value of an integer or bool expression, computed in its types as the GPU would."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeAlias

from gpujit.ir.expr import Binary, Cast, Const, Expr, Load, Neg, Ptr, Select, Shuffle, Ternary, Var
from gpujit.ir.ops import SCALAR_OPS, Op
from gpujit.ir.types import Type

Value: TypeAlias = int | tuple[int, ...]  # one number for each lane of a vector


def evaluate(expr: Expr, values: Mapping[Var, Value], load: Callable[[Load], Value] | None = None) -> Value:
    """A buffer's value is its address. `load` supplies what registers hold."""
    if expr.type.is_float:
        raise ValueError(f"{expr} is not an integer or a bool")
    if isinstance(expr, Var):
        return values[expr]
    if isinstance(expr, Const):
        return expr.value
    if isinstance(expr, Load):
        if load is None:
            raise ValueError(f"{expr} reads registers")
        return load(expr)
    operands = [evaluate(child, values, load) for child in expr.children]
    lanes = expr.type.lanes
    if isinstance(expr, Shuffle):
        return tuple([_lane(operands[index], 0) for index in expr.indices])
    if isinstance(expr, Cast) and expr.packs_mask:
        if isinstance(source := operands[0], tuple):
            return sum(bit << index for index, bit in enumerate(source))
        return tuple([bool(source >> index & 1) for index in range(lanes)])
    results = [_fit(_apply(expr, [_lane(x, i) for x in operands]), expr.type.base) for i in range(lanes)]
    return results[0] if lanes == 1 else tuple(results)


def _lane(value: Value, index: int) -> int:
    return value[index] if isinstance(value, tuple) else value


def _fit(value: int, type_: Type) -> int:
    return bool(value) if type_.is_bool else type_.wrap(value)


def _apply(expr: Expr, operands: list[int]) -> int:
    match expr, operands:
        case Binary(op), [a, b]:
            return SCALAR_OPS[op](a, b)
        case Cast(type_, _, saturate), [a]:
            return max(type_.min, min(a, type_.max)) if saturate else a
        case Neg(), [a]:
            return not a if expr.type.is_bool else -a
        case Select(), [cond, a, b]:
            return a if cond else b
        case Ptr(), [base, offset]:
            return base + offset
        case Ternary(Op.ADD3), [a, b, c]:
            return a + b + c
        case Ternary(Op.MAD), [a, b, c]:
            return a + b * c
        case Ternary(Op.IDIV), [a, b, _]:
            return a // b
        case Ternary(Op.IMOD), [a, b, _]:
            return a % b
    raise ValueError(f"{expr} cannot be evaluated")
