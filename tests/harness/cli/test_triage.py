import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.cli import gpujit, results_in
from tests.support.onednn import real_library
from tests.support.results import result

MANUAL = Path(__file__).parents[3] / "docs" / "triage.md"
NONZERO_PADDING = "--gpu xe3 --pool --dir=FWD_I --tag=ABx32a32b --attr-post-ops=logistic mb2ic16iw2ow2kw1pw0"


def test_the_manual_shows_real_output(tmp_path):
    """Each line that it quotes is printed; `…` stands for any text."""
    sessions = re.findall(r"```console\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    steps = "".join(sessions).replace("\\\n", "").split("$ gpujit ")[1:]
    assert len(steps) >= 3
    for command, *quoted in map(str.splitlines, steps):
        name, *args = shlex.split(command)
        done = gpujit(name, "-j1", *args, cwd=tmp_path)
        assert done.returncode == 1
        for line in quoted:
            assert re.search(f"(?m)^{'.*'.join(map(re.escape, line.split('…')))}$", done.stdout), done.stdout

    document = json.loads((tmp_path / "night" / "triage.json").read_text())
    assert document["format"] == 1
    assert [len(group["cases"]) for group in document["groups"]] == [2, 1]
    assert "## Group 2: 1 case" in (tmp_path / "night" / "triage.md").read_text()

    kept = [group["batch_line"] for group in document["groups"]]
    (tmp_path / "kept").write_text("\n".join(kept))
    gpujit("run", "-j1", "--out", "again", "--batch=kept", cwd=tmp_path)
    assert [each["finding"] for each in results_in(tmp_path / "again")] == [4, 1]


def test_a_reproducer_can_be_one_pasted_word(tmp_path):
    done = gpujit("triage", f"gpujit run --cfg 'cuts=0' {NONZERO_PADDING}  # a note", cwd=tmp_path)

    assert done.returncode == 1
    assert "first wrong stage: 0 inject_external_var_let" in done.stdout.split("\n")
    assert not list(tmp_path.iterdir())


def test_failures_that_cannot_be_examined_are_still_counted(tmp_path):
    problem = "--pool --dir=FWD_I --tag=axb mb1ic16iw4ow3kw2pw0"
    results = [
        result(0, "UNIMPLEMENTED", kind="a thing", reason="\x1b[2J"),
        result(1, "FAILED", kind="crash", problem=problem, log="gone.log"),
        result(2),
    ]
    (tmp_path / "results.jsonl").write_text("".join(f"{each.to_json()}\n" for each in results))

    done = gpujit("triage", "-j1", ".", cwd=tmp_path)

    assert (done.returncode, done.stdout.split("\n")[-2]) == (1, "failures:2 groups:2")
    assert "pool crash, but passes" in done.stdout and "\x1b" not in done.stdout
    assert "gone.log" in done.stderr


@pytest.mark.parametrize(("case", "cause"), [("no/such.log", "no such file"), ("mb2ic16kx3", "kx")])
def test_a_bad_case_is_refused(tmp_path, case, cause):
    done = gpujit("triage", case, cwd=tmp_path)

    assert done.returncode == 2 and cause in done.stderr


def test_a_file_that_no_triage_wrote_is_kept(tmp_path):
    (tmp_path / "triage.md").write_text("my notes")

    done = gpujit("triage", "--out", ".", *NONZERO_PADDING.split(), cwd=tmp_path)

    assert done.returncode == 2 and "triage.md" in done.stderr
    assert (tmp_path / "triage.md").read_text() == "my notes" and not (tmp_path / "triage.json").exists()


def test_a_printed_rule_names_the_cause_on_another_shape(tmp_path):
    def with_fault(*args):
        command = [sys.executable, "-m", "benchmarks.triage_faults", "post_ops", *args, "-j1"]
        env = {**os.environ, "PYTHONPATH": str(MANUAL.parents[1])}
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    with_fault("triage", "--out", "first", "--attr-post-ops=relu", "mb1ic4iw2oc4kw1")
    (group,) = json.loads((tmp_path / "first" / "triage.json").read_text())["groups"]
    (tmp_path / "mine.toml").write_text(group["rule"])
    options = "--findings", "mine.toml", "--accept-findings", "--out", "second"
    done = with_fault("run", *options, "--dt=f16", "--attr-post-ops=tanh", "mb2ic16ih5oc8kh3")

    (again,) = results_in(tmp_path / "second")
    assert (done.returncode, again["finding"]) == (0, 1000)
    assert "--findings" in again["command"]


def test_an_issue_has_a_line_that_fails_in_the_library_itself(tmp_path):
    real_library("3.13")
    case = "--seed 3 --gpu xe2 --dir=FWD_I --dt=f16 --attr-post-ops=linear:2+prelu:per_dim_0 mb4ic8iw3oc8kw1"

    done = gpujit("triage", "-j1", "--issue", "--onednn", "3.13", *case.split(), cwd=tmp_path)

    assert done.returncode == 1
    for words in (
        "by simulation",
        "| Expected | Got |",
        "jit/ir/post_ops.hpp",
        "| **fails** (wrong-values) |",
    ):
        assert words in done.stdout
    (benchdnn,) = re.findall(r"(?m)^\./benchdnn .*", done.stdout)
    assert "f16" not in benchdnn and "linear" not in benchdnn
    (line,) = re.findall(r"(?m)^gpujit (run .*--seed 3.*)", done.stdout)
    gpujit(*shlex.split(line), "--out", "again", cwd=tmp_path)
    assert [(each["onednn_status"], each["finding"]) for each in results_in(tmp_path / "again")] == [
        ("FAILED", 15)
    ]
