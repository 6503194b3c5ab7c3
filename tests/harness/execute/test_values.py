"""The verdict on values: thresholds, trust, blame, and where a mismatch lies."""

import json
from dataclasses import asdict

import numpy as np
import pytest

from gpujit.ir.types import parse_type
from harness.corpus import parse_problem
from harness.execute.thresholds import Thresholds
from harness.execute.values import check_values, compare_tensor
from harness.reference import load_reference, make_inputs, numpy_type, output_types
from harness.reference.compute import ARBITER, Reference
from harness.reference.tensors import round_to
from harness.status import Status

CONV, POOL = "ic1oc1iw1kw1", "ic1iw1kw1"
ELEMENTS = [
    (CONV, 1000.0, np.nextafter(np.float32(1000), 0), False),
    (CONV, 0.0, 1e-8, True),
    (CONV, 1.0, np.nan, False),
    (f"--dt=bf16 {CONV}", 257.0, 256, True),
    (f"--dt=bf16 {CONV}", 257.0, 258, False),
    (f"--dt=f16 {CONV}", 1e5, np.inf, True),
    (f"--dt=f16 {CONV}", 1e5, -np.inf, False),
    (f"--dt=f16 --attr-post-ops=relu {CONV}", 1e5, 5, False),
    (f"--dt=f8_e4m3 {CONV}", 17.0, 16, True),
    (f"--dt=f8_e4m3 {CONV}", 17.001, 16, True),
    (f"--dt=f8_e4m3 {CONV}", 17.01, 16, False),
    (f"--dt=f8_e5m2 {CONV}", 61430.0, np.inf, True),
    (f"--dt=f8_e5m2 {CONV}", 61400.0, np.inf, False),
    (f"--dt=f64 {CONV}", 3.0, 3 + 1e-12, False),
    (f"--dt=u8:s8:u8 {CONV}", 300.0, 255, True),
    (f"--dt=u8:s8:u8 {CONV}", 300.0, 44, False),
    (f"--dt=u8:s8:s32 {CONV}", 1e12, 2**31 - 1, True),
    (f"--dt=u8:s8:s8 {CONV}", 2.5, 3, True),
    (f"--dt=u8:s8:s8 {CONV}", 2.4, 3, False),
    (f"--dt=u8:s8:s8 --attr-post-ops=tanh {CONV}", 2.0, 3, False),
    (f"--attr-post-ops=tanh {CONV}", 0.5, 0.50001, True),
    (f"--attr-post-ops=tanh {CONV}", 0.5, 0.50003, False),
    (f"--attr-post-ops=log {CONV}", np.nan, np.nan, True),
    (f"--attr-post-ops=add:f32 {CONV}", 100.0, 100.0009, True),
    (f"--attr-post-ops=max:f32 {CONV}", 100.0, 100.0009, False),
    (f"--pool --alg=avg_p {POOL}", 1.0, 1 + 10 * 2**-23, True),
    (f"--pool --alg=avg_p {POOL}", 1.0, 1 + 11 * 2**-23, False),
    (f"--pool --alg=max {POOL}", 1.0, 1 + 2**-23, False),
    (f"--pool --alg=max --attr-acc-mode=relaxed {POOL}", 1.0, 1 + 10 * 2**-23, True),
    (f"--pool --alg=max --attr-acc-mode=relaxed {POOL}", 1.0, 1 + 11 * 2**-23, False),
    (f"--pool --alg=max --attr-acc-mode=f32 {POOL}", 1.0, 1 + 2**-23, False),
]


@pytest.mark.parametrize(("text", "expected", "got", "agrees"), ELEMENTS)
def test_thresholds(text, expected, got, agrees):
    problem = parse_problem(text)
    kind = problem.dst_type
    arrays = np.array([expected], np.float32), np.array([got]).astype(numpy_type(kind))
    wrong, _ = compare_tensor(*arrays, Thresholds.of(problem, kind))
    assert (wrong is None) == agrees


def correct_run(text):
    problem = parse_problem(text)
    inputs = make_inputs(problem)
    computed = ARBITER.compute(problem, inputs)
    types = output_types(problem)
    return (
        problem,
        inputs,
        {n: round_to(computed[n], t).astype(numpy_type(t), order="C") for n, t in types.items()},
    )


def border():
    mask = np.ones((12, 12), bool)
    mask[1:-1, 1:-1] = False
    return np.s_[:, :, mask]


PATTERNS = {
    "the last block of 32 in oc": np.s_[:, 32:],
    "only mb=2": np.s_[2],
    "only oh=3..5, only ow=11": np.s_[:, :, 3:6, 11],
    "only oc % 4 = 1": np.s_[:, 1::4],
    "the border": border(),
    "every element": np.s_[...],
}


@pytest.mark.parametrize(("pattern", "place"), PATTERNS.items(), ids=list(PATTERNS))
def test_a_mismatch_names_its_pattern(pattern, place):
    problem, inputs, got = correct_run("mb3ic4ih12oc40kh3ph1")
    assert check_values(problem, inputs, got).status is Status.PASSED
    got["dst"][place] += 1
    verdict = check_values(problem, inputs, got)
    (mismatch,) = verdict.mismatches
    assert (verdict.status, verdict.blame) == (Status.FAILED, "kernel")
    assert (mismatch.pattern, mismatch.count) == (pattern, got["dst"][place].size)


def test_one_wrong_element_in_a_large_tensor_is_located():
    problem, inputs, got = correct_run("--dt=f16 mb4ic2ih40oc64kh1")
    expected = float(got["dst"][3, 50, 39, 7])
    got["dst"][3, 50, 39, 7] = 0.5
    verdict = check_values(problem, inputs, got)
    assert verdict.reason.startswith("1 of 409600 elements of dst are wrong")
    assert verdict.reason.endswith(f"mb=3 oc=50 oh=39 ow=7: expected {expected:g}, got 0.5")
    channels, pixels = json.loads(json.dumps(asdict(verdict)))["mismatches"][0]["error_map"]
    assert np.argwhere(channels["shares"]).tolist() == [[3, 25]]
    assert np.argwhere(pixels["shares"]).tolist() == [[31, 6]]


def test_both_gradients_are_checked():
    problem, inputs, got = correct_run("--dir=BWD_WB g2ic4iw12oc6kw3")
    got["wei"][1, 2, 0, 1] += 1
    got["bia"][:] = 0
    wei, bia = check_values(problem, inputs, got).mismatches
    assert "first at g=1 oc=2 ic=0 kw=1" in str(wei)
    assert "all zero" in bia.pattern
    assert len(bia.error_map) == 1


def test_an_output_of_mostly_zeros_is_mistrusted():
    verdict = check_values(*correct_run("--dir=FWD_D ic4iw2oc4ow42kw1pw20"))
    assert verdict.status is Status.MISTRUSTED


@pytest.mark.parametrize(
    ("kernel_error", "status", "blame"), [(0, Status.PASSED, "library"), (2, Status.FAILED, "both")]
)
def test_numpy_decides_between_kernel_and_library(kernel_error, status, blame):
    problem, inputs, got = correct_run("ic4iw12oc6kw3")
    library = Reference(load_reference().operations)
    faulty = library.compute(problem, inputs)
    faulty["dst"][0, 0, 0] += 1
    got["dst"][1, 1, 1] += kernel_error
    verdict = check_values(problem, inputs, got, library, faulty)
    assert (verdict.status, verdict.blame) == (status, blame)
    assert sum(mismatch.count for mismatch in verdict.mismatches) == bool(kernel_error)


@pytest.mark.parametrize("name", ["f16", "bf16", "bf8", "hf8"])
def test_the_quick_rounding_accepts_no_neighbour_of_a_tie(name):
    kind = parse_type(name)
    with np.errstate(invalid="ignore", over="ignore"):
        every = np.arange(256**kind.size, dtype=f"u{kind.size}").view(numpy_type(kind)).astype(np.float32)
        values = np.unique(every[np.isfinite(every)])
        ties = values[:-1] / 2 + values[1:] / 2
    thresholds = Thresholds(kind)
    for expected in (ties, np.nextafter(ties, values[:-1]), np.nextafter(ties, values[1:])):
        for got in (values[:-1], values[1:]):
            wrong, _ = compare_tensor(expected, got.astype(numpy_type(kind)), thresholds)
            rejected = ~thresholds.accept(expected, got)
            assert np.array_equal(np.zeros_like(rejected) if wrong is None else wrong, rejected)


@pytest.mark.parametrize(("library_error", "blame"), [(0, "kernel"), (1, "library")])
def test_in_a_large_output_numpy_looks_at_some_wrong_places_first(monkeypatch, library_error, blame):
    monkeypatch.setattr("harness.execute.values._LARGE_OUTPUT", 0)
    problem, inputs, got = correct_run("--dir=FWD_D ic4ih12oc8kh3")
    expected = {"dst": got["dst"].copy()}
    (expected if library_error else got)["dst"][1, 3] += 1
    assert check_values(problem, inputs, got, load_reference(), expected).blame == blame
