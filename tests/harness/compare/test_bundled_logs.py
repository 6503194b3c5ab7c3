"""Every bundled log is identical, as a whole and pass by pass."""

import pytest

from gpujit.compile import build_kernel
from harness.compare.per_pass import check_passes, find_unchecked_difference
from harness.compare.structure import compare_structure
from harness.logs.catalog import BUNDLED_REFERENCES, bundled_logs

LOGS = list(bundled_logs())


def test_no_bundled_file_is_left_out():
    assert len(LOGS) == len(list(BUNDLED_REFERENCES.glob("*.xz"))) > 100


@pytest.mark.parametrize("ref", LOGS, ids=lambda ref: ref.path.name.partition(".")[0])
def test_a_bundled_log_is_identical(ref):
    log, problem = ref.read(), ref.entry.problem
    assert log.stages

    assert compare_structure(build_kernel(problem, log.device, log.cfg), log) == ("identical", None)
    assert [check.matched for check in check_passes(log)] == [True] * len(log.stages)
    assert find_unchecked_difference(log, problem) is None
