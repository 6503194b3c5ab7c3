"""Identities that need no knowledge of the variables: `x + 0`, `x * 1`, `true && x` and so on."""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from gpujit.ir.expr import (
    FALSE,
    ONE,
    TRUE,
    ZERO,
    Binary,
    Expr,
    Float,
    Int,
    Neg,
    Op,
    Select,
    Shuffle,
    node_cache,
)
from gpujit.ir.types import F32, F64

_ZEROS: Final = frozenset({ZERO, *[Float(zero, type_) for zero in (0.0, -0.0) for type_ in (F32, F64)]})
_ONES: Final = frozenset({ONE, Float(1.0, F32), Float(1.0, F64)})

_rewritten: Final[dict[Expr, Expr]] = node_cache()


def _same(a: Expr, b: Expr) -> bool:
    """oneDNN's equality, with cheap refusals before any key is built."""
    if a is b:
        return True
    if type(a) is not type(b) or not a.children or a.holds != b.holds:
        return False
    return a.variables == b.variables and a.key is b.key


def _is(expr: Expr, truth: Expr) -> bool:
    return expr is truth or (type(expr) is Shuffle and expr.children == (truth,))


# What `a op b` becomes, or None.
_RULES: Final[dict[Op, Callable[[Expr, Expr], Expr | None]]] = {
    Op.ADD: lambda a, b: (
        a if b in _ZEROS else b if a in _ZEROS else Binary(Op.MUL, Int(2), a) if _same(a, b) else None
    ),
    Op.SUB: lambda a, b: a if b in _ZEROS else Neg(b) if a in _ZEROS else ZERO if _same(a, b) else None,
    Op.MUL: lambda a, b: (
        ZERO if a in _ZEROS or b in _ZEROS else a if b in _ONES else b if a in _ONES else None
    ),
    Op.DIV: lambda a, b: ZERO if a in _ZEROS else a if b in _ONES else ONE if _same(a, b) else None,
    Op.MOD: lambda a, b: ZERO if b in _ONES or a is ZERO else None,
    Op.AND: lambda a, b: (
        b if _is(a, TRUE) else a if _is(b, TRUE) or _is(a, FALSE) else b if _is(b, FALSE) else None
    ),
    Op.OR: lambda a, b: (
        a if _is(a, TRUE) else b if _is(b, TRUE) or _is(a, FALSE) else a if _is(b, FALSE) else None
    ),
}


def simplify_rewrite(expr: Expr) -> Expr:
    """Apply the identities once, from the leaves up. Constants are not folded."""
    if not expr.children:
        return expr
    if (result := _rewritten.get(expr)) is None:
        result = _rewritten[expr] = _rewrite(expr)
    return result


def _rewrite(expr: Expr) -> Expr:
    if type(expr) is Binary:
        a, b = simplify_rewrite(expr.a), simplify_rewrite(expr.b)
        if (rule := _RULES.get(expr.op)) and (result := rule(a, b)) is not None:
            return result
        return expr if a is expr.a and b is expr.b else Binary(expr.op, a, b)
    node = expr.map_children(simplify_rewrite)
    if type(node) is Select:
        return (
            node.b if node.cond is FALSE else node.a if node.cond is TRUE or _same(node.a, node.b) else node
        )
    return node
