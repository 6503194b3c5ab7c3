"""Factoring in n-ary form: cancelling a quotient, and pulling common factors out of a sum.

In oneDNN: `factored_expr_t`, `common_factor_simplifier_t` (gemm/jit/dsl/ir/pass/simplify.cpp).
"""

from __future__ import annotations

from collections import Counter
from math import gcd
from typing import Final, NamedTuple

from gpujit.ir.cxx_order import unordered_order
from gpujit.ir.expr import HOLDS_NARY, ZERO, Const, Expr, Neg, as_expr
from gpujit.ir.interning import node_cache
from gpujit.simplify.nary import ADD, MUL, Nary, make_nary


def _common_constant(a: int, b: int) -> int:
    """The gcd, negative if both are. As in oneDNN, 0 shares only 1 with any other number."""
    if a == 0 or b == 0:
        return 0 if a == b else 1
    return -gcd(a, b) if a < 0 and b < 0 else gcd(a, b)


class Product(NamedTuple):
    factors: tuple[Expr, ...]  # none of them constant
    const: int

    @property
    def expr(self) -> Expr:
        return make_nary(MUL, (*self.factors, as_expr(self.const)))

    def __and__(self, other: Product) -> Product:
        """What both have, in the order of `other`."""
        const = _common_constant(int(self.const), int(other.const))
        if not self.factors or not other.factors:
            return Product((), const)
        left = [factor.key for factor in self.factors]
        shared = []
        for factor in other.factors:
            if factor.key in left:
                left.remove(factor.key)
                shared.append(factor)
        return Product(tuple(shared), const)

    def __floordiv__(self, divisor: Product) -> Product:
        """Divide by a part of this product. The factors come out in the order of oneDNN's hash table."""
        const = int(self.const) // divisor.const if divisor.const else 1
        if len(self.factors) == len(divisor.factors):
            return Product((), const)
        if len(self.factors) == 1:
            return Product(self.factors, const)
        counts = Counter([factor.key for factor in self.factors])
        spelling = {factor.key: factor for factor in reversed(self.factors)}
        listed = unordered_order([spelling[key] for key in counts])
        counts.subtract([factor.key for factor in divisor.factors])
        return Product(tuple([factor for factor in listed for _ in range(counts[factor.key])]), const)

    def is_multiple_of(self, other: Product) -> bool:
        common = self & other
        return common.const == other.const and len(common.factors) == len(other.factors)


UNIT: Final = Product((), 1)

_products: Final[dict[Expr, Product]] = node_cache()
_factored: Final[dict[Expr, Expr]] = node_cache()


def factorize(expr: Expr) -> Product:
    if (product := _products.get(expr)) is None:
        product = _products[expr] = _factorize(expr)
    return product


def _factorize(expr: Expr) -> Product:
    if isinstance(expr, Const):
        return Product((), expr.value)
    if type(expr) is Neg:
        factors, const = factorize(expr.a)
        return Product(factors, -const)
    if type(expr) is not Nary:
        return Product((expr,), 1)
    parts = [factorize(child) for child in expr.children]
    if expr.op is ADD:
        common = parts[0]
        for part in parts[1:]:
            common &= part
        if common == UNIT:
            return Product((expr,), 1)
        parts = [common, factorize(make_nary(ADD, [(part // common).expr for part in parts]))]
    factors, const = (), 1
    for part in parts:
        factors += part.factors
        const *= part.const
    return Product(factors, const)


def cancel(a: Expr, b: Expr) -> tuple[Expr, Expr, Product]:
    """`a` and `b` without their common factor, and that factor."""
    left, right = factorize(a), factorize(b)
    common = left & right
    return (left // common).expr, (right // common).expr, common


def factor_sums(expr: Expr) -> Expr:
    """Merge like terms, then turn `a * b + a * c` into `a * (b + c)`, at every depth."""
    if not expr.holds & HOLDS_NARY:
        return expr
    if (result := _factored.get(expr)) is None:
        if type(expr) is Nary and expr.op is ADD:
            terms = [factor_sums(term) for term in expr.children]
            keys = [factor.key for term in terms for factor in factorize(term).factors]
            if len(set(keys)) < len(keys):
                _merge_like_terms(terms)
                _pull_out_factors(terms)
            result = make_nary(ADD, terms)
        else:
            result = expr.map_children(factor_sums)
        _factored[expr] = result
    return result


def _merge_like_terms(terms: list[Expr]) -> None:
    first: dict[tuple[int, ...], int] = {}
    for j, term in enumerate(terms):
        factors, const = factorize(term)
        like = tuple(sorted([id(factor.key) for factor in factors]))
        if (i := first.setdefault(like, j)) != j:
            terms[i], terms[j] = Product(factors, factorize(terms[i]).const + const).expr, ZERO
            if terms[i] is ZERO:
                del first[like]


def _pull_out_factors(terms: list[Expr]) -> None:
    for i, term in enumerate(terms):
        product = factorize(term)
        for j in range(i + 1, len(terms)):
            if (product & (other := factorize(terms[j]))).factors:
                product = factorize(make_nary(ADD, (product.expr, other.expr)))
                terms[i], terms[j] = product.expr, ZERO
