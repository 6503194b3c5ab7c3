"""What users stored with release 617fe24, which wrote the files here, opens whole and still does its job."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.sweep.run_folder import load_run
from tests.support.cli import gpujit, results_in

HERE = Path(__file__).parent
COMMANDS = {"run": ["run", "--batch=shapes"], "diff": ["diff", "logs"], "replay": ["replay", "logs"]}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(HERE, tmp_path / "released")


@pytest.mark.parametrize("name", [*COMMANDS, "shard"])
def test_every_stored_field_is_kept(name):
    opened = {result.id: json.loads(result.to_json()) for result in load_run(HERE / name).results}

    for stored in results_in(HERE / name):
        assert stored | {"format": 2} == {field: opened[stored["id"]][field] for field in stored}


@pytest.mark.parametrize("name", COMMANDS)
def test_baselines_and_known_failures_accept_what_they_were_made_for(folder, name):
    if name == "replay":  # that release passed this log, which contradicts itself
        shutil.copy(folder / "logs/good.log.xz", folder / "logs/other-registers.log.xz")
    plain = gpujit(*COMMANDS[name], "--out", "now", cwd=folder)

    with_baseline = gpujit("report", "now", "--baseline", name, cwd=folder)
    with_known = gpujit("report", "now", "--known-failures", "known_failures.txt", cwd=folder)
    both_old = gpujit("report", name, "--known-failures", "known_failures.txt", cwd=folder)

    statuses = [done.returncode for done in (plain, with_baseline, with_known, both_old)]
    assert statuses == [1, 0, 0, 0], with_baseline.stdout + with_known.stdout


def test_an_old_baseline_does_not_accept_another_divergence(folder):
    shutil.copy(folder / "logs/bad-store.log.xz", folder / "logs/other-registers.log.xz")

    done = gpujit("diff", "logs", "--baseline", "diff", cwd=folder)

    assert (done.returncode, "1 new failure, 1 still failing" in done.stdout) == (1, True)


def test_an_old_shard_is_still_known_for_one(folder):
    assert "Shards not in this report: 2/2" in gpujit("report", "shard", cwd=folder).stdout


def test_resuming_an_old_run_keeps_it_and_checks_again(folder):
    gpujit("run", "--batch=shapes", "--out", "run", "--resume", cwd=folder)

    assert results_in(folder / "run/earlier-1") == results_in(HERE / "run")
    assert [result["format"] for result in results_in(folder / "run")] == [2] * 4


def test_an_old_run_can_be_triaged(folder):
    assert "failures:2 " in gpujit("triage", "diff", "--time-budget", "0.1", cwd=folder).stdout


def test_the_released_api_examples_run_unchanged():
    blocks = re.findall(r"^```python\n(.*?)^```", (HERE / "api.md").read_text(), re.DOTALL | re.MULTILINE)

    done = subprocess.run([sys.executable, "-c", "\n".join(blocks)], capture_output=True, text=True)

    assert (len(blocks), done.returncode) == (5, 0), done.stderr
