"""What checking a case finds out, piece by piece."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from gpujit.problem import Problem
from harness.compare.structure import Difference, Structure
from harness.status import Status
from harness.sweep.cases import Case
from harness.sweep.result import Witness
from harness.sweep.settings import Settings
from harness.timing import timed


@dataclass(frozen=True, slots=True)
class Checking:
    """One case, and how it is to be checked."""

    case: Case
    problem: Problem
    settings: Settings
    threads: int
    timings: dict[str, float]

    def timed(self, part: str) -> AbstractContextManager[None]:
        return timed(self.timings, part)


@dataclass(frozen=True, slots=True)
class Judgement:
    """One witness's status."""

    witness: Witness
    status: Status
    reason: str = ""
    kind: str = ""
    fingerprint: str = ""  # these four as in `Failure`
    kernel: str = ""
    finding: int | None = None
    title: str = ""
    mismatch: Any = None
    reference: str = ""
    share_checked: float | None = None
    first_wrong_stage: str | None = None


@dataclass(frozen=True, slots=True)
class Comparison:
    """The structure verdict."""

    structure: Structure
    difference: Difference | None = None
    stages: list[str] = field(default_factory=list)  # the labels of the log's
    fingerprint: str = ""  # of both sides
    passes: list[tuple[str, bool]] | None = None  # these two as in `Result`
    changed_by_onednn: list[bool] | None = None


@dataclass(frozen=True, slots=True)
class Tiling:
    """What a reproducer gives as `--cfg`, and where it came from."""

    cfg: str
    source: str = ""
    is_live: bool = False  # the library chooses it again, so a reproducer leaves it out


@dataclass(frozen=True, slots=True)
class KernelFacts:
    digest: str
    features: list[str]


@dataclass(frozen=True, slots=True)
class LogFacts:
    version: str


@dataclass(frozen=True, slots=True)
class LibraryFacts:
    version: str
    implementation: str


@dataclass(frozen=True, slots=True)
class Note:
    text: str


Observation: TypeAlias = Judgement | Comparison | Tiling | KernelFacts | LogFacts | LibraryFacts | Note
