"""Each package has its part of every primitive, so a new one cannot be half added."""

import pytest

from gpujit.compile import BUILDERS
from gpujit.lowering import lower
from gpujit.problem import Primitive
from harness.corpus import format_problem, parse_problem
from harness.corpus.generate import generate
from harness.reference import make_inputs
from harness.reference.compute import ARBITER
from harness.trials.knobs import shape_knobs
from harness.trials.variant import Variant


@pytest.mark.parametrize("primitive", Primitive)
def test_every_package_knows_it(primitive):
    drawn = [problem for problem in generate(0, 200) if problem.primitive is primitive]
    problem = min(drawn, key=lambda problem: problem.flops)

    assert parse_problem(format_problem(problem)) == problem
    assert lower(problem).problem.primitive in BUILDERS
    computed = ARBITER.compute(problem, make_inputs(problem))
    assert {name: values.shape for name, values in computed.items()} == {
        name: problem.tensors[name].shape for name in problem.outputs
    }
    assert "ic" in {knob.name.split()[0] for knob in shape_knobs(Variant(problem, gpu=None))}
