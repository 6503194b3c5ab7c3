"""Runs a triage in worker processes, so that a case that crashes or hangs costs only itself."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Final, TypeAlias, TypeVar

from gpujit.sim import warm_up
from harness.corpus import parse_entry
from harness.errors import InputError
from harness.execute import memory_budget, memory_needed
from harness.logs.catalog import LogRef, find_logs
from harness.report.causes import cause_of
from harness.status import Status
from harness.sweep import reproducer
from harness.sweep.cases import Case, Mode
from harness.sweep.check.errors import explain_error
from harness.sweep.result import Result
from harness.sweep.runner import BASE_TIMEOUT, SLOWEST_FLOPS
from harness.sweep.settings import Settings
from harness.sweep.workers import Job, Lost, Workers
from harness.triage.diagnosis import SKIPPED, Blame, Diagnosis, diagnose
from harness.triage.groups import Cause, Member, can_shrink, group_by_true_cause, is_in_builder
from harness.triage.oracle import judge
from harness.triage.shrink import shrink

T = TypeVar("T")
_FIRST_WAVE: Final = 4
_RUNS: Final = 20  # simulations of the whole problem, at most, outside the time budget
Progress: TypeAlias = Callable[[str, int, int], None]  # the phase, and how many of its jobs are done


@dataclass(frozen=True, slots=True)
class Suspect:
    command: str
    case: Case | None  # None if there is nothing to run again
    cause: str = ""  # as the sweep saw it
    reason: str = ""


def suspect_of(case: Case) -> Suspect:
    return Suspect(reproducer.command(case, case.cfg, Settings()), case)


def suspects_of(results: Sequence[Result], warn: Callable[[str], None]) -> Iterator[Suspect]:
    """The failures of a run. One whose log has gone is examined without it."""

    @cache
    def kernels_in(path: str) -> dict[str, LogRef]:
        if Path(path).exists() and not Path(path).is_file():  # reading it again would wait for ever
            warn(f"{path}: the run read this log from a stream; going on without it")
            return {}
        try:
            return {str(log): log for log in find_logs([Path(path)])}
        except InputError as error:
            warn(f"{path}: {error.cause}; going on without this log")
            return {}

    for result in results:
        if not result.failed:
            continue
        case = None
        if result.problem and result.status not in (Status.UNIMPLEMENTED, Status.INVALID_ARGUMENTS):
            log = kernels_in(re.sub(r"#\d+$", "", result.log)).get(result.log) if result.log else None
            case = Case(Mode.RUN, parse_entry(result.problem), result.gpu, result.cfg, log)
        yield Suspect(result.command, case, cause_of(result), result.reason)


@dataclass(frozen=True, slots=True)
class Investigation:
    settings: Settings
    cores: int
    seconds: float  # for shrinking one case
    progress: Progress = lambda *_: None

    def causes(self, suspects: Sequence[Suspect]) -> list[Cause]:
        """Diagnose each case, group them, and explain the smallest of each group in full."""
        members = self._each("diagnosing", self._screen, suspects, [s.case for s in suspects], _unexplained)
        self._find_needs(members, [suspect.case for suspect in suspects])
        cases = {id(member): suspect.case for member, suspect in zip(members, suspects, strict=True)}
        failing = [member for member in members if member.diagnosis.blame is not Blame.NOBODY]
        causes = group_by_true_cause(failing)
        examples = [(cause.example, cases[id(cause.example)]) for cause in causes]
        finished = self._each("shrinking", self._finish, examples, [c for _, c in examples], _unfinished)
        for cause, example in zip(causes, finished, strict=True):
            cause.members[0] = example
        # Shrinking can show that two groups need the same after all.
        return group_by_true_cause(member for cause in causes for member in cause.members)

    def explain(self, suspect: Suspect) -> Member:
        (member,) = self.diagnoses([suspect])
        return self._each("shrinking", self._finish, [(member, None)], [suspect.case], _unfinished)[0]

    def diagnoses(self, suspects: Sequence[Suspect]) -> list[Member]:
        return self._each("diagnosing", self._diagnose, suspects, [s.case for s in suspects], _unexplained)

    def _diagnose(self, suspect: Suspect, thorough: bool = True) -> Member:
        if suspect.case is None:
            return _unexplained(suspect, suspect.cause, suspect.reason)
        return Member(suspect.command, diagnose(suspect.case, self.settings, self.seconds / 3, thorough))

    def _screen(self, suspect: Suspect) -> Member:
        member = self._diagnose(suspect, thorough=False)
        if member.diagnosis.obstacle == SKIPPED and not suspect.cause:
            member.diagnosis.blame = Blame.NOBODY
        if member.diagnosis.blame is Blame.NOBODY and suspect.cause:
            member = self._diagnose(suspect)
        if member.diagnosis.blame is Blame.NOBODY and suspect.cause:
            remark = f"the run said: {suspect.reason}"
            return _unexplained(suspect, f"{suspect.cause}, but passes when built and simulated", remark)
        return member

    def _find_needs(self, members: list[Member], cases: Sequence[Case | None]) -> None:
        """Replaces the builder's failures. They go in growing waves, so that each learns from the last."""
        waiting = [index for index, member in enumerate(members) if is_in_builder(member.diagnosis)]
        waiting.sort(key=lambda index: members[index].size)
        seen: Counter[frozenset[str]] = Counter()
        size = _FIRST_WAVE
        while waiting:
            wave, waiting, size = waiting[:size], waiting[size:], 2 * size
            work = partial(self._shrunk, traits_only=True, hints=[needs for needs, _ in seen.most_common()])
            done = self._each(
                "sorting", work, [members[i] for i in wave], [cases[i] for i in wave], _unshrunk
            )
            for index, member in zip(wave, done, strict=True):
                members[index] = member
            seen.update(member.needs for member in done if member.reduced)

    def _finish(self, task: tuple[Member, Case | None]) -> Member:
        member, case = task
        if case and member.diagnosis.finding:
            member = replace(member, diagnosis=diagnose(case, self.settings, self.seconds / 3))
        return self._shrunk(member)

    def _shrunk(
        self, member: Member, traits_only: bool = False, hints: Sequence[frozenset[str]] = ()
    ) -> Member:
        ours, start = member.diagnosis.ours, member.variant
        if not (ours and start and can_shrink(member.diagnosis)):
            return member
        oracle = partial(judge, ours.failure, self.settings)
        return replace(member, reduced=shrink(start, oracle, self.seconds, traits_only, hints))

    def _each(
        self,
        phase: str,
        work: Callable[[T], Member],
        tasks: Sequence[T],
        cases: Sequence[Case | None],
        instead: Callable[[T, str, str], Member],
    ) -> list[Member]:
        def attempt(index: int, threads: int) -> Member:
            try:
                return work(tasks[index])
            except Exception as error:
                return instead(tasks[index], *explain_error(error)[1:])

        warm_up()  # once, for every worker to inherit
        answers: dict[int, Member] = {}
        workers = Workers(attempt, self.cores, memory_budget(self.settings.memory))
        try:
            for index, answer in workers.run(map(self._job, range(len(tasks)), cases)):
                answers[index] = (
                    instead(tasks[index], answer.kind, answer.reason) if isinstance(answer, Lost) else answer
                )
                self.progress(phase, len(answers), len(tasks))
        finally:
            workers.close()
        return [answers[index] for index in range(len(tasks))]

    def _job(self, index: int, case: Case | None) -> Job[int]:
        if case is None or case.entry is None:
            return Job(index, BASE_TIMEOUT)
        timeout = BASE_TIMEOUT + 2 * self.seconds + _RUNS * case.flops / SLOWEST_FLOPS
        return Job(index, timeout, 2 * memory_needed(case.entry.problem))  # ours and the log's


def _unexplained(suspect: Suspect, kind: str, reason: str) -> Member:
    return Member(suspect.command, Diagnosis(Blame.UNKNOWN, remarks=[reason], obstacle=kind))


def _unfinished(task: tuple[Member, Case | None], kind: str, reason: str) -> Member:
    return _unshrunk(task[0], kind, reason)


def _unshrunk(member: Member, kind: str, reason: str) -> Member:
    member.diagnosis.remarks.append(f"shrinking stopped: {reason}")
    return member
