"""A run held against last night's and against the failures that are already known."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from harness.report.known_failures import KnownFailures
from harness.status import Status
from harness.sweep.result import Result
from harness.sweep.run_folder import Run


@dataclass(slots=True)
class Review:
    run: Run
    has_baseline: bool = False
    failures: list[Result] = field(default_factory=list)  # these fail the run
    still_failing: list[Result] = field(default_factory=list)
    fixed: list[Result] = field(default_factory=list)
    changed: list[Result] = field(default_factory=list)  # the kernel is not the baseline's
    no_longer_checked: list[Result] = field(default_factory=list)  # as the baseline has them
    expected: list[tuple[Result, str]] = field(default_factory=list)  # with the known reason
    now_passing: list[tuple[Result, str]] = field(default_factory=list)

    @property
    def exit_status(self) -> int:
        done = any(result.checked or result.status is Status.LISTED for result in self.run.results)
        return int(bool(self.failures) or not done)


def review_run(run: Run, baseline: Run | None = None, known: KnownFailures | None = None) -> Review:
    review = Review(run, has_baseline=baseline is not None)
    earlier: defaultdict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in baseline.results if baseline else ():
        earlier[_subject(result)].append(result)
    counterparts = _Counterparts(earlier)
    for result in run.results:
        before = counterparts.of(result)
        reason = known.reason_for(result) if known else None
        if before and result.kernel_digest and before.kernel_digest not in ("", result.kernel_digest):
            review.changed.append(result)
        if not result.failed:
            if result.checked and reason:
                review.now_passing.append((result, reason))
            if result.checked and before and before.failed:
                review.fixed.append(result)
        elif reason:
            review.expected.append((result, reason))
        elif before and _no_worse(result, before):
            review.still_failing.append(result)
        else:
            review.failures.append(result)
    checked = {_subject(result) for result in run.results if result.checked}
    review.no_longer_checked = [
        result
        for key, results in earlier.items()
        if key not in checked
        for result in results
        if result.checked
    ]
    return review


def _subject(result: Result) -> tuple[str, str]:
    """What stays the same from night to night, whatever the tiling."""
    return result.gpu, result.problem or result.command


class _Counterparts:
    """Finds the same case in the baseline, or the problem's only one if its tiling has changed."""

    def __init__(self, by_problem: Mapping[tuple[str, str], Sequence[Result]]) -> None:
        self.by_problem = by_problem
        last_first = [(key, result) for key, results in by_problem.items() for result in reversed(results)]
        self.by_id = {(key, result.id): result for key, result in last_first}
        self.by_cfg = {(key, result.cfg): result for key, result in last_first}

    def of(self, result: Result) -> Result | None:
        key = _subject(result)
        same = self.by_id.get((key, result.id)) or self.by_cfg.get((key, result.cfg))
        return same or (only[0] if len(only := self.by_problem.get(key, ())) == 1 else None)


def _no_worse(result: Result, before: Result) -> bool:
    if result.status.is_failure and (before.status, before.kind) != (result.status, result.kind):
        return False
    return result.structure != "diverged" or before.structure == "diverged"


def group_by_cause(failures: Sequence[Result]) -> list[tuple[str, list[Result]]]:
    """The largest group first, each with its smallest case first."""
    groups: defaultdict[str, list[Result]] = defaultdict(list)
    for result in failures:
        groups[cause_of(result)].append(result)
    ordered = sorted(groups.items(), key=lambda item: (-len(item[1]), item[0]))
    return [(cause, sorted(results, key=lambda result: result.flops)) for cause, results in ordered]


def cause_of(result: Result) -> str:
    """What a sweep can tell without bisecting. Where the IR parts, that explains the values too."""
    if result.structure == "diverged" and result.first_divergence:
        return f"diverges at {result.first_divergence}"
    primitive = result.family.partition(" ")[0]
    if result.first_wrong_stage:
        return f"{primitive} {result.kind} from {result.first_wrong_stage.partition('#')[0]}"
    if result.kind != "wrong-values":
        return f"{primitive} {result.kind or result.status.value}".strip()
    # This kind names no fault, so add what decides which of the builder's code runs.
    given = re.search(r"--attr-zero-points=(\S+)", result.problem)
    tensors = [item.partition(":")[0] for item in given[1].split("+")] if given else []
    return f"{result.family} {result.kind}" + f" with {'+'.join(tensors)} zero points" * bool(tensors)
