"""split_shuffle: write a vector of sums as a broadcast, plus a vector of the rest, plus one of constants.

Vectors of constants that differ by the same amount in every lane become one, so that CSE can share it.
Only integer sums are regrouped, and it runs before fix_int32_overflow gives their order a meaning.

In oneDNN: `shuffle_splitter_t` (jit/pass/shuffle_splitter.cpp).
"""

from __future__ import annotations

from collections import Counter

from gpujit.ir.context import Context
from gpujit.ir.cxx_order import unordered_order
from gpujit.ir.expr import HOLDS_SUM, ZERO, Binary, Expr, Int, Shuffle, broadcast
from gpujit.ir.ops import Op
from gpujit.ir.stmt import Stmt
from gpujit.ir.traverse import rewrite_exprs
from gpujit.passes.editing import terms, total


def split_shuffle(root: Stmt, context: Context) -> Stmt:
    return rewrite_exprs(root, _Splitter().visit)


class _Lane:
    """One lane's sum: a constant, and how often each other term occurs, by `Expr.key`."""

    def __init__(self, operands: list[Expr]) -> None:
        self.constant = sum(term.value for term in operands if isinstance(term, Int))
        others = [term for term in operands if not isinstance(term, Int)]
        self.counts = Counter([term.key for term in others])
        self.spelling = {term.key: term for term in reversed(others)}

    def add_up(self, counts: dict[Expr, int]) -> Expr:
        products = [
            self.spelling[key] if counts[key] == 1 else counts[key] * self.spelling[key]
            for key in unordered_order(counts)
        ]
        return total(products) if products else ZERO

    def without(self, common: dict[Expr, int]) -> Expr:
        left = {key: self.counts[key] - common.get(key, 0) for key in unordered_order(self.counts)}
        return self.add_up({key: count for key, count in left.items() if count > 0})


class _Splitter:
    def __init__(self) -> None:
        self.done: dict[Expr, Expr] = {}
        # The first vector of constants that had each shape: its indices, and its lanes less the first.
        self.constants: dict[tuple[tuple[int, ...], ...], tuple[int, Shuffle]] = {}

    def visit(self, expr: Expr) -> Expr:
        if not expr.holds & HOLDS_SUM:
            return expr
        if (result := self.done.get(expr)) is not None:
            return result
        shapes_seen = len(self.constants)
        result = expr.map_children(self.visit)
        if type(result) is Shuffle and not result.is_broadcast:
            result = self.split(result)
        elif type(result) is Binary and result.op is Op.ADD and result.type.lanes > 1:
            result = _gather_broadcasts(result)
        if len(self.constants) == shapes_seen:  # or the next visit finds the new shape, and adds a 0
            self.done[expr] = result
        return result

    def split(self, shuffle: Shuffle) -> Expr:
        sums = [terms(child) for child in shuffle.children]
        if not all(child.type.is_int for child in shuffle.children) or max(map(len, sums)) == 1:
            return shuffle
        lanes = [_Lane(operands) for operands in sums]
        common = _common_terms(lanes)
        base = lanes[0].add_up(common)
        parts: list[Expr] = []
        rest = tuple([lane.without(common) for lane in lanes])
        if any(term is not ZERO for term in rest):
            parts.append(Shuffle(rest, shuffle.indices))
        values = [lane.constant for lane in lanes]
        if len(set(values)) > 1:
            constants, shift = self.shared_constants(values, shuffle.indices)
            base = base if shift is None else base + shift
            parts.append(constants)
        elif values[0]:
            parts.append(broadcast(values[0], shuffle.type.lanes))
        if any(lane.counts for lane in lanes):
            parts.insert(0, broadcast(base, shuffle.type.lanes))
        return total(parts or [broadcast(ZERO, shuffle.type.lanes)])

    def shared_constants(self, values: list[int], indices: tuple[int, ...]) -> tuple[Shuffle, int | None]:
        """An earlier vector of this shape and what to add to it, or else these values and None."""
        shape = indices, tuple([value - values[0] for value in values])
        if shape in self.constants:
            first, earlier = self.constants[shape]
            return earlier, values[0] - first
        fresh = Shuffle(tuple(map(Int, values)), indices)
        self.constants[shape] = values[0], fresh
        return fresh, None


def _common_terms(lanes: list[_Lane]) -> dict[Expr, int]:
    """oneDNN intersects one lane at a time into a new hash map, and the order of each feeds the next."""
    common: dict[Expr, int] = lanes[0].counts
    for lane in lanes[1:]:
        counts = lane.counts
        common = {key: min(common[key], counts[key]) for key in unordered_order(common) if key in counts}
    return common


def _gather_broadcasts(vector_sum: Binary) -> Expr:
    operands = terms(vector_sum)
    scalars = [term for term in operands if term.type.lanes == 1]
    if len(scalars) <= 1:
        return vector_sum
    gathered = broadcast(total(scalars), vector_sum.type.lanes)
    vectors = [term for term in operands if term.type.lanes > 1]
    return gathered + total(vectors) if vectors else gathered
