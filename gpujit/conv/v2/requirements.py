"""What a kernel asks of a shape. A plan may rely on what follows from it, and a problem must meet it.

In oneDNN: `prb_reqs_t`, `prover_t` (jit/ir/v2/reqs.hpp).
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from math import gcd, prod
from typing import Literal, NamedTuple

from gpujit.arith import div_up
from gpujit.conv.v2.dims import RUN_TIME_SIZES
from gpujit.conv.v2.linear import distribute, operands, split_number
from gpujit.ir.expr import Binary, Expr, Int, Var
from gpujit.ir.ops import Op


class Bound(NamedTuple):
    """A fact about the product of some sizes."""

    dims: frozenset[str]
    relation: Literal["a multiple of", "at least", "at most"]
    value: int

    def holds(self, shape: Mapping[str, int]) -> bool:
        found = prod(shape[dim] for dim in self.dims)
        if self.relation == "a multiple of":
            return found % self.value == 0
        return found >= self.value if self.relation == "at least" else found <= self.value

    def implies(self, other: Bound) -> bool:
        """Sizes are at least 1, so a product can only grow with more of them."""
        if other.relation == "at most":
            return self.relation == "at most" and other.dims <= self.dims and self.value <= other.value
        if self.relation == "at most" or not self.dims <= other.dims:
            return False
        if other.relation == "at least":
            return self.value >= other.value
        return self.relation == "a multiple of" and self.value % other.value == 0

    def without_factor(self, factor: int) -> Bound:
        """What is left to ask of `dims` if their product is first multiplied by `factor`."""
        if self.relation == "a multiple of":
            return self._replace(value=self.value // gcd(self.value, factor))
        is_floor = self.relation == "at least"
        return self._replace(value=div_up(self.value, factor) if is_floor else self.value // factor)

    def __str__(self) -> str:
        return f"{' * '.join(sorted(self.dims)) or 1} must be {self.relation} {self.value}"


@dataclass(slots=True)
class Requirements:
    values: Mapping[str, int] = field(default_factory=dict)  # compiled into the kernel
    bounds: list[Bound] = field(default_factory=list)
    # Every `sw`-th pixel of a source row can be a row of a 2D surface.
    strided_rows: bool = False

    def add(self, bound: Bound) -> None:
        known = bound.dims & self.values.keys()
        rest = bound._replace(dims=bound.dims - known)
        self.bounds.append(rest.without_factor(prod(self.values[dim] for dim in known)) if known else bound)

    def unmet(self, shape: Mapping[str, int]) -> Iterator[str]:
        yield from (f"{dim} must be {value}" for dim, value in self.values.items() if shape[dim] != value)
        yield from (str(bound) for bound in self.bounds if not bound.holds(shape))
        stride = shape["sw"]
        if self.strided_rows and stride != 1 and (shape["iw"] % stride or shape["pw"] or shape["kw"] != 1):
            yield "sw must be 1, or else divide iw with pw 0 and kw 1"

    def is_within(self, product: Expr, low: int, high: int) -> bool:
        number, symbols = split_number(product)
        if not all(type(symbol) is Var for symbol in symbols):
            return False
        dims = _sizes_among(symbols)
        limits = Bound(dims, "at least", low), Bound(dims, "at most", high)
        return all(self._proves(limit.without_factor(number)) for limit in limits)

    def divides(self, divisor: int, expr: Expr) -> bool:
        """Proved from the sizes that all the terms of `expr` have in common."""
        terms = [(number, dims) for number, dims in _terms(expr) if number % divisor]
        if not terms:
            return True
        numbers, sizes = zip(*terms, strict=True)
        wanted = Bound(frozenset.intersection(*sizes), "a multiple of", divisor)
        return self._proves(wanted.without_factor(gcd(*numbers)))

    def divides_each_term(self, divisor: int, expr: Expr) -> bool:
        return divisor == 1 or all(self.divides(divisor, term) for term in operands(Op.ADD, distribute(expr)))

    def _proves(self, wanted: Bound) -> bool:
        if not wanted.dims:
            return wanted.holds({})
        if wanted.relation == "at least" and wanted.value <= 1:
            return True
        if wanted.relation == "a multiple of" and prod(map(self._factor, wanted.dims)) % wanted.value == 0:
            return True
        return any(bound.implies(wanted) for bound in self.bounds)

    def _factor(self, dim: str) -> int:
        return max([1, *[b.value for b in self.bounds if b.relation == "a multiple of" and b.dims == {dim}]])


def _sizes_among(factors: Iterable[Expr]) -> frozenset[str]:
    return RUN_TIME_SIZES.intersection(factor.name for factor in factors if type(factor) is Var)


def _terms(expr: Expr) -> list[tuple[int, frozenset[str]]]:
    """`expr` multiplied out. Of each term, the number and the sizes; any other factor proves nothing."""
    match expr:
        case Int(value):
            return [(value, frozenset())]
        case Binary(Op.ADD | Op.SUB, a, b):
            return _terms(a) + _terms(b)
        case Binary(Op.MUL, a, b):
            return [(m * n, left | right) for m, left in _terms(a) for n, right in _terms(b)]
    return [(1, _sizes_among([expr]))]
