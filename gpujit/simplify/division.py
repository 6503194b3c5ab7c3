"""Integer `/` and `%` in n-ary form: cancelling, splitting sums, and dropping what ranges decide.

In oneDNN: `division_reducer_t`, `int_div_mod_expander_t`, `int_div_mod_range_simplifier_t`
(gemm/jit/dsl/ir/pass/simplify.cpp).
"""

from __future__ import annotations

from collections.abc import Callable
from math import gcd, prod
from typing import Final

from gpujit.ir.expr import HOLDS_DIVISION, ONE, ZERO, Binary, Const, Expr, Int, Var, binary
from gpujit.ir.interning import node_cache
from gpujit.ir.ops import Op
from gpujit.ir.ranges import Constraints
from gpujit.simplify.factors import cancel, factorize
from gpujit.simplify.nary import ADD, MUL, Nary, make_nary, to_binary

DIV, MOD = Op.DIV, Op.MOD

_cancelled: Final[dict[Expr, Expr]] = node_cache()


def cancel_quotients(expr: Expr) -> Expr:
    if not expr.holds & HOLDS_DIVISION:
        return expr
    if (result := _cancelled.get(expr)) is None:
        result = expr.map_children(cancel_quotients)
        if type(expr) is Binary and expr.op is DIV and expr.type.lanes == 1:
            a, b, _ = cancel(*result.children)
            result = a if b is ONE else Binary(DIV, a, b)
        _cancelled[expr] = result
    return result


class Divisions:
    """The rules that depend on what is known of the variables."""

    def __init__(self, constraints: Constraints, prove: Callable[[Expr, Constraints], bool]) -> None:
        self.constraints = constraints
        self.prove = prove
        self.already_split: dict[Expr, Expr] = {}
        self.already_dropped: dict[Expr, Expr] = {}

    def holds(self, op: Op, a: Expr, b: int) -> bool:
        return self.prove(binary(op, to_binary(a), Int(b)), self.constraints)

    def split(self, expr: Expr) -> Expr:
        """Take out of each dividend the part that its divisor settles."""
        if not expr.holds & HOLDS_DIVISION:
            return expr
        if (result := self.already_split.get(expr)) is None:
            result = expr.map_children(self.split)
            if type(expr) is Binary and expr.op in (DIV, MOD) and expr.type.lanes == 1 and expr.type.is_int:
                reduced = self.reduce(expr.op, *result.children)
                result = result if reduced is None else reduced
            self.already_split[expr] = result
        return result

    def reduce(self, op: Op, a: Expr, b: Expr) -> Expr | None:
        if not self.holds(Op.GT, b, 0):
            return None
        if type(a) is Nary and a.op is ADD:
            reduced = self.split_multiples(op, a, b)
            return self.split_small_rest(op, a, b) if reduced is None else reduced
        a, b, common = cancel(a, b)
        if op is DIV:
            return a if b is ONE else a // b
        if b is ONE:
            return ZERO
        return make_nary(MUL, (common.expr, a % b)) if not common.factors and common.const > 1 else None

    def split_multiples(self, op: Op, a: Nary, b: Expr) -> Expr | None:
        """With `m` a multiple of `b` and `r >= 0`: `(m + r) / b` is `m / b + r / b`, and `%` drops `m`."""
        multiples, others = self.partition(a, b)
        rest = make_nary(ADD, others)
        if not multiples or not self.holds(Op.GE, rest, 0):
            return None
        if op is MOD:
            return rest % b if others else ZERO
        first, *more = (make_nary(ADD, multiples), rest) if others else multiples
        return sum((self.split(part // b) for part in more), self.split(first // b))

    def split_small_rest(self, op: Op, a: Nary, b: Expr) -> Expr | None:
        """With `g` dividing `m` and `b`, and `0 <= r < g`: adding `r` to `m` crosses no multiple of `b`."""
        if type(b) is not Int:
            return None
        step = max(gcd(b.value, self.const_factor(term)) for term in a.children)
        multiples, others = self.partition(a, Int(step))
        rest = make_nary(ADD, others)
        if not others or not self.holds(Op.GE, rest, 0) or not self.holds(Op.LT, rest, step):
            return None
        whole = make_nary(ADD, multiples)
        return whole // b if op is DIV else self.split(whole % b) + self.split(rest % b)

    def const_factor(self, term: Expr) -> int:
        factors, const = factorize(term)
        return const * prod(self.constraints.known_factor(x) for x in factors if type(x) is Var)

    def partition(self, total: Nary, divisor: Expr) -> tuple[list[Expr], list[Expr]]:
        multiples: list[Expr] = []
        others: list[Expr] = []
        for term in total.children:
            (multiples if self.is_multiple(term, divisor) else others).append(term)
        return multiples, others

    def is_multiple(self, term: Expr, divisor: Expr) -> bool:
        if type(divisor) is not Int:
            return factorize(term).is_multiple_of(factorize(divisor))
        if type(term) is Var and self.constraints.is_multiple(term, divisor.value):
            return True
        return factorize(term).const % divisor.value == 0

    def drop_small(self, expr: Expr) -> Expr:
        """With `0 <= a < b`: `a / b` is 0 and `a % b` is `a`."""
        if not expr.holds & HOLDS_DIVISION:
            return expr
        if (result := self.already_dropped.get(expr)) is None:
            result = expr.map_children(self.drop_small)
            if type(result) is Binary and result.op in (DIV, MOD) and type(expr) is Binary:
                low, high = self.constraints.bounds(to_binary(result.a))
                if isinstance(result.b, Const) and low >= 0 and high < int(result.b.value):
                    result = ZERO if result.op is DIV else result.a
            self.already_dropped[expr] = result
        return result
