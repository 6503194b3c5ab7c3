"""The failures to look into, from a command line or from the results of a run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from gpujit.problem import Problem
from harness.corpus import parse_entry
from harness.errors import InputError
from harness.findings.catalog import load_findings
from harness.findings.model import Finding
from harness.logs.catalog import LogRef, find_logs, split_number
from harness.logs.digest_refs import DigestRef, bundled_digests, split_digests
from harness.onednn import Library, find_library
from harness.report.causes import cause_of
from harness.status import Status
from harness.sweep import reproducer
from harness.sweep.cases import Case, Mode
from harness.sweep.result import Result, Witness
from harness.sweep.run import Run
from harness.sweep.settings import DEFAULTS, Settings


@dataclass(frozen=True, slots=True)
class Suspect:
    command: str
    case: Case | None  # None if there is nothing to run again
    settings: Settings = DEFAULTS
    # As a sweep saw it:
    cause: str = ""
    kind: str = ""
    reason: str = ""
    finding: Finding | None = None  # if findings explain all its failures


def suspect_of(case: Case, settings: Settings = DEFAULTS) -> Suspect:
    settings = settings.for_entry(case.entry)
    return Suspect(reproducer.command(case, case.cfg, settings), case, settings)


def asking(suspect: Suspect, library: Library) -> Suspect:
    """The same problem, for this library to make a kernel of."""
    if suspect.case is None or suspect.case.entry is None:
        return suspect
    case = replace(suspect.case, mode=Mode.RUN, library=library, stage="")
    return suspect_of(case, suspect.settings)


def settings_of_run(run: Run, given: Settings, warn: Callable[[str], None]) -> Settings:
    """`given`, with the run's reference library and files of findings where it names none."""

    def still_there(names: Iterable[str]) -> list[Path]:
        paths = [Path(name) for name in dict.fromkeys(names) if name]
        for path in paths:
            if not path.is_file():
                warn(f"{path}: the run used this file, and it has gone; going on without it")
        return [path for path in paths if path.is_file()]

    references = [given.libdnnl] if given.libdnnl else still_there(each.libdnnl for each in run.manifests)
    findings = given.findings or still_there(name for each in run.manifests for name in each.findings)
    return replace(given, libdnnl=next(iter(references), None), findings=tuple(findings))


def suspects_of(
    results: Sequence[Result],
    warn: Callable[[str], None],
    settings: Settings = DEFAULTS,
    seed: int | None = None,
) -> Iterator[Suspect]:
    """The failures of a run, each with its own seed unless one is given."""
    sources, known = _Sources(warn), {each.number: each for each in load_findings(settings.findings)}
    for result in results:
        if not result.failed:
            continue
        case = None
        if result.problem and result.status not in (Status.UNIMPLEMENTED, Status.INVALID_ARGUMENTS):
            case = sources.case_of(result)
        own = replace(
            settings, seed=result.seed if seed is None else seed, only=settings.only or _only(result)
        )
        named = [known.get(failure.finding or 0) for failure in result.failures]
        finding = named[0] if all(named) and own.seed == result.seed else None
        yield Suspect(result.command, case, own, cause_of(result), result.kind, result.reason, finding)


def _only(result: Result) -> Witness | None:
    if result.onednn and result.our_status is None:
        return Witness.ONEDNN
    return Witness.OURS if result.onednn and result.onednn_status is None else None


class _Sources:
    """A run's logs and libraries. A case whose own has gone is examined without it."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        self.warn = warn
        self.kernels_in, self.library = cache(self._kernels_in), cache(self._library)

    def case_of(self, result: Result) -> Case:
        entry, library = parse_entry(result.problem), self.library(result.onednn) if result.onednn else None
        log = self.kernels_in(split_number(Path(result.log))[0]).get(result.log) if result.log else None
        # A developer build obeys a cfg, so it gets only the one that the run gave it.
        cfg = result.stated_cfg if library and library.is_developer_build and not log else result.cfg
        digest = self._digest_of(result, entry.problem) if result.tiling_from == "digest" else None
        return Case(Mode.RUN, entry, result.gpu, cfg, log, library=library, digest=digest)

    def _digest_of(self, result: Result, problem: Problem) -> DigestRef | None:
        if not result.digest_at:
            bundled = bundled_digests(problem, result.gpu)
            return next((ref for ref in bundled if ref.digest.cfg == result.cfg), None)
        try:
            return next(iter(split_digests([Path(result.digest_at)])[0]), None)
        except InputError as error:
            self.warn(f"{result.digest_at}: {error.cause}; going on without this digest")
            return None

    def _kernels_in(self, path: Path) -> dict[str, LogRef]:
        if path.exists() and not path.is_file():  # reading it again would wait for ever
            self.warn(f"{path}: the run read this log from a stream; going on without it")
            return {}
        try:
            return {str(log): log for log in find_logs([path])}
        except InputError as error:
            self.warn(f"{path}: {error.cause}; going on without this log")
            return {}

    def _library(self, which: str) -> Library | None:
        try:
            return find_library(which)
        except InputError as error:
            self.warn(f"{error.cause}; going on without this library")
            return None
