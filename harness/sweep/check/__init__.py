"""Takes one case to its result. The command line and the pytest plugin both come through here.

Each mode is a generator of observations. What it has yielded stands if it then breaks down, and `assemble`
makes one result of them all.
"""

from __future__ import annotations

import time
from collections.abc import Iterator

from harness.corpus.entry import Logged
from harness.logs.kernel_log import Flaw
from harness.status import Status
from harness.sweep.cases import Case
from harness.sweep.check.assemble import assemble
from harness.sweep.check.errors import judgement_of_error
from harness.sweep.check.observations import Checking, Judgement, LibraryFacts, Observation
from harness.sweep.check.structure import check_against, check_diff, check_per_pass
from harness.sweep.result import Mode, Result, Witness
from harness.sweep.settings import DEFAULTS, Settings
from harness.sweep.workers import Lost

__all__ = ["Settings", "check_case", "lost_result"]


def check_case(case: Case, settings: Settings = DEFAULTS, threads: int = 1) -> Result:
    """Never raises: whatever goes wrong is this case's result."""
    start = time.perf_counter()
    timings: dict[str, float] = {}
    observations: list[Observation] = []
    try:
        for observation in _observe(case, settings.for_entry(case.entry), threads, timings):
            observations.append(observation)
    except Exception as error:
        observations.append(judgement_of_error(Witness.CASE, error))
    result = assemble(case, settings, observations)
    result.timings = {part: round(spent, 5) for part, spent in timings.items()}
    result.seconds = round(time.perf_counter() - start, 4)
    return result


def lost_result(case: Case, settings: Settings, lost: Lost) -> Result:
    """For a case whose worker never answered."""
    result = assemble(case, settings, [Judgement(Witness.CASE, Status.FAILED, lost.reason, lost.kind)])
    result.seconds = round(lost.seconds, 4)
    return result


def _observe(
    case: Case, settings: Settings, threads: int, timings: dict[str, float]
) -> Iterator[Observation]:
    if case.entry is None:
        log = case.log or case.against
        assert log is not None, "only a log can fail to name its problem"
        yield Judgement(Witness.CASE, Status.FAILED, log.fault, log.flaw or Flaw.UNREADABLE)
        return
    if case.entry.listed:
        yield Judgement(Witness.CASE, Status.LISTED)
        return
    if logged := case.logged:
        yield from _what_the_log_says(logged)
        if logged.other_kernel_ran:
            return
    if case.entry.status:
        yield Judgement(Witness.CASE, case.entry.status, case.entry.reason, case.entry.reason)
        return
    checking = Checking(case, case.entry.problem, settings, threads, timings)
    match case.mode:
        case Mode.DIFF:
            yield from check_diff(checking)
        case Mode.PER_PASS:
            yield from check_per_pass(checking)
        case Mode.AGAINST:
            yield from check_against(checking)
        case Mode.RUN | Mode.REPLAY:
            from harness.sweep.check import values  # here, so that `diff` starts without the simulator

            yield from values.check_run(checking) if case.mode is Mode.RUN else values.check_replay(checking)


def _what_the_log_says(logged: Logged) -> Iterator[Observation]:
    if logged.on_gpu:
        yield LibraryFacts("", logged.implementation)
    if failure := logged.failure:
        reason = f"the log says that oneDNN's {failure.phase} failed: {failure.message}"
        yield Judgement(Witness.ONEDNN, Status.FAILED, reason, f"{failure.phase} failed")
    elif logged.other_kernel_ran:
        reason = f"the log says that {logged.implementation} ran, and not a generated kernel"
        yield Judgement(Witness.CASE, Status.SKIPPED, reason)
