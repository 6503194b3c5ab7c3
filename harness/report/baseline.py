"""An earlier run as the measure of this one: which of its results answers to which, and what it accepts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Final

from harness.status import Status
from harness.sweep.result import Failure, Result, Witness
from harness.sweep.run import Run, Standing, subject_of

_FORMAT_1_LINE_LENGTH: Final = 600  # at which the lines of its diffs were cut


def _kinds(result: Result) -> Hashable:
    return frozenset((failure.witness, failure.kind) for failure in result.failures)


# Results of one problem and GPU pair off by the first of these on which they agree.
_LIKENESSES: Final[tuple[Callable[[Result], Hashable], ...]] = (
    lambda result: (result.mode, result.cfg, result.onednn, result.log),
    lambda result: (result.mode, result.cfg, result.onednn, _kinds(result)),
    lambda result: (result.mode, result.cfg, result.onednn),
    lambda result: (result.onednn, _kinds(result)),
    lambda result: result.onednn,
    _kinds,
    lambda _: None,
)


class Baseline:
    """A regression in the run is not part of it: the result from before the regression stands in."""

    def __init__(self, run: Run) -> None:
        self.run, standing = run, run.standing
        self.results = [result for result in run.results if result.id not in standing.regressed]
        self.results += standing.kept
        self.regressions = [each for each in run.results if each.id in standing.regressed and each.failed]
        self.regressions += standing.unchecked


def pair_off(results: Sequence[Result], earlier: Sequence[Result]) -> tuple[dict[str, Result], list[Result]]:
    """The earlier result for each id, and those left over. None serves twice, or it could excuse two."""
    pairs: dict[str, Result] = {}
    left = list(earlier)
    for likeness in _LIKENESSES:
        waiting: defaultdict[Hashable, list[Result]] = defaultdict(list)
        for old in left:
            waiting[subject_of(old), likeness(old)].append(old)
        for result in results:
            if result.id not in pairs and (alike := waiting.get((subject_of(result), likeness(result)))):
                pairs[result.id] = alike.pop(0)
        left = [old for alike in waiting.values() for old in alike]
    return pairs, sorted(left, key=lambda old: old.index)


def failed_alike(before: Result, result: Result, failure: Failure) -> bool:
    """Whether this way of failing is one of `before`'s."""
    for old in before.failures:
        # Format 1 did not tell the failures of a case from those of its kernel.
        same_witness = failure.witness in (old.witness, Witness.CASE)
        if same_witness and old.kind == failure.kind and _is_no_worse(before, old, result, failure):
            return True
    return False


def _is_no_worse(before: Result, old: Failure, result: Result, failure: Failure) -> bool:
    if old.fingerprint == failure.fingerprint:
        return True
    if old.fingerprint:
        # Other data makes other elements wrong, but the very same kernel has no new fault.
        return bool(old.kernel) and old.kernel == failure.kernel
    # Format 1 has no fingerprints.
    if before.kernel_digest != result.kernel_digest:
        return False
    if failure.witness is Witness.STRUCTURE:
        return before.first_divergence == result.first_divergence and _changes(before) == _changes(result)
    return True


def _changes(result: Result) -> set[str]:
    return {theirs[:_FORMAT_1_LINE_LENGTH] for mark, theirs, _ in result.diff if mark == "!"}


def lost_check(before: Result, result: Result) -> str:
    """What the baseline proved about this case and this run does not, although it was asked to."""
    if before.mode is not result.mode or result.status is Status.LISTED:
        return ""
    had_kernel = before.checked and (not before.failed or before.kernel_digest or before.implementation)
    if had_kernel and result.status is Status.SKIPPED and not result.was_compared:
        return f"it was checked in the baseline, and is now skipped: {result.reason}"
    for owner, then, now in (
        ("our", before.our_status, result.our_status),
        ("oneDNN's", before.onednn_status, result.onednn_status),
    ):
        if then is Status.PASSED and now is Status.SKIPPED:
            return f"{owner} kernel passed in the baseline, and is now skipped: {result.reason}"
    wants_structure = result.our_status is not None or not result.mode.simulates
    if has_own_log(before) and before.was_compared and wants_structure and not result.was_compared:
        return "the baseline had a log of this kernel, and this run has none"
    return ""


def has_own_log(result: Result) -> bool:
    return result.log is not None and not result.log_is_bundled


def accepted(run: Run) -> Standing:
    """Takes every result as it is. Of the earlier ones, only failures that the run did not reach stay."""
    reached = set(map(subject_of, run.results))
    unreached = [old for old in run.standing.kept if old.failed and subject_of(old) not in reached]
    return Standing(kept=[*unreached, *run.standing.unchecked])
