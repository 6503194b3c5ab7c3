"""Stochastic rounding, from the option to the verdict."""

import re
from dataclasses import replace

import numpy as np
import pytest

from gpujit.compile import build_kernel
from gpujit.hw import GPUS
from gpujit.ir.parser import parse_stmt
from gpujit.ir.printer import format_stmt
from harness.corpus import parse_problem
from harness.execute import check_primitive, check_results
from harness.execute.values import check_values
from harness.onednn import create_primitive
from harness.reference import load_reference, make_inputs
from harness.status import Status
from tests.support.onednn import real_library

ROUNDED = "--dir=FWD_I --attr-rounding-mode=dst:stochastic"
SHAPE = "mb2ic32ih5oc20kh3"


@pytest.mark.parametrize(
    "types", ["f8_e5m2", "f8_e4m3", "bf16:bf16:f8_e4m3", "u8:s8:s8 --attr-scales=dst:common:3"]
)
def test_rounding_to_nearest_instead_is_caught(types):
    problem = parse_problem(f"{ROUNDED} --dt={types} {SHAPE}")
    kernel = build_kernel(problem, GPUS["xe2"])
    text = format_stmt(kernel.body, annotate=True)
    unrounded = parse_stmt(re.sub(r"stochastic_round\(\d+", "stochastic_round(1", text))

    assert check_results(problem, kernel).status is Status.PASSED
    assert check_results(problem, replace(kernel, body=unrounded)).kind == "wrong-values"


@pytest.mark.parametrize(
    ("seed", "expected"),
    [(0, [8, -10, 8, 57344, 0]), (2**20, [10, -10, 8, 57344, 0]), (2**21 - 1, [10, -12, 8, 57344, 0])],
)
def test_the_seed_decides_between_the_two_neighbours(seed, expected):
    problem = parse_problem(f"{ROUNDED} --dt=f32:f32:f8_e5m2 mb1ic1iw5oc1kw1")
    inputs = {
        "src": np.array([[[9, -10.5, 8, 1e6, 2**-16]]], np.float32),
        "wei": np.ones((1, 1, 1), np.float32),
        "sround_seed": np.array([seed]),
    }

    assert load_reference().compute(problem, inputs)["dst"].ravel().tolist() == expected


def test_machine_code_may_round_either_way_but_no_further():
    problem = parse_problem(f"{ROUNDED} --dt=f8_e5m2 {SHAPE}")
    primitive = create_primitive(real_library(), problem, GPUS["xe2"], "")
    assert check_primitive(problem, primitive).status is Status.PASSED

    inputs = make_inputs(problem)
    got = load_reference().compute(problem, inputs)["dst"]
    assert check_values(problem, inputs, {"dst": got}, any_noise=True).status is Status.PASSED
    assert check_values(problem, inputs, {"dst": 2 * got}, any_noise=True).status is Status.FAILED
