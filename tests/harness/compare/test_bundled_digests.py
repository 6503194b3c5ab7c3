"""The bundled digests are the default references, and our builders agree with them."""

import random

import pytest

from gpujit.compile import build_kernel
from harness.compare.digests import compare_digest
from harness.corpus import read_entries
from harness.logs.digest_refs import BUNDLED_DIGESTS
from harness.sweep.cases import DEFAULT_GPU, plan_run
from harness.sweep.check import check_case

RECORDED_GPUS = [path.stem for path in sorted(BUNDLED_DIGESTS.glob("*.digests"))]


@pytest.fixture(scope="module")
def nightly():
    return list(read_entries(["--batch=nightly"], print))


@pytest.mark.parametrize("gpu", RECORDED_GPUS)
def test_nightly_is_recorded_and_a_sample_is_identical(nightly, gpu):
    cases = plan_run(random.Random(gpu).sample(nightly, 100), [gpu])
    digested = [case for case in cases if case.digest]

    assert len(digested) > 70  # the rest have a log, or go to OpenCL C
    for case in digested[:3]:
        digest = case.digest.digest
        assert compare_digest(build_kernel(case.entry.problem, digest.device, digest.cfg), digest) == (
            "identical",
            None,
        )


def test_they_do_not_choose_the_gpus_and_can_be_left_out():
    entries = list(read_entries(["--batch=resnet50"], print))

    assert {(case.gpu, bool(case.digest)) for case in plan_run(entries)} == {(DEFAULT_GPU, True)}
    assert not any(case.digest for case in plan_run(entries, refs=None))
    assert not any(case.digest for case in plan_run(entries, cfg="s=x3.g2"))


def test_our_guess_at_the_allocator_does_not_overrule_a_digest():
    entries = read_entries(["--dir=BWD_D", "--dt=bf16", "ic128iw14oc256ow14kw3pw1"], print)
    [case] = plan_run(entries, ["xelpg"])

    result = check_case(case)

    assert (result.status, result.structure, result.tiling_from) == ("PASSED", "identical", "digest")
