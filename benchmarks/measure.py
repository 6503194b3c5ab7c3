"""What the speed benchmarks share: timing cases in a worker of their own, and timing whole commands."""

from __future__ import annotations

import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Final, NamedTuple, TypeVar
from unittest.mock import patch

import click

from gpujit.sim import warm_up
from harness.corpus import read_entries
from harness.onednn import stop_processes
from harness.sweep.cases import Case, plan_run
from harness.sweep.check import check_case
from harness.sweep.result import Result
from harness.sweep.settings import Settings
from harness.sweep.workers import Job, Lost, Workers

R = TypeVar("R")

GPUJIT: Final = (sys.executable, "-m", "harness")
_WARM_UP: Final = "--conv --dt=bf16 mb1ic8iw4oc8kw1 --pool --tag=axb mb1ic32iw4ow2kw2sw2"
_TIMEOUT: Final = 3600.0
# A process of its own, because Linux counts a parent's peak memory as its child's too.
_STOPWATCH: Final = """
import resource, subprocess, sys, time
begun = time.perf_counter()
status = subprocess.call(sys.argv[1:])
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print("", time.perf_counter() - begun, used.ru_utime + used.ru_stime, used.ru_maxrss / 1e3)
sys.exit(status)
"""


class Usage(NamedTuple):
    """Of a command and its workers."""

    wall: float
    cpu: float
    peak_mb: float  # of the largest process


class Timed(NamedTuple):
    """Processor time, start-up apart. The totals include the process in which oneDNN creates primitives."""

    results: list[Result]
    seconds: float
    peak_mb: float


def in_worker(work: Callable[[], R]) -> R:
    """In a new worker, as `gpujit run` makes them, so that nothing memoised by earlier work helps."""
    with closing(Workers[None, R](lambda *_: work(), cores=1, memory=0)) as workers:
        [(_, answer)] = workers.run([Job(None, _TIMEOUT)])
    if isinstance(answer, Lost):
        raise click.ClickException(answer.reason)
    return answer


def timed_cases(cases: Sequence[Case], settings: Settings) -> Timed:
    """They share one GPU and one library."""
    libraries = [cases[0].library] if cases[0].library else []
    warm_ups = plan_run(read_entries(_WARM_UP.split(), print), [cases[0].gpu], libraries=libraries)

    def check(some: Sequence[Case]) -> list[Result]:
        return [check_case(case, settings) for case in some]

    def children() -> resource.struct_rusage:
        stop_processes()  # only then is their use counted
        return resource.getrusage(resource.RUSAGE_CHILDREN)

    def work() -> Timed:
        check(warm_ups)
        start_up = children()
        check(warm_ups)
        with patch("time.perf_counter", time.process_time):
            results = check(cases)
        both = children()
        creating = both.ru_utime + both.ru_stime - 2 * (start_up.ru_utime + start_up.ru_stime)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss + both.ru_maxrss
        return Timed(results, sum(result.seconds for result in results) + max(creating, 0), peak / 1e3)

    warm_up()
    return in_worker(work)


def start(command: Sequence[object], scratch: Path, env: Mapping[str, str] = {}) -> subprocess.Popen[bytes]:
    """Python may keep bytecode, in `scratch`, as an installed package has it."""
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    inherited |= {"PYTHONPYCACHEPREFIX": str(scratch / "bytecode"), **env}
    with (scratch / "output").open("wb") as output:
        return subprocess.Popen(
            list(map(str, command)), stdout=output, stderr=output, cwd=scratch, env=inherited
        )


def run_command(command: Sequence[object], scratch: Path, env: Mapping[str, str] = {}) -> Usage:
    """Exit status 1 is a verdict, such as a fault of oneDNN's in a log. Any other trouble is an error."""
    status = start([sys.executable, "-c", _STOPWATCH, *command], scratch, env).wait()
    output = (scratch / "output").read_text(errors="replace")
    if status not in (0, 1) or "Traceback" in output or "internal error" in output:
        raise click.ClickException(f"{' '.join(map(str, command))}:\n{output[-2000:]}")
    return Usage(*map(float, output.split()[-3:]))
