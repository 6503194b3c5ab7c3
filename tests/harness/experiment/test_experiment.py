import csv

import pytest

from benchmarks.triage_faults import LOST_MULTIPLY
from gpujit.compile import build_kernel
from gpujit.passes.pipeline import AddPass, LeaveOut
from harness.compare.structure import compare_structure
from harness.corpus import parse_entry
from harness.experiment import Effect, try_edits
from harness.findings.catalog import load_findings
from harness.logs.catalog import BUNDLED_REFERENCES, find_logs
from harness.sweep.cases import plan_run
from tests.support.cli import gpujit

SHAPE = "--dt=f16 mb2ic32iw9oc16kw3pw1"
LOG = next(find_logs(sorted(BUNDLED_REFERENCES.glob("conv-fwd-*"))[:1]))


def case_of(text):
    return plan_run([parse_entry(text)], refs=None)[0]


def nothing(body, context):
    return body


def lose_multiply(body, context):
    return LOST_MULTIPLY(body)


def crash(body, context):
    raise KeyError("mine")


@pytest.mark.parametrize(
    ("edits", "effect", "blamed"),
    [
        ([LeaveOut("hoist_exprs")], Effect.HOLDS, ""),
        ([AddPass(nothing, "hoist_exprs")], Effect.UNCHANGED, ""),
        ([LeaveOut("inject_send")], Effect.NOT_APPLICABLE, ""),
        ([LeaveOut("inject_dp4a")], Effect.NOT_APPLICABLE, ""),
        ([AddPass(crash, "inject_send")], Effect.BREAKS, "crash"),
        (
            [LeaveOut("hoist_exprs"), AddPass(lose_multiply, "inject_send"), AddPass(nothing, "inject_send")],
            Effect.BREAKS,
            "lose_multiply",
        ),
    ],
)
def test_each_effect(edits, effect, blamed):
    outcome = try_edits(case_of(SHAPE), edits)

    assert (outcome.effect, outcome.blamed) == (effect, blamed), outcome.reason


def test_a_finding_neither_breaks_an_experiment_nor_hides_one_that_does():
    case = case_of(load_findings()[14].reproducers[0].command)

    assert (
        try_edits(case, [LeaveOut("optimize_alloc_let"), LeaveOut("optimize_alloc_let#2")]).effect
        is Effect.HOLDS
    )
    assert try_edits(case, [AddPass(lose_multiply, "inject_send")]).effect is Effect.BREAKS


def test_a_log_gives_the_tiling():
    (case,) = plan_run(None, refs=[LOG.path])
    outcome = try_edits(case, [AddPass(nothing, "inject_send")])

    assert outcome.tiling_from == "log"
    assert (
        parse_entry(outcome.command).cfg
        == build_kernel(case.entry.problem, LOG.read().device, LOG.read().cfg).cfg
    )


@pytest.mark.parametrize("label", ["inject_send", "verify_buffer_access"])
def test_an_added_pass_that_diverges_is_blamed_itself(label):
    log = LOG.read()
    kernel = build_kernel(LOG.entry.problem, log.device, log.cfg, [AddPass(lose_multiply, label)])

    structure, difference = compare_structure(kernel, log)

    assert (structure, difference.where) == ("diverged", "lose_multiply")


def test_the_command_runs_a_users_file(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from gpujit.ir.stmt import EMPTY\ndef wipe(body, context): return EMPTY\n"
    )
    options = "-j1", "--add", "mine.py:wipe", "--after", "optimize_barrier", "--csv", "out.csv"

    done = gpujit("experiment", *options, *SHAPE.split(), cwd=tmp_path)

    assert done.returncode == 1 and "breaks:1" in done.stdout
    (row,) = csv.DictReader((tmp_path / "out.csv").open())
    assert (row["effect"], row["blamed"]) == ("breaks", "wipe")


def test_a_slip_in_the_name_of_a_pass_is_an_error(tmp_path):
    done = gpujit("experiment", "-j1", "--without", "hoist", *SHAPE.split(), cwd=tmp_path)

    assert done.returncode == 2 and "hoist_exprs" in done.stderr
