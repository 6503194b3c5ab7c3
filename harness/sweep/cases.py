"""A case is one problem on one GPU with one tiling. This turns a command's inputs into cases."""

from __future__ import annotations

import re
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache, partial
from hashlib import sha256
from itertools import islice
from math import prod
from pathlib import Path
from typing import Final

from gpujit.compile import check_cfg
from gpujit.errors import BadConfig, Declined, Unimplemented
from gpujit.hw import GPUS
from gpujit.problem import ConvProblem, Problem
from harness.corpus import Entry, format_problem
from harness.corpus.verbose import kernel_identity
from harness.errors import COMMAND_LINE, InputError, Span
from harness.logs.catalog import LogRef, bundled_logs, find_logs
from harness.sweep.workers import Job, Lost, Workers

DEFAULT_GPU: Final = "xe2"
_LISTING_TIMEOUT: Final = 3600.0


class Mode(StrEnum):
    RUN = "run"
    DIFF = "diff"
    PER_PASS = "diff --per-pass"
    AGAINST = "diff --against"
    REPLAY = "replay"


@dataclass(frozen=True, slots=True)
class Case:
    mode: Mode
    entry: Entry | None  # None for a log that does not say what it is
    gpu: str
    cfg: str = ""  # used where there is no log to take it from
    log: LogRef | None = None
    stage: str = ""  # to replay: a stage or "all"; by default the final kernel
    index: int = 0
    id: str = ""
    against: LogRef | None = None  # the older log of the same problem

    @property
    def flops(self) -> int:
        return flops(self.entry.problem) if self.entry else 0


def flops(problem: Problem) -> int:
    taps = problem.mb * prod(axis.output * axis.kernel for axis in problem.axes) * problem.ic
    return 2 * taps * problem.oc // problem.groups if isinstance(problem, ConvProblem) else taps


def numbered(cases: Iterable[Case]) -> list[Case]:
    """Give each case its index, and an id that does not depend on its neighbours or on this machine."""
    seen: Counter[str] = Counter()
    result = []
    for index, case in enumerate(cases):
        log_name = str(case.log).rpartition("/")[2] if case.log else ""
        key = "|".join(
            (case.mode, case.gpu, case.cfg, case.stage, log_name, case.entry.repro if case.entry else "")
        )
        seen[key] += 1
        digest = sha256(f"{key}|{seen[key]}".encode(errors="replace")).hexdigest()[:16]
        result.append(replace(case, index=index, id=digest))
    return result


def log_cases(mode: Mode, logs: Iterable[LogRef], stage: str = "") -> list[Case]:
    return numbered(Case(mode, log.entry, log.gpu, log=log, stage=stage) for log in logs)


def cases_against(new: Iterable[LogRef], old: Iterable[LogRef]) -> list[Case]:
    """Pairs the logs of one problem and GPU in order. A log with no partner makes a case all the same."""
    unpaired: defaultdict[Hashable, list[LogRef]] = defaultdict(list)
    latest = {}
    for log in old:
        unpaired[_pairing_key(log)].append(log)
        latest[_pairing_key(log)] = log
    cases = []
    for log in new:
        waiting = unpaired[key := _pairing_key(log)]
        partner = waiting.pop(0) if waiting else latest.get(key)
        cases.append(Case(Mode.AGAINST, log.entry, log.gpu, log=log, against=partner))
    gone = (log for logs in unpaired.values() for log in logs)
    return numbered([*cases, *(Case(Mode.AGAINST, log.entry, log.gpu, against=log) for log in gone)])


def _pairing_key(log: LogRef) -> Hashable:
    return (log.gpu, kernel_identity(log.entry.problem)) if log.entry else log


def parse_gpus(text: str) -> list[str]:
    names = [name for name in text.lower().replace(" ", "").split(",") if name]
    if unknown := [name for name in names if name not in (*GPUS, "all")]:
        raise ValueError(f"unknown GPU '{unknown[0]}': choose from {', '.join(GPUS)} or all")
    return list(GPUS) if "all" in names else list(dict.fromkeys(names))


class _References:
    """The logs in `paths` by problem. No paths stand for the bundled logs, and None for no logs."""

    def __init__(self, paths: Sequence[Path] | None, warn: Callable[[str], None]) -> None:
        self.are_bundled = not paths
        self.unidentified: list[LogRef] = []
        self._exact: defaultdict[Problem, list[LogRef]] = defaultdict(list)
        for log in () if paths is None else find_logs(paths, warn) if paths else bundled_logs():
            if log.entry:
                self._exact[log.entry.problem].append(log)
            else:
                self.unidentified.append(log)
                warn(f"{log}: {log.fault}")
        # An application's log lacks the values of scales and zero points, which do not shape the kernel.
        self._alike: defaultdict[Hashable, list[LogRef]] = defaultdict(list)
        for problem, logs in self._exact.items() if paths else ():
            self._alike[kernel_identity(problem)] += logs

    @property
    def entries(self) -> list[Entry]:
        return [logs[0].entry for logs in self._exact.values() if logs[0].entry]

    def logs_of(self, problem: Problem) -> list[LogRef]:
        return self._exact.get(problem) or (
            self._alike.get(kernel_identity(problem), []) if self._alike else []
        )


def plan_run(
    entries: Iterable[Entry] | None,
    gpus: Sequence[str] = (),
    cfg: str = "",
    refs: Sequence[Path] | None = (),
    tilings: int = 0,
    warn: Callable[[str], None] = warnings.warn,
    cores: int = 1,
) -> list[Case]:
    """The cases of `gpujit run`.

    With no `entries`, the problems are those of the logs. With no `gpus`, a problem runs on those that have
    a log of it, or else on DEFAULT_GPU. `refs` defaults to the bundled logs, and None means no logs at all.
    `tilings` counts the choices of our tiler to check as well, -1 being all.
    """
    references = cache(partial(_References, warn=warn))
    given = references(None if refs is None else tuple(refs))
    plain: list[tuple[Case, list[Case]]] = []  # each with the cases that logs make of it
    for entry in given.entries if entries is None else entries:
        source = references(entry.refs) if entry.refs else given
        logs = source.logs_of(entry.problem)
        targets = _own_gpus(entry) or gpus or list(dict.fromkeys(log.gpu for log in logs)) or [DEFAULT_GPU]
        for gpu in targets[:1] if entry.listed else targets:
            case = Case(Mode.RUN, entry, gpu, entry.cfg or cfg)
            if entry.listed or entry.status:
                plain.append((case, []))
                continue
            _check_syntax(case.cfg, entry)
            recorded = _with_logs(case, [log for log in logs if log.gpu == gpu], source.are_bundled)
            plain.append((case, recorded))
    ours = _our_tilings([case for case, _ in plain], tilings, cores, warn) if tilings else {}
    cases: list[Case] = []
    for index, (case, recorded) in enumerate(plain):
        cases += [*recorded, *(replace(case, cfg=cfg) for cfg in ours.get(index, ()))] or [case]
    if entries is None:  # the logs are the corpus, so one that cannot be read is a failure
        cases += [Case(Mode.RUN, None, log.gpu, log=log) for log in given.unidentified]
    return numbered(cases)


def _own_gpus(entry: Entry) -> list[str]:
    try:
        return parse_gpus(entry.gpu)
    except ValueError as error:
        raise InputError(entry.span, str(error)) from None


def _check_syntax(cfg: str, entry: Entry) -> None:
    try:
        if cfg:
            check_cfg(entry.problem, cfg)
    except BadConfig as error:
        raise InputError(entry.span if entry.cfg else Span(COMMAND_LINE, 1), str(error)) from None


def _with_logs(case: Case, logs: list[LogRef], bundled: bool) -> list[Case]:
    """A log is a reference only for the kernel that it recorded, and `--cfg` may ask for another."""
    if not case.cfg:
        return [replace(case, log=log) for log in logs]
    recorded = {log: log.read().cfg for log in logs}
    wanted = _settings(case.cfg).items()
    if agreeing := [log for log in logs if wanted <= _settings(recorded[log]).items()]:
        return [replace(case, log=log) for log in agreeing]
    # The user asked for these logs' tilings, but not for the bundled ones'.
    return (
        []
        if bundled
        else [replace(case, cfg=f"{cfg} {case.cfg}") for cfg in dict.fromkeys(recorded.values())]
    )


def _settings(cfg: str) -> dict[str, str]:
    """`key=value` words, or the `--key value` words of a v2 descriptor. The last of a key counts."""
    return dict(re.findall(r"([\w-]+)[= ]([^\s=]*)(?=\s|$)", cfg)) or {cfg: ""}


def _our_tilings(
    cases: Sequence[Case], count: int, cores: int, warn: Callable[[str], None]
) -> dict[int, list[str]]:
    """By the index of the case. Only building shows that a tiling fits, so workers share this out."""
    from gpujit.conv.builder import legal_tilings

    problems = {
        index: problem
        for index, case in enumerate(cases)
        if case.entry and not (case.entry.listed or case.entry.status)
        if isinstance(problem := case.entry.problem, ConvProblem) and not problem.v2
    }

    def listed(index: int, _: int) -> list[str]:
        tilings = legal_tilings(problems[index], GPUS[cases[index].gpu], cases[index].cfg)
        try:
            return list(islice(tilings, count if count > 0 else None))
        except (Declined, Unimplemented, BadConfig):
            return []  # the plain case that remains gives the reason

    found = {}
    with closing(Workers[int, list[str]](listed, cores, memory=0)) as workers:
        for index, answer in workers.run(Job(index, _LISTING_TIMEOUT) for index in problems):
            if isinstance(answer, Lost):
                warn(f"cannot list the tilings of {format_problem(problems[index])}: {answer.reason}")
            else:
                found[index] = answer
    return found
