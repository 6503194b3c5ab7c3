"""The generator of new problems."""

from math import prod

import pytest

from gpujit.conv.config.from_problem import make_setup
from gpujit.conv.config.overrides import Overrides
from gpujit.conv.v2.problem import read_problem
from gpujit.errors import Declined
from gpujit.hw import GPUS
from gpujit.ir.types import F4_E2M1
from gpujit.lowering import lower
from gpujit.pool.config import Pool, check_supported
from gpujit.problem import BinaryPostOp, Direction, Primitive, WeightedProblem
from harness.corpus import format_problem, parse_entry
from harness.corpus.attributes import BINARY_ALGS, ELTWISE_ALGS
from harness.corpus.generate import generate


def test_a_seed_fixes_the_problems():
    problems = list(generate(1, 100))
    assert len(set(problems)) == 100
    assert list(generate(1, 30)) == problems[:30]
    assert list(generate(2, 30)) != problems[:30]


def test_problems_are_valid_and_survive_formatting():
    problems = list(generate(3, 1000))
    for problem in problems:
        entry = parse_entry(format_problem(problem))
        assert (entry.problem, entry.status) == (problem, None)
    assert {problem.direction for problem in problems} == set(Direction)


def is_taken(problem, gpu):
    problem = lower(problem).problem
    try:
        match problem.primitive:
            case Primitive.CONV_V2:
                read_problem(problem, gpu)
            case Primitive.CONV:
                make_setup(problem, gpu, Overrides())
            case _:
                check_supported(Pool(problem, gpu))
    except Declined:
        return False
    return True


@pytest.mark.parametrize("gpu", GPUS.values(), ids=list(GPUS))
def test_most_problems_reach_the_ir_generator(gpu):
    assert sum(is_taken(problem, gpu) for problem in generate(4, 200, gpu=gpu)) >= 160


def test_wanted_features_are_favoured():
    def count(wanted):
        return sum(problem.attrs.wei_zero_points is not None for problem in generate(5, 200, wanted))

    assert count({"a name with no recipe"}) == count(()) < 20
    assert count({"zp_wei"}) > 100


def test_every_primitive_post_op_and_rare_feature_occurs():
    problems = list(generate(6, 8000))
    weighted = [problem for problem in problems if isinstance(problem, WeightedProblem)]
    post_ops = [op for problem in problems for op in problem.attrs.post_ops]
    assert {problem.primitive for problem in problems} == set(Primitive)
    assert {op.alg for op in post_ops if hasattr(op, "alg")} == {*ELTWISE_ALGS, *BINARY_ALGS}
    assert any(isinstance(op, BinaryPostOp) and op.strides for op in post_ops)
    assert any(problem.driver == "pool" and problem.dst_tag != "any" for problem in problems)
    assert any(problem.src_strides for problem in weighted)
    assert any(problem.src_type is F4_E2M1 for problem in weighted)
    assert any(problem.attrs.stochastic and problem.dst_type.is_int for problem in weighted)
    assert any(problem.src_tag == problem.wei_tag == problem.dst_tag == "abx" for problem in weighted)
    assert any(axis.padding >= axis.extent for problem in weighted for axis in problem.axes)
    assert any(problem.driver == "pool" and problem.dst_shape[1] > 500 for problem in problems)
    assert any((zero := problem.attrs.wei_zero_points) and zero.value < 0 for problem in weighted)


def test_large_problems_outgrow_32_bit_offsets():
    for problem in generate(7, 50, large=True):
        assert parse_entry(format_problem(problem)).status is None
        largest = max(prod(tensor.shape) * tensor.type.bits // 8 for tensor in problem.tensors.values())
        assert 2**31 < largest < 2**33
