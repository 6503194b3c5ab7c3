"""CSV for spreadsheets and JUnit XML for CI servers."""

from __future__ import annotations

import csv
import io
from typing import Final
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from harness.report.review import Review
from harness.report.text import printable

_COLUMNS: Final = (
    *("index", "gpu", "family", "types", "status", "structure", "first_divergence", "kind", "reason"),
    *("seconds", "reference", "log", "command"),
)


def csv_report(review: Review) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_COLUMNS)
    for result in review.run.results:
        values = {name: getattr(result, name) for name in _COLUMNS} | {"status": result.status.value}
        writer.writerow(_inert("" if value is None else printable(value)) for value in values.values())
    return text.getvalue()


def _inert(cell: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def junit_report(review: Review) -> str:
    results = review.run.results
    failing = {result.id for result in review.failures}
    excuses = {result.id: f"expected failure: {reason}" for result, reason in review.expected}
    excuses |= {result.id: "fails in the baseline too" for result in review.still_failing}
    suite = Element(
        "testsuite", name="gpujit", tests=str(len(results)), failures=str(len(failing)), errors="0"
    )
    properties = SubElement(suite, "properties")
    for name in sorted({result.reference for result in results} - {""}):
        SubElement(properties, "property", name="reference", value=printable(name))
    for result in results:
        group = f"{result.family.replace(' ', '_')}.{result.gpu}"
        case = SubElement(suite, "testcase", classname=group, name=printable(result.repro or result.command))
        case.set("time", f"{result.seconds:.3f}")
        message = printable(f"{result.status.value}, {result.structure or 'not compared'}: {result.reason}")
        if result.id in failing:
            SubElement(case, "failure", message=message).text = printable(result.command)
        elif result.id in excuses or not result.checked:
            SubElement(case, "skipped", message=printable(excuses.get(result.id, message)))
    suite.set("skipped", str(len(suite.findall("testcase/skipped"))))
    root = Element("testsuites")
    root.append(suite)
    indent(root)
    return tostring(root, encoding="unicode", xml_declaration=True) + "\n"
