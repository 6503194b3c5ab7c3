"""A developer build owes each case a structure verdict."""

from dataclasses import replace

from harness.corpus import read_entries
from harness.sweep.cases import plan_run
from harness.sweep.check import check_case
from tests.support.onednn import real_library


def test_a_developer_build_that_logs_no_kernel_fails():
    """A release prints no IR, so it stands for a build whose log we can no longer read."""
    library = replace(real_library(), is_developer_build=True)
    [case] = plan_run(read_entries(["mb1ic8ih5oc8kh3"], print), ["xe2"], libraries=[library])

    result = check_case(case)

    assert (result.status, result.onednn_status) == ("FAILED", "PASSED")
