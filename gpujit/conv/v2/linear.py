"""Addresses as linear forms: indices times coefficients that depend on the shape alone.

How a coefficient is spelled reaches the kernel, so the order of each step here is oneDNN's.

In oneDNN: `to_linear`, `split_to_linear` (jit/ir/linear_expr.cpp).
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from functools import reduce
from math import gcd, prod
from operator import add, mul
from typing import Final, NamedTuple

from gpujit.conv.v2.dims import RUN_TIME_SIZES
from gpujit.ir.cxx_order import unordered_order
from gpujit.ir.expr import ONE, ZERO, Binary, Expr, Int, Neg, Var
from gpujit.ir.interning import node_cache
from gpujit.ir.ops import Op
from gpujit.simplify import simplify_rewrite

_DIVIDES_ZERO: Final = 1 << 20  # any power of two does; this is above every alignment that is asked

_distributed: Final[dict[Expr, Expr]] = node_cache()
_forms: Final[dict[Expr, Linear]] = node_cache()


class Linear(NamedTuple):
    constant: Expr
    terms: tuple[tuple[Expr, Var], ...]  # (coefficient, index)

    def to_expr(self) -> Expr:
        return simplify_rewrite(reduce(add, [scale * index for scale, index in self.terms], self.constant))

    def without(self, index: Var) -> tuple[Linear, Expr]:
        """The form where `index` is 0, and what each step of `index` adds to it."""
        for i, (scale, found) in enumerate(self.terms):
            if found is index:
                return Linear(self.constant, self.terms[:i] + self.terms[i + 1 :]), scale
        return self, ZERO


def is_invariant(expr: Expr) -> bool:
    """Whether `expr` is the same in every thread and iteration."""
    return all(var.name in RUN_TIME_SIZES for var in expr.variables)


def operands(op: Op, expr: Expr) -> list[Expr]:
    if type(expr) is Binary and expr.op is op:
        return operands(op, expr.a) + operands(op, expr.b)
    return [expr]


def combine(op: Op, parts: Iterable[Expr]) -> Expr:
    """The inverse of `operands`. Constants are not folded."""
    total: Expr = ZERO if op is Op.ADD else ONE
    for part in parts:
        total = Binary(op, total, part)
    return simplify_rewrite(total)


def distribute(expr: Expr) -> Expr:
    """Multiply out, except where that would repeat an index: `(a + b) * i` stays."""
    if not expr.children:
        return expr
    if (result := _distributed.get(expr)) is None:
        if type(expr) is Binary and expr.op is Op.SUB:
            result = simplify_rewrite(distribute(expr.a) + distribute(expr.b * -1))
        elif type(result := expr.map_children(distribute)) is Binary and result.op is Op.MUL:
            value, scale = result.children if is_invariant(result.b) else result.children[::-1]
            scales = operands(Op.ADD, scale)
            products = [
                part * factor
                for part in operands(Op.ADD, value)
                for factor in (scales if is_invariant(part) else [combine(Op.ADD, scales)])
            ]
            result = simplify_rewrite(reduce(add, products, ZERO))
        _distributed[expr] = result
    return result


def to_linear(expr: Expr) -> Linear:
    if (form := _forms.get(expr)) is None:
        constant: Expr = ZERO
        terms = []
        for summand in operands(Op.ADD, distribute(expr)):
            factors = operands(Op.MUL, summand)
            scale = reduce(mul, filter(is_invariant, factors), ONE)
            match [factor for factor in factors if not is_invariant(factor)]:
                case []:
                    constant += scale
                case [Var() as index]:
                    terms.append((_factor_out(scale), index))
                case _:
                    raise ValueError(f"{expr} is not linear in its indices")
        form = _forms[expr] = Linear(_factor_out(constant), tuple(terms))
    return form


def split_number(product: Expr) -> tuple[int, list[Expr]]:
    """The numeric part of a product, and its other factors."""
    factors = operands(Op.MUL, product)
    number = prod([factor.value for factor in factors if type(factor) is Int])
    return number, [factor for factor in factors if type(factor) is not Int]


def _factor_out(total: Expr) -> Expr:
    """`c * a + 2 * c * b` becomes `c * (a + 2 * b)`."""
    total = simplify_rewrite(total)
    summands = operands(Op.ADD, total)
    if len(summands) == 1:
        return total
    numbers, symbols = zip(*map(split_number, summands), strict=True)
    number = gcd(*numbers)
    shared = reduce(Counter.__and__, [Counter(factor.key for factor in factors) for factors in symbols[::-1]])
    if number == 1 and not shared:
        return total
    spellings = {factor.key: factor for factor in symbols[-1][::-1]}
    listed = unordered_order(spellings[key] for key in shared)
    outside = combine(
        Op.MUL, [Int(number), *[factor for factor in listed for _ in range(shared[factor.key])]]
    )
    inside = combine(Op.ADD, [_cancel(summand, number, shared.copy()) for summand in summands])
    return simplify_rewrite(outside * inside)


def _cancel(product: Expr, number: int, symbols: Counter[Expr]) -> Expr:
    left: list[Expr] = []
    for factor in operands(Op.MUL, product):
        if type(factor) is Int:
            common = gcd(number, factor.value)
            number //= common
            left.append(Int(factor.value // common))
        elif symbols[factor.key]:
            symbols[factor.key] -= 1
        else:
            left.append(factor)
    return combine(Op.MUL, left)


def pow2_divisor(expr: Expr) -> int:
    """The largest power of two that is seen to divide `expr`, whatever the shape and the indices."""
    form = to_linear(expr)
    return gcd(_pow2_divisor(form.constant), *[_pow2_divisor(scale) for scale, _ in form.terms])


def _pow2_divisor(expr: Expr) -> int:
    match expr:
        case Int(value):
            return value & -value or _DIVIDES_ZERO
        case Neg(a):
            return _pow2_divisor(a)
        case Binary(Op.ADD | Op.SUB, a, b):
            return gcd(_pow2_divisor(a), _pow2_divisor(b))
        case Binary(Op.MUL, a, b):
            return _pow2_divisor(a) * _pow2_divisor(b)
    return 1


def exact_quotient(expr: Expr, divisor: int) -> Expr:
    """`expr / divisor`, where `divisor` divides the number in each coefficient."""

    def divide(scale: Expr) -> Expr:
        number, symbols = split_number(scale)
        return simplify_rewrite(reduce(mul, symbols, Int(number // divisor)))

    form = to_linear(expr)
    return Linear(divide(form.constant), tuple((divide(scale), i) for scale, i in form.terms)).to_expr()
