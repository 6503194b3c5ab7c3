"""The simplifier's stages in oneDNN's order, and proofs that use it. One run is not a fixed point.

In oneDNN: `simplify_expr_impl`, `simplify_with_nary`, `range_simplifier_t`
(gemm/jit/dsl/ir/pass/simplify.cpp).
"""

from __future__ import annotations

from typing import Final

from gpujit.ir.expr import FALSE, HOLDS_DIVISION, HOLDS_LOGIC, TRUE, Binary, Const, Expr, Int, fold, fold_all
from gpujit.ir.interning import node_cache
from gpujit.ir.ops import Op
from gpujit.ir.ranges import UNCONSTRAINED, Constraints
from gpujit.ir.types import BOOL
from gpujit.simplify.comparisons import NEGATED, decide_remainder, move_const_to_rhs, reduce_lhs_rhs
from gpujit.simplify.division import Divisions, cancel_quotients
from gpujit.simplify.factors import factor_sums, factorize
from gpujit.simplify.nary import canonicalize, flatten, to_binary
from gpujit.simplify.rules import simplify_rewrite

_ARITHMETIC: Final = frozenset({Op.ADD, Op.SUB, Op.MUL, Op.DIV, Op.MOD})

_FACTOR_ROUNDS: Final = 3  # oneDNN's heuristic, in place of a fixed point
_simplifiers: Final[dict[Constraints, _Simplifier]] = node_cache()
_unconstrained: Final[dict[Expr, Expr]] = node_cache()
_by_facts: Final[dict[tuple[object, ...], Expr]] = node_cache()
_undivided: Final[dict[Expr, Expr]] = node_cache()
_decided: Final[dict[Expr, Expr]] = node_cache()


def simplify(expr: Expr, constraints: Constraints | None = None) -> Expr:
    if not expr.children:
        return expr
    if constraints is None or not constraints.known:
        # oneDNN caches these by equality, so `b + a` gets the answer that an earlier `a + b` got.
        if (result := _unconstrained.get(key := expr.key)) is None:
            result = _unconstrained[key] = _simplifier(UNCONSTRAINED).run(expr)
        return result
    question = (expr, *map(constraints.known.get, expr.variables))
    if (result := _by_facts.get(question)) is None:
        result = _by_facts[question] = _simplifier(constraints).run(expr)
    return result


def can_prove(cond: Expr, constraints: Constraints | None = None) -> bool:
    """Whether `cond` follows from `constraints`, as it is or once simplified."""
    constraints = constraints or UNCONSTRAINED
    if isinstance(cond, Const):
        return bool(cond.value)
    return constraints.proves(cond) or constraints.proves(simplify(reduce_lhs_rhs(move_const_to_rhs(cond))))


def max_const_factor(expr: Expr, constraints: Constraints | None = None) -> int:
    """The largest constant that is seen to divide `expr`. It may be negative, and is 0 for 0."""
    for _ in range(_FACTOR_ROUNDS):
        expr = simplify(expr, constraints)
    return factorize(canonicalize(expr)).const


def _simplifier(constraints: Constraints) -> _Simplifier:
    if (known := _simplifiers.get(constraints)) is None:
        known = _simplifiers[constraints] = _Simplifier(constraints)
    return known


def _decide_remainders(expr: Expr) -> Expr:
    if not expr.holds & HOLDS_DIVISION:
        return expr
    if (result := _decided.get(expr)) is None:
        result = _decided[expr] = decide_remainder(expr.map_children(_decide_remainders))
    return result


class _Simplifier:
    def __init__(self, constraints: Constraints) -> None:
        self.constraints = constraints
        self.divisions = Divisions(constraints, can_prove)
        self.normalized: dict[Expr, Expr] = {}
        self.pinned: dict[Expr, Expr] = {
            var: Int(facts.value) for var, facts in constraints.known.items() if facts.value is not None
        }
        self.single_valued = frozenset(self.pinned)

    def run(self, expr: Expr) -> Expr:
        expr = simplify_rewrite(fold_all(expr))
        if not expr.type.is_float:  # whose sums must not be reordered
            expr = self.normalize(expr)
        return simplify_rewrite(fold_all(self.apply_ranges(_decide_remainders(expr))))

    def normalize(self, expr: Expr) -> Expr:
        """Take each piece of scalar arithmetic through the n-ary form and back."""
        if not expr.children:
            return expr
        divides = expr.holds & HOLDS_DIVISION
        done = self.normalized if divides else _undivided  # only divisions depend on the constraints
        if (result := done.get(expr)) is None:
            if type(expr) is not Binary or expr.op not in _ARITHMETIC or expr.type.lanes > 1:
                result = expr.map_children(self.normalize)
            elif not divides:
                result = to_binary(factor_sums(canonicalize(expr)))
            else:
                cancelled = cancel_quotients(canonical := canonicalize(expr))
                split = self.divisions.split(cancelled if cancelled is canonical else flatten(cancelled))
                result = to_binary(self.divisions.drop_small(factor_sums(split)))
            done[expr] = result
        return result

    def apply_ranges(self, expr: Expr) -> Expr:
        """Replace variables that have one value, and decide the `&&` and `||` that one operand settles."""
        if not expr.holds & HOLDS_LOGIC and self.single_valued.isdisjoint(expr.variables):
            return expr
        if (result := self.pinned.get(expr)) is None:
            result = expr.map_children(self.apply_ranges)
            if type(result) is Binary:
                result = self.decide(result) if result.type is BOOL else fold(result)
            self.pinned[expr] = result
        return result

    def decide(self, cond: Binary) -> Expr:
        if cond.op is Op.OR and any(can_prove(side, self.constraints) for side in cond.children):
            return TRUE
        if cond.op is Op.AND and any(map(self.refutes, cond.children)):
            return FALSE
        return fold(cond)

    def refutes(self, cond: Expr) -> bool:
        if type(cond) is Binary and cond.op in NEGATED:
            return can_prove(Binary(NEGATED[cond.op], cond.a, cond.b), self.constraints)
        return cond is FALSE
