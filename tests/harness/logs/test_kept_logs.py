"""Logs as people keep them give the verdict of the clean log."""

import random
from itertools import zip_longest

import pytest

from harness.files import CleanLine, clean_line, open_log
from harness.logs.catalog import find_logs
from harness.sweep.cases import Mode
from tests.support.logs import AVERAGE_POOL, CONV, POOL, annotated, in_final_kernel, results, stock, write

IDENTICAL = ("PASSED", "identical")
PREFIXES = {
    "github": "2026-03-01T12:00:{n:02}.1234567Z ",
    "jenkins": "[2026-03-01T12:00:{n:02}.123Z] ",
    "clock": "12:00:{n:02} ",
    "ctest": "12: ",
    "torch": "[rank0]:",
    "mpi": "[1,0]<stdout>:",
    "stamped-rank": "2026-03-01 12:00:{n:02},123 [rank3]: ",
    "compose": "trainer-1  | ",
    "buildkit": "#12 {n}.456 ",
    "logger": "[DEBUG] ",
}
CHATTER = ["# gpu: 0", "# cfg: none", "[DEBUG] step done", "[TRACE][app.py:12] loss", "[ INFO] ok", "}", ""]


def each_line(text, change):
    return "".join(change(number, line) + "\n" for number, line in enumerate(text.splitlines()))


def verdicts(path):
    return [(result.status, result.structure) for result in results(Mode.DIFF, path)]


@pytest.mark.parametrize("form", [stock, annotated])
@pytest.mark.parametrize("prefix", PREFIXES.values(), ids=list(PREFIXES))
def test_a_prefix_on_each_line(tmp_path, prefix, form):
    text = each_line(form(POOL), lambda number, line: prefix.format(n=number % 60) + line)

    assert verdicts(write(tmp_path, text)) == [IDENTICAL]


def test_colours_around_and_within_lines(tmp_path):
    text = each_line(stock(CONV), lambda _, line: f"\x1b[0K\x1b[1;32m{line[:7]}\x1b[m{line[7:]}\x1b[0m")

    assert verdicts(write(tmp_path, text)) == [IDENTICAL]


@pytest.mark.parametrize("tag", ["[rank{}]: ", "{}: ", "[{}] ", "12:00:01 [1,{}]<stdout>:"])
def test_ranks_that_write_at_once_are_told_apart(tmp_path, tag):
    wrong = in_final_kernel(stock(AVERAGE_POOL), r"(/ bcast16\()\d+", r"\g<1>7")
    ranks = [
        [tag.format(rank) + line for line in text.splitlines()]
        for rank, text in enumerate([stock(POOL), wrong])
    ]
    text = "\n".join(line for lines in zip_longest(*ranks) for line in lines if line)

    assert sorted(verdicts(write(tmp_path, text))) == [("FAILED", "diverged"), IDENTICAL]


@pytest.mark.parametrize("seed", range(4))
def test_an_application_writes_between_and_before_lines(tmp_path, seed):
    choice = random.Random(seed)

    def disturb(_, line):
        between = choice.choice(CHATTER) + "\n" if choice.random() < 0.2 else ""
        return between + choice.choice(["", "", "", "\rEpoch 3:  10%|#  | 1/10", "step 4... "]) + line

    assert verdicts(write(tmp_path, each_line(stock(POOL) + stock(CONV), disturb))) == [IDENTICAL] * 2


def test_output_in_the_middle_of_a_statement_is_no_pass(tmp_path):
    text = in_final_kernel(stock(POOL), "store", "st 10%|#  | 1/10\nore")

    assert [status for status, _ in verdicts(write(tmp_path, text))] == ["FAILED"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-8-sig"])
def test_other_encodings(tmp_path, encoding):
    (path := tmp_path / "a.log").write_bytes(annotated(POOL).replace("\n", "\r\n").encode(encoding))

    assert verdicts(path) == verdicts(tmp_path) == [IDENTICAL]
    with open_log(path) as stream:
        assert stream.read() == annotated(POOL)


def test_a_line_that_is_not_onednns_only_loses_its_colours():
    assert clean_line("\x1b[31m12: hello\x1b[0m") == CleanLine("12: hello")
    assert clean_line("12: onednn_verbose,v1,info") == CleanLine("onednn_verbose,v1,info", "12: ")


def test_a_broken_link_in_a_folder_is_a_failed_case(tmp_path):
    (tmp_path / "a.log").symlink_to(tmp_path / "gone")

    assert ["broken link" in ref.fault for ref in find_logs([tmp_path])] == [True]
