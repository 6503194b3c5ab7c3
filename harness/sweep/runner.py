"""Checks many cases in worker processes, the largest first."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Final

from harness.corpus import format_problem
from harness.sweep.cases import Case
from harness.sweep.check import check_case, lost_result
from harness.sweep.check.assemble import result_id
from harness.sweep.identity import digest, digest_of_gpujit
from harness.sweep.reproducer import case_name
from harness.sweep.result import Result
from harness.sweep.run import Manifest, Pending
from harness.sweep.settings import Settings
from harness.sweep.workers import Job, Lost, Workers

BASE_TIMEOUT: Final = 300.0
SLOWEST_FLOPS: Final = 2e8  # far below any kernel that the simulator runs
_STAGES: Final = 40  # at most, of one kernel
_SAMPLED_BYTES: Final = 1 << 30  # at most, for a case that is too large to check whole
_SMALL_FLOPS: Final = 4e9


def all_cores() -> int:
    return len(os.sched_getaffinity(0))


def manifest_of(command: str, cases: Sequence[Case], settings: Settings) -> Manifest:
    """For a run of these cases, or of any shard of them."""
    return Manifest(
        command,
        plan=digest(settings.identity, *(case.id for case in cases)),
        total=len(cases),
        gpujit=digest_of_gpujit(),
        libdnnl=str(settings.libdnnl.absolute()) if settings.libdnnl else "",
        findings=[str(path.absolute()) for path in settings.findings],
        limits=digest(settings.memory, settings.timeout),
    )


def pending(case: Case, settings: Settings) -> Pending:
    family = case.entry.problem.family if case.entry else ""
    return Pending(result_id(case, settings), case.index, case.gpu, family, case_name(case))


class Runner:
    def __init__(self, settings: Settings, cores: int) -> None:
        self.settings = settings
        self.workers = Workers(partial(_work, settings), cores, memory=0)

    def results(self, cases: Iterable[Case], deadline: float = float("inf")) -> Iterator[Result]:
        jobs = []
        for case in cases:
            if case.is_settled:
                yield check_case(case, self.settings)  # nothing to build, so no need of a worker
            else:
                jobs.append(self._job(case))
        jobs.sort(key=lambda job: _place_in_queue(job.task))
        for case, answer in self.workers.run(jobs, deadline):
            yield lost_result(case, self.settings, answer) if isinstance(answer, Lost) else answer

    def close(self) -> None:
        self.workers.close()

    def _job(self, case: Case) -> Job[Case]:
        if case.entry is None or not case.mode.simulates:
            return Job(case, self.settings.timeout or BASE_TIMEOUT)
        # Here, so that `diff` starts without the simulator, and so that every worker inherits it.
        from gpujit.sim import warm_up
        from harness.execute import memory_budget, memory_needed
        from harness.sweep.check import values  # noqa: F401

        warm_up()
        self.workers.memory = self.workers.memory or memory_budget(self.settings.memory)
        runs = _STAGES if case.stage == "all" else 2  # our kernel and oneDNN's
        timeout = self.settings.timeout or BASE_TIMEOUT + runs * case.flops / SLOWEST_FLOPS
        problem = case.entry.problem
        memory = memory_needed(problem)
        if memory > self.workers.memory:
            memory = _SAMPLED_BYTES
        return Job(case, timeout, memory, format_problem(problem))


def _place_in_queue(case: Case) -> tuple[bool, str, int]:
    """Regressions, then the largest. A problem's cases stay together, to share its inputs and reference.

    Small ones go library by library instead: a worker cannot keep a process for every library and GPU, and
    starting one costs more than their reference.
    """
    library = case.library.which if case.library and case.flops < _SMALL_FLOPS else ""
    return not case.is_urgent, library, -case.flops


def _work(settings: Settings, case: Case, threads: int) -> Result:
    return check_case(case, settings, threads)
