import csv
import io
from html.parser import HTMLParser
from xml.etree.ElementTree import fromstring

from harness.report.exports import csv_report, junit_report
from harness.report.html import html_report
from harness.report.review import review_run
from harness.report.summary import summary_line
from harness.report.text import markdown_report, terminal_report
from tests.support.results import result, run_of

NASTY = '=1+1 <img src=x> | `a` "b" &amp; \x1b[2J'
SHOWN = NASTY.replace("\x1b", "\\x1b")
TEXTS = dict.fromkeys(("reason", "command", "repro", "problem", "log", "kind"), NASTY)
REVIEW = review_run(
    run_of(
        result(0, "FAILED", "diverged", diff=[("!", NASTY, NASTY)], **TEXTS),
        result(1),
        result(2, "SKIPPED", "unrecorded", reason=NASTY),
        result(3, "UNIMPLEMENTED", "unrecorded"),
    )
)


def test_the_summary_line_is_benchdnns():
    expected = "tests:4 passed:1 skipped:1 mistrusted:0 unimplemented:1 invalid_arguments:0 failed:2 listed:0"
    assert summary_line(REVIEW.run.results) == expected


def test_text_stays_text_on_the_terminal():
    assert SHOWN in terminal_report(REVIEW)
    assert "\x1b" not in terminal_report(REVIEW)


def test_text_stays_text_in_markdown():
    rows = [
        line for line in markdown_report(REVIEW).split("## Failures\n")[1].split("\n") if line.startswith("|")
    ]

    assert {row.replace("\\|", "").count("|") for row in rows} == {7}
    assert "\\<img src=x\\>" in rows[2]


def test_text_stays_text_in_csv():
    first = next(csv.DictReader(io.StringIO(csv_report(REVIEW))))

    assert first["reason"] == first["command"] == f"'{SHOWN}"


def test_text_stays_text_in_junit():
    suite = fromstring(junit_report(REVIEW)).find("testsuite")

    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["4", "2", "1"]
    assert SHOWN in suite.find("testcase/failure").text.splitlines()


def test_text_stays_text_in_html():
    tags, texts = [], []
    parser = HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append

    parser.feed(html_report(REVIEW))

    assert "img" not in tags
    assert SHOWN in texts


def test_one_shard_is_not_taken_for_the_whole_run():
    assert "Shards not in this report: 1/3, 3/3" in terminal_report(
        review_run(run_of(result(0), shard="2/3"))
    )


def test_the_terminal_points_to_the_notes():
    review = review_run(run_of(result(0, notes=["taken for an override"]), result(1)))

    assert "Notes: 1 case(s)" in terminal_report(review)
    assert "taken for an override" in markdown_report(review)
