"""One failure, explained in lines for the terminal."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Final

from gpujit.sim import Site
from harness.compare.ir_text import DiffRow, format_diff
from harness.findings.model import Finding
from harness.findings.page import as_toml
from harness.report.summary import printable
from harness.triage.defect import Defect
from harness.triage.diagnosis import Blame, Diagnosis
from harness.triage.groups import Member, place_of
from harness.trials.variant import Variant

_MEANINGS: Final = {
    Blame.FINDING: "nothing else is wrong",
    Blame.OURS: "oneDNN's kernel for the same tiling gives right results",
    Blame.ONEDNN: "no such fault was seen in ours",
    Blame.BOTH: "oneDNN's kernel is wrong, and ours reproduces the fault",
    Blame.EACH: "the two kernels fail differently",
    Blame.LIBRARY: "the kernel agrees with NumPy, and the library does not",
    Blame.OURS_AT_LEAST: "our kernel fails, and nothing here shows what oneDNN's does",
    Blame.STRUCTURE: "the kernel is not oneDNN's, but that makes no result wrong",
    Blame.DIVERGENCE: "the two build other IR, but that makes no result wrong",
    Blame.UNKNOWN: "there is no kernel to examine",
    Blame.NOBODY: "the case passes",
}
_FLOP_UNITS: Final = ((1e9, "G"), (1e6, "M"), (1e3, "k"), (1, ""))


def explanation(member: Member) -> str:
    return "\n".join(printable(line) for part in _lines(member) for line in part.split("\n"))


def _lines(member: Member) -> Iterator[str]:
    diagnosis = member.diagnosis
    yield f"case: {printable(member.command)}"
    yield f"at fault: {diagnosis.blame} ({_MEANINGS[diagnosis.blame]})"
    if diagnosis.blame is Blame.OURS_AT_LEAST and not diagnosis.remarks:
        yield "  to find out, add --onednn 3.13, or the path of a developer build to get the same tiling"
    yield from (f"  {printable(remark)}" for remark in diagnosis.remarks)
    if defect := diagnosis.defect:
        yield from _defect_lines(defect)
    yield from _other_defects(diagnosis)
    if diagnosis.ours or diagnosis.difference or diagnosis.blame is not Blame.FINDING:
        yield from _structure_lines(diagnosis)
    if diagnosis.blame not in (Blame.NOBODY, Blame.UNKNOWN):
        yield from _shrinking_lines(member)
    if member.proposal:
        yield "a rule for this cause, to save in a file for --findings:"
        yield _indented(as_toml([member.proposal]))


def _defect_lines(defect: Defect) -> Iterator[str]:
    if defect.finding:
        yield from _finding_lines(defect.finding)
    yield f"failure: {defect.kind}: {printable(defect.reason)}"
    if defect.index is not None:
        yield f"first wrong stage: {defect.index} {defect.stage}"
    if defect.is_builder:
        yield "  that is the first stage that can run, so the fault is in the builder and not in a pass"
    if defect.is_code_generator:
        yield "  the IR is right and the machine code is wrong: look at the code generator, and at host code"
    if defect.repaired_by:
        yield f"  the final kernel is right: the fault is gone from stage {defect.repaired_by}"
    if not defect.is_certain:
        yield "  found by bisection alone: not every later stage was simulated"
    yield from (f"  {printable(remark)}" for remark in defect.remarks)
    if defect.change:
        yield "  the pass's first changes (- before, + after):"
        yield _diff(defect.change)
    if defect.site:
        yield from _site_lines(
            defect.site, f"stage {defect.index}" if defect.repaired_by else "the final kernel"
        )


def _finding_lines(finding: Finding) -> Iterator[str]:
    yield printable(finding)
    if finding.source:
        yield f"  in {printable(', '.join(finding.source))}; `gpujit findings {finding.number}` explains it"
    if finding.workaround:
        yield f"  workaround: {printable(finding.workaround)}"


def _site_lines(site: Site, kernel: str) -> Iterator[str]:
    if site.coordinate:
        yield f"element: {site.buffer}[{', '.join(map(str, site.coordinate))}]"
    elif site.buffer:
        yield f"element: {site.buffer}"
    if site.thread:
        yield f"thread: {site.thread.local} of group {site.thread.group}"
    if site.kernel and site.line:
        yield f"instruction: {site.line} of {site.kernel}: {site.instruction}"
        if site.statement:
            yield f"statement: {site.statement}"
    elif site.line:
        yield f"statement: line {site.line} of {kernel}: {site.statement}"


def _other_defects(diagnosis: Diagnosis) -> Iterator[str]:
    """Those that the leading one does not stand for."""
    if diagnosis.ours is diagnosis.theirs and diagnosis.defect:
        return
    for whose, defect in (("our kernel", diagnosis.ours), ("oneDNN's kernel", diagnosis.theirs)):
        if defect and defect is not diagnosis.defect:
            words = defect.kind
            if defect.stage:
                words += f" from stage {defect.index} {defect.stage}"
            if defect.finding:
                words += f", by finding {defect.finding.number}"
            yield f"{whose}: {words}: {printable(defect.reason)}"


def _structure_lines(diagnosis: Diagnosis) -> Iterator[str]:
    if diagnosis.variant:
        yield f"structure: {diagnosis.structure}"
    if difference := diagnosis.difference:
        yield f"first difference: {difference.where}"
        if difference.rows:
            yield f"  {printable(difference.reason)} (- oneDNN, + ours):"
            yield _diff(difference.rows)
        else:
            yield f"  {printable(difference.reason)}"


def _diff(rows: list[DiffRow]) -> str:
    return _indented(format_diff(rows))


def _indented(text: str) -> str:
    return "\n".join(f"    {line}".rstrip() for line in text.split("\n"))


def _shrinking_lines(member: Member) -> Iterator[str]:
    diagnosis, shrunk = member.diagnosis, member.reduced
    if shrunk and diagnosis.variant:
        extent = "no single step makes it smaller" if shrunk.is_minimal else "the time budget ran out"
        work = f"{_work(shrunk.smallest)}, from {_work(diagnosis.variant)}"
        yield f"smallest failing: {shrunk.smallest.command(member.options)}"
        yield f"  {work}; {shrunk.tried} cases tried, and {extent}"
        yield f"  it needs: {needs_text(member)}"
        passing = shrunk.passing.command(member.options) if shrunk.passing else "none was found"
        yield f"nearest passing: {passing}"
        if shrunk.change:
            yield f"  the same {shrunk.change}"
    elif member.finding:
        return
    elif diagnosis.target is None:
        yield f"not shrunk: {_why_not_shrunk(diagnosis)}"
    if line := batch_line(member):
        yield f"batch line:\n{line}"
        if diagnosis.target is None:
            yield "  it fails only when run with --refs and the log"


def _why_not_shrunk(diagnosis: Diagnosis) -> str:
    if diagnosis.defect and diagnosis.defect.repaired_by:
        return "the final kernel is right"
    if diagnosis.blame.is_structural:
        return "a smaller problem has no log to differ from, unless --onednn names a developer build"
    return "only the log's kernel is wrong; with --onednn, a library can be asked for smaller ones"


def _work(variant: Variant) -> str:
    count = variant.problem.flops
    scale, prefix = next((unit for unit in _FLOP_UNITS if count >= unit[0]), _FLOP_UNITS[-1])
    return f"{count / scale:.3g} {prefix}FLOP"


def needs_text(member: Member) -> str:
    if member.reduced is None:
        return ""
    return ", ".join(sorted(member.needs)) or "nothing special"


def batch_line(member: Member) -> str:
    """With its comment, it also serves in a file of known failures."""
    if member.variant is None:
        return ""
    joint = " by " if member.finding else " in "
    comment = joint.join(filter(None, (member.kind, place_of(member.diagnosis))))
    if member.finding and not member.reduced:
        return f"{member.command}  # {comment}"
    return f"{member.variant.command(member.options)}  # {comment}"
