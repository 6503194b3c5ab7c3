"""Lists our tiler's choices for many problems. Only building shows that one fits, so workers share it out."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import closing
from itertools import islice
from typing import Final

from gpujit.compile import legal_tilings
from gpujit.errors import BadConfig, Declined, Unimplemented
from gpujit.hw import find_gpu
from gpujit.problem import Problem
from harness.corpus import format_problem
from harness.sweep.workers import Job, Lost, Workers

_TIMEOUT: Final = 3600.0


def our_tilings(
    wanted: Mapping[int, tuple[Problem, str, str]], count: int, cores: int, warn: Callable[[str], None]
) -> dict[int, list[str]]:
    """At most `count` for each problem, GPU and `cfg`; all if it is -1."""

    def listed(key: int, _: int) -> list[str]:
        problem, gpu, cfg = wanted[key]
        try:
            return list(islice(legal_tilings(problem, find_gpu(gpu), cfg), count if count > 0 else None))
        except (Declined, Unimplemented, BadConfig):
            return []  # the plain case that remains gives the reason

    found = {}
    with closing(Workers[int, list[str]](listed, cores, memory=0)) as workers:
        for key, answer in workers.run(Job(key, _TIMEOUT) for key in wanted):
            if isinstance(answer, Lost):
                warn(f"cannot list the tilings of {format_problem(wanted[key][0])}: {answer.reason}")
            else:
                found[key] = answer
    return found
