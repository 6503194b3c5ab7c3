"""Finds the kernels in log files and says which problem and GPU each is for."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from hashlib import file_digest, sha256
from itertools import chain, islice
from pathlib import Path
from typing import Final

import corpora
from gpujit.hw import GPUS
from harness.corpus import Entry, parse_entry
from harness.corpus.verbose import kernel_identity, parse_verbose_line
from harness.errors import InputError, Span
from harness.files import open_log
from harness.logs.kernel_log import VERBOSE_SETTING, Flaw, KernelLog, parse_log, scan_log
from harness.logs.records import UNREADABLE
from harness.logs.spool import Spooled, spool

BUNDLED_REFERENCES: Final = Path(corpora.__file__).parent / "references"
MAX_KERNELS: Final = 200_000  # in one file
_STANDARD_INPUT: Final = Path("/dev/stdin")
_SUFFIXES: Final = (".log", ".log.xz", ".log.gz")
_HINT: Final = (
    f"a log is the output of a developer build of oneDNN under ONEDNN_VERBOSE={VERBOSE_SETTING}"
    ", as UTF-8 text or in a file named *.gz or *.xz; `gpujit run --batch` takes ordinary verbose output"
)


@dataclass(frozen=True, slots=True)
class LogRef:
    """One kernel of one log. It is small, so that a worker can be sent it and do the reading."""

    path: Path
    gpu: str = ""
    entry: Entry | None = None
    fault: str = ""  # why there is no entry
    flaw: Flaw | None = None  # where that is known before `read`
    number: int = 0  # from 1, in a file that holds several
    spooled: Spooled | None = None

    def __str__(self) -> str:
        return f"{self.path}#{self.number}" if self.number else str(self.path)

    @property
    def digest(self) -> str:
        """Changes with the kernel's content, and not with the file's name or its other kernels."""
        if self.spooled:
            return self.spooled.digest
        try:
            with self.path.open("rb") as file:  # the packed bytes, as unpacking a folder of logs is slow
                return file_digest(file, sha256).hexdigest()
        except OSError:
            return ""  # its case fails as unreadable

    def read(self) -> KernelLog:
        """Annotated, even if the file is not. See `flaw` before relying on `body`."""
        log = self.read_as_logged()
        if self.entry and "@{" not in log.body:
            from harness.logs.recovery import recover

            recover(log, self.entry.problem)
        return log

    def read_as_logged(self) -> KernelLog:
        log = self.spooled.load() if self.spooled else _only_kernel(self.path)
        log.path, log.gpu = str(self), self.gpu
        log.args = log.args if log.has_header or not self.entry else self.entry.repro
        return log


def find_logs(paths: Iterable[Path], warn: Callable[[str], None] = lambda _: None) -> Iterator[LogRef]:
    """The kernels in these files, and in the logs anywhere under these folders.

    `-` is standard input, and `FILE#N` is the Nth kernel of a file.
    """
    for path in paths:
        number = 0
        if not path.exists() and (match := re.fullmatch(r"(.+)#([1-9][0-9]{0,8})", str(path), re.DOTALL)):
            path, number = Path(match[1]), int(match[2])
        path = _STANDARD_INPUT if str(path) == "-" else path
        if not path.exists():
            raise InputError(Span(path, 1), "no such file or folder")
        if number or not path.is_dir():
            yield from _kernels_in(path, warn, number)
        elif files := sorted(file for file in path.rglob("*") if file.name.endswith(_SUFFIXES)):
            for file in filter(Path.is_file, files):
                yield from _kernels_of_member(file, warn)
        else:
            raise InputError(Span(path, 1), f"this folder holds no logs ({', '.join(_SUFFIXES)})")


def bundled_logs() -> Iterator[LogRef]:
    return filter(None, map(_by_header, sorted(BUNDLED_REFERENCES.glob("*.log.xz"))))


def _by_header(path: Path) -> LogRef | None:
    """A header saves unpacking the file until its case is checked."""
    try:
        with open_log(path) as stream:
            head = parse_log("".join(stream.readline(4096) for _ in range(3)))
    except UNREADABLE:
        return None
    head.flaw, head.flaw_reason = None, ""  # the rest of it was not read
    return identify(head, path) if head.has_header and head.args else None


def _kernels_of_member(file: Path, warn: Callable[[str], None]) -> list[LogRef]:
    """A bad file in a folder is one failed case, and does not stop the others."""
    try:
        return [ref] if (ref := _by_header(file)) else _kernels_in(file, warn)
    except InputError as error:
        return [LogRef(file, fault=error.cause)]


def _generated(path: Path, others: Counter[str]) -> Iterator[KernelLog]:
    for log in scan_log(path):
        if log.flaw is Flaw.OTHER_IMPLEMENTATION:
            others[log.flaw_reason] += 1
        else:
            yield log


def _only_kernel(path: Path) -> KernelLog:
    logs = _generated(path, Counter())
    if (first := next(logs, None)) is None:
        return KernelLog(str(path), flaw=Flaw.UNREADABLE, flaw_reason="the log holds no kernel")
    if any(log.body for log in logs):
        first.reject(Flaw.UNREADABLE, "this file joins several logs: name the file itself, not its folder")
    return first


def _kernels_in(path: Path, warn: Callable[[str], None], wanted: int = 0) -> list[LogRef]:
    others: Counter[str] = Counter()
    logs = _generated(path, others)
    ahead = list(islice(logs, 2))
    several, gpu, refs, number = len(ahead) > 1, "", [], 0
    has_ir = False
    for number, log in enumerate(chain(_drain(ahead), logs), 1):
        if number > MAX_KERNELS:
            raise InputError(Span(path, log.line), f"a log of more than {MAX_KERNELS} kernels")
        log.gpu = gpu = log.gpu or gpu  # a creation can fail before it names the GPU
        has_ir |= bool(log.config) or log.flaw not in (Flaw.LEVEL_TOO_LOW, Flaw.UNREADABLE)
        if wanted in (0, number):
            kept = spool(log) if several or not path.is_file() else None
            refs.append(replace(identify(log, path), number=number * several, spooled=kept))
        if number == wanted:
            return refs
    if others and not wanted:
        counts = ", ".join(f"{name} {count}" for name, count in others.most_common(5))
        warn(f"{path}: ignored {others.total()} primitive(s) that the IR generator did not make ({counts})")
    if wanted:
        raise InputError(Span(path, 1), f"there is no kernel {wanted}: the log holds {number}")
    if not has_ir and not (others and not refs):
        unreadable = [ref.fault for ref in refs if ref.flaw is Flaw.UNREADABLE]
        raise InputError(Span(path, 1), (unreadable or ["this file holds no IR of oneDNN's"])[0], _HINT)
    return refs


def _drain(logs: list[KernelLog]) -> Iterator[KernelLog]:
    while logs:
        yield logs.pop(0)


def identify(log: KernelLog, path: Path) -> LogRef:
    span = Span(path, log.line)
    try:
        entry = _entry(log)
    except InputError as error:
        fault = log.flaw_reason or f"the log does not name its problem: {error.cause}"
        return LogRef(path, log.gpu * (log.gpu in GPUS), fault=fault, flaw=log.flaw)
    if log.gpu not in GPUS:
        named = f"the log is of the GPU '{log.gpu}', which is none of {', '.join(GPUS)}"
        fault = log.flaw_reason or (named if log.gpu else "the log does not name its GPU")
        return LogRef(path, fault=f"{fault}: {entry.repro}", flaw=log.flaw)
    return LogRef(path, log.gpu, replace(entry, span=span), flaw=log.flaw)


def _entry(log: KernelLog) -> Entry:
    """benchdnn's line has the values of scales and zero points, but may be about another primitive."""
    args = log.args if "--batch" not in log.args else ""
    if log.is_v2 and "--impl" not in args:
        args = args.replace("--conv", "--conv --impl=v2")
    if log.has_header:
        return parse_entry(args)
    entries, failure = [], None
    for parse, text in ((parse_verbose_line, log.exec_line), (parse_entry, args)):
        try:
            entries += [entry] if text and (entry := parse(text)) else []
        except InputError as error:
            failure = failure or error
    if not entries:
        cause = "no `create` line follows the kernel: the log is cut off, or ONEDNN_VERBOSE lacks `profile`"
        raise failure or InputError(Span(Path(log.path), log.line), cause)
    agree = kernel_identity(entries[0].problem) == kernel_identity(entries[-1].problem)
    return entries[-1] if agree else entries[0]
