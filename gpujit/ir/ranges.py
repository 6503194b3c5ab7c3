"""What is known about integer variables, and the constant bounds that follow for expressions.

In oneDNN: `constraint_set_t`, `bound_finder_t` (gemm/jit/dsl/ir/ir.hpp).
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from math import inf, lcm
from typing import Final, TypeAlias

from gpujit.arith import div_up
from gpujit.ir.expr import ZERO, Binary, Cast, Const, Expr, Int, Neg, Shuffle, Var
from gpujit.ir.ops import COMPARISONS, Op
from gpujit.ir.types import U16, U64
from gpujit.repairs import Repair

Bounds: TypeAlias = tuple[float, float]  # integers, or an infinity where nothing is known
Relation: TypeAlias = tuple[Op, int]

UNBOUNDED: Final[Bounds] = (-inf, inf)
_RELATION: Final = re.compile(r"\((\S+) ([<>=!]=) (-?\d+)\)")
_MODULUS: Final = re.compile(r"\(\((\S+) % (\d+)\) == 0\)")


class Facts:
    """All that is known of one variable. Get it from `facts`, so that equal facts are one object."""

    __slots__ = ("bounds", "moduli", "relations", "value")

    def __init__(self, relations: tuple[Relation, ...], moduli: tuple[int, ...]) -> None:
        self.relations, self.moduli = relations, moduli
        low = max((value for op, value in relations if op is Op.GE), default=-inf)
        high = min((value for op, value in relations if op in (Op.LE, Op.EQ)), default=inf)
        self.bounds: Bounds = low, high  # oneDNN takes an equality for an upper bound only
        equal = [value for op, value in relations if op is Op.EQ]
        self.value: int | None = None  # if it can have only one
        if equal:
            self.value = equal[0]
        elif low == high:
            self.value = int(low)


facts: Final = cache(Facts)
NO_FACTS: Final = facts((), ())


class Constraints:
    """oneDNN's constraint set. It is immutable: `assume` returns a new one."""

    __slots__ = ("known",)

    def __init__(self, known: Mapping[Var, Facts] | None = None) -> None:
        self.known: Mapping[Var, Facts] = known or {}

    def __getitem__(self, var: Var) -> Facts:
        return self.known.get(var, NO_FACTS)

    def assume(self, *conditions: Expr) -> Constraints:
        """Add `x < c` and its kin, `x % c == 0`, `x == y + c` and conjunctions; ignore other forms."""
        result = self
        for condition in conditions:
            result = result._assume(condition)
        return result

    def assume_equal(self, var: Var, value: Expr) -> Constraints:
        """Pass the facts of `y` on to `var` if `value` is `y`, `y + c`, `c + y` or `y - c`."""
        if isinstance(value, Var):
            return self._add(var, self[value].relations, self[value].moduli)
        if type(value) is not Binary or (value.op is not Op.ADD and value.op is not Op.SUB):
            return self
        source, shift = (value.b, value.a) if value.op is Op.ADD and type(value.a) is Int else value.children
        if type(source) is not Var or type(shift) is not Int:
            return self
        by = shift.value if value.op is Op.ADD else -shift.value
        return self._add(var, tuple([(op, limit + by) for op, limit in self[source].relations]))

    def _assume(self, condition: Expr) -> Constraints:
        if isinstance(condition, Shuffle) and condition.is_broadcast:
            return self._assume(condition.children[0])
        if not isinstance(condition, Binary):
            return self
        op, a, b = condition.op, condition.a, condition.b
        if op is Op.AND:
            return self._assume(a)._assume(b)
        if modulus := _as_modulus(condition):
            return self._add(modulus[0], (), (modulus[1],))
        if isinstance(a, Var) and isinstance(b, Const) and op in COMPARISONS:
            return self._add(a, (_inclusive(op, b.value),))
        return self.assume_equal(a, b) if isinstance(a, Var) and op is Op.EQ else self

    def _add(self, var: Var, relations: tuple[Relation, ...], moduli: tuple[int, ...] = ()) -> Constraints:
        if not relations and not moduli:
            return self
        old = self[var]
        return Constraints({**self.known, var: facts(old.relations + relations, old.moduli + moduli)})

    def proves(self, condition: Expr) -> bool:
        """Whether `condition` follows as it is written. `gpujit.simplify.can_prove` tries harder."""
        if type(condition) is not Binary:
            return isinstance(condition, Const) and bool(condition.value)
        if not isinstance(condition.b, Const):
            return False
        if condition.op is Op.EQ:
            modulus = _as_modulus(condition)
            return modulus is not None and self.is_multiple(*modulus)
        op, limit = _inclusive(condition.op, condition.b.value)
        if op is Op.GE:
            return self.bounds(condition.a)[0] >= limit
        return op is Op.LE and self.bounds(condition.a)[1] <= limit

    def bounds(self, expr: Expr) -> Bounds:
        if type(expr) is Var:
            return self.known.get(expr, NO_FACTS).bounds
        return node_bounds(expr, self.bounds)

    def is_multiple(self, var: Var, factor: int) -> bool:
        return any(modulus % factor == 0 for modulus in self[var].moduli)

    def known_factor(self, var: Var) -> int:
        """The largest constant that is known to divide `var`."""
        return lcm(*self[var].moduli)

    def __str__(self) -> str:
        """As oneDNN logs it after each pass."""
        known = sorted(((var.name, about) for var, about in self.known.items()), key=lambda pair: pair[0])
        relations = [(x, [f"({x} {op.value} {c})" for op, c in about.relations]) for x, about in known]
        moduli = [(x, [f"(({x} % {c}) == 0)" for c in about.moduli]) for x, about in known]
        return f"{_section('relations', relations)}\n{_section('modulus_info', moduli)}"


UNCONSTRAINED: Final = Constraints()


def _section(title: str, rows: list[tuple[str, list[str]]]) -> str:
    lines = [f"\t{name}: {', '.join(items)}" for name, items in rows if items]
    return "\n".join([f"{title}:", *lines]) if lines else f"{title}: (empty)"


def parse_constraints(text: str, variables: Iterable[Var]) -> Constraints:
    """Read a log's `relations:`. A line applies to each of `variables` that has its name."""
    relations: dict[str, list[Relation]] = {}
    moduli: dict[str, list[int]] = {}
    for name, op, value in _RELATION.findall(_MODULUS.sub("", text)):
        relations.setdefault(name, []).append((Op(op), int(value)))
    for name, value in _MODULUS.findall(text):
        moduli.setdefault(name, []).append(int(value))
    return Constraints(
        {
            var: facts(tuple(relations.get(var.name, ())), tuple(moduli.get(var.name, ())))
            for var in variables
            if var.name in relations or var.name in moduli
        }
    )


def _inclusive(op: Op, value: int) -> Relation:
    if op is Op.LT:
        return Op.LE, value - 1
    if op is Op.GT:
        return Op.GE, value + 1
    return op, value


def _as_modulus(condition: Binary) -> tuple[Var, int] | None:
    match condition:
        case Binary(Op.EQ, Binary(Op.MOD, Var() as var, Int(modulus)), zero) if zero is ZERO:
            return var, modulus
    return None


def node_bounds(expr: Expr, bounds: Callable[[Expr], Bounds]) -> Bounds:
    """oneDNN's bounds for one node that is not a variable, given a way to bound its operands."""
    if type(expr) is Binary:
        if (found := _binary_bounds(expr, bounds)) is not None:
            return found
    elif isinstance(expr, Const):
        return int(expr.value), int(expr.value)
    elif type(expr) is Neg:
        low, high = bounds(expr.a)
        return -high, -low
    if expr.type.is_bool:
        return 0, 1
    if type(expr) is not Cast:
        return UNBOUNDED
    low, high = bounds(expr.a)
    if not expr.saturate and not expr.packs_mask:
        return low, high
    return max(low, expr.type.min), high if expr.type.base is U64 else min(high, expr.type.max)


def _binary_bounds(expr: Binary, bounds: Callable[[Expr], Bounds]) -> Bounds | None:
    op, a, b = expr.op, expr.a, expr.b
    if op is Op.ADD:
        (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
        return a_low + b_low, a_high + b_high
    if op is Op.MUL:
        factor, other = (a, b) if isinstance(a, Const) else (b, a)
        if not isinstance(factor, Const):
            return UNBOUNDED
        if (by := int(factor.value)) == 0:
            return 0, 0
        low, high = bounds(other)
        return (low * by, high * by) if by > 0 else (high * by, low * by)
    if op is Op.MOD:
        return 0, bounds(b)[1] - 1
    if op is Op.DIV:
        return _quotient_bounds(bounds(a), int(b.value)) if isinstance(b, Const) and b.value else UNBOUNDED
    if op is Op.SUB:
        (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
        return a_low - b_high, a_high - b_low
    if op is Op.MIN or op is Op.MAX:  # oneDNN wants both bounded, then reports the first alone
        (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
        if Repair.BOUND_BY_BOTH_OPERANDS.is_on:
            pick = min if op is Op.MIN else max
            return pick(a_low, b_low), pick(a_high, b_high)
        return -inf if b_low == -inf else a_low, inf if b_high == inf else a_high
    return (0, U16.max) if op is Op.AND and expr.type.base is U16 else None


def _quotient_bounds(dividend: Bounds, divisor: int) -> Bounds:
    """oneDNN rounds the low bound up, which is too high by one unless it divides evenly."""
    low, high = dividend if divisor > 0 else dividend[::-1]
    return (
        -inf if abs(low) == inf else div_up(int(low), divisor),
        inf if abs(high) == inf else int(high) // divisor,
    )
