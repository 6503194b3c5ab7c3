"""Every reproducer in docs/findings.md fails as that page says, and the known failures are real."""

import re
from pathlib import Path

import pytest

from harness.corpus import parse_entry, read_entries
from harness.report.known_failures import KnownFailures
from harness.report.review import Excuses
from harness.status import Status
from harness.sweep.cases import plan_run
from harness.sweep.check import check_case

ROOT = Path(__file__).resolve().parents[1]
PAGE = (ROOT / "docs/findings.md").read_text()
_, *PARTS = re.split(r"^\*\*(\d+)\.\*\*", PAGE, flags=re.MULTILINE)
REPRODUCERS = {
    number: re.findall(r"^(gpujit run .*)  # (.*?): (.*)$", text, re.MULTILINE)
    for number, text in zip(PARTS[::2], PARTS[1::2], strict=True)
}


def test_each_row_of_the_summary_has_a_reproducer():
    assert re.findall(r"^\| (\d+) \|", PAGE, re.MULTILINE) == [n for n, found in REPRODUCERS.items() if found]
    assert sum(map(len, REPRODUCERS.values())) == PAGE.count("\ngpujit run ")


@pytest.mark.parametrize(
    ("command", "kind", "words"),
    [pytest.param(*found, id=number) for number, all_found in REPRODUCERS.items() for found in all_found],
)
def test_a_reproducer_fails_as_stated(command, kind, words):
    [result] = map(check_case, plan_run([parse_entry(command)], refs=None))

    expected = (Status.SKIPPED, "") if kind == "SKIPPED" else (Status.FAILED, kind)
    assert (result.status, result.kind) == expected, result.reason
    assert words in result.reason


def test_the_known_failures_are_those_of_the_edge_cases_with_zero_points():
    path = ROOT / "corpora/known_failures.txt"
    entries = [
        entry
        for entry in read_entries(["--batch=edge_cases"], print)
        if entry.problem.attrs.src_zero_points and entry.problem.mb <= 2
    ]
    failures = [result for result in map(check_case, plan_run(entries, ["xelp"], refs=None)) if result.failed]

    assert len(failures) == path.read_text().count("--gpu ")
    assert all(map(Excuses(KnownFailures(path)).reason_for_all, failures))
