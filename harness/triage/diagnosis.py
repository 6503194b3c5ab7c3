"""Takes one case to what is wrong with it and whose fault that is."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from typing import Final

from gpujit import ONEDNN_VERSION
from gpujit.hw import find_gpu
from harness.compare.digests import compare_digest
from harness.compare.structure import Difference, Structure, compare_structure
from harness.findings.catalog import load_findings
from harness.logs.kernel_log import KernelLog
from harness.logs.pairing.recovery import on_its_device
from harness.onednn import Library
from harness.status import Status
from harness.sweep.cases import Case
from harness.sweep.result import Witness
from harness.sweep.settings import Settings
from harness.triage.defect import REFERENCE_DISAGREES, Defect, Examiner
from harness.trials.makers import library_trial, logged_ir_trial, logged_trial, our_trial
from harness.trials.trial import CODE_GENERATOR, Bench, Trial
from harness.trials.variant import Variant

SKIPPED: Final = Status.SKIPPED.lower()


class Blame(StrEnum):
    FINDING = "oneDNN, by a known fault"
    OURS = "our builder"
    ONEDNN = "oneDNN's kernel"
    BOTH = "both alike"
    EACH = "both, in different ways"
    LIBRARY = "the reference library"
    OURS_AT_LEAST = "ours, and perhaps oneDNN's"  # nothing shows oneDNN's kernel for this tiling
    STRUCTURE = "our builder, in structure only"
    DIVERGENCE = "this oneDNN or our builder, in structure only"  # the builder follows another oneDNN
    UNKNOWN = "unknown"  # there is no kernel to examine
    NOBODY = "nobody"

    @property
    def is_structural(self) -> bool:
        return self in (Blame.STRUCTURE, Blame.DIVERGENCE)


class Target(Enum):
    """What can be asked about a smaller case."""

    OUR_KERNEL = auto()
    LIBRARY_KERNEL = auto()
    DIVERGENCE = auto()  # between our IR and a developer build's


@dataclass(slots=True)
class Diagnosis:
    blame: Blame
    variant: Variant | None = None  # with the tiling of our kernel
    ours: Defect | None = None
    theirs: Defect | None = None
    structure: Structure = Structure.UNRECORDED
    difference: Difference | None = None
    remarks: list[str] = field(default_factory=list)
    obstacle: str = ""  # for Blame.UNKNOWN: its kind
    library: Library | None = None  # if `theirs` or `difference` comes from it, and not from a stored log
    asked: Variant | None = None  # what that library was given
    version: str = ""  # of the oneDNN that `theirs` is about

    @property
    def defect(self) -> Defect | None:
        """The one to lead with: an unknown cause, and oneDNN's own stages wherever it has any."""
        if self.blame.is_structural:
            return None
        ours, theirs = self.ours, self.theirs
        if not (ours and theirs):
            return ours or theirs
        if bool(ours.finding) != bool(theirs.finding):
            return theirs if ours.finding else ours
        return ours if theirs.index is None and self.blame is not Blame.EACH else theirs

    @property
    def target(self) -> Target | None:
        ours, theirs = self.ours, self.theirs
        if self.blame.is_structural:
            return Target.DIVERGENCE if self.library and self.library.is_developer_build else None
        leads_or_is_alike = self.defect is theirs or self.blame is not Blame.EACH
        if self.library and theirs and not theirs.repaired_by and leads_or_is_alike:
            return Target.LIBRARY_KERNEL
        if ours is None or ours.repaired_by or ours.kind == "declined":
            return None
        return None if ours.finding and self.blame is Blame.EACH else Target.OUR_KERNEL


def bench_of(settings: Settings) -> Bench:
    return Bench(settings.seed, settings.libdnnl, settings.memory)


def diagnose(case: Case, settings: Settings, seconds: float, thorough: bool = True) -> Diagnosis:
    """`seconds` limits the simulations that go beyond bisection. `thorough` also seeks repaired faults."""
    if case.entry is None:
        return Diagnosis(
            Blame.UNKNOWN, remarks=[case.log.fault if case.log else ""], obstacle="unreadable log"
        )
    if case.entry.status:
        return Diagnosis(Blame.UNKNOWN, remarks=[case.entry.reason], obstacle=case.entry.status.lower())
    examiner = Examiner(load_findings(settings.findings), time.monotonic() + seconds, thorough)
    return _Examination(
        case, Variant(case.entry.problem, find_gpu(case.gpu), case.cfg), settings, examiner
    ).run()


def compared(ours: Trial, log: KernelLog) -> tuple[Structure, Difference | None]:
    if ours.kernel is None:
        return Structure.DIVERGED, Difference("build", "we build no kernel")
    return compare_structure(ours.kernel, log)


class _Examination:
    def __init__(self, case: Case, given: Variant, settings: Settings, examiner: Examiner) -> None:
        self.case, self.given, self.settings, self.examiner = case, given, settings, examiner
        self.bench = bench_of(settings)
        self.diagnosis = Diagnosis(Blame.UNKNOWN, given)
        self.ran_a_kernel = False
        self.knows_theirs = False  # oneDNN's kernel for our kernel's tiling was judged

    def run(self) -> Diagnosis:
        diagnosis, live = self.diagnosis, self._ask_library()
        stored = self._usable(on_its_device(self.case.log.read())) if self.case.log else None
        log = stored or (live.log if live and live.witness and live.log and not live.log.flaw else None)
        ours = self._examine_ours(log) if self.settings.runs(Witness.OURS) else None
        if live and self.settings.runs(Witness.ONEDNN):
            self._examine_theirs(live, seek_repaired=False)
            self.knows_theirs = self.knows_theirs and log is live.log
        if stored and not diagnosis.theirs:
            diagnosis.library = None
            self._examine_log(stored, ours)
        diagnosis.blame = self._blame()
        if diagnosis.blame is Blame.NOBODY and (diagnosis.obstacle or not self.ran_a_kernel):
            diagnosis.blame, diagnosis.obstacle = Blame.UNKNOWN, diagnosis.obstacle or SKIPPED
        return diagnosis

    def _ask_library(self) -> Trial | None:
        if (library := self.case.library) is None:
            return None
        asked = self.given if library.is_developer_build else replace(self.given, cfg="")
        self.diagnosis.library, self.diagnosis.asked = library, asked
        return library_trial(self.bench, asked, library)

    def _usable(self, log: KernelLog) -> KernelLog | None:
        if log.flaw:
            self.diagnosis.remarks.append(f"the log is of no use: {log.flaw_reason}")
            self.diagnosis.obstacle = log.flaw
            self.given = replace(self.given, gpu=log.device, cfg=log.cfg)
            return None
        return log

    def _examine_ours(self, log: KernelLog | None) -> Trial:
        diagnosis = self.diagnosis
        digest = self.case.digest.digest if self.case.digest else None
        reference = log or digest
        variant = replace(self.given, gpu=reference.device, cfg=reference.cfg) if reference else self.given
        ours = our_trial(self.bench, variant)
        diagnosis.variant = ours.variant
        if log:
            diagnosis.structure, diagnosis.difference = compared(ours, log)
        elif digest and ours.kernel:
            diagnosis.structure, diagnosis.difference = compare_digest(ours.kernel, digest)
        if log and log.is_other_release:
            diagnosis.remarks.append(
                f"the log is of oneDNN {log.version}, and our builder follows {ONEDNN_VERSION}"
            )
        is_same = diagnosis.structure is Structure.IDENTICAL
        diagnosis.ours = self.examiner.defect_of(ours, seek_repaired=self.examiner.thorough and is_same)
        if reference and ours.kernel is None and diagnosis.ours is None:
            diagnosis.ours = Defect("declined", ours.final.reason)
        if digest and is_same and not self.case.library:
            diagnosis.theirs, diagnosis.version = diagnosis.ours, digest.version
        self._note_status("our kernel", ours)
        return ours

    def _examine_log(self, log: KernelLog, ours: Trial | None) -> None:
        diagnosis = self.diagnosis
        theirs = logged_trial(self.bench, self.given, log)
        is_same = ours is not None and diagnosis.structure is Structure.IDENTICAL
        if ours and is_same and CODE_GENERATOR not in theirs.names:
            if not log.stages:
                diagnosis.remarks.append("the log holds only the final kernel, so the stages are ours")
            if not log.stages or [stage.name for stage in log.stages] == ours.names[:-1]:
                diagnosis.theirs, diagnosis.version, self.knows_theirs = diagnosis.ours, log.version, True
                return
        if CODE_GENERATOR in theirs.names[1:] and theirs.is_right and theirs.is_wrong(theirs.last - 1):
            diagnosis.remarks.append("the log's assembly is right, but its IR is not")
            theirs = logged_ir_trial(self.bench, self.given, log, has_code=True)
        self._examine_theirs(theirs, seek_repaired=self.examiner.thorough or bool(diagnosis.difference))

    def _examine_theirs(self, theirs: Trial, seek_repaired: bool) -> None:
        diagnosis, verdict = self.diagnosis, theirs.final
        diagnosis.version = theirs.version
        if verdict.status is Status.UNIMPLEMENTED:
            diagnosis.remarks.append(f"oneDNN's kernel cannot be simulated: {verdict.reason}")
            diagnosis.obstacle = diagnosis.obstacle or verdict.kind
            return
        self._note_status("oneDNN's kernel", theirs)
        if verdict.status is not Status.SKIPPED:
            diagnosis.theirs, self.knows_theirs = self.examiner.defect_of(theirs, seek_repaired), True
        if theirs.is_right and theirs.log is None and diagnosis.ours:
            diagnosis.remarks.append(f"oneDNN {theirs.version} is right here, with a tiling of its own")

    def _note_status(self, whose: str, trial: Trial) -> None:
        status = trial.final.status
        self.ran_a_kernel = self.ran_a_kernel or status is not Status.SKIPPED
        if not status.is_conclusive:
            self.diagnosis.remarks.append(f"{whose} is {status}: {trial.final.reason}")

    def _blame(self) -> Blame:
        diagnosis = self.diagnosis
        ours, theirs = (_of_a_kernel(defect) for defect in (diagnosis.ours, diagnosis.theirs))
        found = [defect for defect in (ours, theirs) if defect]
        if all(defect.finding for defect in found):
            if diagnosis.structure is Structure.DIVERGED:
                return Blame.DIVERGENCE if diagnosis.library else Blame.STRUCTURE
            if found:
                return Blame.FINDING
            return Blame.LIBRARY if diagnosis.ours or diagnosis.theirs else Blame.NOBODY
        if ours and theirs:
            return Blame.BOTH if _are_alike(ours, theirs) else Blame.EACH
        if ours:
            return Blame.OURS if self.knows_theirs else Blame.OURS_AT_LEAST
        return Blame.ONEDNN


def _of_a_kernel(defect: Defect | None) -> Defect | None:
    return None if defect is None or defect.kind == REFERENCE_DISAGREES else defect


def _are_alike(ours: Defect, theirs: Defect) -> bool:
    if theirs.stage:
        return ours.symptom == theirs.symptom
    return (ours.kind, ours.finding) == (theirs.kind, theirs.finding)
