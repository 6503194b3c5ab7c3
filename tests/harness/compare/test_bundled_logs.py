"""Every bundled log is identical, as a whole and pass by pass."""

import pytest

from gpujit.compile import build_kernel
from harness.compare.per_pass import check_passes, find_unchecked_difference
from harness.compare.structure import compare_structure
from harness.logs.catalog import BUNDLED_INDEX, BUNDLED_REFERENCES, bundled_logs, bundled_logs_of
from harness.logs.digest import problem_key

LOGS = list(bundled_logs())


def test_no_bundled_file_is_left_out():
    assert len(LOGS) == len(list(BUNDLED_REFERENCES.glob("*.xz"))) > 100


def test_the_index_lists_every_log_by_its_problem():
    lines = [f"{problem_key(ref.entry.problem)}\t{ref.path.name}" for ref in LOGS]

    assert BUNDLED_INDEX.read_text().splitlines() == lines
    assert all(ref in bundled_logs_of(ref.entry.problem) for ref in LOGS[::20])


@pytest.mark.parametrize("ref", LOGS, ids=lambda ref: ref.path.name.partition(".")[0])
def test_a_bundled_log_is_identical(ref):
    log, problem = ref.read(), ref.entry.problem
    assert log.stages

    assert compare_structure(build_kernel(problem, log.device, log.cfg), log) == ("identical", None)
    assert [check.matched for check in check_passes(log)] == [True] * len(log.stages)
    assert find_unchecked_difference(log, problem) is None
