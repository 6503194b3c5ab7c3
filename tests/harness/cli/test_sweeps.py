import lzma
import os
import resource
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness.logs.catalog import BUNDLED_REFERENCES
from harness.logs.reader import read_log
from tests.support.cli import COMMAND, gpujit, results_in

POOL_LOG = BUNDLED_REFERENCES / "pool-0165.log.xz"
CONV_LOG = BUNDLED_REFERENCES / "conv-fwd-0097.log.xz"
POOL = ["--pool", "--dir=FWD_I", "--tag=axb"]
SMALL = [*POOL, *(f"mb1ic16iw{width}kw2" for width in range(4, 10))]


def verdicts(folder):
    return [(result["status"], result["structure"]) for result in results_in(folder)]


def test_with_no_arguments_the_smoke_corpus_gets_both_verdicts(tmp_path):
    done = gpujit("run", cwd=tmp_path)

    [folder] = (tmp_path / "reports").iterdir()
    assert done.returncode == 0
    assert set(verdicts(folder)) == {("PASSED", "identical")}
    assert {result["family"].split()[0] for result in results_in(folder)} == {"pool", "conv"}
    assert done.stdout.splitlines()[-1].startswith("tests:24 passed:24 ")
    assert "Reference: " in (folder / "report.md").read_text()


def test_a_reproducer_checks_the_same_kernel(tmp_path):
    gpujit("run", "--gpu", "xehpg", "--out", "a", "--dt=f16", 'mb2ic16ih7oc16kh3n"it\'s;$x"', cwd=tmp_path)
    [first] = results_in(tmp_path / "a")

    gpujit(*shlex.split(first["command"])[1:], "--out", "b", cwd=tmp_path)

    [again] = results_in(tmp_path / "b")
    assert "--cfg" in first["command"]
    assert (first["status"], first["structure"]) == ("PASSED", "unrecorded")
    assert (again["command"], again["kernel_digest"]) == (first["command"], first["kernel_digest"])


def test_a_log_is_no_reference_for_another_tiling(tmp_path):
    args = read_log(POOL_LOG).args.split()

    gpujit("run", "--refs", POOL_LOG, "--out", "same", *args, cwd=tmp_path)
    other = gpujit(
        "run", "--refs", POOL_LOG, "--cfg", "cuts=1", "--require-refs", "--out", "other", *args, cwd=tmp_path
    )

    assert verdicts(tmp_path / "same") == [("PASSED", "identical")]
    assert (other.returncode, verdicts(tmp_path / "other")) == (1, [("FAILED", "unrecorded")])


def test_tilings_makes_a_case_of_each(tmp_path):
    gpujit("run", "--tilings", "3", "--out", "o", "mb8ic32ih7oc32kh3", cwd=tmp_path)

    assert len({result["kernel_digest"] for result in results_in(tmp_path / "o")}) == 3


def test_diff_names_the_first_stage_that_differs(tmp_path):
    before, _, after = lzma.decompress(POOL_LOG.read_bytes()).decode().partition("=== After inject_send")
    (tmp_path / "bad.log").write_text(f"{before}=== After inject_send{after.replace(' >= 0', ' >= 1')}")

    done = gpujit("diff", "bad.log", POOL_LOG, "--out", "o", cwd=tmp_path)
    gpujit("diff", "--per-pass", "bad.log", "--out", "p", cwd=tmp_path)

    assert (done.returncode, verdicts(tmp_path / "o")) == (
        1,
        [("FAILED", "diverged"), ("PASSED", "identical")],
    )
    assert results_in(tmp_path / "o")[0]["first_divergence"] == "inject_send"
    assert f"gpujit diff {tmp_path}/bad.log" in done.stdout
    assert (
        next(name for name, matched in results_in(tmp_path / "p")[0]["passes"] if not matched)
        == "inject_send"
    )


@pytest.mark.parametrize("stage", [[], ["--stage", "all"], ["--stage", "simplify_pass#2"]], ids=str)
def test_replay_gives_no_structure(tmp_path, stage):
    done = gpujit("replay", *stage, POOL_LOG, CONV_LOG, "--out", "o", cwd=tmp_path)

    assert (done.returncode, verdicts(tmp_path / "o")) == (0, [("PASSED", None)] * 2)


def test_ir_prints_onednns_text_and_nothing_else(tmp_path):
    log = read_log(CONV_LOG)
    args = ["ir", "--gpu", log.gpu, "--cfg", log.cfg, "--annotate", *log.args.split()]

    assert gpujit(*args, cwd=tmp_path).stdout == f"{log.body}\n"
    assert gpujit(*args, "--after", "3", cwd=tmp_path).stdout == f"{log.stages[3].text}\n"
    assert gpujit(*args, "--after", "nothing", cwd=tmp_path).returncode == 2


def test_listing_checks_nothing_and_writes_nothing(tmp_path):
    done = gpujit("run", "--mode=L", "--conv", "--dt=f32,f16", "ic4ih5oc4kh1", cwd=tmp_path)

    assert done.stdout.splitlines()[1].startswith(
        "1:LISTED (0 ms) __REPRO: --mode=L --conv --dt=f16:f16:f16 "
    )
    assert (done.returncode, list(tmp_path.iterdir())) == (0, [])


def test_a_run_that_checks_nothing_fails(tmp_path):
    done = gpujit("run", "--pool", "--dir=BWD_D", "ic16iw8kw2", cwd=tmp_path)

    assert (done.returncode, "skipped:1" in done.stdout) == (1, True)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["run", "--batch=shapes"], "shapes:2:"),
        (["run", "--batch=absent"], "no batch file 'absent'"),
        (["run", "--dt=f33", "ic4iw5oc4kw1"], "f33"),
        (["run", "--gpu", "xe9"], "unknown GPU 'xe9'"),
        (["run", "--cfg=f32", "ic4iw5oc4kw1"], "--dt"),
        (["run", "--cfg", "l=what?", "ic4iw5oc4kw1"], "what?"),
        (["run", "--cfg", "i=zz3", "ic4iw5oc4kw1"], "unknown dimension 'zz'"),
        (["run", "--cfg", "cut=1", *SMALL], "unknown key"),
        (["run", "shapes"], "write --batch=FILE"),
        (["run", "--shard", "3/2"], "I/N"),
        (["run", "--resume"], "--out"),
        (["run", "--libdnnl", "shapes"], "shapes"),
        (["diff", "absent.log"], "absent.log"),
        (["replay", "--stage", "nothing", POOL_LOG], "nothing"),
        (["report", "."], "not a run folder"),
    ],
    ids=lambda value: " ".join(map(str, value[:3])) if isinstance(value, list) else "",
)
def test_bad_input_exits_2_with_the_cause(tmp_path, args, message):
    (tmp_path / "shapes").write_text("ic4iw5oc4kw1\nic4iw5oc4kx1\n")

    done = gpujit(*args, cwd=tmp_path)

    assert (done.returncode, message in done.stderr) == (2, True), done.stderr


def test_shards_merge_into_the_whole_run(tmp_path):
    for name, shard in (("a", "1/2"), ("b", "2/2")):
        gpujit("run", "--shard", shard, "--out", name, *SMALL, cwd=tmp_path)

    done = gpujit("report", "a", "b", "a", "--baseline", "b", "--out", "merged", cwd=tmp_path)

    assert done.stdout.splitlines()[-1].startswith("tests:6 passed:6 ")
    assert [result["index"] for result in results_in(tmp_path / "merged")] == list(range(6))


def start_long_run(folder):
    args = ["run", "-j1", "--out", "o", *POOL, *(f"mb1ic16iw{width}kw2" for width in range(4, 124))]
    process = subprocess.Popen([*COMMAND, *args], cwd=folder, stdout=subprocess.PIPE, text=True)
    path = folder / "o" / "results.jsonl"
    while process.poll() is None and not (path.exists() and path.stat().st_size):
        time.sleep(0.005)
    return args, process


def test_resuming_after_a_kill_loses_nothing_and_repeats_nothing(tmp_path):
    args, process = start_long_run(tmp_path)
    process.kill()
    process.communicate()
    finished = results_in(tmp_path / "o")
    assert "Unfinished" in gpujit("report", "o", cwd=tmp_path).stdout

    done = gpujit(*args, "--resume", cwd=tmp_path)

    results = results_in(tmp_path / "o")
    assert (done.returncode, [result["index"] for result in results]) == (0, list(range(120)))
    assert all(result in results for result in finished)
    assert gpujit("run", "--out", "o", "--resume", *POOL, "ic32iw9kw3", cwd=tmp_path).returncode == 2


def test_killing_a_worker_costs_at_most_its_case(tmp_path):
    _, process = start_long_run(tmp_path)
    worker = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()[0]

    os.kill(int(worker), signal.SIGKILL)

    process.communicate()
    results = results_in(tmp_path / "o")
    failed = [result for result in results if result["status"] != "PASSED"]
    assert (len(results), len(failed) <= 1) == (120, True)
    assert all("the worker died: signal 9" in result["reason"] for result in failed)


def test_the_reproducer_of_a_case_that_hung_keeps_its_seed(tmp_path):
    gpujit("run", "--seed", "7", "--timeout", "0.000001", "--out", "o", "mb32ic64ih56oc64kh3", cwd=tmp_path)

    [result] = results_in(tmp_path / "o")
    assert (result["kind"], "--seed 7" in result["command"]) == ("hang", True)


def test_a_full_disk_is_reported_and_the_run_can_go_on(tmp_path):
    gpujit("run", "--out", "warm", *SMALL[:4], cwd=tmp_path)  # the simulator's cache must not hit the limit

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2500, 2500))

    full = gpujit("run", "--out", "o", *SMALL, cwd=tmp_path, preexec_fn=limit_file_size)
    resumed = gpujit("run", "--out", "o", "--resume", *SMALL, cwd=tmp_path)

    assert (full.returncode, "cannot write o/results.jsonl" in full.stderr) == (1, True)
    assert (resumed.returncode, len(results_in(tmp_path / "o"))) == (0, 6)


def test_a_time_budget_says_what_is_left(tmp_path):
    done = gpujit("run", "--time-budget", "0.000001", *SMALL, cwd=tmp_path)

    assert (done.returncode, "Unfinished: 6 case(s)" in done.stdout) == (1, True)


def test_generated_problems_are_seeded_and_list(tmp_path):
    first, again, other = (
        gpujit("generate", "--seed", n, "--count", 9, cwd=tmp_path).stdout for n in (1, 1, 2)
    )
    (tmp_path / "new").write_text(first)

    assert first == again != other
    assert gpujit("run", "--mode=L", "--batch=new", cwd=tmp_path).stdout.count(":LISTED") == 9


def test_a_fault_in_the_simulator_is_a_result_like_any_other(tmp_path):
    args = "--gpu xe3 --pool --dir=FWD_I --tag=ABx32a32b --attr-post-ops=logistic mb1ic1iw1kw1"

    done = gpujit("run", "--out", "a", *args.split(), cwd=tmp_path)

    [result] = results_in(tmp_path / "a")
    assert (done.returncode, result["status"], result["kind"]) == (1, "FAILED", "nonzero-padding")


def test_the_problems_of_the_logs_can_be_listed(tmp_path):
    done = gpujit("run", "--refs", POOL_LOG, "--refs", CONV_LOG, "--mode=L", cwd=tmp_path)

    assert done.returncode == 0
    assert [line.split()[5] for line in done.stdout.splitlines()[:-1]] == ["--pool", "--conv"]


def test_an_unreadable_log_fails_a_run_whose_problems_are_those_of_the_logs(tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/good.log.xz").write_bytes(POOL_LOG.read_bytes())
    (tmp_path / "logs/lost.log").write_text("Segmentation fault\n")

    done = gpujit("run", "--refs", "logs", "--out", "a", cwd=tmp_path)

    assert done.returncode == 1
    assert verdicts(tmp_path / "a") == [("PASSED", "identical"), ("FAILED", "unrecorded")]


def test_a_triage_moves_aside_with_the_results_that_it_explains(tmp_path):
    gpujit("run", "--out", "a", *SMALL[:4], cwd=tmp_path)
    gpujit("triage", "a", cwd=tmp_path)

    gpujit("run", "--out", "a", *SMALL[:4], cwd=tmp_path)

    assert sorted(path.parent.name for path in (tmp_path / "a").rglob("triage.*")) == ["earlier-1"] * 2


def test_triage_does_not_wait_for_a_log_that_came_from_standard_input(tmp_path):
    log = lzma.decompress(POOL_LOG.read_bytes()).decode().replace("u64(dst)", "(u64(dst) + 64)")
    gpujit("replay", "-", "--out", "a", cwd=tmp_path, input=log)
    silent, held_open = os.pipe()

    done = gpujit("triage", "a", cwd=tmp_path, stdin=silent, timeout=120)

    os.close(silent)
    os.close(held_open)
    assert "from a stream" in done.stderr


def test_every_gpu_option_counts(tmp_path):
    gpujit("run", "--gpu", "xe3", "--gpu", "xelp,xe3", "--out", "a", *SMALL[:4], cwd=tmp_path)

    assert [result["gpu"] for result in results_in(tmp_path / "a")] == ["xe3", "xelp"]
