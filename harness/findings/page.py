"""Findings as Markdown, which is the list in docs/findings.md, and as the TOML that they are read from."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from dataclasses import fields
from itertools import groupby
from math import inf

from harness.findings.model import FORMAT_VERSION, Finding, Reproducer, Rule, version_numbers
from harness.onednn.releases import RELEASES


def summary_table(findings: Sequence[Finding]) -> str:
    """What a user is most likely to meet comes first."""
    lines = ["| # | Fault | Effect | Reached by | Shown by | Seen in |", "|--:|---|---|---|---|---|"]
    for finding in sorted(findings, key=lambda finding: finding.rarity or inf):
        words = finding.title, finding.effect, finding.reached_by, finding.shown_by, _releases(finding)
        cells = (cell.replace("|", "\\|") for cell in (str(finding.number), *words))
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def _releases(finding: Finding) -> str:
    seen = _as_range(finding.releases) or ", ".join(finding.releases)
    return f"{seen}; fixed in {finding.fixed_in}" if finding.fixed_in else seen


def _as_range(versions: Sequence[str]) -> str:
    """Empty unless it is shorter than the list, and no wheel between its ends is missing."""
    if len(versions) < 3:
        return ""
    first, *_, last = sorted(versions, key=version_numbers)
    low, high = version_numbers(first), version_numbers(last)
    between = {each.version for each in RELEASES if low <= version_numbers(each.version) <= high}
    return f"{first} to {last}" if between.issubset(versions) else ""


def whole_list(findings: Sequence[Finding]) -> str:
    """The table, then each section's entries."""
    sections = list(dict.fromkeys(finding.section for finding in findings))
    ordered = sorted(findings, key=lambda finding: sections.index(finding.section))
    parts = [summary_table(findings)]
    for section, members in groupby(ordered, lambda finding: finding.section):
        parts += [f"### {section or 'Others'}", *map(entry, members)]
    return "\n\n".join(parts)


def entry(finding: Finding) -> str:
    parts = [f"**{finding.number}. {finding.title}.**\n{finding.cause}".strip()]
    if finding.workaround:
        parts.append(f"Workaround: {finding.workaround}")
    if finding.reproducers:
        lines = [f"{each.command}  # {each.kind}: {each.says}".rstrip(": ") for each in finding.reproducers]
        parts.append("\n".join(["```text", *lines, "```"]))
    return "\n\n".join(parts)


def as_toml(findings: Sequence[Finding]) -> str:
    """A whole file, which `--findings` takes."""
    tables = [f"format = {FORMAT_VERSION}"]
    for finding in findings:
        tables.append(_table("finding", finding))
        tables += [_table("finding.rule", rule) for rule in finding.rules]
        tables += [_table("finding.reproducer", each) for each in finding.reproducers]
    return "\n\n".join(tables)


def _table(header: str, record: Finding | Rule | Reproducer) -> str:
    return "\n".join([f"[[{header}]]", *_pairs(record)])


def _pairs(record: Finding | Rule | Reproducer) -> Iterator[str]:
    for spec in fields(record):
        if (value := getattr(record, spec.name)) and spec.name not in ("rules", "reproducers"):
            yield f"{spec.name} = {json.dumps(value, ensure_ascii=False)}"  # JSON's values are TOML's too
