"""Takes one case to what is wrong with it, whose fault that is, and where it starts."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Final

from gpujit import ONEDNN_VERSION
from gpujit.errors import Unimplemented
from gpujit.hw import GPUS
from gpujit.ir.parser import ParseError
from gpujit.ir.printer import format_stmt
from gpujit.sim import Site
from harness.compare.ir_text import DiffRow, diff_rows
from harness.compare.structure import Difference, Structure, compare_structure
from harness.execute import Verdict
from harness.logs.kernel_log import KernelLog
from harness.logs.pairing.recovery import on_its_device, paired
from harness.status import Status
from harness.sweep.cases import Case
from harness.sweep.check import Settings
from harness.triage.stage_search import bisect_stages, first_lasting_fault
from harness.triage.trial import LIBRARY, Failure, Trial, build_trial, kind_of
from harness.triage.variants import Variant

SKIPPED: Final = Status.SKIPPED.lower()
_CHANGE_ROWS: Final = 16
_CHANGE_WIDTH: Final = 140


class Blame(StrEnum):
    OURS = "our builder"
    ONEDNN = "oneDNN's kernel"
    BOTH = "both alike"
    EACH = "both, in different ways"
    LIBRARY = "the reference library"
    OURS_AT_LEAST = "ours, and perhaps oneDNN's"  # oneDNN's kernel is unrecorded or cannot be run
    STRUCTURE = "our builder, in structure only"
    UNKNOWN = "unknown"  # there is no kernel to examine
    NOBODY = "nobody"


@dataclass(slots=True)
class Finding:
    """What is wrong with one side's kernel."""

    kind: str
    reason: str
    site: Site | None = None
    index: int | None = None  # of the first wrong stage
    stage: str = ""
    first_kind: str = ""  # of failure at that stage
    is_builder: bool = False  # no stage before the first wrong one can be simulated
    is_certain: bool = True  # every later stage was simulated, and is wrong
    repaired_by: str = ""  # the final kernel is right after all
    change: list[DiffRow] = field(default_factory=list)  # what the pass did
    remarks: list[str] = field(default_factory=list)

    @property
    def failure(self) -> Failure:
        return Failure(self.first_kind or self.kind, self.stage)


@dataclass(slots=True)
class Diagnosis:
    blame: Blame
    variant: Variant | None = None
    ours: Finding | None = None
    theirs: Finding | None = None
    structure: Structure = Structure.UNRECORDED
    difference: Difference | None = None
    remarks: list[str] = field(default_factory=list)
    obstacle: str = ""  # for Blame.UNKNOWN: its kind

    @property
    def finding(self) -> Finding | None:
        """The one to lead with: where there is a log, its stages are those that the user can open."""
        if self.theirs and self.ours and self.theirs.index is None:
            return self.ours
        return self.theirs or self.ours


def diagnose(case: Case, settings: Settings, seconds: float, thorough: bool = True) -> Diagnosis:
    """`seconds` limits the simulations that go beyond bisection. `thorough` also seeks repaired faults."""
    deadline = time.monotonic() + seconds
    if case.entry is None or case.entry.status:
        reason = case.entry.reason if case.entry else case.log.fault if case.log else ""
        obstacle = case.entry.status.lower() if case.entry and case.entry.status else "unreadable log"
        return Diagnosis(Blame.UNKNOWN, remarks=[reason], obstacle=obstacle)
    log = paired(on_its_device(case.log.read())) if case.log else None
    variant = Variant(case.entry.problem, log.device if log else GPUS[case.gpu], log.cfg if log else case.cfg)
    diagnosis = Diagnosis(Blame.UNKNOWN, variant)
    if log and log.flaw:
        diagnosis.remarks.append(f"the log is of no use: {log.flaw_reason}")
        diagnosis.obstacle, log = log.flaw, None
    if log and log.is_other_release:
        diagnosis.remarks.append(
            f"the log is of oneDNN {log.version}, and our builder follows {ONEDNN_VERSION}"
        )

    ours = build_trial(variant, settings)
    if isinstance(ours, Verdict):
        verdict = ours
        diagnosis.ours = Finding(ours.kind or "declined", ours.reason) if log or kind_of(ours) else None
        if log:
            diagnosis.structure = Structure.DIVERGED
            diagnosis.difference = Difference("build", "we build no kernel")
    else:
        verdict = ours.final
        diagnosis.variant = replace(variant, cfg=ours.kernel.cfg or variant.cfg)
        if log:
            diagnosis.structure, diagnosis.difference = compare_structure(ours.kernel, log)
        is_same = diagnosis.structure is Structure.IDENTICAL
        diagnosis.ours = _examine(ours, deadline, thorough, seek_repaired=thorough and is_same)
    if not verdict.status.is_failure and verdict.status is not Status.PASSED:
        diagnosis.remarks.append(f"our kernel is {verdict.status}: {verdict.reason}")

    knows_theirs = log is not None and _examine_log(diagnosis, log, ours, settings, deadline, thorough)
    diagnosis.blame = _blame(diagnosis, knows_theirs)
    if diagnosis.blame is Blame.NOBODY and (diagnosis.obstacle or verdict.status is Status.SKIPPED):
        diagnosis.blame, diagnosis.obstacle = Blame.UNKNOWN, diagnosis.obstacle or SKIPPED
    return diagnosis


def _examine_log(
    diagnosis: Diagnosis,
    log: KernelLog,
    ours: Trial | Verdict,
    settings: Settings,
    deadline: float,
    thorough: bool,
) -> bool:
    """Returns whether oneDNN's kernel could be judged."""
    if diagnosis.structure is Structure.IDENTICAL and isinstance(ours, Trial):
        if not log.stages:
            diagnosis.remarks.append("the log holds only the final kernel, so the stages are ours")
        if not log.stages or [stage.name for stage in log.stages] == ours.names[:-1]:
            diagnosis.theirs = diagnosis.ours
            return True
    assert diagnosis.variant, "set by the caller"
    try:
        theirs = Trial.of_log(diagnosis.variant.problem, log, settings)
        verdict = theirs.final
    except (ParseError, Unimplemented) as error:
        verdict = Verdict(Status.UNIMPLEMENTED, str(error))
    if verdict.status in (Status.UNIMPLEMENTED, Status.SKIPPED):
        diagnosis.remarks.append(f"oneDNN's kernel cannot be simulated: {verdict.reason}")
        return False
    diagnosis.theirs = _examine(
        theirs, deadline, thorough, seek_repaired=thorough or bool(diagnosis.difference)
    )
    return True


def _blame(diagnosis: Diagnosis, knows_theirs: bool) -> Blame:
    found = [finding for finding in (diagnosis.ours, diagnosis.theirs) if finding]
    ours, theirs = (f if f and f.kind != LIBRARY else None for f in (diagnosis.ours, diagnosis.theirs))
    if ours and theirs:
        alike = ours.failure == theirs.failure if theirs.stage else ours.kind == theirs.kind
        return Blame.BOTH if alike else Blame.EACH
    if ours:
        return Blame.OURS if knows_theirs else Blame.OURS_AT_LEAST
    if theirs:
        return Blame.ONEDNN
    if diagnosis.structure is Structure.DIVERGED:
        return Blame.STRUCTURE
    return Blame.LIBRARY if found else Blame.NOBODY


def _examine(trial: Trial, deadline: float, thorough: bool, seek_repaired: bool) -> Finding | None:
    def has_time() -> bool:
        return time.monotonic() < deadline

    verdict = trial.final
    if verdict.status is not Status.FAILED:
        if kind := kind_of(verdict):
            return Finding(kind, verdict.reason)
        if not seek_repaired or verdict.status is Status.SKIPPED:
            return None
        return _repaired_fault(trial, deadline)
    finding = Finding(str(verdict.kind), verdict.reason, verdict.site)
    if verdict.blame == "both":
        finding.remarks.append(f"{verdict.reference} is wrong too; the expected values are NumPy's")
    if trial.last == 0:
        finding.remarks.append("the log holds no stages, which take level 200")
        return finding
    if thorough:
        index, finding.is_certain = first_lasting_fault(trial.is_wrong, trial.last, has_time)
    else:
        index, finding.is_certain = bisect_stages(trial.is_wrong, trial.last), False
    _locate(finding, trial, index)
    if (first := trial.verdict(index)).kind != verdict.kind:
        finding.remarks.append(f"at stage {index} the fault shows as {first.kind}: {first.reason}")
    if thorough and (early := [i for i in range(index) if has_time() and trial.is_wrong(i)]):
        kind, repair = trial.verdict(early[0]).kind, trial.names[early[-1] + 1]
        finding.remarks.append(
            f"stages {early[0]} to {early[-1]} have a fault ({kind}) that {repair} repairs"
        )
    return finding


def _repaired_fault(trial: Trial, deadline: float) -> Finding | None:
    for last in range(trial.last - 1, -1, -1):
        if time.monotonic() > deadline:
            break
        if trial.is_wrong(last):
            index, is_certain = first_lasting_fault(trial.is_wrong, last, lambda: time.monotonic() < deadline)
            verdict = trial.verdict(index)
            finding = Finding(str(verdict.kind), verdict.reason, verdict.site, is_certain=is_certain)
            finding.repaired_by = f"{last + 1} {trial.names[last + 1]}"
            _locate(finding, trial, index)
            return finding
    return None


def _locate(finding: Finding, trial: Trial, index: int) -> None:
    finding.index, finding.stage = index, trial.names[index]
    finding.first_kind = str(trial.verdict(index).kind)
    before = trial.previous(index)
    if skipped := range(trial.first if before is None else before + 1, index):
        finding.remarks.append(
            f"the fault may be as early as stage {skipped[0]}, which cannot be simulated: "
            + trial.verdict(skipped[0]).reason
        )
    finding.is_builder = index == trial.first
    if before is not None and trial.body(before) is not trial.body(index):
        texts = (format_stmt(trial.body(i)) for i in (before, index))
        rows = diff_rows(next(texts), next(texts), context=1)[:_CHANGE_ROWS]
        finding.change = [(mark, _clipped(old), _clipped(new)) for mark, old, new in rows]


def _clipped(line: str) -> str:
    return line if len(line) <= _CHANGE_WIDTH else f"{line[:_CHANGE_WIDTH]}..."
