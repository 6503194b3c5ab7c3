"""Worker processes. One that crashes or hangs costs its current job and is replaced."""

from __future__ import annotations

import contextlib
import gc
import multiprocessing
import signal
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from multiprocessing.connection import Connection, wait
from typing import Final, Generic, TypeVar

from gpujit.ir.interpreter import collect_rarely
from harness.sweep.heap import keep_freed_memory, return_spare_memory
from harness.sweep.result import Mishap

T = TypeVar("T")
R = TypeVar("R")

# The reference library never frees some of the code that it generates, so a worker grows with every case.
JOBS_PER_WORKER: Final = 1000
_LOOKAHEAD: Final = 256  # jobs, which is more than the groups of many workers hold


@dataclass(frozen=True, slots=True)
class Job(Generic[T]):
    task: T
    timeout: float
    memory: int = 0  # bytes
    group: Hashable = None  # neighbours with the same one share work, and so go to the same worker


@dataclass(frozen=True, slots=True)
class Lost:
    """Stands in for the answer of a worker that never gave one."""

    kind: Mishap
    reason: str
    seconds: float


class _Worker(Generic[T]):
    def __init__(self, work: Callable[[T, int], object], others: list[Connection]) -> None:
        # Fork is safe, and saves every import: the parent has no threads and never calls oneDNN.
        context = multiprocessing.get_context("fork")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(work, far_end, [self.pipe, *others]), daemon=True)
        self.process.start()
        far_end.close()
        self.started, self.jobs = 0.0, 0
        self.group: Hashable = None  # of its last job

    def give(self, job: Job[T], threads: int) -> None:
        self.started, self.jobs, self.group = time.monotonic(), self.jobs + 1, job.group
        with contextlib.suppress(OSError):  # a dead worker shows when its answer is read
            self.pipe.send((job.task, threads, job.memory))

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def stop(self) -> str:
        """End the process and say how it ended."""
        self.process.kill()
        self.process.join()
        self.pipe.close()
        code = self.process.exitcode or 0
        return f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit status {code}"


def _serve(work: Callable[[T, int], object], pipe: Connection, inherited: list[Connection]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for ending in (signal.SIGTERM, signal.SIGHUP):  # the parent may be catching these
        signal.signal(ending, signal.SIG_DFL)
    gc.freeze()  # or the collector would scan, and thereby copy, all that the parent has loaded
    collect_rarely()
    keep_freed_memory()
    for connection in inherited:  # or the parent's death would never read as the end of the pipe
        connection.close()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            task, threads, memory = pipe.recv()
            answer = work(task, threads)
            return_spare_memory(memory)
            pipe.send(answer)


class Workers(Generic[T, R]):
    """Runs `work(task, threads)` on `cores` cores, within `memory` bytes."""

    def __init__(self, work: Callable[[T, int], R], cores: int, memory: int) -> None:
        self.work, self.cores, self.memory = work, cores, memory
        self.idle: list[_Worker[T]] = []
        self.busy: dict[_Worker[T], Job[T]] = {}

    def run(self, jobs: Iterable[Job[T]], deadline: float = float("inf")) -> Iterator[tuple[T, R | Lost]]:
        """Yield each task with its answer as it finishes, until `time.monotonic()` reaches `deadline`.

        Jobs start in order, but one that would not fit in memory waits while later ones go ahead.
        """
        queue, busy = deque(jobs), self.busy
        while (queue or busy) and time.monotonic() < deadline:
            threads = max(1, self.cores // (len(queue) + len(busy)))
            while len(busy) < self.cores and (job := self._take(queue)):
                worker = self._free_worker()
                worker.give(job, threads)
                busy[worker] = job
            patience = min(deadline - time.monotonic(), *(j.timeout - w.elapsed for w, j in busy.items()))
            ready = wait([worker.pipe for worker in busy], min(max(patience, 0), 3600))
            for worker, job in list(busy.items()):
                if worker.pipe in ready or worker.elapsed >= job.timeout:
                    del busy[worker]
                    yield job.task, self._answer(worker, job)

    def close(self) -> None:
        while self.idle:
            self.idle.pop().stop()
        while self.busy:
            self.busy.popitem()[0].stop()

    def _take(self, queue: deque[Job[T]]) -> Job[T] | None:
        """For the worker that is free next: a job that fits, and if possible of no other worker's group."""
        free = self.memory - sum(job.memory for job in self.busy.values())
        own = self.idle[-1].group if self.idle else None
        taken = {job.group for job in self.busy.values()} - {None, own}
        fitting = (index for index, job in enumerate(queue) if job.memory <= free or not self.busy)
        candidates = list(islice(fitting, _LOOKAHEAD if taken or own else 1))
        if not candidates:
            return None
        index = min(candidates, key=lambda at: (queue[at].group != own, queue[at].group in taken))
        job = queue[index]
        del queue[index]
        return job

    def _free_worker(self) -> _Worker[T]:
        while self.idle:
            if (worker := self.idle.pop()).process.is_alive() and worker.jobs < JOBS_PER_WORKER:
                return worker
            worker.stop()
        return _Worker(self.work, [other.pipe for other in self.busy])

    def _answer(self, worker: _Worker[T], job: Job[T]) -> R | Lost:
        if not worker.pipe.poll():
            worker.stop()
            return Lost(Mishap.HANG, f"no result within {job.timeout:g} s", worker.elapsed)
        try:
            answer: R = worker.pipe.recv()
        except (EOFError, OSError):
            worker.process.join(1)
            return Lost(Mishap.CRASH, f"the worker died: {worker.stop()}", worker.elapsed)
        except Exception as error:  # unpickling can raise anything, and must not end the sweep
            worker.stop()
            return Lost(Mishap.CRASH, f"the worker's answer cannot be read: {error!r}", worker.elapsed)
        self.idle.append(worker)
        return answer
