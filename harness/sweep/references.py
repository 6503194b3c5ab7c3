"""Finds the logs and digests that record a problem."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Final, Generic, TypeVar

from gpujit.problem import Problem
from harness.corpus import Entry
from harness.corpus.verbose import kernel_identity
from harness.errors import InputError, Span
from harness.logs.catalog import BUNDLED_REFERENCES, LogRef, bundled_logs, bundled_logs_of, find_logs
from harness.logs.digest import problem_key
from harness.logs.digest_refs import DigestRef, bundled_digests, split_digests
from harness.logs.identify import Stated

_TILING_KEYS: Final = ("l", "T", "i", "bufs", "cuts")
_Ref = TypeVar("_Ref", LogRef, DigestRef)


class References:
    """The logs and digests in `paths` by problem. No paths stand for the bundled ones, and None for none.

    `gpus` are those asked for, which a log is taken to be of where it cannot tell.
    """

    def __init__(
        self, paths: Sequence[Path] | None, warn: Callable[[str], None], gpus: Sequence[str] = ()
    ) -> None:
        self.are_bundled = not paths
        self._uses_bundled = self.are_bundled and paths is not None
        digests, log_paths = split_digests(paths or ())
        logs = list(find_logs(log_paths, warn, Stated(gpus=tuple(gpus), is_exact=False)))
        self.unidentified = [log for log in logs if not log.entry]
        for log in self.unidentified:
            warn(f"{log}: {log.fault}")
        self._logs = _ByProblem(logs)
        self._digests = _ByProblem(digests)
        self._hidden: defaultdict[str, list[DigestRef]] = defaultdict(list)  # by the hash of their problem
        for ref in digests:
            if ref.entry is None:
                self._hidden[ref.digest.key].append(ref)

    @property
    def entries(self) -> list[Entry]:
        for ref, *_ in self._hidden.values():
            raise InputError(Span(ref.path, 1), "these digests hide their problems, so name those too")
        logs = _ByProblem(bundled_logs()) if self._uses_bundled else self._logs
        return list((self._digests.entries | logs.entries).values())

    def logs_of(self, problem: Problem) -> list[LogRef]:
        if self._uses_bundled:
            return bundled_logs_of(problem)
        return self._logs.find(problem)

    def digests_of(self, problem: Problem, gpu: str) -> list[DigestRef]:
        if self._uses_bundled:
            return bundled_digests(problem, gpu)
        return [ref for ref in self._given_digests(problem) if ref.digest.gpu == gpu]

    def gpus_of(self, problem: Problem) -> list[str]:
        """The bundled digests do not count, or a run that names no GPU would take all of them."""
        digested = [ref.digest.gpu for ref in self._given_digests(problem)]
        return list(dict.fromkeys([*(log.gpu for log in self.logs_of(problem)), *digested]))

    def _given_digests(self, problem: Problem) -> list[DigestRef]:
        hidden = self._hidden.get(problem_key(problem), []) if self._hidden else []
        return self._digests.find(problem) + hidden


class _ByProblem(Generic[_Ref]):
    """An application's log lacks the values of scales and zero points. Kernels alike but for them match."""

    def __init__(self, refs: Iterable[_Ref]) -> None:
        self.entries: dict[Problem, Entry] = {}
        self._exact: defaultdict[Problem, list[_Ref]] = defaultdict(list)
        self._alike: defaultdict[Hashable, list[_Ref]] = defaultdict(list)
        for ref in refs:
            if ref.entry:
                self.entries.setdefault(ref.entry.problem, ref.entry)
                self._exact[ref.entry.problem].append(ref)
                self._alike[kernel_identity(ref.entry.problem)].append(ref)

    def find(self, problem: Problem) -> list[_Ref]:
        if problem in self._exact or not self._alike:
            return self._exact.get(problem, [])
        return self._alike.get(kernel_identity(problem), [])


def is_bundled(log: LogRef) -> bool:
    return BUNDLED_REFERENCES in log.path.parents


def location_of(log: LogRef) -> str:
    """As an operand that works from any folder."""
    return str(replace(log, path=log.path.absolute()))


def override_in(cfg: str) -> str:
    """The words that a log does not give."""
    return " ".join(word for word in cfg.split() if word.partition("=")[0] not in _TILING_KEYS)


def cfg_settings(cfg: str) -> dict[str, str]:
    """`key=value` words, or the `--key value` words of a v2 descriptor. The last of a key counts."""
    return dict(re.findall(r"([\w-]+)[= ]([^\s=]*)(?=\s|$)", cfg)) or {cfg: ""}
