"""Seeded random index arithmetic, and values to try it on."""

import itertools

from gpujit.ir.expr import Binary, Int, Neg, Var
from gpujit.ir.ops import Op
from gpujit.ir.ranges import UNCONSTRAINED

S32_EDGES = (-(2**31), -(2**31) + 1, -1, 0, 1, 46341, 2**31 - 2, 2**31 - 1)


def variables():
    return [Var(name) for name in "xyz"]


def polynomial(rng, leaves, depth):
    """Built from `+`, `-` and `*`, so it has one value modulo 2**32 however it is rearranged."""
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(leaves) if rng.random() < 0.7 else Int(rng.choice((-3, -1, 0, 1, 2, 4, 6)))
    if rng.random() < 0.1:
        return Neg(polynomial(rng, leaves, depth - 1))
    op = rng.choice((Op.ADD, Op.ADD, Op.SUB, Op.MUL))
    return Binary(op, polynomial(rng, leaves, depth - 1), polynomial(rng, leaves, depth - 1))


def index(rng, leaves, depth):
    """Never negative if the leaves are not, as when a builder splits and fuses loop indices."""
    if depth == 0:
        return rng.choice(leaves) if rng.random() < 0.8 else Int(rng.randrange(9))
    op = rng.choice((Op.ADD, Op.ADD, Op.MUL, Op.DIV, Op.MOD))
    right = index(rng, leaves, depth - 1) if op is Op.ADD else Int(rng.choice((1, 2, 3, 4, 8, 12, 16)))
    return Binary(op, index(rng, leaves, depth - 1), right)


def small_ranges(rng, names):
    """Constraints on `names`, and every assignment that meets them."""
    sizes = [rng.choice((1, 2, 3, 5)) for _ in names]
    constraints = UNCONSTRAINED
    for var, size in zip(names, sizes, strict=True):
        constraints = constraints.assume(var >= 0, var <= size - 1)
    return constraints, [dict(zip(names, row, strict=True)) for row in itertools.product(*map(range, sizes))]


def edge_values(rng, names, count=12):
    return [{var: rng.choice(S32_EDGES) for var in names} for _ in range(count)]
