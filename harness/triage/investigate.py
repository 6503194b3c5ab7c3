"""Runs a triage in worker processes, so that a case that crashes or hangs costs only itself."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Final, TypeAlias

from gpujit.hw import find_gpu
from gpujit.sim import warm_up
from harness.execute import memory_budget, memory_needed
from harness.findings.catalog import load_findings
from harness.mishaps import explain_error
from harness.onednn import Library
from harness.sweep import reproducer
from harness.sweep.result import Witness
from harness.sweep.runner import BASE_TIMEOUT, SLOWEST_FLOPS
from harness.sweep.workers import Job, Lost, Workers
from harness.triage.defect import Defect
from harness.triage.diagnosis import SKIPPED, Blame, Diagnosis, Target, diagnose
from harness.triage.groups import Cause, Member, group_by_true_cause, is_told_by_needs
from harness.triage.issue import write_issue
from harness.triage.oracle import maker_of, oracle_of
from harness.triage.proposal import propose
from harness.triage.shrink import shrink
from harness.triage.suspects import Suspect
from harness.trials.variant import Variant

_FIRST_WAVE: Final = 4
_RUNS: Final = 40  # simulations of the whole problem, at most, outside the time budget
Progress: TypeAlias = Callable[[str, int, int], None]  # the phase, and how many of its jobs are done


@dataclass(frozen=True, slots=True)
class Investigation:
    suspects: Sequence[Suspect]
    cores: int = 1
    seconds: float = 30  # for shrinking one case
    progress: Progress = lambda *_: None

    def causes(self, shrink_findings: bool = False) -> list[Cause]:
        """Diagnose each case, group them, and explain the smallest of each group in full."""
        members = self._each("diagnosing", self._screen, self._unexamined())
        self._find_needs(members)
        causes = group_by_true_cause(each for each in members if each.diagnosis.blame is not Blame.NOBODY)
        chosen = [cause for cause in causes if shrink_findings or not cause.example.finding]
        finished = self._each("shrinking", self._finish, [cause.example for cause in chosen])
        for cause, example in zip(chosen, finished, strict=True):
            cause.members[0] = example
        # Shrinking can show that two groups need the same after all.
        return group_by_true_cause(member for cause in causes for member in cause.members)

    def diagnoses(self) -> list[Member]:
        return self._each("diagnosing", self._diagnose, self._unexamined())

    def explanations(self) -> list[Member]:
        return self._each("shrinking", self._explain, self.diagnoses())

    def with_issues(self, members: Sequence[Member], libraries: Sequence[Library]) -> list[Member]:
        """Each gets a report if oneDNN's own kernel is wrong. `libraries` are tried for it too."""

        def report(member: Member) -> Member:
            return replace(member, issue=write_issue(member, self.suspects[member.index], libraries))

        return self._each("comparing releases", report, members, 1 + len(libraries))

    def _unexamined(self) -> list[Member]:
        return [
            Member(suspect.command, Diagnosis(Blame.UNKNOWN), index=index)
            for index, suspect in enumerate(self.suspects)
        ]

    def _diagnose(self, member: Member, thorough: bool = True) -> Member:
        suspect = self.suspects[member.index]
        if suspect.case is None:
            return _unexplained(member, suspect.cause, suspect.reason)
        diagnosis = diagnose(suspect.case, suspect.settings, self.seconds / 3, thorough)
        library = None if diagnosis.target is Target.OUR_KERNEL else diagnosis.library
        only = Witness.ONEDNN if diagnosis.target is Target.LIBRARY_KERNEL else None
        options = reproducer.options(library, replace(suspect.settings, only=only, require_refs=False))
        return replace(member, diagnosis=diagnosis, options=tuple(options))

    def _screen(self, member: Member) -> Member:
        """As little as it takes to sort the case into a group."""
        suspect = self.suspects[member.index]
        if suspect.finding and suspect.case and suspect.case.entry:  # the run has proved it
            variant = Variant(suspect.case.entry.problem, find_gpu(suspect.case.gpu), suspect.case.cfg)
            defect = Defect(suspect.kind, suspect.reason, finding=suspect.finding)
            return replace(member, diagnosis=Diagnosis(Blame.FINDING, variant, theirs=defect))
        member = self._diagnose(member, thorough=False)
        if member.diagnosis.obstacle == SKIPPED and not suspect.cause:
            member.diagnosis.blame = Blame.NOBODY
        if member.diagnosis.blame is Blame.NOBODY and suspect.cause:
            member = self._diagnose(member)
        if member.diagnosis.blame is Blame.NOBODY and suspect.cause:
            remark = f"the run said: {suspect.reason}"
            return _unexplained(member, f"{suspect.cause}, but passes when built and simulated", remark)
        return member

    def _find_needs(self, members: list[Member]) -> None:
        """Replaces those that needs tell apart. They go in growing waves, each learning from the last."""
        waiting = [member for member in members if is_told_by_needs(member.diagnosis)]
        waiting.sort(key=lambda member: member.size)
        seen: Counter[frozenset[str]] = Counter()
        size = _FIRST_WAVE
        while waiting:
            wave, waiting, size = waiting[:size], waiting[size:], 2 * size
            work = partial(self._shrunk, traits_only=True, hints=[needs for needs, _ in seen.most_common()])
            for member in self._each("sorting", work, wave):
                members[member.index] = member
                if member.reduced:
                    seen[member.needs] += 1

    def _finish(self, member: Member) -> Member:
        return self._explain(self._diagnose(member) if member.diagnosis.defect else member)

    def _explain(self, member: Member) -> Member:
        """Shrinks it, and for an unknown cause finds a rule."""
        start, settings = replace(member, reduced=None).variant, self.suspects[member.index].settings
        member = self._shrunk(member)
        if start and member.reduced and member.diagnosis.defect and not member.finding:
            variants = dict.fromkeys((start, member.reduced.smallest))
            trials = list(map(maker_of(member.diagnosis, settings), variants))
            member.proposal = propose(member, trials, load_findings(settings.findings))
        return member

    def _shrunk(
        self, member: Member, traits_only: bool = False, hints: Sequence[frozenset[str]] = ()
    ) -> Member:
        if member.variant is None or member.diagnosis.target is None:
            return member
        oracle = oracle_of(member.diagnosis, self.suspects[member.index].settings)
        return replace(member, reduced=shrink(member.variant, oracle, self.seconds, traits_only, hints))

    def _each(
        self, phase: str, work: Callable[[Member], Member], members: Sequence[Member], repeats: int = 1
    ) -> list[Member]:
        def attempt(position: int, threads: int) -> Member:
            try:
                return work(members[position])
            except Exception as error:
                _, kind, reason = explain_error(error)
                return _stopped(members[position], phase, kind, reason)

        warm_up()  # once, for every worker to inherit
        answers: dict[int, Member] = {}
        jobs = [self._job(position, member, repeats) for position, member in enumerate(members)]
        memory = memory_budget(self.suspects[0].settings.memory if self.suspects else None)
        with closing(Workers(attempt, self.cores, memory)) as workers:
            for position, answer in workers.run(jobs):
                if isinstance(answer, Lost):
                    answer = _stopped(members[position], phase, answer.kind, answer.reason)
                answers[position] = answer
                self.progress(phase, len(answers), len(members))
        return [answers[position] for position in range(len(members))]

    def _job(self, position: int, member: Member, repeats: int) -> Job[int]:
        case = self.suspects[member.index].case
        if case is None or case.entry is None:
            return Job(position, BASE_TIMEOUT)
        timeout = repeats * (2 * BASE_TIMEOUT + 2 * self.seconds + _RUNS * case.flops / SLOWEST_FLOPS)
        return Job(position, timeout, 2 * memory_needed(case.entry.problem))  # ours and oneDNN's


def _unexplained(member: Member, kind: str, reason: str) -> Member:
    return replace(member, diagnosis=Diagnosis(Blame.UNKNOWN, remarks=[reason], obstacle=kind))


def _stopped(member: Member, phase: str, kind: str, reason: str) -> Member:
    """What was found before this phase stands."""
    if member.diagnosis.variant is None:
        return _unexplained(member, kind, reason)
    member.diagnosis.remarks.append(f"{phase} stopped: {reason}")
    return member
