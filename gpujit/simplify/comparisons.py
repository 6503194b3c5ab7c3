"""Rewrites of comparisons and of masks that are built from them.

In oneDNN: `simplify_cmp_move_const_to_rhs`, `simplify_cmp_reduce_lhs_rhs`, `cmp_simplifier_t`,
`simplify_propagate_shuffle` (gemm/jit/dsl/ir/pass/simplify.cpp).
"""

from __future__ import annotations

from typing import Final

from gpujit.ir.expr import (
    HOLDS_DIVISION,
    ONE,
    TRUE,
    ZERO,
    Binary,
    Bool,
    Const,
    Expr,
    Int,
    Shuffle,
    broadcast,
    vector,
)
from gpujit.ir.ops import COMPARISONS, SCALAR_OPS, Op

MIRRORED: Final = {Op.LT: Op.GT, Op.LE: Op.GE, Op.GT: Op.LT, Op.GE: Op.LE, Op.EQ: Op.EQ, Op.NE: Op.NE}
NEGATED: Final = {Op.LT: Op.GE, Op.LE: Op.GT, Op.GT: Op.LE, Op.GE: Op.LT, Op.EQ: Op.NE, Op.NE: Op.EQ}


def negate(cond: Expr) -> Expr:
    """The opposite of a condition made of comparisons, `&&`, `||` and broadcasts."""
    match cond:
        case Binary(op, a, b) if op in COMPARISONS:
            return Binary(NEGATED[op], a, b)
        case Binary(Op.AND | Op.OR as op, a, b):
            return Binary(Op.OR if op is Op.AND else Op.AND, negate(a), negate(b))
        case Shuffle((scalar,), indices):
            return broadcast(negate(scalar), len(indices))
    raise ValueError(f"cannot negate {cond}")


def _with_constant(expr: Expr) -> tuple[Op, Binary, Const] | None:
    """The parts of `(x op y) cmp c`."""
    if type(expr) is Binary and expr.op in COMPARISONS and type(expr.a) is Binary:
        return (expr.op, expr.a, expr.b) if isinstance(expr.b, Const) else None
    return None


def move_const_to_rhs(expr: Expr) -> Expr:
    """`x + 2 < 7` is `x < 5`."""
    match _with_constant(expr):
        case op, Binary(Op.ADD, Const() as c, x) | Binary(Op.ADD, x, Const() as c), limit:
            return Binary(op, x, limit - c)
        case op, Binary(Op.SUB, Const() as c, x), limit:
            return Binary(MIRRORED[op], x, c - limit)
        case op, Binary(Op.SUB, x, Const() as c), limit:
            return Binary(op, x, c + limit)
    return expr


def reduce_lhs_rhs(expr: Expr) -> Expr:
    """`x * 4 < 10` is `x <= 2`."""
    match _with_constant(expr):
        case op, Binary(Op.MUL, Int(factor), x) | Binary(Op.MUL, x, Int(factor)), Int(limit) if factor:
            op = MIRRORED[op] if factor < 0 else op
            below, remainder = divmod(limit, factor)
            if not remainder:
                return Binary(op, x, Int(below))
            if op in (Op.GT, Op.GE):
                return Binary(Op.GE, x, Int(below + 1))
            if op in (Op.LT, Op.LE):
                return Binary(Op.LE, x, Int(below))
    return expr


def decide_remainder(expr: Expr) -> Expr:
    """Decide `x % m cmp c` if both ends of the range agree; oneDNN trusts this for `==` and `!=` too."""
    if expr.holds & HOLDS_DIVISION and (parts := _with_constant(expr)):
        op, left, limit = parts
        if left.op is Op.MOD and isinstance(left.b, Const):
            first, last = (SCALAR_OPS[op](end, limit.value) for end in (0, left.b.value - 1))
            return Bool(first) if first == last else expr
    return expr


def propagate_shuffle(mask: Expr) -> Expr:
    """Turn a vector of conditions into one condition on vectors: `(a < 1, b < 2)` is `(a, b) < (1, 2)`."""
    if type(mask) is not Shuffle or not mask.type.is_bool:
        return mask
    ops = [lane.op for lane in mask.lanes if type(lane) is Binary]
    if not ops:
        return mask
    op = Op.AND if Op.AND in ops else ops[0]
    operands: dict[Expr, tuple[Expr, ...]] = {
        lane: lane.children for lane in mask.lanes if type(lane) is Binary and lane.op is op
    }
    shared = [_shared_constant({pair[side] for pair in operands.values()}) for side in (0, 1)]
    for lane in dict.fromkeys(mask.lanes):
        if lane in operands:
            continue
        if isinstance(lane, Const) and (op in COMPARISONS or op in (Op.AND, Op.OR)):
            operands[lane] = _operands_giving(op, lane, *shared)
        elif op is Op.AND:
            operands[lane] = TRUE, lane
        else:
            return mask
    a, b = (propagate_shuffle(vector([operands[lane][side] for lane in mask.lanes])) for side in (0, 1))
    return Binary(op, a, b)


def _shared_constant(operands: set[Expr]) -> Expr | None:
    only = operands.pop()
    return only if not operands and isinstance(only, Const) else None


def _operands_giving(op: Op, truth: Const, a: Expr | None, b: Expr | None) -> tuple[Expr, Expr]:
    """Constants for which `a op b` is `truth`, keeping one that the other lanes share."""
    if op not in COMPARISONS:
        return truth, truth
    if a is not None:
        less, equal, greater = (a, a + 1), (a, a), (a, a - 1)
    elif b is not None:
        less, equal, greater = (b - 1, b), (b, b), (b + 1, b)
    else:
        less, equal, greater = (ZERO, ONE), (ZERO, ZERO), (ONE, ZERO)
    if op in (Op.EQ, Op.NE):
        return equal if truth.value == (op is Op.EQ) else less
    return less if truth.value == (op in (Op.LT, Op.LE)) else greater
