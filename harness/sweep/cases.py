"""Turns a command's inputs into cases: each is one problem on one GPU, with one tiling and one library."""

from __future__ import annotations

import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Final

from gpujit.compile import check_cfg
from gpujit.errors import BadConfig
from gpujit.hw import GPUS, find_gpu, usual_size
from gpujit.problem import Primitive
from harness.corpus import Entry
from harness.corpus.entry import Logged
from harness.corpus.verbose import kernel_identity
from harness.errors import COMMAND_LINE, InputError, Span
from harness.logs.catalog import LogRef
from harness.logs.digest_refs import DigestRef
from harness.onednn import Library, find_library
from harness.sweep.identity import digest
from harness.sweep.references import References, cfg_settings, is_bundled, override_in
from harness.sweep.result import Mode
from harness.sweep.tilings import our_tilings

__all__ = ["DEFAULT_GPU", "Case", "Mode", "cases_against", "log_cases", "numbered", "parse_gpus", "plan_run"]

DEFAULT_GPU: Final = "xe2"


@dataclass(frozen=True, slots=True)
class Case:
    mode: Mode
    entry: Entry | None  # None for a log that does not say what it is
    gpu: str
    cfg: str = ""  # used where there is no log to take it from
    log: LogRef | None = None
    stage: str = ""  # to replay: a stage or "all"; by default the final kernel
    index: int = 0
    id: str = ""  # of its content; that of its result covers the settings too
    against: LogRef | None = None  # the older log of the same problem
    searched: tuple[str, ...] = ()  # the logs in which a partner was not found
    library: Library | None = None  # whose GPU engine is to run it
    cfg_is_ours: bool = False  # our tiler listed it, and no user gave it
    digest: DigestRef | None = None  # in place of a log
    is_urgent: bool = False  # it regressed before, so no time budget may leave it out

    @property
    def flops(self) -> int:
        return self.entry.problem.flops if self.entry else 0

    @property
    def has_bundled_reference(self) -> bool:
        return bool((self.log and is_bundled(self.log)) or (self.digest and self.digest.is_bundled))

    @property
    def is_settled(self) -> bool:
        """Whether reading it has given the verdict, so that there is nothing to build."""
        if self.entry is None:
            return False
        was_not_generated = self.logged is not None and self.logged.other_kernel_ran
        return self.entry.listed or self.entry.status is not None or was_not_generated

    @property
    def logged(self) -> Logged | None:
        """What the user's verbose log says of this case, unless another GPU or a library is asked instead."""
        logged = self.entry.logged if self.entry else None
        if logged is None or self.library:
            return None
        if logged.gpu and usual_size(find_gpu(logged.gpu)) != usual_size(find_gpu(self.gpu)):
            return None
        return logged


def numbered(cases: Iterable[Case]) -> list[Case]:
    """Give each case its index, and an id that depends on neither its neighbours nor where its files lie."""
    seen: Counter[str] = Counter()
    result = []
    for index, case in enumerate(cases):
        content = _content(case)
        seen[content] += 1
        result.append(replace(case, index=index, id=digest(content, seen[content])))
    return result


def _content(case: Case) -> str:
    logs = [log and (log.digest, log.stated) for log in (case.log, case.against)]
    entry = case.entry and replace(case.entry, span=Span(COMMAND_LINE, 1), refs=())
    library = case.library and case.library.identity
    return digest(
        case.mode, case.gpu, case.cfg, case.stage, library, entry, case.digest and case.digest.digest, *logs
    )


def log_cases(
    mode: Mode, logs: Iterable[LogRef], stage: str = "", digests: Iterable[DigestRef] = ()
) -> list[Case]:
    cases = []
    for log in logs:
        if log.entry and log.entry.problem.primitive is not Primitive.CONV_V2:  # v2 does not read cfg
            _check_syntax(log.stated.cfg, log.entry)
        cases.append(Case(mode, log.entry, log.gpu, log=log, stage=stage))
    for ref in digests:
        if ref.entry is None:
            raise InputError(
                Span(ref.path, 1), "these digests hide their problems: give both to `gpujit run`"
            )
        cases.append(Case(mode, ref.entry, ref.digest.gpu, digest=ref))
    return numbered(cases)


def cases_against(
    new: Iterable[LogRef],
    old: Iterable[LogRef],
    new_paths: Sequence[Path] = (),
    old_paths: Sequence[Path] = (),
) -> list[Case]:
    """Pairs the logs of one problem and GPU in order. A log with no partner makes a case all the same.

    The paths are where the logs were found, for the reproducer of such a case.
    """
    new_places, old_places = (
        tuple(str(path.absolute()) for path in paths) for paths in (new_paths, old_paths)
    )
    unpaired: defaultdict[Hashable, list[LogRef]] = defaultdict(list)
    latest_old, latest_new = {}, {}
    for log in old:
        unpaired[_pairing_key(log)].append(log)
        latest_old[_pairing_key(log)] = log
    cases = []
    for log in new:
        latest_new[key := _pairing_key(log)] = log
        partner = unpaired[key].pop(0) if unpaired[key] else latest_old.get(key)
        cases.append(Case(Mode.AGAINST, log.entry, log.gpu, log=log, against=partner, searched=old_places))
    for key, logs in unpaired.items():
        for log in logs:
            partner = latest_new.get(key)
            cases.append(
                Case(Mode.AGAINST, log.entry, log.gpu, log=partner, against=log, searched=new_places)
            )
    return numbered(cases)


def _pairing_key(log: LogRef) -> Hashable:
    return (log.gpu, kernel_identity(log.entry.problem)) if log.entry else log


def parse_gpus(text: str) -> list[str]:
    """The canonical names of a comma list of GPUs, products or `all`. Raises `ValueError`."""
    names: list[str] = []
    for name in filter(None, text.lower().replace(" ", "").split(",")):
        names += GPUS if name == "all" else [find_gpu(name).name]
    return list(dict.fromkeys(names))


def plan_run(
    entries: Iterable[Entry] | None,
    gpus: Sequence[str] = (),
    cfg: str = "",
    refs: Sequence[Path] | None = (),
    tilings: int = 0,
    warn: Callable[[str], None] = warnings.warn,
    cores: int = 1,
    libraries: Sequence[Library] = (),
) -> list[Case]:
    """The cases of `gpujit run`.

    With no `entries`, the problems are those of the logs. With no `gpus`, a problem runs on those that have
    a log of it, or else on DEFAULT_GPU. `refs` defaults to the bundled logs, and None means no logs at all.
    `tilings` counts the choices of our tiler to check as well, -1 being all. Each of `libraries` gets a
    case of its own.
    """
    gpus = [find_gpu(name).name for name in gpus]
    references = cache(partial(References, warn=warn, gpus=gpus))
    given = references(None if refs is None else tuple(refs))
    plain: list[tuple[Case, list[Case]]] = []  # each with the cases that logs make of it
    for entry in given.entries if entries is None else entries:
        source = references(entry.refs or None) if entry.refs or entry.no_refs else given
        asked = gpus or _ran_on(entry, exactly=bool(libraries))
        plain += _cases_of(entry, asked, cfg, source)
    to_tile = {
        index: (case.entry.problem, case.gpu, case.cfg)
        for index, (case, _) in enumerate(plain)
        if tilings and case.entry and not case.is_settled
    }
    listed = our_tilings(to_tile, tilings, cores, warn)
    cases: list[Case] = []
    for index, (case, recorded) in enumerate(plain):
        ours = [replace(case, cfg=tiling, cfg_is_ours=True) for tiling in listed.get(index, ())]
        cases += _with_libraries(case, recorded, ours, libraries)
    if entries is None:  # the logs are the corpus, so one that cannot be read is a failure
        cases += [Case(Mode.RUN, None, log.gpu, log=log) for log in given.unidentified]
    return numbered(cases)


def _ran_on(entry: Entry, exactly: bool) -> list[str]:
    """The GPU that a verbose log names. Its size matters only to oneDNN's own choice of tiling."""
    if not (entry.logged and entry.logged.gpu):
        return []
    gpu = find_gpu(entry.logged.gpu)
    return [gpu.name if exactly else usual_size(gpu).name]


def _cases_of(
    entry: Entry, gpus: Sequence[str], cfg: str, references: References
) -> Iterator[tuple[Case, list[Case]]]:
    logs = references.logs_of(entry.problem)
    logged_on = references.gpus_of(entry.problem)
    targets = _own_gpus(entry) or gpus or logged_on or [DEFAULT_GPU]
    for gpu in targets[:1] if entry.listed else targets:
        case = Case(Mode.RUN, entry, gpu, entry.cfg or cfg)
        if case.is_settled:
            yield case, []
            continue
        _check_syntax(case.cfg, entry)
        recorded = [replace(case, log=log) for log in logs if log.gpu == gpu]
        if not (recorded and references.are_bundled):
            recorded += [replace(case, digest=ref) for ref in references.digests_of(entry.problem, gpu)]
        yield case, _for_cfg(case, recorded, references.are_bundled)


def _with_libraries(
    plain: Case, recorded: list[Case], ours: list[Case], libraries: Sequence[Library]
) -> Iterator[Case]:
    if plain.entry and plain.entry.onednn:
        libraries = [find_library(plain.entry.onednn)]
    if not libraries or (plain.entry and plain.entry.listed):
        yield from [*recorded, *ours] or [plain]
        return
    for library in libraries:
        # A developer build writes the log itself, which takes the place of a bundled one.
        logged = [
            case for case in recorded if not (library.is_developer_build and case.has_bundled_reference)
        ]
        yield from (replace(case, library=library) for case in [*logged, *ours] or [plain])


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


def _for_cfg(plain: Case, recorded: list[Case], bundled: bool) -> list[Case]:
    """A reference is one only for the kernel that it recorded, and `--cfg` may ask for another."""
    if not plain.cfg:
        return recorded
    wanted, agreeing, tilings = cfg_settings(plain.cfg).items(), [], []
    for case in recorded:
        log = case.log and case.log.stating(override_in(plain.cfg))
        cfg = log.read().cfg if log else case.digest and case.digest.digest.cfg
        tilings.append(cfg)
        if wanted <= cfg_settings(cfg or "").items():
            agreeing.append(replace(case, log=log))
    if agreeing or bundled:
        return agreeing
    # The user asked for the tilings of these references.
    return [replace(plain, cfg=f"{cfg} {plain.cfg}") for cfg in dict.fromkeys(tilings)]
