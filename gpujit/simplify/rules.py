"""Identities that need no knowledge of the variables: `x + 0`, `x * 1`, `true && x` and so on."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from gpujit.ir.expr import FALSE, ONE, TRUE, ZERO, Binary, Const, Expr, Int, Neg, Select, Shuffle
from gpujit.ir.interning import node_cache
from gpujit.ir.ops import Op

# The first that fits is applied. `x` is any operand, and `true` and `false` may be broadcast.
_IDENTITIES: Final = (
    ("x + 0", "x"), ("0 + x", "x"), ("x + x", "2 * x"),
    ("x - 0", "x"), ("0 - x", "-x"), ("x - x", "0"),
    ("x * 0", "0"), ("0 * x", "0"), ("x * 1", "x"), ("1 * x", "x"),
    ("0 / x", "0"), ("x / 1", "x"), ("x / x", "1"),
    ("x % 1", "0"), ("0 % x", "0"),
    ("true && x", "x"), ("x && true", "x"), ("false && x", "false"), ("x && false", "false"),
    ("true || x", "true"), ("x || true", "true"), ("false || x", "x"), ("x || false", "x"),
)  # fmt: skip

_RESULTS: Final[dict[str, Callable[[Expr, Expr], Expr]]] = {  # of `x` and the other operand
    "x": lambda x, _: x,
    "-x": lambda x, _: Neg(x),
    "2 * x": lambda x, _: Binary(Op.MUL, Int(2), x),
    "0": lambda *_: ZERO,
    "1": lambda *_: ONE,
    "true": lambda _, other: other,
    "false": lambda _, other: other,
}
_SPLIT: Final = [(pattern.split(), _RESULTS[result]) for pattern, result in _IDENTITIES]
_RULES: Final = {op: [(a, b, result) for (a, sign, b), result in _SPLIT if sign == op.value] for op in Op}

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
            takes_first = result.cond is TRUE or _same(result.a, result.b)
            result = result.b if result.cond is FALSE else result.a if takes_first else result
        _rewritten[expr] = result
    return result


def _rewrite_binary(expr: Binary) -> Expr:
    a, b = expr.a, expr.b
    left, right, same = _literal(a), _literal(b), _same(a, b)
    if left or right or same:
        for first, second, result in _RULES[expr.op]:
            if first == "x" and (same if second == "x" else second == right):
                return result(a, b)
            if first == left:
                return result(b, a)
    return expr


def _literal(expr: Expr) -> str | None:
    """How the identities spell `expr`, if they know it."""
    if type(expr) is Shuffle and expr.type.is_bool and expr.is_broadcast:
        expr = expr.children[0]
    if not isinstance(expr, Const) or expr.value not in (0, 1):
        return None
    return ("false", "true")[expr.value] if expr.type.is_bool else "1" if expr.value else "0"


def _same(a: Expr, b: Expr) -> bool:
    """oneDNN's equality, with cheap refusals before any key is built."""
    if a is b:
        return True
    if type(a) is not type(b) or not a.children or a.holds != b.holds:
        return False
    return a.variables == b.variables and a.key is b.key
