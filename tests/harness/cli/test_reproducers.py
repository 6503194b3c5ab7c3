"""A line that gpujit prints works wherever a user may paste it."""

import lzma
import shlex

import pytest

from harness.logs.catalog import BUNDLED_REFERENCES
from harness.logs.kernel_log import KernelLog
from tests.support.cli import gpujit, results_in

LOG = "my logs/it's #1.log"
PROBLEM = ["--pool", "--dir=FWD_I", "--tag=axb", "mb1ic16iw8kw2"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds a log whose final kernel has lost its stores, and the run that fails on it."""
    folder = tmp_path_factory.mktemp("pasted")
    text = lzma.decompress((BUNDLED_REFERENCES / "pool-0165.log.xz").read_bytes()).decode()
    head, _, body = text.rpartition("kernel {")
    (folder / LOG).parent.mkdir()
    (folder / LOG).write_text(f"{head}kernel {{{body.replace('u64(dst)', '(u64(dst) + 64)')}")
    gpujit("run", "--refs", LOG, "--out", "first", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def failure(folder):
    [result] = results_in(folder / "first")
    assert result["structure"] == "diverged"
    return result


@pytest.mark.parametrize(("field", "is_with_log"), [("command", True), ("repro", False)])
def test_in_a_batch_file(folder, failure, field, is_with_log):
    (folder / "batch").write_text(f"{failure[field]}  # kept\n")

    gpujit("run", "--no-refs", "--out", field, "--batch=batch", cwd=folder)

    [again] = results_in(folder / field)
    assert (again["repro"], again["kernel_digest"]) == (failure["repro"], failure["kernel_digest"])
    assert again["structure"] == ("diverged" if is_with_log else "unrecorded")


def test_after_gpujit_ir(folder, failure):
    expected = gpujit("ir", *shlex.split(failure["repro"]), "--after", "kernel", cwd=folder).stdout

    assert expected.startswith("kernel {")
    for args in ([failure["command"]], [failure["repro"]], shlex.split(failure["command"])):
        assert gpujit("ir", *args, cwd=folder).stdout == expected


@pytest.mark.parametrize("command", [["run", "--seed", "2", "--refs"], ["diff"], ["replay"]])
def test_in_a_file_of_known_failures(folder, command):
    assert gpujit(*command, LOG, "--out", command[0], cwd=folder).returncode == 1
    [result] = results_in(folder / command[0])
    (folder / "known").write_text(f"{result['command']}  # a moved store\n")

    done = gpujit("report", command[0], "--known-failures", "known", "--out", "merged", cwd=folder)

    assert done.returncode == 0
    assert "a moved store" in done.stdout


def test_a_reproducer_has_the_options_that_decide_the_verdict(tmp_path):
    gpujit("run", "--seed", "7", "--require-refs", "--out", "a", *PROBLEM, cwd=tmp_path)
    [first] = results_in(tmp_path / "a")

    gpujit(*shlex.split(first["command"])[1:], "--out", "b", cwd=tmp_path)

    [again] = results_in(tmp_path / "b")
    assert "--seed 7" in first["command"]
    assert (again["command"], again["status"]) == (first["command"], "FAILED")


def test_an_override_that_repeats_the_tiling_is_said_once():
    log = KernelLog("", tiling="l=kw3 i=oc16", override="i=oc32 l=kw3 i=oc16 P=")

    assert log.cfg == "i=oc32 l=kw3 i=oc16 P="
