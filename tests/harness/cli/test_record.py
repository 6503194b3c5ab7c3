"""`gpujit record`, with a stand-in for benchdnn that prints recorded logs."""

import sys

from harness.corpus import format_problem, parse_problem
from harness.logs.reader import parse_log
from tests.support.cli import gpujit, results_in
from tests.support.logs import CONV, POOL, annotated, stock, without, write

STAND_IN = f"""#!{sys.executable}
import os, pathlib, sys, time
assert "debuginfo=200" in os.environ["ONEDNN_VERBOSE"] and "--engine=gpu" in sys.argv
text = pathlib.Path(__file__).with_name(sys.argv[-1]).read_text()
if text == "crash":
    os.kill(os.getpid(), 9)
if text == "hang":
    time.sleep(600)
print(text)
"""


def record(folder, outputs, *options):
    """`outputs` has what the stand-in does for each problem."""
    write(folder, STAND_IN, "benchdnn").chmod(0o755)
    problems = [format_problem(parse_problem(args)) for args in outputs]
    for problem, output in zip(problems, outputs.values(), strict=True):
        write(folder, output, problem.split()[-1])
    write(folder, "\n".join(problem.replace(" ", " --reset ", 1) for problem in problems), "batch")
    return gpujit("record", "--benchdnn", "benchdnn", *options, "--batch=batch", cwd=folder)


def args_of(name):
    return parse_log(annotated(name)).args


def test_a_crash_or_hang_costs_one_problem_and_the_rest_become_references(tmp_path):
    outputs = {
        args_of(POOL): stock(POOL),
        "--pool --dir=FWD_I --tag=axb mb1ic16iw8kw2": "crash",
        "--pool --dir=FWD_I --tag=axb mb1ic16iw9kw2": "hang",
        args_of(CONV): stock(CONV),
    }

    done = record(tmp_path, outputs, "--timeout", "2")
    gpujit("run", "--refs", "refs", "--require-refs", "--out", "o", "--batch=batch", cwd=tmp_path)

    lines = done.stdout.splitlines()
    assert [line.split()[0] for line in lines[:4]] == ["0:RECORDED", "1:FAILED", "2:FAILED", "3:RECORDED"]
    assert (done.returncode, "signal 9" in lines[1], "within 2 s" in lines[2]) == (1, True, True)
    assert [(result["status"], result["structure"]) for result in results_in(tmp_path / "o")] == [
        ("PASSED", "identical"),
        ("FAILED", "unrecorded"),
        ("FAILED", "unrecorded"),
        ("PASSED", "identical"),
    ]


def test_a_release_build_records_nothing_and_retires_the_earlier_log(tmp_path):
    assert record(tmp_path, {args_of(POOL): stock(POOL)}).returncode == 0

    done = record(tmp_path, {args_of(POOL): without(r"\[", stock(POOL))})

    assert (done.returncode, "developer build" in done.stdout) == (1, True)
    assert not list((tmp_path / "refs").glob("*.log.xz"))
