import json
import re
import shlex
from pathlib import Path

import pytest

from tests.support.cli import gpujit, results_in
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
