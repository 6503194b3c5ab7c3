"""What checking one case gives: a line of `results.jsonl`."""

from __future__ import annotations

import json
import sys
from dataclasses import asdict, dataclass, field, fields
from enum import StrEnum
from typing import Any, Final

from harness.compare.ir_text import DiffRow
from harness.status import Mishap, Status

FORMAT_VERSION: Final = 2
DIVERGED: Final = "diverged"  # a value of `structure`, and the kind of that failure
UNRECORDED: Final = "unrecorded"
_ALWAYS_WRITTEN: Final = frozenset(
    {"structure", "first_divergence", "reason", "seconds", "index", "repro", "command", "gpu"}
)
_REPEATED_WORDS: Final = ("gpu", "family", "types", "kind", "reference", "log_version", "onednn")


class Mode(StrEnum):
    RUN = "run"
    DIFF = "diff"
    PER_PASS = "diff --per-pass"
    AGAINST = "diff --against"
    REPLAY = "replay"

    @property
    def simulates(self) -> bool:
        return self in (Mode.RUN, Mode.REPLAY)


class Witness(StrEnum):
    """What a verdict is about."""

    ONEDNN = "onednn"  # the values of oneDNN's own kernel, from a library or a log
    OURS = "ours"  # the values of our kernel
    STRUCTURE = "structure"
    CASE = "case"  # neither kernel: the input is unusable, or the check itself broke down


@dataclass(frozen=True, slots=True)
class Failure:
    """One way in which a case failed. Each has to be accepted for the case not to fail the run."""

    witness: Witness
    kind: str
    fingerprint: str = ""  # of the symptom, such as the wrong elements
    kernel: str = ""  # a digest of all that ran: the code, the launch and the layouts
    finding: int | None = None  # the listed fault of oneDNN's that causes it
    title: str = ""  # of that finding, since a user's file may be gone when the run is read

    @property
    def named_finding(self) -> str:
        return f"finding {self.finding}: {self.title}" if self.title else f"finding {self.finding}"


@dataclass(slots=True)
class Result:
    id: str  # covers the case's content and every setting that can change its verdict
    index: int
    repro: str  # arguments of `gpujit run`
    command: str  # a whole shell line that checks this case again
    gpu: str
    status: Status  # the worst of the witnesses'
    structure: str | None = None
    first_divergence: str | None = None
    reason: str = ""
    seconds: float = 0.0
    log: str | None = None
    passes: list[tuple[str, bool]] | None = None
    changed_by_onednn: list[bool] | None = None  # beside `passes`

    name: str = ""  # the same from night to night
    mode: Mode = Mode.RUN
    our_status: Status | None = None
    onednn_status: Status | None = None
    onednn: str = ""  # the library, as `--onednn` takes it
    onednn_version: str = ""
    implementation: str = ""  # that oneDNN chose
    tiling_from: str = ""  # of our kernel: log, digest, cfg or ours
    failures: list[Failure] = field(default_factory=list)  # the worst first
    finding: int | None = None  # of the first failure that has one

    problem: str = ""  # benchdnn's arguments alone
    cfg: str = ""
    stated_cfg: str = ""  # the part of it that the case came with
    digest_at: str = ""  # FILE#N, if a digest of the user's was the reference
    seed: int = 0
    family: str = ""  # the primitive and direction
    types: str = ""
    zero_points: list[str] = field(default_factory=list)  # the tensors that have them
    flops: int = 0
    kind: str = ""  # of the worst failure, stable from shape to shape
    notes: list[str] = field(default_factory=list)
    diff: list[DiffRow] = field(default_factory=list)
    mismatch: Any = None  # where the wrong elements are
    share_checked: float | None = None  # of the outputs, if the problem was too large to check whole
    stages: list[str] = field(default_factory=list)  # kept for the cases that differ
    first_wrong_stage: str | None = None  # when several stages were simulated
    features: list[str] = field(default_factory=list)
    kernel_digest: str = ""
    reference: str = ""  # the library and its version
    log_version: str = ""  # of the oneDNN that wrote the log
    log_is_bundled: bool = False
    timings: dict[str, float] = field(default_factory=dict)

    @property
    def failed(self) -> bool:
        return self.status.is_failure or self.structure == DIVERGED

    @property
    def was_compared(self) -> bool:
        return self.structure not in (None, UNRECORDED)

    @property
    def checked(self) -> bool:
        """Whether any verdict proves anything."""
        return self.status.is_conclusive or self.was_compared

    @property
    def depends_on_limits(self) -> bool:
        """Whether more time or memory could give another verdict."""
        kinds = {failure.kind for failure in self.failures}
        is_partial = self.share_checked is not None or Status.SKIPPED in (self.our_status, self.onednn_status)
        return is_partial or not kinds.isdisjoint(Mishap)

    def has_verdict_of(self, witness: Witness) -> bool:
        match witness:
            case Witness.OURS:
                return self.our_status is not None and self.our_status.is_conclusive
            case Witness.ONEDNN:
                return self.onednn_status is not None and self.onednn_status.is_conclusive
            case Witness.STRUCTURE:
                return self.was_compared
            case Witness.CASE:
                return self.checked

    def compacted(self) -> Result:
        """Shares the words that most results repeat, since a night's run is held in memory."""
        for name in _REPEATED_WORDS:
            setattr(self, name, sys.intern(str(getattr(self, name))))  # `kind` may be an enum
        self.features, self.stages = list(map(sys.intern, self.features)), list(map(sys.intern, self.stages))
        self.timings = {sys.intern(part): seconds for part, seconds in self.timings.items()}
        return self

    def to_json(self) -> str:
        values = {spec.name: getattr(self, spec.name) for spec in fields(self)}
        values["failures"] = [asdict(failure) for failure in self.failures]
        kept = {name: value for name, value in values.items() if value or name in _ALWAYS_WRITTEN}
        return json.dumps({"format": FORMAT_VERSION, **kept})

    @staticmethod
    def from_fields(values: dict[str, Any]) -> Result:
        """From JSON in the current format. `harness.sweep.formats` reads every released one."""
        result = Result(**values)
        result.status, result.mode = Status(result.status), Mode(result.mode)
        result.our_status = result.our_status and Status(result.our_status)
        result.onednn_status = result.onednn_status and Status(result.onednn_status)
        result.failures = [
            Failure(**{**each, "witness": Witness(each["witness"])}) for each in values.get("failures", ())
        ]
        if result.failed != bool(result.failures):
            raise ValueError("the result's status contradicts its list of failures")
        return result.compacted()
