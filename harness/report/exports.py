"""Reports for other programs: CSV for spreadsheets, JUnit XML for CI servers, and reproducers."""

from __future__ import annotations

import csv
import io
from collections import Counter
from typing import Final
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from harness.report.review import Review
from harness.report.summary import failure_text, printable, verdict_words
from harness.sweep.result import Result

_COLUMNS: Final = (
    *("index", "gpu", "family", "types", "status", "structure", "first_divergence", "kind", "reason"),
    *("seconds", "reference", "log", "command"),
    *("our_status", "onednn_status", "onednn_version", "implementation", "tiling_from", "finding"),
)
_WHOLE_RUN: Final = ("gpujit", "run", "the run is complete")


def csv_report(review: Review) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS, lineterminator="\n")
    writer.writeheader()
    rows = [{name: getattr(result, name) for name in _COLUMNS} for result in review.run.results]
    for case in review.run.pending:
        rows.append(
            {"index": case.index, "gpu": case.gpu, "family": case.family, "reason": f"not run: {case.name}"}
        )
    rows += [{"reason": fault} for fault in review.faults]
    for row in rows:
        writer.writerow({name: inert(printable(value)) for name, value in row.items() if value is not None})
    return text.getvalue()


def inert(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def reproducer_list(review: Review) -> str:
    """The failures that make the run red. For `gpujit run`, it is a batch file."""
    return "".join(f"{printable(result.command)}\n" for result in review.failures)


def junit_report(review: Review) -> str:
    """Has a failure or an error exactly if the run is red."""
    suite = Element("testsuite", name="gpujit")
    properties = SubElement(suite, "properties")
    for name in sorted({result.reference for result in review.run.results} - {""}):
        SubElement(properties, "property", name="reference", value=printable(name))
    _add_results(suite, review)
    for case in review.run.pending:
        tag, message = (
            ("skipped", "left at the time budget") if case.deferred else ("error", "it was not run")
        )
        _add_outcome(_add_case(suite, case.family, case.gpu, case.name), tag, message)
    for fault in review.faults:
        _add_outcome(_add_case(suite, *_WHOLE_RUN), "error", fault)
    return _document(suite)


def junit_of_unfinished_run() -> str:
    """Stands in while a run goes on: a killed run writes no reports, and CI servers pass a missing one."""
    suite = Element("testsuite", name="gpujit")
    _add_outcome(_add_case(suite, *_WHOLE_RUN), "error", "the run did not finish; --resume goes on with it")
    return _document(suite)


def _add_results(suite: Element, review: Review) -> None:
    excuses = {result.id: f"expected failure: {reason}" for result, reason in review.expected}
    excuses |= {result.id: "fails in the baseline too" for result in review.still_failing}
    for result, reason in review.lost:
        case = _add_case(suite, result.family, result.gpu, f"{_name(result)} is still checked")
        _add_outcome(case, "failure", reason, f"{printable(reason)}\n{printable(result.command)}")
    for result in review.run.results:
        case = _add_case(suite, result.family, result.gpu, _name(result))
        case.set("time", f"{result.seconds:.3f}")
        message = f"{verdict_words(result)}: {result.reason}"
        if result.id in review.unaccepted:
            _add_outcome(case, "failure", message, failure_text(result))
        elif result.id in excuses or not result.checked:
            _add_outcome(case, "skipped", excuses.get(result.id, message))


def _name(result: Result) -> str:
    return result.name or result.repro or result.command


def _add_case(suite: Element, family: str, gpu: str, name: str) -> Element:
    return SubElement(suite, "testcase", classname=f"{family.replace(' ', '_')}.{gpu}", name=printable(name))


def _add_outcome(case: Element, tag: str, message: str, text: str = "") -> None:
    """GitLab shows the text and not the message."""
    SubElement(case, tag, message=printable(message)).text = text or printable(message)


def _document(suite: Element) -> str:
    seen: Counter[tuple[str, str]] = Counter()
    for case in suite.findall("testcase"):
        seen[key := (case.attrib["classname"], case.attrib["name"])] += 1
        if seen[key] > 1:  # some servers keep only one case of a name
            case.attrib["name"] += f" ({seen[key]})"
    suite.set("tests", str(seen.total()))
    for attribute, tag in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    root = Element("testsuites")
    root.append(suite)
    indent(root)
    return tostring(root, encoding="unicode", xml_declaration=True) + "\n"
