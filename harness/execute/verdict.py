"""The verdict on the results of one run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Final

from gpujit.sim import Fault, Site
from harness.execute.mismatch import Mismatch
from harness.status import Status

PARTS: Final = ("filling", "layout", "simulation", "reference", "comparison")
WRONG_VALUES: Final = "wrong-values"


@dataclass(slots=True)
class Verdict:
    status: Status
    reason: str = ""
    kind: str = ""  # of a failure, for grouping: a `gpujit.sim.Kind`, or WRONG_VALUES
    notes: list[str] = field(default_factory=list)
    mismatch: list[dict[str, Any]] | None = None  # a `Mismatch` for each wrong output
    site: Site | None = None  # of the fault, or the thread and statement that wrote the first wrong element
    blame: str = ""  # as in `ValueCheck`
    reference: str = ""  # the library and its version
    first_wrong_stage: int | None = None  # an index into the stages that were asked for
    seconds: dict[str, float] = field(default_factory=dict)  # by PARTS
    fingerprint: str = ""  # how it failed; empty if it did not
    checked_share: float = 0.0  # of the outputs; in a sampled gradient of the weights, of the products

    def __post_init__(self) -> None:
        if self.status.is_failure and not self.fingerprint:
            self.fingerprint = str(self.kind)

    @staticmethod
    def of_failure(fault: Fault | None, mismatches: Sequence[Mismatch] = ()) -> Verdict:
        """For a fault, wrong values or both.

        The fingerprint reads like `wrong-values dst:783:5c1f0a9e`: the kind, the buffer of a fault, and
        for each wrong output a count and a hash of the wrong places. It names no thread, line or address,
        which move with the order of threads and with harmless changes to a kernel.
        """
        kind = str(fault.kind) if fault else WRONG_VALUES
        parts = [kind]
        if fault and fault.site.buffer:
            parts.append(fault.site.buffer)
        parts += [f"{wrong.tensor}:{wrong.count}:{wrong.places_hash}" for wrong in mismatches]
        return Verdict(
            Status.FAILED,
            "; ".join(str(finding) for finding in (fault, *mismatches) if finding),
            kind,
            mismatch=[asdict(wrong) for wrong in mismatches] or None,
            site=fault.site if fault else None,
            fingerprint=" ".join(parts),
        )

    def name_writer(self, site: Site) -> None:
        """Of the first wrong element."""
        self.site = site
        if site.thread:
            self.reason += f", written by {site.thread} at {site.place}"

    def to_json(self) -> dict[str, Any]:
        return asdict(self)
