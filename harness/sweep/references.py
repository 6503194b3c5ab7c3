"""Finds the logs that record a problem."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from gpujit.problem import Problem
from harness.corpus import Entry
from harness.corpus.verbose import kernel_identity
from harness.logs.catalog import BUNDLED_REFERENCES, LogRef, bundled_logs, find_logs


class References:
    """The logs in `paths` by problem. No paths stand for the bundled logs, and None for no logs."""

    def __init__(self, paths: Sequence[Path] | None, warn: Callable[[str], None]) -> None:
        self.are_bundled = not paths
        self.unidentified: list[LogRef] = []
        self._exact: defaultdict[Problem, list[LogRef]] = defaultdict(list)
        for log in _logs_in(paths, warn):
            if log.entry:
                self._exact[log.entry.problem].append(log)
            else:
                self.unidentified.append(log)
                warn(f"{log}: {log.fault}")
        # An application's log lacks the values of scales and zero points, which do not shape the kernel.
        self._alike: defaultdict[Hashable, list[LogRef]] = defaultdict(list)
        if paths:
            for problem, logs in self._exact.items():
                self._alike[kernel_identity(problem)] += logs

    @property
    def entries(self) -> list[Entry]:
        return [logs[0].entry for logs in self._exact.values() if logs[0].entry]

    def logs_of(self, problem: Problem) -> list[LogRef]:
        if problem in self._exact or not self._alike:
            return self._exact.get(problem, [])
        return self._alike.get(kernel_identity(problem), [])


def _logs_in(paths: Sequence[Path] | None, warn: Callable[[str], None]) -> Iterable[LogRef]:
    if paths is None:
        return ()
    return find_logs(paths, warn) if paths else bundled_logs()


def is_bundled(log: LogRef) -> bool:
    return BUNDLED_REFERENCES in log.path.parents


def location_of(log: LogRef) -> str:
    """As an operand that works from any folder."""
    return str(replace(log, path=log.path.absolute()))


def cfg_settings(cfg: str) -> dict[str, str]:
    """`key=value` words, or the `--key value` words of a v2 descriptor. The last of a key counts."""
    return dict(re.findall(r"([\w-]+)[= ]([^\s=]*)(?=\s|$)", cfg)) or {cfg: ""}
