"""Builds a failing kernel of ours again with some of oneDNN's faults repaired."""

from __future__ import annotations

from gpujit.ir.printer import format_stmt
from gpujit.repairs import Repair, repairing
from harness.mishaps import OVER_BUDGET
from harness.status import Status
from harness.trials.trial import Trial


class Repaired:
    def __init__(self, failing: Trial) -> None:
        self.failing = failing
        self._by_repairs: dict[frozenset[Repair], bool] = {frozenset(): False}
        self._by_code = {_code_of(failing): False}  # most repairs leave a given kernel as it was

    def needs(self, repair: Repair, possible: frozenset[Repair]) -> bool:
        """Whether `repair` makes the kernel right, by itself or as a necessary one among `possible`."""
        if self._is_right(frozenset({repair})):
            return True
        return self._is_right(possible) and not self._is_right(possible - {repair})

    def _is_right(self, repairs: frozenset[Repair]) -> bool:
        if repairs not in self._by_repairs:
            trial = self._rebuilt(repairs)
            if (code := _code_of(trial)) not in self._by_code:
                self._by_code[code] = trial.is_right
            self._by_repairs[repairs] = self._by_code[code]
        return self._by_repairs[repairs]

    def _rebuilt(self, repairs: frozenset[Repair]) -> Trial:
        """With the same tiling, unless it is the repairs that rule the tiling out."""
        maker, variant = self.failing.maker, self.failing.variant
        assert maker is not None, "the kernel is ours"
        with repairing(repairs):
            trial = maker(variant)
            if _is_misfit(trial) and not _is_misfit(self.failing):
                return maker(variant.untiled())
            return trial


def _is_misfit(trial: Trial) -> bool:
    if trial.kernel:
        return False
    return trial.final.status is Status.INVALID_ARGUMENTS or trial.final.kind == OVER_BUDGET


def _code_of(trial: Trial) -> str:
    """All that decides what a run of it gives."""
    if (kernel := trial.kernel) is None:
        return ""
    host = kernel.launch, kernel.arguments, kernel.zero_point_table
    return f"{host}\n{format_stmt(kernel.body, annotate=True)}"
