"""Identities that need no knowledge of the variables: `x + 0`, `x * 1`, `true && x` and so on.

In oneDNN: `simplify_rewrite` (gemm/jit/dsl/ir/pass/simplify.cpp).
"""

from __future__ import annotations

from enum import Enum, auto
from typing import Final

from gpujit.ir.expr import FALSE, ONE, TRUE, ZERO, Binary, Const, Expr, Int, Neg, Select, Shuffle
from gpujit.ir.interning import node_cache
from gpujit.ir.ops import Op


class _Literal(Enum):
    """An operand that an identity knows. A bool may be broadcast."""

    ZERO = auto()
    ONE = auto()
    FALSE = auto()
    TRUE = auto()


_rewritten: Final[dict[Expr, Expr]] = node_cache()


def simplify_rewrite(expr: Expr) -> Expr:
    """Apply the identities once, from the leaves up. Constants are not folded."""
    if not expr.children:
        return expr
    if (result := _rewritten.get(expr)) is None:
        result = expr.map_children(simplify_rewrite)
        if type(result) is Binary:
            result = _rewrite_binary(result)
        elif type(result) is Select:
            result = _rewrite_select(result)
        _rewritten[expr] = result
    return result


def _rewrite_select(expr: Select) -> Expr:
    if expr.cond is FALSE:
        return expr.b
    return expr.a if expr.cond is TRUE or _same(expr.a, expr.b) else expr


def _rewrite_binary(expr: Binary) -> Expr:
    """The order of the cases is oneDNN's, and decides the spelling when two fit."""
    a, b = expr.a, expr.b
    left, right = _literal(a), _literal(b)
    if left is None and right is None:
        return _rewrite_twins(expr)
    match left, expr.op, right:
        case _, Op.ADD | Op.SUB, _Literal.ZERO:
            return a
        case _Literal.ZERO, Op.ADD, _:
            return b
        case _Literal.ZERO, Op.SUB, _:
            return Neg(b)
        case (_, Op.MUL, _Literal.ZERO) | (_Literal.ZERO, Op.MUL | Op.DIV | Op.MOD, _):
            return ZERO
        case _, Op.MUL | Op.DIV, _Literal.ONE:
            return a
        case _Literal.ONE, Op.MUL, _:
            return b
        case _, Op.MOD, _Literal.ONE:
            return ZERO
        case _Literal.TRUE, Op.AND, _:
            return b
        case (_, Op.AND, _Literal.TRUE) | (_Literal.FALSE, Op.AND, _) | (_Literal.TRUE, Op.OR, _):
            return a
        case (_, Op.AND, _Literal.FALSE) | (_, Op.OR, _Literal.TRUE) | (_Literal.FALSE, Op.OR, _):
            return b
        case _, Op.OR, _Literal.FALSE:
            return a
    return _rewrite_twins(expr)


def _rewrite_twins(expr: Binary) -> Expr:
    """`x + x`, `x - x` and `x / x`."""
    if _same(expr.a, expr.b):
        match expr.op:
            case Op.ADD:
                return Binary(Op.MUL, Int(2), expr.a)
            case Op.SUB:
                return ZERO
            case Op.DIV:
                return ONE
    return expr


def _literal(expr: Expr) -> _Literal | None:
    if type(expr) is Shuffle and expr.type.is_bool and expr.is_broadcast:
        expr = expr.children[0]
    if not isinstance(expr, Const) or expr.value not in (0, 1):
        return None
    if expr.type.is_bool:
        return _Literal.TRUE if expr.value else _Literal.FALSE
    return _Literal.ONE if expr.value else _Literal.ZERO


def _same(a: Expr, b: Expr) -> bool:
    """oneDNN's equality, with cheap refusals before any key is built."""
    if a is b:
        return True
    if type(a) is not type(b) or not a.children or a.holds != b.holds:
        return False
    return a.variables == b.variables and a.key is b.key
