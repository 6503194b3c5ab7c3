"""Every listed finding fails as its entry says, is named, and hides no other fault."""

import re
from pathlib import Path

import pytest

from harness.corpus import parse_entry, read_entries
from harness.findings.catalog import load_findings
from harness.findings.model import Finding
from harness.findings.page import summary_table, whole_list
from harness.report.known_failures import KnownFailures
from harness.report.review import Excuses
from harness.status import Status
from harness.sweep.cases import plan_run
from harness.sweep.check import check_case
from harness.sweep.result import Witness
from harness.sweep.settings import Settings
from tests.support.onednn import real_library

ROOT = Path(__file__).resolve().parents[1]
FINDINGS = load_findings()
WAYS_TO_SHOW = ("IR, machine code", "machine code only", "creation")
REPRODUCERS = [
    pytest.param(finding, reproducer, id=str(finding.number))
    for finding in FINDINGS
    for reproducer in finding.reproducers
]


def result_of(command):
    release = re.search(r"--onednn (\S+)", command)
    libraries = [real_library(release[1])] if release else []
    settings = Settings(only=Witness.ONEDNN if "--only onednn" in command else None)
    [case] = plan_run([parse_entry(command)], refs=None, libraries=libraries)
    return check_case(case, settings)


def test_the_page_lists_the_data():
    assert whole_list(FINDINGS) in (ROOT / "docs/findings.md").read_text(), "paste `gpujit findings --all`"


def test_each_finding_is_complete():
    assert [finding.number for finding in FINDINGS] == list(range(1, len(FINDINGS) + 1))
    for finding in FINDINGS:
        assert finding.cause and finding.effect and finding.releases and finding.reproducers, finding
        assert finding.rarity and finding.shown_by in WAYS_TO_SHOW, finding


def test_the_table_puts_the_likeliest_first_and_the_unranked_last():
    findings = [Finding(number, "", (), rarity=rarity) for number, rarity in enumerate([0, 2, 1, 2])]

    assert re.findall(r"^\| (\d)", summary_table(findings), re.MULTILINE) == ["2", "1", "3", "0"]


@pytest.mark.parametrize(
    ("releases", "cell"),
    [
        (("3.8.1", "3.9.1", "3.11.2"), "3.8.1 to 3.11.2"),
        (("3.7.3", "3.9.1", "3.11.2"), "3.7.3, 3.9.1, 3.11.2"),
        (("3.13.1", "3.13.2"), "3.13.1, 3.13.2"),
    ],
)
def test_a_range_of_releases_skips_no_wheel(releases, cell):
    assert summary_table([Finding(1, "", (), releases=releases)]).endswith(f"| {cell} |")


@pytest.mark.parametrize(("finding", "reproducer"), REPRODUCERS)
def test_a_reproducer_fails_as_stated(finding, reproducer):
    result = result_of(reproducer.command)

    if reproducer.kind == "SKIPPED":
        assert result.status is Status.SKIPPED
    else:
        assert (result.status, result.kind) == (Status.FAILED, reproducer.kind), result.reason
        assert {failure.finding for failure in result.failures} == {finding.number}
    assert reproducer.says in result.reason


def test_the_known_failures_are_those_of_the_edge_cases_with_zero_points():
    path = ROOT / "corpora/known_failures.txt"
    entries = [
        entry
        for entry in read_entries(["--batch=edge_cases"], print)
        if entry.problem.attrs.src_zero_points and entry.problem.mb <= 2
    ]
    results = map(check_case, plan_run(entries, ["xelp", "xe2"]))
    failures = [result for result in results if result.failed]

    assert len(failures) == sum(line.startswith("--") for line in path.read_text().splitlines())
    assert all(map(Excuses(KnownFailures(path)).reason_for_all, failures))


def test_a_harmless_fault_stays_excused_while_a_second_one_is_patched():
    result = result_of(
        "gpujit run --onednn 3.13 --only onednn --gpu xelp --conv --dir=BWD_D --stag=axb --wtag=xba"
        " --strides=::7854x1x1122x51 --attr-fpmath=tf32 mb7ic32ih13iw64oc48oh7ow22kh11kw1sh4sw3ph11pw0"
    )

    assert (result.kind, result.finding) == ("misaligned", 66)


def test_our_tiler_splits_no_dword_of_4_bit_channels():
    result = result_of(
        "gpujit run --gpu xe2 --conv --dir=BWD_W --dt=f4_e2m1 --stag=axb --dtag=axb mb1ic96ih3oc128oh1kh3ph0"
    )

    assert result.status is Status.PASSED, result.reason
