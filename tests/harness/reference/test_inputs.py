"""Inputs keep results exact, and make known kinds of fault visible."""

import numpy as np
import pytest

from harness.corpus import parse_problem
from harness.corpus.generate import generate
from harness.execute.values import check_values
from harness.reference import load_reference, make_inputs, numpy_type, output_types
from harness.reference.tensors import round_to
from harness.status import Status


def outputs(problem, inputs):
    computed = load_reference().compute(problem, inputs)
    return {name: round_to(computed[name], kind) for name, kind in output_types(problem).items()}


def test_a_seed_fixes_the_inputs():
    problem = parse_problem("--attr-post-ops=sum+add:f32:per_oc ic8ih8oc8kh3")
    first, again, other = (make_inputs(problem, seed) for seed in (1, 1, 2))
    assert set(first) == {"src", "wei", "bia", "dst", "binary_rhs_1"}
    np.testing.assert_equal(first, again)
    assert not any(np.array_equal(first[name], other[name]) for name in first)


def test_inputs_are_exact_in_their_types_and_outputs_are_trusted():
    statuses = []
    four_bits = parse_problem("--dt=f4_e2m1 --attr-post-ops=sum+add:f4_e2m1:per_oc mb1ic32oc32iw17kw1")
    for problem in [*generate(7, 150), four_bits]:
        inputs = make_inputs(problem)
        for name, values in inputs.items():
            if name.startswith("binary"):
                kind = problem.attrs.post_ops[int(name.rpartition("_")[2])].type
            elif (kind := getattr(problem, f"{name}_type", None)) is None:
                continue
            assert np.array_equal(values.astype(numpy_type(kind)).astype(np.float32), values), (problem, name)
        statuses.append(check_values(problem, inputs, outputs(problem, inputs)).status)
    assert statuses.count(Status.PASSED) >= 0.95 * len(statuses)


@pytest.mark.parametrize(
    "text",
    [
        "--dir=BWD_WB mb64ic1ih224oc2kh1",
        "--dt=u8:u8:s32 mb1ic8192ih3oc4kh3",
        "--dt=u8:s8:f32 --attr-zero-points=src:per_dim_1+wei:common:3:s8 mb1ic8192ih3oc4kh3",
    ],
)
def test_long_sums_stay_within_the_integers_of_f32(text):
    problem = parse_problem(text)
    for values in outputs(problem, make_inputs(problem)).values():
        assert 0 < np.abs(values).max() < 2**21


def to_tf32(values):
    return (values.astype(np.float32).view(np.uint32) & np.uint32(0xFFFFE000)).view(np.float32)


SHAPE = "ic32ih6oc16kh3ph1"
ZERO_POINTS = "--dt=s8:s8:s8 --attr-zero-points=src:per_dim_1+wei:common:1:s8"
FAULTS = {
    "u8-read-as-s8": (f"--dt=u8:s8:u8 {SHAPE}", "src", lambda src: src.astype(np.uint8).view(np.int8)),
    "u8-weights-read-as-s8": (
        f"--dt=u8:u8:s32 {SHAPE}",
        "wei",
        lambda wei: wei.astype(np.uint8).view(np.int8),
    ),
    "f32-read-as-tf32": (SHAPE, "src", to_tf32),
    "odd-weights-halved": (f"--dt=s8:s8:s32 {SHAPE}", "wei", lambda wei: wei // 2 * 2),
    "one-zero-point-dropped": (f"{ZERO_POINTS} {SHAPE}", "src_zero_points", lambda zp: np.append(zp[:-1], 0)),
    "zero-point-broadcast": (f"{ZERO_POINTS} {SHAPE}", "src_zero_points", lambda zp: zp[:1]),
    "maximum-starts-at-zero": ("--pool --dt=s8 mb1ic16ih16kh11", "src", lambda src: np.maximum(src, 0)),
}


@pytest.mark.parametrize(("text", "name", "fault"), FAULTS.values(), ids=list(FAULTS))
def test_faults_are_visible(text, name, fault):
    problem = parse_problem(text)
    inputs = make_inputs(problem)
    got = outputs(problem, inputs | {name: fault(inputs[name])})
    assert check_values(problem, inputs, got).status is Status.FAILED


@pytest.mark.parametrize(("mode", "status"), [("strict", Status.FAILED), ("any", Status.PASSED)])
def test_an_f16_accumulator_is_visible_unless_it_was_allowed(mode, status):
    problem = parse_problem(f"--dir=FWD_I --dt=f16 --attr-acc-mode={mode} mb1ic64iw64oc16kw1")
    inputs = make_inputs(problem)
    total = np.zeros(problem.dst_shape, np.float16)
    for channel in range(problem.ic):
        products = inputs["wei"][:, channel].astype(np.float32) * inputs["src"][:, channel]
        total = (total + products).clip(-65504, 65504).astype(np.float16)
    assert check_values(problem, inputs, {"dst": total}).status is status


def test_no_comparison_hangs_on_the_last_bit_of_a_saturated_curve():
    problem = parse_problem("--dt=f16 --attr-post-ops=logistic+eq:f32:per_tensor ic24ih6oc16kh3")
    assert not (np.abs(make_inputs(problem)["binary_rhs_1"]) == 1).any()


def test_no_comparison_hangs_on_the_reciprocal_in_an_average():
    problem = parse_problem("--pool --alg=avg_p --attr-post-ops=eq:f32:per_tensor ic48ih8iw5kh7kw2")
    thresholds, taps = make_inputs(problem)["binary_rhs_0"], np.float32(14)
    np.testing.assert_array_equal(thresholds * taps * (1 / taps), thresholds)
