"""What checking one case gives: a line of `results.jsonl`."""

from __future__ import annotations

import json
import sys
from dataclasses import dataclass, field, fields
from typing import Any, Final

from harness.compare.ir_text import DiffRow
from harness.status import Status

FORMAT_VERSION: Final = 1
_ALWAYS_WRITTEN: Final = frozenset(
    {"structure", "first_divergence", "reason", "seconds", "index", "repro", "gpu"}
)


@dataclass(slots=True)
class Result:
    id: str  # the same whenever the same command meets this case
    index: int
    repro: str  # arguments of `gpujit run`
    command: str  # a whole shell line that checks this case again
    gpu: str
    status: Status
    structure: str | None = None
    first_divergence: str | None = None
    reason: str = ""
    seconds: float = 0.0
    log: str | None = None
    passes: list[tuple[str, bool]] | None = None
    changed_by_onednn: list[bool] | None = None  # beside `passes`

    problem: str = ""  # benchdnn's arguments alone
    cfg: str = ""
    family: str = ""  # the primitive and direction
    types: str = ""
    flops: int = 0
    kind: str = ""  # of failure, stable from shape to shape
    notes: list[str] = field(default_factory=list)
    diff: list[DiffRow] = field(default_factory=list)
    mismatch: Any = None  # where the wrong elements are
    stages: list[str] = field(default_factory=list)  # kept for the cases that differ
    first_wrong_stage: str | None = None  # when several stages were simulated
    features: list[str] = field(default_factory=list)
    kernel_digest: str = ""
    reference: str = ""  # the library and its version
    log_version: str = ""  # of the oneDNN that wrote the log
    timings: dict[str, float] = field(default_factory=dict)

    @property
    def failed(self) -> bool:
        return self.status.is_failure or self.structure == "diverged"

    @property
    def checked(self) -> bool:
        """Whether either verdict says anything."""
        return self.status not in (Status.SKIPPED, Status.LISTED) or self.structure not in (
            None,
            "unrecorded",
        )

    def compacted(self) -> Result:
        """Shares the words that most results repeat, since a night's run is held in memory."""
        for name in ("gpu", "family", "types", "kind", "reference", "log_version"):
            setattr(self, name, sys.intern(str(getattr(self, name))))  # `kind` may be an enum
        self.features, self.stages = list(map(sys.intern, self.features)), list(map(sys.intern, self.stages))
        self.timings = {sys.intern(part): seconds for part, seconds in self.timings.items()}
        return self

    def to_json(self) -> str:
        values = {spec.name: getattr(self, spec.name) for spec in fields(self)}
        kept = {name: value for name, value in values.items() if value or name in _ALWAYS_WRITTEN}
        return json.dumps({"format": FORMAT_VERSION, **kept})

    @staticmethod
    def from_json(line: str | bytes) -> Result:
        values = json.loads(line)
        if not isinstance(values, dict) or "format" not in values:
            raise ValueError("not a result of gpujit")
        if (version := values.pop("format")) != FORMAT_VERSION:
            raise ValueError(
                f"the result has format {version}, and this release reads format {FORMAT_VERSION}"
            )
        try:
            return Result(**{**values, "status": Status(values.get("status", ""))}).compacted()
        except (TypeError, AttributeError) as error:
            raise ValueError(f"the result has the wrong fields: {error}") from None
