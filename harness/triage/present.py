"""A triage as text for the terminal, as Markdown and as JSON."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Final

from harness.compare.ir_text import DiffRow, format_diff
from harness.report.summary import printable
from harness.report.tables import Table
from harness.report.text import markdown_table, terminal_table
from harness.sweep.run_folder import TRIAGE_REPORTS
from harness.triage.diagnosis import Blame, Diagnosis, Finding
from harness.triage.groups import Cause, Member, can_shrink, place_of
from harness.triage.variants import Variant

FORMAT_VERSION: Final = 1
MARKDOWN, JSON = TRIAGE_REPORTS

_MEANINGS: Final = {
    Blame.OURS: "oneDNN's kernel in the log gives right results",
    Blame.ONEDNN: "ours gives right results",
    Blame.BOTH: "oneDNN's kernel is wrong, and ours reproduces the fault",
    Blame.EACH: "the two kernels fail differently",
    Blame.LIBRARY: "the kernel agrees with NumPy, and the library does not",
    Blame.OURS_AT_LEAST: "our kernel fails, and nothing here shows what oneDNN's does",
    Blame.STRUCTURE: "the kernel is not oneDNN's, but no wrong result was found",
    Blame.UNKNOWN: "there is no kernel to examine",
    Blame.NOBODY: "the case passes",
}


def explanation(member: Member) -> str:
    return "\n".join(printable(line) for part in _lines(member) for line in part.split("\n"))


def _lines(member: Member) -> Iterator[str]:
    diagnosis = member.diagnosis
    yield f"case: {printable(member.command)}"
    yield f"at fault: {diagnosis.blame} ({_MEANINGS[diagnosis.blame]})"
    if diagnosis.blame is Blame.OURS_AT_LEAST and not diagnosis.remarks:
        yield "  to find out, make a log of the case with `gpujit record`, and triage that"
    yield from (f"  {printable(remark)}" for remark in diagnosis.remarks)
    if finding := diagnosis.finding:
        yield from _finding_lines(finding)
    if diagnosis.blame is Blame.EACH and (ours := diagnosis.ours) and ours is not finding:
        start = f" from stage {ours.index} {ours.stage}" * bool(ours.stage)
        yield f"our kernel: {ours.kind}{start}: {printable(ours.reason)}"
    if diagnosis.variant:
        yield from _structure_lines(diagnosis)
    if diagnosis.blame not in (Blame.NOBODY, Blame.UNKNOWN):
        yield from _shrinking_lines(member)


def _finding_lines(finding: Finding) -> Iterator[str]:
    yield f"failure: {finding.kind}: {printable(finding.reason)}"
    if finding.index is not None:
        yield f"first wrong stage: {finding.index} {finding.stage}"
    if finding.is_builder:
        yield "  that is the first stage that can run, so the fault is in the builder and not in a pass"
    if finding.repaired_by:
        yield f"  the final kernel is right: the fault is gone from stage {finding.repaired_by}"
    if not finding.is_certain:
        yield "  found by bisection alone: not every later stage was simulated"
    yield from (f"  {printable(remark)}" for remark in finding.remarks)
    if finding.change:
        yield "  the pass's first changes (- before, + after):"
        yield _indented(finding.change)
    if site := finding.site:
        element = f"{site.buffer}[{', '.join(map(str, site.coordinate))}]" if site.coordinate else site.buffer
        kernel = f"stage {finding.index}" if finding.repaired_by else "the final kernel"
        yield from [f"element: {element}"] * bool(element)
        yield from [f"thread: {site.thread}".replace("thread (", "(")] * bool(site.thread)
        yield from [f"statement: line {site.line} of {kernel}: {site.statement}"] * bool(site.line)


def _structure_lines(diagnosis: Diagnosis) -> Iterator[str]:
    yield f"structure: {diagnosis.structure}"
    if difference := diagnosis.difference:
        yield f"first difference: {difference.where}"
        yield f"  {printable(difference.reason)}" + " (- oneDNN, + ours):" * bool(difference.rows)
        yield from [_indented(difference.rows)] * bool(difference.rows)


def _indented(rows: list[DiffRow]) -> str:
    return "\n".join(f"    {line}" for line in format_diff(rows).split("\n"))


def _shrinking_lines(member: Member) -> Iterator[str]:
    original, shrunk = member.diagnosis.variant, member.reduced
    if shrunk and original:
        extent = "no single step makes it smaller" if shrunk.is_minimal else "the time budget ran out"
        yield f"smallest failing: {shrunk.smallest.command}"
        yield f"  {_work(shrunk.smallest)}, from {_work(original)}; {shrunk.tried} cases tried, and {extent}"
        yield f"  it needs: {_needs(member)}"
        yield f"nearest passing: {shrunk.passing.command if shrunk.passing else 'none was found'}"
        yield from [f"  the same {shrunk.change}"] * bool(shrunk.change)
    elif not can_shrink(member.diagnosis):
        yield f"not shrunk: {_why_not_shrunk(member.diagnosis)}"
    if line := batch_line(member):
        yield f"batch line:\n{line}"
        yield from ["  it fails only when run with --refs and the log"] * (not can_shrink(member.diagnosis))


def _why_not_shrunk(diagnosis: Diagnosis) -> str:
    if diagnosis.ours and diagnosis.ours.repaired_by:
        return "the final kernel is right"
    if diagnosis.blame is Blame.ONEDNN:
        return "only the log's kernel is wrong, and only oneDNN can make its kernel for a smaller problem"
    return "a smaller problem would have no log to differ from"


def _work(variant: Variant) -> str:
    count = variant.problem.flops
    scale, prefix = next((unit for unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if count >= unit[0]), (1, ""))
    return f"{count / scale:.3g} {prefix}FLOP"


def _needs(member: Member) -> str:
    return ", ".join(sorted(member.needs)) or "nothing special" if member.reduced else ""


def batch_line(member: Member) -> str:
    """With its comment, it also serves in a file of known failures."""
    if member.variant is None:
        return ""
    place = place_of(member.diagnosis)
    return f"{member.variant.command}  # {member.kind}" + f" in {place}" * bool(place)


def _counted(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count}" if len(counts) > 1 else name for name, count in counts.most_common())


def _example(member: Member) -> str:
    return member.reduced.smallest.command if member.reduced else member.command


def cause_table(causes: Sequence[Cause]) -> Table:
    rows = [
        (
            n,
            len(c.members),
            c.where,
            _counted(c.kinds),
            _counted(c.blames),
            _needs(c.example),
            _example(c.example),
        )
        for n, c in enumerate(causes, 1)
    ]
    headers = "group", "cases", "where", "kind", "at fault", "needs", "smallest example"
    return Table("Failures by cause", headers, rows, is_listing=True)


def summary(causes: Sequence[Cause]) -> str:
    return f"failures:{sum(len(cause.members) for cause in causes)} groups:{len(causes)}"


def terminal_text(causes: Sequence[Cause]) -> str:
    parts = [
        f"{_heading(number, cause)}\n{explanation(cause.example)}" for number, cause in enumerate(causes, 1)
    ]
    return "\n\n".join([*parts, terminal_table(cause_table(causes), limit=len(causes))])


def _heading(number: int, cause: Cause) -> str:
    return f"Group {number}: {len(cause.members)} case{'s' * (len(cause.members) > 1)}"


def write_triage(causes: Sequence[Cause], folder: Path) -> None:
    parts = ["# gpujit triage", summary(causes), markdown_table(cause_table(causes))]
    for number, cause in enumerate(causes, 1):
        rows = [(m.kind, m.diagnosis.blame, _needs(m), m.command) for m in cause.members]
        parts += [
            f"## {_heading(number, cause)}",
            "\n".join(f"    {line}" for line in explanation(cause.example).split("\n")),  # a code block
            markdown_table(Table("", ("kind", "at fault", "needs", "case"), rows, is_listing=True)),
        ]
    document = {"format": FORMAT_VERSION, "groups": list(map(_cause_json, causes))}
    folder.mkdir(parents=True, exist_ok=True)
    (folder / JSON).write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")
    (folder / MARKDOWN).write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def _cause_json(cause: Cause) -> dict[str, Any]:
    example = cause.example
    diagnosis, shrunk = example.diagnosis, example.reduced
    finding = diagnosis.finding
    return {
        "count": len(cause.members),
        "where": cause.where,
        **_member_json(example),
        "reason": finding.reason if finding else "; ".join(diagnosis.remarks),
        "site": asdict(finding.site) if finding and finding.site else None,
        "smallest": shrunk.smallest.command if shrunk else None,
        "smallest_flops": shrunk.smallest.problem.flops if shrunk else None,
        "is_minimal": bool(shrunk and shrunk.is_minimal),
        "nearest_passing": shrunk.passing.command if shrunk and shrunk.passing else None,
        "batch_line": batch_line(example),
        "cases": list(map(_member_json, cause.members)),
    }


def _member_json(member: Member) -> dict[str, Any]:
    diagnosis = member.diagnosis
    finding = diagnosis.finding
    return {
        "command": member.command,
        "blame": diagnosis.blame,
        "kind": member.kind,
        "first_wrong_stage": [finding.index, finding.stage] if finding and finding.stage else None,
        "first_divergence": diagnosis.difference.where if diagnosis.difference else None,
        "needs": sorted(member.needs) if member.reduced else None,
    }
