import random

import pytest

from gpujit.ir.evaluate import evaluate
from gpujit.ir.expr import FALSE, Binary, Int, Var, eq, vector
from gpujit.ir.ops import Op
from gpujit.ir.parser import parse_expr
from gpujit.ir.ranges import UNCONSTRAINED
from gpujit.ir.types import F32, S32, U64
from gpujit.simplify import (
    can_prove,
    expand,
    max_const_factor,
    move_const_to_rhs,
    propagate_shuffle,
    reduce_lhs_rhs,
    reorder_64_bit_add,
    simplify,
    simplify_rewrite,
    summands,
)
from gpujit.simplify.comparisons import NEGATED, negate
from tests.support.random_exprs import edge_values, index, polynomial, small_ranges, variables

SCOPE = {name: Var(name) for name in ("x", "y", "z", "i", "one", "m")}
SCOPE |= {"p": Var("p", U64), "f": Var("f", F32), "g": Var("g", F32)}
KNOWN = (
    UNCONSTRAINED.assume(SCOPE["i"] >= 0, SCOPE["i"] <= 3)
    .assume(SCOPE["one"] >= 1, SCOPE["one"] <= 1)
    .assume(eq(SCOPE["m"] % 16, 0))
)


def parse(text):
    return parse_expr(text, dict(SCOPE))


CASES = {
    "folds": ("((2 * 3) + x)", "(x + 6)"),
    "subtraction-is-a-product": ("(x - y)", "(x + (y * -1))"),
    "cancels": ("((x + y) - x)", "y"),
    "multiplies-out": ("((x + 3) * 4)", "((x * 4) + 12)"),
    "merges-like-terms": ("(((x * 2) + y) + (x * 3))", "((x * 5) + y)"),
    "pulls-out-a-factor": ("((x * y) + (x * z))", "(x * (y + z))"),
    "cancels-a-quotient": ("((x * 12) / 8)", "((x * 3) / 2)"),
    "scales-a-remainder": ("((x * 12) % 8)", "(((x * 3) % 2) * 4)"),
    "splits-a-quotient": ("(((x * 4) + i) / 4)", "x"),
    "drops-multiples": ("(((x * 8) + i) % 2)", "(i % 2)"),
    "keeps-a-rest-of-unknown-sign": ("(((x * 4) + y) / 4)", "(((x * 4) + y) / 4)"),
    "ignores-a-small-rest": ("(((x * 4) + i) / 8)", "((x * 4) / 8)"),
    "uses-a-known-factor": ("((m + i) % 8)", "i"),
    "pins-a-variable": ("((one * 8) + x)", "(8 + x)"),
    "decides-a-remainder": ("((x % 4) < 4)", "true"),
    "refutes-a-conjunct": ("((x < 2) && (i > 3))", "false"),
    "proves-a-disjunct": ("((x < 2) || (i < 4))", "true"),
    "leaves-a-lone-comparison": ("(i < 4)", "(i < 4)"),
    "works-in-lanes": ("(((x + 1) + 1), (y * 1))", "((x + 2), y)"),
    "keeps-float-order": ("((f + g) - f)", "((f + g) - f)"),
}


@pytest.mark.parametrize(("before", "after"), CASES.values(), ids=list(CASES))
def test_simplify(before, after):
    source = parse(before)
    result = simplify(source, KNOWN)

    assert str(result) == after
    if not source.type.is_float:
        for row in ((-5, 7, 2, 0, 1, -32), (9, -3, 0, 3, 1, 48), (1, 1, 1, 2, 1, 0)):
            values = dict(zip(SCOPE.values(), row, strict=False))
            assert evaluate(result, values) == evaluate(source, values)


@pytest.mark.parametrize(
    ("rewrite", "before", "after"),
    [
        (simplify_rewrite, "((0 + x) * 1)", "x"),
        (simplify_rewrite, "((x * y) + (y * x))", "(2 * (x * y))"),
        (simplify_rewrite, "(0 - x)", "-x"),
        (simplify_rewrite, "((x / x) + (y % 1))", "1"),
        (simplify_rewrite, "(((x * 0) + 2) * 3)", "(2 * 3)"),
        (simplify_rewrite, "(bcast2(true) && ((x, y) < (1, 2)))", "((x, y) < (1, 2))"),
        (simplify_rewrite, "(((x, y) < (1, 2)) && bcast2(false))", "bcast2(false)"),
        (simplify_rewrite, "((x < 1) ? y : y)", "y"),
        (expand, "(x * (y + 2))", "((x * y) + (x * 2))"),
        (reorder_64_bit_add, "((p + x) + y)", "((x + y) + p)"),
        (reorder_64_bit_add, "((p + x) + 4)", "((x + 4) + p)"),
        (reorder_64_bit_add, "((p + (x * 2)) + 4)", "(((x * 2) + p) + 4)"),
        (move_const_to_rhs, "((5 - x) < 2)", "(x > 3)"),
        (reduce_lhs_rhs, "((x * -4) < 10)", "(x >= -2)"),
        (negate, "((x < 1) && (y == 2))", "((x >= 1) || (y != 2))"),
        (propagate_shuffle, "((x < 8), (y < 8), false, true)", "((x, y, 9, 7) < bcast4(8))"),
    ],
)
def test_single_rewrites(rewrite, before, after):
    assert str(rewrite(parse(before))) == after


def test_summands_and_constant_factor():
    assert [str(term) for term in summands(parse("((x + 1) * 4)"))] == ["(x * 4)", "4"]
    assert max_const_factor(parse("((x * 24) + (y * 16))")) == 8
    assert max_const_factor(parse("((x * 24) + (one * 6))"), KNOWN) == 6
    assert max_const_factor(parse("(x - x)")) == 0


def test_a_proof_may_need_the_simplifier():
    cond = parse("(((i + x) - x) < 4)")
    assert can_prove(cond, KNOWN)
    assert not KNOWN.proves(cond)
    assert not can_prove(parse("(((i + x) - x) < 3)"), KNOWN)


def test_an_answer_is_not_reused_under_other_constraints():
    x = Var("x")
    answers = [str(simplify(x % 8, UNCONSTRAINED.assume(x >= 0, x <= high))) for high in (7, 8, 7)]
    assert answers == ["x", "(x % 8)", "x"]


def test_onednn_decides_an_equality_from_the_ends_of_a_remainder():
    x = Var("x")
    assert evaluate(eq(x % 4, 2), {x: 2})
    assert simplify(eq(x % 4, 2)) is FALSE


@pytest.mark.parametrize("seed", range(4))
def test_polynomials_keep_their_value_at_the_edges_of_s32(seed):
    rng, names = random.Random(seed), variables()
    for _ in range(100):
        source = polynomial(rng, names, 4)
        for result in simplify(source), expand(source):
            for values in edge_values(rng, names, 6):
                assert S32.wrap(evaluate(result, values)) == evaluate(source, values), source


@pytest.mark.parametrize("seed", range(4))
def test_indices_keep_their_value_within_their_ranges(seed):
    rng, names = random.Random(seed), variables()
    shortened = 0
    for _ in range(100):
        constraints, assignments = small_ranges(rng, names)
        source = index(rng, names, 4)
        result = simplify(source, constraints)
        shortened += len(str(result)) < len(str(source))
        for values in assignments:
            assert evaluate(result, values) == evaluate(source, values), source
    assert shortened > 80


def test_rewritten_comparisons_keep_their_truth():
    x = Var("x")
    for op in NEGATED:
        for c in (-4, -1, 3):
            for limit in map(Int, range(-7, 8)):
                for left in (x * c, c * x, x + c, c + x, x - c, c - x):
                    source = Binary(op, left, limit)
                    result = reduce_lhs_rhs(move_const_to_rhs(source))
                    assert all(evaluate(result, {x: n}) == evaluate(source, {x: n}) for n in range(-12, 12))


def test_a_propagated_mask_keeps_every_lane():
    rng, names = random.Random(0), variables()
    changed = 0
    for _ in range(200):
        op = rng.choice(list(NEGATED))

        def lane(op=op):
            a, b = (Binary(op, rng.choice(names), Int(rng.choice((1, 1, 2)))) for _ in range(2))
            return rng.choice((a, a, a & b, True, False))

        mask = vector([lane() for _ in range(4)])
        result = propagate_shuffle(mask)
        changed += result is not mask
        for values in small_ranges(rng, names)[1]:
            assert evaluate(result, values) == evaluate(mask, values), mask
    assert changed > 150


def test_only_conditions_can_be_negated():
    with pytest.raises(ValueError, match="cannot negate"):
        negate(Binary(Op.ADD, Var("x"), Int(1)))
