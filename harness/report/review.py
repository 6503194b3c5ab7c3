"""Decides whether a run is green: holds it against its baseline and the failures that are accepted."""

from __future__ import annotations

from dataclasses import dataclass, field

from harness.report.baseline import Baseline, failed_alike, has_own_log, lost_check, pair_off
from harness.report.known_failures import KnownFailures
from harness.status import Status
from harness.sweep.result import Failure, Result, Witness
from harness.sweep.run import Run, Standing, subject_of


@dataclass(frozen=True, slots=True)
class Excuses:
    """What users have accepted, other than by a baseline."""

    known: KnownFailures | None = None
    findings: bool = False  # whether the listed faults of oneDNN's are accepted

    def reason_for(self, result: Result, failure: Failure) -> str | None:
        if self.findings and failure.finding:
            return failure.named_finding
        return self.known.reason_for(result, failure) if self.known else None

    def reason_for_all(self, result: Result) -> str | None:
        """If each of the result's failures is excused."""
        reasons = [self.reason_for(result, failure) or "" for failure in result.failures]
        return "; ".join(dict.fromkeys(reasons)) if reasons and all(reasons) else None


@dataclass(slots=True)
class Review:
    run: Run
    baseline: Run | None = None
    # These make the run red:
    failures: list[Result] = field(default_factory=list)
    lost: list[tuple[Result, str]] = field(default_factory=list)  # checked in the baseline, and not now
    faults: list[str] = field(default_factory=list)  # of the run as a whole

    unaccepted: dict[str, list[Failure]] = field(default_factory=dict)  # for the id of each of `failures`
    unfixed: set[str] = field(default_factory=set)  # ids of those that the baseline run reported already
    still_failing: list[Result] = field(default_factory=list)
    expected: list[tuple[Result, str]] = field(default_factory=list)  # with the reason for accepting them
    fixed: list[Result] = field(default_factory=list)
    now_passing: list[tuple[Result, str]] = field(default_factory=list)
    changed: list[Result] = field(default_factory=list)  # the kernel is not the baseline's
    no_longer_checked: list[Result] = field(default_factory=list)  # as the baseline has them
    standing: Standing = field(default_factory=Standing)

    @property
    def exit_status(self) -> int:
        return int(bool(self.failures or self.lost or self.faults))


def review_run(run: Run, baseline: Run | None = None, excuses: Excuses = Excuses()) -> Review:
    review = Review(run, baseline, faults=_faults(run))
    if baseline is None:
        review.standing = run.standing
        for result in run.results:
            _review_result(review, result, None, excuses)
        return review

    earlier = Baseline(baseline)
    before, unpaired = pair_off(run.results, earlier.results)
    for result in run.results:
        _review_result(review, result, before.get(result.id), excuses)
        _compare(review, result, before.get(result.id))
    _review_absent(review, unpaired)
    _review_regressions(review, earlier, excuses)
    return review


def _faults(run: Run) -> list[str]:
    faults = []
    if run.abandoned:
        faults.append(f"Unfinished: {run.abandoned} case(s) have no result; --resume checks them")
    if run.is_merged and run.missing_shards:
        faults.append(f"Shards not in this report: {', '.join(run.missing_shards)}")
    only_lists = bool(run.results) and all(result.status is Status.LISTED for result in run.results)
    if not only_lists and not any(result.checked for result in run.results):
        faults.append("Nothing was proved: no case passed, failed or was compared with a log")
        return faults
    asked = {result.onednn for result in run.results if result.onednn and result.onednn_status}
    answered = {result.onednn for result in run.results if result.has_verdict_of(Witness.ONEDNN)}
    faults += [f"Nothing was proved about oneDNN {which}" for which in sorted(asked - answered)]
    return faults


def _review_result(review: Review, result: Result, before: Result | None, excuses: Excuses) -> None:
    if not result.failed:
        if result.checked and excuses.known and (reason := excuses.known.expectation_of(result)):
            review.now_passing.append((result, reason))
        return
    if reason := excuses.reason_for_all(result):
        review.expected.append((result, reason))
        return
    unexcused = [failure for failure in result.failures if not excuses.reason_for(result, failure)]
    unaccepted = [each for each in unexcused if not (before and failed_alike(before, result, each))]
    if result.failures and not unaccepted:
        review.still_failing.append(result)
    else:
        review.failures.append(result)
        review.unaccepted[result.id] = unaccepted


def _compare(review: Review, result: Result, before: Result | None) -> None:
    """Note what has changed, and which of the two results the next run is to be held against."""
    is_worse = any(not (before and failed_alike(before, result, failure)) for failure in result.failures)
    if before:
        if result.kernel_digest and before.kernel_digest not in ("", result.kernel_digest):
            review.changed.append(result)
        loss = "" if result.failed else lost_check(before, result)
        if loss:
            review.lost.append((result, loss))
        is_silent = any(not result.has_verdict_of(failure.witness) for failure in before.failures)
        if not result.failed and before.failed and not is_silent:
            review.fixed.append(result)
        is_worse = is_worse or bool(loss) or (is_silent and not result.failed)
    if is_worse:
        review.standing.regressed.add(result.id)
        review.standing.kept += [before] if before else []


def _review_absent(review: Review, unpaired: list[Result]) -> None:
    """The baseline's results that this run has no case for."""
    run = review.run
    present = set(map(subject_of, run.results))
    modes = {result.mode for result in run.results}
    is_whole = not (run.unfinished or run.missing_shards)
    lists_all_logs = is_whole and any(manifest.from_logs for manifest in run.manifests)
    for old in unpaired:
        is_absent = old.checked and subject_of(old) not in present
        is_logged = has_own_log(old) and old.mode in modes
        if is_absent and is_logged and lists_all_logs:
            review.lost.append((old, "the baseline's logs had this kernel, and this run's do not"))
        elif is_absent:
            review.no_longer_checked.append(old)
        if old.failed or (is_absent and is_logged):
            review.standing.kept.append(old)


def _review_regressions(review: Review, earlier: Baseline, excuses: Excuses) -> None:
    """Those that the baseline run had, and that nobody has accepted."""
    before, unpaired = pair_off(review.run.results, earlier.regressions)
    fixed = {result.id for result in review.fixed}
    for result in review.run.results:
        if old := before.get(result.id):
            unaccepted = review.unaccepted.get(result.id, ())
            if unaccepted and all(failed_alike(old, result, failure) for failure in unaccepted):
                review.unfixed.add(result.id)
            is_answered = all(result.has_verdict_of(failure.witness) for failure in old.failures)
            if not result.failed and is_answered and result.id not in fixed:
                review.fixed.append(result)
    waiting = {case.name for case in review.run.pending}
    review.standing.unchecked = [old for old in unpaired if old.name in waiting]
    for old in review.standing.unchecked:
        if not excuses.reason_for_all(old):
            review.lost.append((old, "it regressed in an earlier run, and this run did not reach it"))
