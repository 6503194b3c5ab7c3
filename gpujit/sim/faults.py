"""What the simulator finds wrong with a kernel, and where."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import Final, NamedTuple

from gpujit.kernel import Triple

_STATEMENT_WIDTH: Final = 160


class Kind(StrEnum):
    """Stable names: reports group failures by them."""

    GLOBAL_BOUNDS = "global-out-of-bounds"
    SLM_BOUNDS = "slm-out-of-bounds"
    REGISTER_BOUNDS = "register-out-of-bounds"
    ADDRESS_OVERFLOW = "address-overflow"
    READ_ONLY = "write-to-input"
    MISALIGNED = "misaligned"
    ILLEGAL_2D = "illegal-2d"
    UNINITIALIZED = "uninitialized"
    UNWRITTEN = "unwritten-output"
    PADDING = "nonzero-padding"
    WRITE_RACE = "write-race"
    SLM_RACE = "slm-race"
    BARRIER = "barrier-divergence"
    DEADLOCK = "deadlock"
    DIVERGENT_LANES = "divergent-branch"
    ZERO_DIVISOR = "division-by-zero"
    ENDLESS = "endless-loop"
    OVER_BUDGET = "over-budget"
    MALFORMED = "malformed-ir"
    SCOREBOARD = "scoreboard"
    ILLEGAL_REGION = "illegal-region"


class Waiver(NamedTuple):
    """A check that is switched off, in one buffer or in all."""

    kind: Kind
    buffer: str = ""


class Thread(NamedTuple):
    group: Triple
    local: Triple  # within the group

    def __str__(self) -> str:
        return f"thread {self.local} of group {self.group}"


@dataclass(frozen=True, slots=True)
class Site:
    """As much as applies. A fault found before the launch is every thread's, so it names none."""

    line: int = 0  # in the printed IR, or with `kernel` the number of an instruction; from 1
    statement: str = ""
    thread: Thread | None = None
    buffer: str = ""
    offset: int | None = None  # bytes
    coordinate: tuple[int, ...] | None = None
    kernel: str = ""  # of machine code: its name
    instruction: str = ""

    @property
    def place(self) -> str:
        if not self.line:
            return self.kernel
        return f"{self.kernel} instruction {self.line}" if self.kernel else f"IR line {self.line}"

    def __str__(self) -> str:
        element = self.buffer
        if self.coordinate is not None:
            element += f"[{', '.join(map(str, self.coordinate))}]"
        if self.offset is not None:
            element += f" at byte {self.offset}"
        text = ", for ".join(filter(None, (self.instruction, self.statement)))
        code = f"{self.place}: {text}" if text else self.place
        return ", ".join(filter(None, (element, str(self.thread or ""), code)))


def shortened(statement: str) -> str:
    return statement if len(statement) <= _STATEMENT_WIDTH else f"{statement[:_STATEMENT_WIDTH]}..."


@dataclass(eq=False)
class Fault(Exception):
    kind: Kind
    cause: str
    site: Site = Site()

    def __str__(self) -> str:
        return f"{self.cause} ({where})" if (where := str(self.site)) else self.cause
