"""The groups of a triage: for the terminal, and as the two files that it writes."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, Final

from harness.errors import InputError, Span
from harness.findings.page import as_toml
from harness.report.summary import counted
from harness.report.tables import Table
from harness.report.text import markdown_table, terminal_table
from harness.sweep.run_folder import TRIAGE_REPORTS
from harness.triage.explanation import batch_line, explanation, needs_text
from harness.triage.groups import Cause, Member

FORMAT_VERSION: Final = 1
MARKDOWN, JSON = TRIAGE_REPORTS
_TITLE: Final = "# gpujit triage"
_STARTS: Final = {MARKDOWN: re.escape(_TITLE), JSON: r'\{\s*"format":\s*\d+,\s*"groups"'}


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{name} {count}" if len(counts) > 1 else name for name, count in counts.most_common())


def _example(member: Member) -> str:
    return member.reduced.smallest.command(member.options) if member.reduced else member.command


def cause_table(causes: Sequence[Cause]) -> Table:
    rows = []
    for number, cause in enumerate(causes, 1):
        example, tallies = cause.example, map(_tally, (cause.kinds, cause.blames))
        rows.append(
            (number, len(cause.members), cause.where, *tallies, needs_text(example), _example(example))
        )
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
    return f"Group {number}: {counted(len(cause.members), 'case')}"


def check_writable(folder: Path) -> None:
    """Raises `InputError` if writing there would replace a file that no triage wrote."""
    for name, start in _STARTS.items():
        path = folder / name
        if path.is_file():
            with path.open(encoding="utf-8-sig", errors="replace") as stream:
                if re.match(start, stream.read(100)):
                    continue
        if path.exists() or path.is_symlink():
            hint = "move it, or give another folder with --out"
            raise InputError(Span(path, 1), "no triage wrote this file, so it is not replaced", hint)


def write_triage(causes: Sequence[Cause], folder: Path) -> None:
    parts = [_TITLE, summary(causes), markdown_table(cause_table(causes))]
    for number, cause in enumerate(causes, 1):
        rows = [(each.kind, each.diagnosis.blame, needs_text(each), each.command) for each in cause.members]
        parts += [
            f"## {_heading(number, cause)}",
            "\n".join(f"    {line}" for line in explanation(cause.example).split("\n")),  # a code block
            markdown_table(Table("", ("kind", "at fault", "needs", "case"), rows, is_listing=True)),
        ]
    document = {"format": FORMAT_VERSION, "groups": list(map(_cause_json, causes))}
    check_writable(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / JSON).write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")
    (folder / MARKDOWN).write_text("\n\n".join(parts) + "\n", encoding="utf-8")


def _cause_json(cause: Cause) -> dict[str, Any]:
    example = cause.example
    diagnosis, shrunk = example.diagnosis, example.reduced
    defect = diagnosis.defect
    return {
        "count": len(cause.members),
        "where": cause.where,
        **_member_json(example),
        "reason": defect.reason if defect else "; ".join(diagnosis.remarks),
        "site": asdict(defect.site) if defect and defect.site else None,
        "smallest": shrunk.smallest.command(example.options) if shrunk else None,
        "smallest_flops": shrunk.smallest.problem.flops if shrunk else None,
        "is_minimal": bool(shrunk and shrunk.is_minimal),
        "nearest_passing": shrunk.passing.command(example.options) if shrunk and shrunk.passing else None,
        "batch_line": batch_line(example),
        "rule": as_toml([example.proposal]) if example.proposal else None,
        "cases": list(map(_member_json, cause.members)),
    }


def _member_json(member: Member) -> dict[str, Any]:
    diagnosis = member.diagnosis
    defect = diagnosis.defect
    return {
        "command": member.command,
        "blame": diagnosis.blame,
        "kind": member.kind,
        "finding": member.finding.number if member.finding else None,
        "first_wrong_stage": [defect.index, defect.stage] if defect and defect.stage else None,
        "first_divergence": diagnosis.difference.where if diagnosis.difference else None,
        "needs": sorted(member.needs) if member.reduced else None,
    }
