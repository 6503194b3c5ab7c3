"""Logs of another oneDNN release: against our kernels, and against the logs of an older build."""

import re

import pytest

from harness.logs.catalog import find_logs
from harness.sweep.cases import Mode, cases_against
from harness.sweep.check import check_case
from tests.support.cli import gpujit
from tests.support.logs import (
    AVERAGE_POOL,
    CONV,
    DEPTHWISE,
    POOL,
    annotated,
    at_level_160,
    in_final_kernel,
    results,
    stock,
    write,
)

STAGE = r"\[TRACE\]\[\S+\]\n\[TRACE\]  === After {}\n(?:\[TRACE\] .*\n)+"
PIPELINES = {
    "renamed": lambda text: text.replace("After inject_send", "After lower_send"),
    "missing": lambda text: re.sub(STAGE.format("inject_send"), "", text),
    "extra": lambda text: re.sub(
        STAGE.format("inject_send"), lambda m: m[0] + m[0].replace("inject_send", "simplify_pass"), text
    ),
}


def later(text):
    return text.replace("oneDNN v3.13.1", "oneDNN v3.14.0")


def changed_from(stage, text):
    before, title, after = text.partition(f"=== After {stage}")
    return before + title + re.sub(r"(/ bcast16\()\d+", r"\g<1>7", after)


def against(folder, new, old):
    logs = (find_logs([write(folder, text, name)]) for text, name in ((new, "new.log"), (old, "old.log")))
    return [check_case(case) for case in cases_against(*logs)]


@pytest.mark.parametrize("change", PIPELINES.values(), ids=list(PIPELINES))
def test_stages_of_another_release_are_matched_by_name(tmp_path, change):
    [result] = results(Mode.DIFF, write(tmp_path, later(change(stock(POOL)))))

    assert (result.structure, result.log_version) == ("identical", "3.14.0")
    assert result.notes[0].startswith("only ")


def test_the_same_release_may_not_have_another_pass(tmp_path):
    [result] = results(Mode.DIFF, write(tmp_path, PIPELINES["renamed"](stock(POOL))))

    assert (result.structure, result.first_divergence) == ("equivalent", "lower_send")


def test_a_new_pass_that_changes_the_kernel_is_named(tmp_path):
    text = changed_from("lower_send", later(PIPELINES["renamed"](stock(AVERAGE_POOL))))

    [result] = results(Mode.DIFF, write(tmp_path, text))

    assert (result.structure, result.first_divergence) == ("diverged", "lower_send")


def test_per_pass_goes_on_past_a_pass_that_we_lack(tmp_path):
    [result] = results(Mode.PER_PASS, write(tmp_path, later(PIPELINES["renamed"](stock(POOL)))))

    assert (result.status, len(result.passes), result.notes) == (
        "PASSED",
        8,
        ["only this log has lower_send"],
    )


def test_against_pairs_by_problem_and_names_the_stage(tmp_path):
    new = stock(POOL) + changed_from("inject_send", stock(AVERAGE_POOL)) + stock(CONV)
    old = stock(AVERAGE_POOL) + stock(DEPTHWISE) + annotated(POOL)

    same, changed, added, gone = against(tmp_path, later(new), old)

    assert (same.status, same.structure) == ("PASSED", "identical")
    assert (changed.status, changed.first_divergence) == ("FAILED", "inject_send")
    assert any("bcast16(7)" in now and "bcast16(7)" not in was for _, was, now in changed.diff)
    assert changed.command.endswith(f"new.log#2' --against '{tmp_path}/old.log#1'")
    assert [(r.status, r.reason.split()[2]) for r in (added, gone)] == [
        ("SKIPPED", "new"),
        ("FAILED", "old"),
    ]


@pytest.mark.parametrize(
    ("old", "new", "where"),
    [
        (" l=ic", " l=ic1", "tiling"),
        ("walk order:     ", "walk order:     g2", "config: Kernel grid walk order"),
    ],
)
def test_against_names_a_cause_before_the_ir(tmp_path, old, new, where):
    text = at_level_160(stock(CONV))

    [result] = against(tmp_path, text.replace(old, new).replace("_grid_var *", "_grid_var +"), text)

    assert (result.structure, result.first_divergence) == ("diverged", where)


def test_against_sees_through_respelled_arithmetic(tmp_path):
    respelled = in_final_kernel(stock(POOL), r"\((\w+) \* (\d+)\)", r"(\2 * \1)")

    [result] = against(tmp_path, respelled, stock(POOL))

    assert (result.status, result.structure, result.first_divergence) == ("PASSED", "equivalent", "kernel")


def test_the_report_groups_by_cause_and_says_that_the_versions_differ(tmp_path):
    write(tmp_path, stock(AVERAGE_POOL) * 2, "old.log")
    new = later(changed_from("inject_send", stock(AVERAGE_POOL))) * 2

    done = gpujit("diff", "-", "--against", "old.log", "--out", "o", cwd=tmp_path, input=new)

    assert done.returncode == 1
    assert re.search(r"2 +diverges at inject_send", done.stdout)
    assert "the versions differ" in done.stdout
