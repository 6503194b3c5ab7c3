"""One problem of a corpus, with all that its source says about it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Final

from gpujit.problem import Problem
from harness.errors import Span
from harness.status import Status

_GENERATORS: Final = ("jit:ir", "jit:ir_v2")


class Phase(StrEnum):
    CREATION = "creation"
    EXECUTION = "execution"


@dataclass(frozen=True, slots=True)
class LoggedFailure:
    phase: Phase
    message: str  # oneDNN's own


@dataclass(frozen=True, slots=True)
class Logged:
    """What verbose output says of a problem's run. Whatever it does not say is empty."""

    text: str  # oneDNN's own words for the problem and its failure; they read back as this entry
    implementation: str  # such as `jit:ir` or `ocl:ref:any`
    on_gpu: bool
    gpu: str = ""  # our name for the device
    release: str = ""  # such as `3.7.1`
    failure: LoggedFailure | None = None

    @property
    def other_kernel_ran(self) -> bool:
        """Whether the GPU ran a kernel that the IR generator did not make."""
        return self.on_gpu and self.implementation.rpartition("+")[2] not in _GENERATORS


@dataclass(frozen=True, slots=True)
class Entry:
    problem: Problem  # equal for equal problems, however they were spelled
    repro: str  # benchdnn's canonical line
    span: Span
    listed: bool = False  # `--mode=L` was in force
    status: Status | None = None  # set if the problem is not to be built
    reason: str = ""
    # Only a pasted `gpujit run` line brings these, and they then replace the command's own.
    gpu: str = ""
    cfg: str = ""
    refs: tuple[Path, ...] = ()
    no_refs: bool = False
    seed: int | None = None
    only: str = ""
    onednn: str = ""  # a release, and never a path: a batch file must not load code
    logged: Logged | None = None

    @property
    def arguments(self) -> list[str]:
        """The words that give this entry again, with any part of a log that bears on its verdict."""
        logged = self.logged
        if logged and not self.listed and (self.status or logged.failure or logged.other_kernel_ran):
            return [logged.text]
        return self.repro.split()
