"""Ways in which a run could be green over wrong or unchecked work."""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree.ElementTree import parse

import pytest

from harness.logs.catalog import BUNDLED_REFERENCES
from tests.support.cli import COMMAND, gpujit, results_in

ROOT = Path(__file__).parents[3]
GOOD, BAD_STORE, OTHER_REGISTERS = (
    ROOT / "tests/released/logs" / f"{name}.log.xz" for name in ("good", "bad-store", "other-registers")
)
ONE_THREAD_WRONG = Path(__file__).with_name("one-thread-wrong.log.xz")
POOL_LOG = BUNDLED_REFERENCES / "pool-0165.log.xz"
POOL = ["--pool", "--dir=FWD_I", "--tag=axb"]
SMALL = [*POOL, "mb1ic16iw4kw2", "mb1ic16iw5kw2"]


def place(log, folder, name="k.log.xz"):
    folder.mkdir(exist_ok=True)
    shutil.copyfile(log, folder / name)


def is_red_in_every_report(folder):
    suite = parse(folder / "junit.xml").find("testsuite")
    in_junit = int(suite.get("failures")) + int(suite.get("errors")) > 0
    in_markdown = "**Red:**" in (folder / "report.md").read_text()
    return in_junit and in_markdown and "the run is red" in (folder / "report.html").read_text()


def test_a_pass_does_not_stand_for_another_log_of_the_same_name(tmp_path):
    place(GOOD, tmp_path / "a")
    place(BAD_STORE, tmp_path / "b")
    gpujit("replay", "--out", "A", "a", cwd=tmp_path)
    gpujit("replay", "--out", "B", "b", cwd=tmp_path)
    manifest = (tmp_path / "A/run.json").read_text()

    refused = [
        gpujit("replay", "--out", "A", "--resume", *more, cwd=tmp_path) for more in (["b"], ["--seed=1", "a"])
    ]
    place(BAD_STORE, tmp_path / "a")
    refused.append(gpujit("replay", "--out", "A", "--resume", "a", cwd=tmp_path))
    merged = gpujit("report", "B", "A", cwd=tmp_path)

    assert [done.returncode for done in refused] == [2, 2, 2]
    assert (tmp_path / "A/run.json").read_text() == manifest
    assert (merged.returncode, "tests:2 passed:1 " in merged.stdout) == (1, True)


def test_resuming_with_more_time_checks_a_hang_again(tmp_path):
    hung = gpujit("run", "--out", "o", "--timeout", "0.000001", *POOL, "mb8ic256ih56kh3", cwd=tmp_path)

    resumed = gpujit("run", "--out", "o", "--resume", *POOL, "mb8ic256ih56kh3", cwd=tmp_path)

    assert (hung.returncode, resumed.returncode, len(results_in(tmp_path / "o"))) == (1, 0, 1)


def test_a_shard_is_green_and_a_report_of_it_alone_stays_red(tmp_path):
    shard = gpujit("run", "--shard", "2/2", "--out", "two", *SMALL, cwd=tmp_path)
    gpujit("run", "--shard", "1/2", "--out", "one", *SMALL, cwd=tmp_path)

    merges = (["two", "--out", "m"], ["m", "--out", "again"], ["again", "one"])

    assert [shard.returncode, *(gpujit("report", *args, cwd=tmp_path).returncode for args in merges)] == [
        0,
        1,
        1,
        0,
    ]
    assert is_red_in_every_report(tmp_path / "again")


def start_long_run(folder, *options):
    args = ["run", "-j1", "--out", "o", *options, *POOL, *(f"mb1ic16iw{width}kw2" for width in range(4, 500))]
    process = subprocess.Popen(
        [*COMMAND, *args], cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    path = folder / "o/results.jsonl"
    while process.poll() is None and not (path.exists() and path.stat().st_size):
        time.sleep(0.005)
    return process


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=lambda ending: ending.name)
def test_a_killed_run_is_red_even_if_it_had_a_budget(tmp_path, ending):
    process = start_long_run(tmp_path, "--time-budget", "1h")
    process.send_signal(ending)
    process.wait()

    merged = gpujit("report", "o", "--out", "m", cwd=tmp_path)

    assert parse(tmp_path / "o/junit.xml").findall(".//error")
    assert (merged.returncode, is_red_in_every_report(tmp_path / "m")) == (1, True)
    assert "mb1ic16iw4ow3kw2" in (tmp_path / "m/junit.xml").read_text()
    assert gpujit("report", "m", cwd=tmp_path).returncode == 1


def test_a_second_run_into_a_busy_folder_is_refused(tmp_path):
    process = start_long_run(tmp_path)
    process.send_signal(signal.SIGSTOP)

    second = gpujit("run", "--out", "o", *SMALL, cwd=tmp_path)

    process.kill()
    process.wait()
    assert (second.returncode, "another run is writing" in second.stderr) == (2, True)


def test_a_closed_pipe_loses_neither_reports_nor_the_exit_status(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)

    statuses = [
        subprocess.run(
            [*COMMAND, "diff", "--out", name, log], cwd=tmp_path, stdout=writing, stderr=writing
        ).returncode
        for name, log in (("good", GOOD), ("bad", BAD_STORE))
    ]

    os.close(writing)
    assert (statuses, is_red_in_every_report(tmp_path / "bad")) == ([0, 1], True)


@pytest.mark.parametrize(("first", "then"), [(OTHER_REGISTERS, BAD_STORE), (BAD_STORE, OTHER_REGISTERS)])
def test_a_baseline_accepts_one_divergence(tmp_path, first, then):
    place(first, tmp_path / "logs")
    gpujit("diff", "logs", "--out", "base", cwd=tmp_path)
    same = gpujit("diff", "logs", "--baseline", "base", cwd=tmp_path)
    place(then, tmp_path / "logs")

    other = gpujit("diff", "logs", "--baseline", "base", cwd=tmp_path)

    assert (same.returncode, other.returncode) == (0, 1)


def test_a_hang_in_the_baseline_does_not_accept_a_divergence(tmp_path):
    gpujit("diff", BAD_STORE, "--timeout", "0.000001", "--out", "base", cwd=tmp_path)

    assert gpujit("diff", BAD_STORE, "--baseline", "base", cwd=tmp_path).returncode == 1


def test_a_known_wrong_result_excuses_neither_a_divergence_nor_a_hang(tmp_path):
    gpujit("replay", BAD_STORE, "--out", "o", cwd=tmp_path)
    [result] = results_in(tmp_path / "o")
    (tmp_path / "known").write_text(f"{result['problem']}  # an old rounding fault\n")
    commands = (["replay"], ["diff"], ["replay", "--timeout", "0.000001"])

    runs = [gpujit(*command, "--known-failures", "known", BAD_STORE, cwd=tmp_path) for command in commands]

    assert [done.returncode for done in runs] == [0, 1, 1]


def test_run_simulates_onednns_kernel_when_it_is_not_ours(tmp_path):
    done = gpujit("run", "--refs", ONE_THREAD_WRONG, "--out", "o", cwd=tmp_path)

    [result] = results_in(tmp_path / "o")
    assert (done.returncode, result["status"]) == (1, "FAILED")
    assert (result["our_status"], result["onednn_status"]) == ("PASSED", "FAILED")


def test_a_run_that_proves_nothing_is_red(tmp_path):
    done = gpujit("run", "--out", "o", "--attr-post-ops=linear:0:0", "mb1ic8ih5oc8kh3", cwd=tmp_path)

    assert (done.returncode, is_red_in_every_report(tmp_path / "o")) == (1, True)


def test_kernels_that_vanish_from_the_logs_are_red(tmp_path):
    place(GOOD, tmp_path / "old")
    place(POOL_LOG, tmp_path / "old", "pool.log.xz")
    place(GOOD, tmp_path / "new")
    gpujit("diff", "old", "--out", "base", cwd=tmp_path)

    against = gpujit("diff", "new", "--against", "old", "--out", "a", cwd=tmp_path)
    with_baseline = gpujit("diff", "new", "--baseline", "base", "--out", "b", cwd=tmp_path)
    next_night = gpujit("diff", "new", "--baseline", "b", cwd=tmp_path)

    assert [done.returncode for done in (against, with_baseline, next_night)] == [1, 1, 1]
    assert is_red_in_every_report(tmp_path / "b")
    [vanished] = [result for result in results_in(tmp_path / "a") if result["status"] == "FAILED"]
    assert gpujit(*shlex.split(vanished["command"])[1:], cwd=tmp_path / "a").returncode == 1


def test_a_reproducer_gives_its_verdict_from_any_folder(tmp_path):
    place(BAD_STORE, tmp_path / "logs")
    gpujit("replay", "logs", "--out", "o", cwd=tmp_path)
    [result] = results_in(tmp_path / "o")

    again = gpujit(*shlex.split(result["command"])[1:], cwd=tmp_path / "o")

    assert (again.returncode, "failed:1" in again.stdout) == (1, True)


def test_the_report_says_when_our_tiler_chose(tmp_path):
    ours = gpujit("run", "--out", "a", "mb2ic16iw7oc16kw3", cwd=tmp_path)
    [result] = results_in(tmp_path / "a")

    given = gpujit(*shlex.split(result["command"])[1:], "--out", "b", cwd=tmp_path)

    assert ["oneDNN may build another kernel" in done.stdout for done in (ours, given)] == [True, False]
    assert [results_in(tmp_path / name)[0]["tiling_from"] for name in "ab"] == ["ours", "cfg"]


class Nights:
    def __init__(self, folder):
        self.folder, self.night = folder, 0
        place(GOOD, folder / "logs")
        gpujit("diff", "logs", "--out", "seen", cwd=folder)
        [result] = results_in(folder / "seen")
        (folder / "corpus").write_text(
            f"gpujit run --gpu {result['gpu']} {result['problem']}\n{' '.join(SMALL[:4])}\n"
        )

    def next(self, new=SMALL[:4], shards=("",)):
        self.night += 1
        (tonight := self.folder / "runs" / str(self.night)).mkdir(parents=True)
        (tonight / "new.batch").write_text(" ".join(new))
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = {**os.environ, "PATH": path, "NIGHT": str(self.night), "CORPUS": "corpus"}
        command = [ROOT / "examples/nightly.sh", "runs", "--refs", "logs"]
        runs = [
            subprocess.run(command, cwd=self.folder, env=env | {"SHARD": shard}, capture_output=True)
            for shard in shards
        ]
        return runs[-1].returncode


def test_a_nightly_regression_stays_red_until_it_is_accepted(tmp_path):
    nights = Nights(tmp_path)
    statuses = [nights.next()]
    place(OTHER_REGISTERS, tmp_path / "logs")
    statuses += [nights.next(), nights.next()]

    gpujit("accept", "runs/last/corpus", cwd=tmp_path)

    assert [*statuses, nights.next()] == [0, 1, 1, 0]


def test_a_new_problem_that_failed_is_tried_again_the_next_night(tmp_path):
    nights = Nights(tmp_path)

    assert [nights.next(["gpujit run --gpu xe2 --conv --buffer-prefix=x ic8iw5oc8kw1"]), nights.next()] == [
        1,
        1,
    ]


def test_the_nightly_recipe_needs_every_shard(tmp_path):
    nights = Nights(tmp_path)

    assert [nights.next(shards=["1/2", "2/2", "merge"]), nights.next(shards=["2/2", "merge"])] == [0, 1]
