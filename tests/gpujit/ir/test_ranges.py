import random
from math import inf

import pytest

from gpujit.hw import GPUS
from gpujit.ir.context import Context
from gpujit.ir.evaluate import evaluate
from gpujit.ir.expr import Var, eq
from gpujit.ir.parser import parse_expr
from gpujit.ir.ranges import UNCONSTRAINED, parse_constraints
from tests.support.random_exprs import index, small_ranges, variables

x, y, free = Var("x"), Var("y"), Var("free")
KNOWN = UNCONSTRAINED.assume((x >= 0) & (x < 8), y > -3, y <= 5, eq(x % 4, 0))
TEXT = "relations:\n\tx: (x >= 0), (x <= 7)\n\ty: (y >= -2), (y <= 5)\nmodulus_info:\n\tx: ((x % 4) == 0)"


def bounds(text):
    return KNOWN.bounds(parse_expr(text, {"x": x, "y": y, "free": free}))


def test_text_is_the_logs():
    assert str(KNOWN) == TEXT
    assert str(parse_constraints(TEXT, [x, y, free])) == TEXT
    assert str(UNCONSTRAINED) == "relations: (empty)\nmodulus_info: (empty)"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("((x * -2) - y)", (-19, 2)),
        ("(free % 4)", (0, 3)),
        ("(x + free)", (-inf, inf)),
        ("(x * y)", (-inf, inf)),
        ("u8.sat(free)", (0, 255)),
        ("-y", (-5, 2)),
    ],
)
def test_bounds(text, expected):
    assert bounds(text) == expected


def test_onednn_is_wrong_about_two_bounds():
    assert bounds("((x + 1) / 4)")[0] == 1  # it is 0 at x = 0
    assert bounds("max(y, x)")[1] == 5  # it is 7 at x = 7


def test_upper_bounds_of_indices_hold():
    rng, names = random.Random(0), variables()
    for _ in range(200):
        constraints, assignments = small_ranges(rng, names)
        expr = index(rng, names, 3)
        assert max(evaluate(expr, values) for values in assignments) <= constraints.bounds(expr)[1] < inf


def test_proofs():
    assert KNOWN.proves(x + y < 13)
    assert not KNOWN.proves(x + y < 12)
    assert KNOWN.proves(eq(x % 2, 0))
    assert not KNOWN.proves(eq(x % 8, 0))


def test_an_equality_passes_facts_on_and_leaves_the_original_alone():
    assert KNOWN.assume(eq(free, x - 1))[free].bounds == (-1, 6)
    assert KNOWN.assume(eq(free, x)).known_factor(free) == 4
    assert KNOWN.assume(eq(free, 3))[free].value == 3
    assert KNOWN[free].bounds == (-inf, inf)


def test_temporaries_are_numbered_past_names_in_use():
    context = Context(GPUS["xe2"], 16, 128, names={"tmp_2"})
    assert [context.new_name() for _ in range(3)] == ["tmp", "tmp_1", "tmp_3"]
    assert context.new_buffer("h").name == "h"
