"""Shares an experiment's cases out among workers, so that a pass that crashes or hangs costs one case."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import closing

from gpujit.passes.pipeline import Edit
from gpujit.sim import warm_up
from harness.execute import memory_budget, memory_needed
from harness.experiment.outcome import Effect, Outcome, name_of, try_edits
from harness.mishaps import explain_error
from harness.sweep import reproducer
from harness.sweep.cases import Case
from harness.sweep.runner import BASE_TIMEOUT, SLOWEST_FLOPS, all_cores
from harness.sweep.settings import DEFAULTS, Settings
from harness.sweep.workers import Job, Lost, Workers


def run_experiment(
    cases: Sequence[Case], edits: Sequence[Edit], settings: Settings = DEFAULTS, cores: int | None = None
) -> Iterator[Outcome]:
    """The outcomes as they come. Workers are forked, so an added pass can be any function."""

    def broken(case: Case, reason: str) -> Outcome:
        command, suspects = reproducer.command(case, case.cfg, settings), ", ".join(map(name_of, edits))
        return Outcome(case.index, command, Effect.BREAKS, reason, suspects)

    def attempt(position: int, threads: int) -> Outcome:
        try:
            return try_edits(cases[position], edits, settings, threads)
        except Exception as error:
            return broken(cases[position], explain_error(error)[2])

    jobs = []
    for position, case in enumerate(cases):
        timeout = settings.timeout or BASE_TIMEOUT + (2 + len(edits)) * case.flops / SLOWEST_FLOPS
        jobs.append(Job(position, timeout, memory_needed(case.entry.problem) if case.entry else 0))
    warm_up()  # once, for every worker to inherit
    with closing(Workers(attempt, cores or all_cores(), memory_budget(settings.memory))) as workers:
        for position, answer in workers.run(jobs):
            yield broken(cases[position], answer.reason) if isinstance(answer, Lost) else answer
