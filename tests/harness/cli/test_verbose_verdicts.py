"""What an application's verbose log says of a run bears on the verdict, and on the reproducer's."""

import shlex
from pathlib import Path

import pytest

from harness.corpus import read_entries
from harness.sweep.cases import plan_run
from harness.sweep.check import check_case

LOGS = Path(__file__).with_name("verbose")


def checked(args, gpus=()):
    [case] = plan_run(read_entries(args, warn=lambda _: None), gpus)
    return check_case(case)


@pytest.mark.parametrize(
    ("name", "gpu", "status"),
    [
        ("creation-error", "xe2", "FAILED"),
        ("names-its-gpu", "xehpc", "PASSED"),
        ("opencl-ran-it", "xelp", "SKIPPED"),
    ],
)
def test_the_log_and_its_reproducer_agree(name, gpu, status):
    result = checked([f"--batch={LOGS / name}.log"])

    again = checked(shlex.split(result.command))

    assert (result.gpu, result.status) == (again.gpu, again.status) == (gpu, status)


def test_on_another_gpu_the_problem_is_checked_whatever_ran_on_the_logs():
    assert checked([f"--batch={LOGS}/opencl-ran-it.log"], ["xe2"]).our_status == "FAILED"
