"""The reference at chosen outputs is the whole reference at those places."""

import numpy as np
import pytest

from harness.corpus import parse_problem
from harness.corpus.generate import generate
from harness.reference import InputPlan, make_inputs
from harness.reference.compute import ARBITER
from harness.reference.sampled import outputs_at, weight_gradients_of

SHAPE = "g2mb2ic6ih7iw5oc4kh3kw2sh2ph1dw1"
PROBLEMS = [
    *[problem for problem in generate(3, 50) if problem.flops < 10**7],
    *[
        parse_problem(f"--{driver} --dir={direction} {SHAPE}")
        for driver in ("conv", "deconv")
        for direction in ("FWD_B", "BWD_D", "BWD_WB")
    ],
]


def test_outputs_at_coordinates_are_those_of_the_whole_tensor():
    for problem in PROBLEMS:
        if not problem.direction.is_backward_weights:
            [expected] = ARBITER.compute(problem, make_inputs(problem)).values()
            coordinates = np.random.default_rng(0).integers(expected.shape, size=(200, expected.ndim))
            got = outputs_at(problem, InputPlan(problem).draw(0), coordinates)
            np.testing.assert_allclose(got, expected[tuple(coordinates.T)], 1e-12, err_msg=str(problem))


@pytest.mark.parametrize("driver", ["conv", "deconv"])
def test_weight_gradients_of_a_few_elements_are_those_of_a_tensor_that_is_otherwise_zero(driver):
    problem = parse_problem(f"--{driver} --dir=BWD_WB {SHAPE}")
    inputs = make_inputs(problem)
    elements = np.array([[0, 0, 0, 0], [1, 3, 2, 1], [1, 2, 3, 2]])
    sparse = np.zeros(problem.dst_shape)
    sparse[tuple(elements.T)] = inputs["dst"][tuple(elements.T)]
    expected = ARBITER.compute(problem, inputs | {"dst": sparse})
    np.testing.assert_equal(weight_gradients_of(problem, inputs, elements), expected)
