"""What the simulator finds wrong with a kernel, and where."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from gpujit.kernel import Triple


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


class Thread(NamedTuple):
    group: Triple
    local: Triple  # within the group

    def __str__(self) -> str:
        return f"thread {self.local} of group {self.group}"


@dataclass(frozen=True, slots=True)
class Site:
    """As much as applies. A fault found before the launch is every thread's, so it names none."""

    line: int = 0  # in the printed IR, from 1
    statement: str = ""
    thread: Thread | None = None
    buffer: str = ""
    offset: int | None = None  # bytes
    coordinate: tuple[int, ...] | None = None

    def __str__(self) -> str:
        place = self.buffer
        if self.coordinate is not None:
            place += f"[{', '.join(map(str, self.coordinate))}]"
        if self.offset is not None:
            place += f" at byte {self.offset}"
        line = f"IR line {self.line}" * bool(self.line) + f": {self.statement}" * bool(self.statement)
        return ", ".join(filter(None, (place, str(self.thread or ""), line)))


@dataclass(eq=False)
class Fault(Exception):
    kind: Kind
    cause: str
    site: Site = Site()

    def __str__(self) -> str:
        return f"{self.cause} ({where})" if (where := str(self.site)) else self.cause
