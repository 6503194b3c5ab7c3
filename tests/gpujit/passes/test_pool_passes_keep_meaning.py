"""On generated kernels, each pass leaves the same values stored, in the same order."""

import random

import pytest

from gpujit.hw import GPUS
from gpujit.ir.context import Context
from gpujit.ir.evaluate import evaluate
from gpujit.ir.expr import ZERO, Binary, Int, Var, buffer, cast
from gpujit.ir.ops import Op
from gpujit.ir.ranges import UNCONSTRAINED
from gpujit.ir.stmt import For, If, Let, Store, seq
from gpujit.ir.types import S32, U64
from gpujit.passes.alloc_let import optimize_alloc_let
from gpujit.passes.cse import eliminate_common_subexprs
from gpujit.passes.int64 import optimize_int64_exprs
from gpujit.passes.overflow import fix_int32_overflow
from gpujit.passes.simplify_pass import simplify_pass
from tests.support.random_exprs import edge_values, polynomial, variables

OUT = buffer("out")


def kernel(rng, leaves, depth):
    """Lets, loops, branches and stores whose expressions overlap."""
    leaves = [*leaves, polynomial(rng, leaves, 1)]
    stmts = []
    for _ in range(rng.randrange(1, 4)):
        value, var = polynomial(rng, leaves, 2), Var(f"v{depth}")
        kind = rng.choice((Store, Let, For, If)) if depth else Store
        if kind is Store:
            stmts.append(Store(OUT, 0, value))
        elif kind is Let:
            stmts.append(Let(var, value, kernel(rng, [*leaves, var], depth - 1)))
        elif kind is For:
            stmts.append(For(var, ZERO, Int(rng.randrange(1, 3)), kernel(rng, [*leaves, var], depth - 1)))
        else:
            branches = (kernel(rng, leaves, depth - 1) for _ in range(2))
            stmts.append(If(Binary(Op.LT, leaves[0], ZERO), *branches))
    return seq(stmts)


def stored(stmt, values):
    """A variable that is used outside its scope raises KeyError."""
    match stmt:
        case Store():
            yield S32.wrap(evaluate(stmt.value, values))
        case Let(var, value, body):
            yield from stored(body, values | {var: evaluate(value, values)})
        case For(var, _, bound, body):
            for i in range(evaluate(bound, values)):
                yield from stored(body, values | {var: i})
        case If(cond, body, else_body):
            yield from stored(body if evaluate(cond, values) else else_body, values)
        case _:
            for child in stmt.children:
                yield from stored(child, values)


def cse_in_few_registers(body, context):
    return eliminate_common_subexprs(body, context, reserved_regs=context.regs - 1)


@pytest.mark.parametrize(
    "run", [simplify_pass, eliminate_common_subexprs, cse_in_few_registers, optimize_alloc_let]
)
def test_stores_are_the_same_at_the_edges_of_s32(run):
    rng, names = random.Random(0), variables()
    changed = 0
    for _ in range(80):
        before = kernel(rng, names, 3)
        after = run(before, Context(GPUS["xelp"], 8, 128))
        changed += str(after) != str(before)
        for values in edge_values(rng, names, 4):
            assert list(stored(after, values)) == list(stored(before, values)), before
    assert changed > 30


def test_an_address_is_exact_once_its_overflows_are_fixed():
    rng, names, src = random.Random(0), variables(), buffer("src")
    constraints = UNCONSTRAINED.assume(*[(var >= 0) & (var < 4096) for var in names])
    wrong_unfixed = 0
    for _ in range(100):
        strides = {var: rng.choice((4, 2**18, 2**19, 2**19 + 129, 2**21)) for var in names}
        address = sum((var * stride for var, stride in strides.items()), cast(src, U64))
        context = Context(GPUS["xelp"], 8, 128, constraints)
        unfixed = optimize_int64_exprs(Store(OUT, 0, address), context)
        fixed = fix_int32_overflow(unfixed, context)
        values = {src: 2**40} | {var: rng.choice((0, 4095, 4095)) for var in names}
        exact = values[src] + sum(values[var] * stride for var, stride in strides.items())
        assert evaluate(fixed.value, values) == exact, address
        wrong_unfixed += evaluate(unfixed.value, values) != exact
    assert wrong_unfixed > 30
