"""What is wrong with one witness's kernel, and the stage at which that starts."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Final, NamedTuple

from gpujit.ir.printer import format_stmt
from gpujit.sim import Site
from harness.compare.ir_text import DiffRow, diff_rows
from harness.execute import Verdict
from harness.findings.model import Finding
from harness.findings.recognise import recognise
from harness.status import Status
from harness.triage.stage_search import bisect_stages, first_lasting_fault
from harness.trials.trial import CODE_GENERATOR, Trial

REFERENCE_DISAGREES: Final = "library-disagrees"
_CHANGE_ROWS: Final = 16
_CHANGE_WIDTH: Final = 140


class Symptom(NamedTuple):
    """What stays the same while a problem shrinks."""

    kind: str  # at the first wrong stage, since a second fault can change how the final kernel fails
    stage: str = ""  # the first wrong one; empty if no stage is to blame
    finding: Finding | None = None


@dataclass(slots=True)
class Defect:
    kind: str
    reason: str
    site: Site | None = None
    finding: Finding | None = None
    index: int | None = None  # of the first wrong stage
    stage: str = ""
    first_kind: str = ""  # of failure at that stage
    is_builder: bool = False  # no stage before the first wrong one can be simulated
    is_certain: bool = True  # every later stage was simulated, and is wrong
    repaired_by: str = ""  # the final kernel is right after all
    change: list[DiffRow] = field(default_factory=list)  # what the pass did
    remarks: list[str] = field(default_factory=list)

    @property
    def symptom(self) -> Symptom:
        return Symptom(self.first_kind or self.kind, self.stage, self.finding)

    @property
    def is_code_generator(self) -> bool:
        return self.stage == CODE_GENERATOR


def kind_of(verdict: Verdict) -> str:
    """Empty unless something is wrong."""
    if verdict.status.is_failure:
        return str(verdict.kind)
    return REFERENCE_DISAGREES if verdict.blame == "library" else ""


@dataclass(frozen=True, slots=True)
class Examiner:
    findings: Sequence[Finding]
    deadline: float  # for the simulations that go beyond bisection
    thorough: bool = True

    def has_time(self) -> bool:
        return time.monotonic() < self.deadline

    def defect_of(self, trial: Trial, seek_repaired: bool = False) -> Defect | None:
        """With `seek_repaired`, a right kernel's stages are searched for a fault that a pass took away."""
        verdict = trial.final
        if verdict.status is not Status.FAILED:
            if kind := kind_of(verdict):
                return Defect(kind, verdict.reason)
            return self._repaired_fault(trial) if seek_repaired and trial.is_right else None
        defect = Defect(str(verdict.kind), verdict.reason, verdict.site, recognise(trial, self.findings))
        if verdict.blame == "both":
            defect.remarks.append(f"{verdict.reference} is wrong too; the expected values are NumPy's")
        if trial.last > 0:
            self._find_stage(defect, trial)
        elif trial.log and trial.witness:
            defect.remarks.append("the log holds no stages, which take level 200")
        return defect

    def _find_stage(self, defect: Defect, trial: Trial) -> None:
        if self.thorough:
            index, defect.is_certain = first_lasting_fault(trial.is_wrong, trial.last, self.has_time)
        else:
            index, defect.is_certain = bisect_stages(trial.is_wrong, trial.last), False
        _locate(defect, trial, index)
        if (first := trial.verdict(index)).kind != defect.kind:
            defect.remarks.append(f"at stage {index} the fault shows as {first.kind}: {first.reason}")
        if self.thorough and (early := [i for i in range(index) if self.has_time() and trial.is_wrong(i)]):
            kind, repair = trial.verdict(early[0]).kind, trial.names[early[-1] + 1]
            defect.remarks.append(
                f"stages {early[0]} to {early[-1]} have a fault ({kind}) that {repair} repairs"
            )

    def _repaired_fault(self, trial: Trial) -> Defect | None:
        for last in range(trial.last - 1, -1, -1):
            if not self.has_time():
                break
            if trial.is_wrong(last):
                index, is_certain = first_lasting_fault(trial.is_wrong, last, self.has_time)
                verdict = trial.verdict(index)
                defect = Defect(str(verdict.kind), verdict.reason, verdict.site, is_certain=is_certain)
                defect.repaired_by = f"{last + 1} {trial.names[last + 1]}"
                _locate(defect, trial, index)
                return defect
        return None


def _locate(defect: Defect, trial: Trial, index: int) -> None:
    defect.index, defect.stage = index, trial.names[index]
    defect.first_kind = str(trial.verdict(index).kind)
    defect.is_builder = index == trial.first
    before = trial.previous(index)
    if skipped := range(trial.first if before is None else before + 1, index):
        defect.remarks.append(
            f"the fault may be as early as stage {skipped[0]}, which cannot be simulated: "
            + trial.verdict(skipped[0]).reason
        )
    if before is None:
        return
    old, new = trial.stages[before].body, trial.stages[index].body
    if old and new and old() is not new():
        rows = diff_rows(format_stmt(old()), format_stmt(new()), context=1)[:_CHANGE_ROWS]
        defect.change = [(mark, _clipped(left), _clipped(right)) for mark, left, right in rows]


def _clipped(line: str) -> str:
    return line if len(line) <= _CHANGE_WIDTH else f"{line[:_CHANGE_WIDTH]}..."
