"""Whole primitives of Intel's wheels, from the C API down to their instructions."""

from dataclasses import replace
from unittest.mock import ANY

import pytest

from gpujit.cache import cache_folder
from gpujit.hw import GPUS
from harness.corpus.reader import parse_problem
from harness.execute import check_primitive
from harness.onednn import PrimitiveError, create_primitive
from harness.onednn.releases import RELEASES
from harness.status import Status
from tests.support.onednn import real_library

REORDERED = "--dir=BWD_WB --stag=abx --wtag=abx --dtag=abx mb2ic16ih8oc16kh3"
INT8 = "--dir=FWD_I --dt=u8:s8:s8"
PROBLEMS = {
    "backward-data": "--dir=BWD_D --dt=f16 --stag=axb --dtag=axb g2mb2ic18iw9oc10kw3sw2pw1",
    "strides": "--strides=160x1x32::128x1x32 mb2ic16iw5oc16kw2",
    "packed-weights": f"{INT8} --attr-zero-points=src:common:3+dst:per_dim_1 mb1ic16ih5oc16kh3ph1",
    "nested-convolution": f"{INT8} --wtag=axb --attr-zero-points=src:common:3 mb64ic8iw4oc8kw3pw1",
    "scales": f"{INT8} --attr-scales=src:host_scalar:0.5+wei:per_oc+dst:common:2 g2mb2ic16iw5oc32kw1",
    "host-zero-point": f"{INT8} --attr-zero-points=dst:host_scalar:-3 mb2ic16iw5oc32kw1",
    "post-ops": "--attr-post-ops=sum:0.5+add:bf16:per_tensor+gelu_erf+prelu:per_oc mb2ic16iw5oc16kw3",
    "f64": "--dt=f64 mb2ic8iw5oc8kw3",
    "pooling": "--pool --dir=FWD_I --dt=s8 --tag=aBx32b --alg=avg_p mb2ic32ih6kh2sh2",
    "deconvolution": "--deconv --attr-post-ops=relu mb2ic16ih3oc8kh3sh2",
}


def record(text, gpu="xe2", which="3.13"):
    problem = parse_problem(text)
    return problem, create_primitive(real_library(which), problem, GPUS[gpu])


@pytest.mark.parametrize("gpu", GPUS)
def test_clearing_reorders_and_the_convolution_run_on_every_gpu(gpu):
    problem, primitive = record(REORDERED, gpu)
    assert {launch.name for launch in primitive.launches} == {"zero_out", "gen_reorder", "gen_conv"}
    verdict = check_primitive(problem, primitive)
    assert (verdict.status, verdict.reason) == (Status.PASSED, "")


@pytest.mark.parametrize("text", PROBLEMS.values(), ids=list(PROBLEMS))
def test_right_primitives_pass(text):
    verdict = check_primitive(*record(text))
    assert (verdict.status, verdict.reason) == (Status.PASSED, "")


def test_every_step_counts():
    for text in (REORDERED, PROBLEMS["packed-weights"]):
        problem, primitive = record(text)
        assert len(primitive.steps) > 3
        for index in range(len(primitive.steps)):
            steps = primitive.steps[:index] + primitive.steps[index + 1 :]
            assert check_primitive(problem, replace(primitive, steps=steps)).status is Status.FAILED, index


def test_a_damaged_binary_fails():
    problem, primitive = record(PROBLEMS["f64"])
    steps = tuple(replace(launch, elf=launch.elf[:100]) for launch in primitive.launches)
    assert check_primitive(problem, replace(primitive, steps=steps)).status is Status.FAILED


def test_a_bias_in_opencl_c_leaves_the_weights_checked():
    problem, primitive = record("--deconv --dir=BWD_WB mb2ic16ih3oc16kh3")
    *generated, helper = primitive.launches
    assert (helper.name, helper.elf) == ("deconv_backward_bias", b"")

    verdict = check_primitive(problem, primitive)
    assert verdict.status is Status.PASSED
    assert any(note.startswith("bia is not checked") for note in verdict.notes)
    assert check_primitive(problem, replace(primitive, steps=(generated[0], helper))).status is Status.FAILED


def test_a_fault_cannot_hide_behind_a_helper_in_opencl_c():
    problem, primitive = record(REORDERED)
    steps = [replace(step, elf=b"") if step.name == "gen_reorder" else step for step in primitive.launches]
    primitive = replace(primitive, steps=tuple(steps))

    verdict = check_primitive(problem, primitive)
    assert verdict.status is Status.SKIPPED
    assert verdict.reason == "the results depend on gen_reorder, which is OpenCL C"

    cramped = replace(primitive, sizes={**primitive.sizes, "scratchpad": 1024})
    assert check_primitive(problem, cramped).kind == "global-out-of-bounds"


def test_sums_in_f16_are_allowed_only_to_the_releases_that_made_them_by_design():
    shape = "--dir=FWD_D --dt=f16 mb2ic32iw9oc16kw5"
    _, sums_in_f16 = record(f"--attr-acc-mode=any {shape}", "xelp")
    strict = parse_problem(shape)
    assert check_primitive(strict, sums_in_f16).kind == "wrong-values"

    verdict = check_primitive(strict, replace(sums_in_f16, version="3.11.4"))
    assert verdict.status is Status.PASSED
    assert any("sums these products in f16" in note for note in verdict.notes)


# From oneDNN's regression tests: what Intel met on real GPUs, and how it shows in the releases that had it.
INTELS_FAULTS = {
    "--dir=BWD_D --stag=abcd --wtag=abcd --dtag=abcd mb1ic128ih3iw11oc512oh1ow11kh5kw1sh3sw1ph2pw0": {
        "creation-failed": [release.version for release in RELEASES]
    },
    "--pool --dir=FWD_I --dt=f16 --tag=aBcd16b mb1ic1008ih150oh75kh1sh2ph0": {
        "any": ["3.7.1", "3.7.3", "3.8.1"],  # the generator names a register that varies from run to run
        "creation-failed": ["3.9.1", "3.11.2", "3.11.4"],
    },
    "--dir=FWD_D --stag=abx --dtag=abx g64mb16ic64iw1oc64ow3kw2pw2dw1": {
        "uninitialized": ["3.7.1", "3.7.3", "3.8.1", "3.9.1", "3.11.2"]
    },
    "--stag=abcd --dtag=abcd mb1ic1ih22oc1oh11kh8sh2ph3": {"illegal-region": ["3.8.1", "3.9.1"]},
    "--dir=FWD_I --dt=s8 --stag=abcd --wtag=acdb --dtag=abcd --attr-zero-points=src:common:1 "
    "mb3ic3ih16oc3oh16kh1ph0": {"onednn-crash": ["3.9.1"]},
}


@pytest.mark.parametrize("version", [release.version for release in RELEASES])
def test_intels_faults_show_on_the_releases_that_had_them(version):
    if version != RELEASES[0].version and not (cache_folder() / "onednn" / version).exists():
        pytest.skip(f"oneDNN {version} is not in the cache, and only the newest release is fetched for tests")
    for text, kinds in INTELS_FAULTS.items():
        try:
            outcome = check_primitive(*record(text, which=version))
        except PrimitiveError as error:
            outcome = error
        expected = next((kind for kind, versions in kinds.items() if version in versions), "")
        expected = ANY if expected == "any" else expected
        assert (outcome.status, outcome.kind) == (Status.FAILED if expected else Status.PASSED, expected), (
            text
        )
