"""The n-ary form: scalar arithmetic as sums of products, each with its constant last.

In oneDNN: `nary_op_canonicalize`, `nary_op_back_transform`, `simplify_64_bit_add`
(gemm/jit/dsl/ir/pass/simplify.cpp).
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from gpujit.ir.expr import HOLDS_NARY, ONE, ZERO, Binary, Cast, Const, Expr, Int, binary, retype
from gpujit.ir.interning import INTERNED, node_cache
from gpujit.ir.ops import Op
from gpujit.ir.types import common_type

ADD, SUB, MUL = Op.ADD, Op.SUB, Op.MUL
_MINUS_ONE: Final = Int(-1)

_canonical: Final[dict[Expr, Expr]] = node_cache()
_as_binary: Final[dict[Expr, Expr]] = node_cache()


class Nary(Expr):
    """A sum or product of two or more operands. It never reaches a statement. Build it with `make_nary`."""

    __slots__ = ("op",)
    __match_args__ = ("op", "children")
    op: Op

    def __new__(cls, op: Op, children: tuple[Expr, ...]) -> Nary:
        if (self := INTERNED.get(fields := (cls, op, children))) is None:
            type_ = common_type(children[0].type, children[1].type)
            for child in children:
                if child.type is not type_:
                    type_ = common_type(type_, child.type)
            self = cls._create(fields, type_, children, HOLDS_NARY)
            self.op = op
        return self

    def with_children(self, children: Sequence[Expr]) -> Expr:
        return make_nary(self.op, children)

    def __repr__(self) -> str:
        return f"nary{to_binary(self)}"


def make_nary(op: Op, operands: Sequence[Expr]) -> Expr:
    """The sum or product of `operands`, with its constants merged. Nested ones are not flattened."""
    if len(operands) == 1:
        return operands[0]
    const: Expr | None = None
    rest = []
    for operand in operands:
        if not isinstance(operand, Const):
            rest.append(operand)
        else:
            const = operand if const is None else binary(op, const, operand)
    if isinstance(const, Const) and const.value != (1 if op is MUL else 0):
        if not const.value:
            return const
        rest.append(const)
    if len(rest) > 1:
        return Nary(op, tuple(rest))
    if rest:
        return rest[0]
    return ONE if op is MUL else ZERO


def nary_args(expr: Expr, op: Op | None = None) -> tuple[Expr, ...]:
    """The operands of an n-ary node (of `op` only, if given); anything else is its own sole operand."""
    return expr.children if type(expr) is Nary and (op is None or op is expr.op) else (expr,)


def canonicalize(expr: Expr) -> Expr:
    """Turn scalar `+`, `-` and `*` into n-ary form and multiply out, at every depth."""
    if not expr.children:
        return expr
    if (result := _canonical.get(expr)) is None:
        if type(expr) is not Binary or expr.type.lanes > 1:
            result = expr.map_children(canonicalize)
        elif expr.op is MUL:
            result = _multiply(canonicalize(expr.a), canonicalize(expr.b))
        elif expr.op is ADD or expr.op is SUB:
            b = expr.b if expr.op is ADD else binary(MUL, expr.b, _MINUS_ONE)
            result = make_nary(ADD, nary_args(canonicalize(expr.a), ADD) + nary_args(canonicalize(b), ADD))
        else:
            result = expr.map_children(canonicalize)
        _canonical[expr] = result
    return result


def _multiply(a: Expr, b: Expr) -> Expr:
    product = make_nary(MUL, nary_args(a, MUL) + nary_args(b, MUL))
    if type(product) is not Nary or product.op is not MUL:
        return product
    if not any(factor.holds & HOLDS_NARY for factor in product.children):
        return product
    terms, *others = map(_terms, product.children)
    for more in others:
        terms = [make_nary(MUL, nary_args(x, MUL) + nary_args(y, MUL)) for x in terms for y in more]
    return make_nary(ADD, terms)


def _terms(factor: Expr) -> Sequence[Expr]:
    if type(factor) is Cast:  # oneDNN casts each term instead, whatever that does to the value
        return [retype(term, factor.type) for term in nary_args(factor.a, ADD)]
    return nary_args(factor, ADD)


def flatten(expr: Expr) -> Expr:
    """Merge sums within sums and products within products."""
    if not expr.holds & HOLDS_NARY:
        return expr
    if type(expr) is Nary:
        return make_nary(expr.op, [x for child in expr.children for x in nary_args(flatten(child), expr.op)])
    return expr.map_children(flatten)


def to_binary(expr: Expr) -> Expr:
    """Back from n-ary form, associating to the left."""
    if not expr.holds & HOLDS_NARY:
        return expr
    if (result := _as_binary.get(expr)) is None:
        if type(expr) is Nary:
            result = to_binary(expr.children[0])
            for operand in expr.children[1:]:
                result = Binary(expr.op, result, to_binary(operand))
        else:
            result = expr.map_children(to_binary)
        _as_binary[expr] = result
    return result


def expand(expr: Expr) -> Expr:
    """`expr` multiplied out."""
    return to_binary(canonicalize(expr))


def summands(expr: Expr) -> list[Expr]:
    """The terms of `expr` once it is multiplied out."""
    return [to_binary(term) for term in nary_args(canonicalize(expr), ADD)]


def reorder_sum(expr: Expr, wide_first: bool) -> Expr:
    """Gather the 64-bit terms of an n-ary sum of three or more at one end."""
    if type(expr) is not Nary or expr.op is not ADD or len(expr.children) <= 2 or not _is_wide(expr):
        return expr
    terms = sorted(expr.children, key=lambda term: _is_wide(term) != wide_first)
    # oneDNN's way back to binary form moves the constant to the end, unless it has no term to convert.
    return (
        make_nary(ADD, terms) if any(term.holds & HOLDS_NARY for term in terms) else Nary(ADD, tuple(terms))
    )


def _is_wide(expr: Expr) -> bool:
    return expr.type.bits == 64 and expr.type.is_int


_wide_last: Final[dict[Expr, Expr]] = node_cache()


def _put_wide_last(expr: Expr) -> Expr:
    if not expr.holds & HOLDS_NARY:
        return expr
    if (result := _wide_last.get(expr)) is None:
        result = _wide_last[expr] = reorder_sum(expr.map_children(_put_wide_last), wide_first=False)
    return result


def reorder_64_bit_add(expr: Expr) -> Expr:
    """Multiply out, and add the 32-bit terms of each sum first: `(x64 + y) + z` is `(y + z) + x64`."""
    return to_binary(_put_wide_last(canonicalize(expr)))
