"""The generator of new problems."""

import pytest

from gpujit.conv.config.from_problem import make_setup
from gpujit.conv.config.overrides import Overrides
from gpujit.conv.v2.problem import read_problem
from gpujit.errors import Declined
from gpujit.hw import GPUS
from gpujit.pool.config import Pool, check_supported
from gpujit.problem import ConvProblem, Direction
from harness.corpus import format_problem, parse_entry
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
    try:
        if isinstance(problem, ConvProblem) and problem.v2:
            read_problem(problem, gpu)
        elif isinstance(problem, ConvProblem):
            make_setup(problem, gpu, Overrides())
        else:
            check_supported(Pool(problem, gpu))
    except Declined:
        return False
    return True


@pytest.mark.parametrize("gpu", GPUS.values(), ids=list(GPUS))
def test_most_problems_reach_the_ir_generator(gpu):
    assert sum(is_taken(problem, gpu) for problem in generate(4, 500)) >= 400


def test_wanted_features_are_favoured():
    def count(wanted):
        return sum(problem.attrs.wei_zero_points is not None for problem in generate(5, 200, wanted))

    assert count({"a name with no recipe"}) == count(()) < 20
    assert count({"zp_wei"}) > 100


def test_rare_features_occur():
    convolutions = [problem for problem in generate(6, 600) if isinstance(problem, ConvProblem)]
    assert any(problem.v2 for problem in convolutions)
    assert any(problem.src_strides for problem in convolutions)
    assert any(problem.attrs.deterministic for problem in convolutions)
    assert any(axis.padding >= axis.extent for problem in convolutions for axis in problem.axes)
