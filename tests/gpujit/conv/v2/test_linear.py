import random

import pytest

from gpujit.conv.v2.linear import exact_quotient, pow2_divisor, to_linear
from gpujit.conv.v2.requirements import Bound, Requirements
from gpujit.ir.evaluate import evaluate
from gpujit.ir.expr import Var
from gpujit.passes.fixup_idiv import magic_value

ic, iw, pw, sw, oc = (Var(name) for name in ("ic", "iw", "pw", "sw", "oc"))
i, j = Var("ow_tg_idx"), Var("kw_loop_idx")


def random_address(rng, depth=3):
    if depth == 0:
        return rng.choice([i, j, ic, pw])
    if rng.random() < 0.5:
        return random_address(rng, depth - 1) * rng.choice([ic, iw, sw + 1, 4, 6])
    left, right = random_address(rng, depth - 1), random_address(rng, depth - 1)
    return left + right if rng.random() < 0.7 else left - right


@pytest.mark.parametrize("seed", range(30))
def test_a_linear_form_keeps_the_value(seed):
    rng = random.Random(seed)
    address = random_address(rng)
    values = {var: rng.randrange(1, 9) for var in (ic, iw, pw, sw, i, j)}
    value = evaluate(address, values)

    assert evaluate(to_linear(address).to_expr(), values) == value
    assert value % pow2_divisor(address) == 0
    assert evaluate(exact_quotient(address * 8, 4), values) == 2 * value


def test_a_coefficient_is_what_one_step_adds():
    rest, step = to_linear((i * sw - pw + j) * ic * 4).without(i)

    assert evaluate(step, {sw: 2, ic: 3}) == 24
    assert i not in rest.to_expr().variables


def test_a_product_of_indices_is_refused():
    with pytest.raises(ValueError, match="not linear"):
        to_linear(i * j)


def requiring(*bounds, **values):
    reqs = Requirements(values)
    for dims, relation, value in bounds:
        reqs.add(Bound(frozenset(dims.split()), relation, value))
    return reqs


def test_divisibility_follows_from_factors():
    reqs = requiring(("ic", "a multiple of", 4), ("oc", "a multiple of", 8))

    assert reqs.divides(32, ic * oc * i)
    assert reqs.divides(16, (ic * iw + ic * pw) * 4)
    assert not reqs.divides(8, ic * iw)
    assert not reqs.divides(4, ic + 1)


def test_a_limit_on_a_product_limits_its_factors():
    reqs = requiring(("ic iw", "at most", 1000), ("ic", "at least", 16))

    assert reqs.is_within(ic * 4, 64, 4000)
    assert not reqs.is_within(ic * 4, 68, 4000)
    assert not reqs.is_within(ic * oc, 16, 1000)


def test_compiled_in_sizes_count_towards_a_requirement():
    reqs = requiring(("g ic", "a multiple of", 16), g=4)

    assert list(reqs.unmet({"g": 4, "ic": 12, "sw": 1})) == []
    assert list(reqs.unmet({"g": 2, "ic": 6, "sw": 1})) == ["g must be 4", "ic must be a multiple of 4"]


@pytest.mark.parametrize("divisor", [1, 2, 3, 7, 12, 64, 641, 100_003, 2**30 + 1])
def test_a_magic_multiplier_divides(divisor):
    shift, multiplier = divmod(magic_value(divisor), 1 << 32)
    top = (2**31 - 1) // divisor * divisor

    for n in (0, divisor - 1, divisor, top - 1, top, 2**31 - 1):
        assert n * (multiplier or 1) >> shift == n // divisor
