"""Checks many cases in worker processes, the largest first."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Final

from harness.sweep.cases import Case, Mode
from harness.sweep.check import Settings, check_case, lost_result
from harness.sweep.result import Result
from harness.sweep.workers import Job, Lost, Workers

BASE_TIMEOUT: Final = 300.0
SLOWEST_FLOPS: Final = 2e8  # far below any kernel that the simulator runs
_MEMORY_SHARE: Final = 0.8


def all_cores() -> int:
    return len(os.sched_getaffinity(0))


def shared_memory() -> int:
    """The bytes that all workers together may use."""
    return int(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * _MEMORY_SHARE)


class Runner:
    def __init__(self, settings: Settings, cores: int, timeout: float | None = None) -> None:
        self.settings, self.timeout = settings, timeout
        self.workers = Workers(partial(_work, settings), cores, shared_memory())

    def results(self, cases: Iterable[Case], deadline: float = float("inf")) -> Iterator[Result]:
        jobs = []
        for case in cases:
            if case.entry and (case.entry.listed or case.entry.status):
                yield check_case(case, self.settings)  # nothing to build, so no need of a worker
            else:
                jobs.append(self._job(case))
        jobs.sort(key=lambda job: -job.task.flops)
        for case, answer in self.workers.run(jobs, deadline):
            yield lost_result(case, self.settings, answer) if isinstance(answer, Lost) else answer

    def close(self) -> None:
        self.workers.close()

    def _job(self, case: Case) -> Job[Case]:
        if case.entry is None or case.mode not in (Mode.RUN, Mode.REPLAY):
            return Job(case, self.timeout or BASE_TIMEOUT)
        from gpujit.sim import warm_up
        from harness.execute import memory_needed

        warm_up()  # once, for every worker to inherit
        runs = 40 if case.stage == "all" else 1
        timeout = self.timeout or BASE_TIMEOUT + runs * case.flops / SLOWEST_FLOPS
        return Job(case, timeout, memory_needed(case.entry.problem))


def _work(settings: Settings, case: Case, threads: int) -> Result:
    return check_case(case, settings, threads)
