"""Finds the kernels in log files and says which problem and GPU each is for."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from hashlib import file_digest, sha256
from itertools import chain, islice
from pathlib import Path
from typing import Final

import corpora
from gpujit.problem import Problem
from harness.corpus import Entry
from harness.errors import InputError, Span
from harness.files import open_log
from harness.logs.digest import problem_key
from harness.logs.digest_file import is_digest_file
from harness.logs.identify import NOTHING_STATED, Stated, state_override
from harness.logs.kernel_log import Flaw, KernelLog
from harness.logs.reader import parse_log, scan_log
from harness.logs.records import UNREADABLE
from harness.logs.spool import Spooled, spool
from harness.onednn.process import VERBOSE_SETTING

BUNDLED_REFERENCES: Final = Path(corpora.__file__).parent / "references"
BUNDLED_INDEX: Final = BUNDLED_REFERENCES / "index.tsv"
MAX_KERNELS: Final = 200_000  # in one file
_STANDARD_INPUT: Final = Path("/dev/stdin")
_SUFFIXES: Final = (".log", ".log.xz", ".log.gz")
_HINT: Final = (
    f"a log is the output of a developer build of oneDNN under ONEDNN_VERBOSE={VERBOSE_SETTING}"
    ", as text or in a file named *.gz or *.xz; `gpujit run --batch` takes ordinary verbose output"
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
    stated: Stated = NOTHING_STATED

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
        """The kernel as the log has it. See `flaw` before relying on `body`."""
        log = self.spooled.load() if self.spooled else _only_kernel(self.path, self.stated)
        log.path, log.gpu = str(self), self.gpu
        state_override(log, self.stated.cfg)
        return log

    def stating(self, cfg: str) -> LogRef:
        return replace(self, stated=self.stated._replace(cfg=cfg))


def find_logs(
    paths: Iterable[Path], warn: Callable[[str], None] = lambda _: None, stated: Stated = NOTHING_STATED
) -> Iterator[LogRef]:
    """The kernels in these files, and in the logs anywhere under these folders.

    `-` is standard input, and `FILE#N` is the Nth kernel of a file.
    """
    for path in paths:
        path, number = split_number(path)
        path = _STANDARD_INPUT if str(path) == "-" else path
        if not path.exists():
            raise InputError(Span(path, 1), "no such file or folder")
        if is_digest_file(path):
            raise InputError(
                Span(path, 1), "digests hold no IR: only `run --refs` and plain `diff` take them"
            )
        if number or not path.is_dir():
            yield from _kernels_in(path, warn, stated, number)
        elif files := sorted(file for file in path.rglob("*") if file.name.endswith(_SUFFIXES)):
            for file in files:
                if not file.is_dir():
                    yield from _kernels_of_member(file, warn, stated)
        else:
            raise InputError(Span(path, 1), f"this folder holds no logs ({', '.join(_SUFFIXES)})")


def split_number(path: Path) -> tuple[Path, int]:
    """The file and the N of `FILE#N`, or the path and 0."""
    if not path.exists() and (match := re.fullmatch(r"(.+)#([1-9][0-9]{0,8})", str(path), re.DOTALL)):
        return Path(match[1]), int(match[2])
    return path, 0


def bundled_logs() -> Iterator[LogRef]:
    return filter(None, map(_by_header, sorted(BUNDLED_REFERENCES.glob("*.log.xz"))))


def bundled_logs_of(problem: Problem) -> list[LogRef]:
    """Through the index, since opening every log would take a fifth of a short run."""
    logs = [_by_header(BUNDLED_REFERENCES / name) for name in _bundled_index().get(problem_key(problem), ())]
    return [log for log in logs if log and log.entry and log.entry.problem == problem]


@cache
def _bundled_index() -> dict[str, list[str]]:
    names = defaultdict(list)
    for line in BUNDLED_INDEX.read_text().splitlines():
        key, name = line.split("\t")
        names[key].append(name)
    return dict(names)


def _by_header(path: Path) -> LogRef | None:
    """A header saves unpacking the file until its case is checked."""
    try:
        with open_log(path) as stream:
            head = parse_log("".join(stream.readline(4096) for _ in range(3)), path=str(path))
    except UNREADABLE:
        return None
    return LogRef(path, head.gpu, head.entry) if head.header and head.entry else None


def _kernels_of_member(file: Path, warn: Callable[[str], None], stated: Stated) -> list[LogRef]:
    """A bad file in a folder is one failed case, and does not stop the others."""
    if not file.is_file():
        return [LogRef(file, fault="this is a broken link, or no regular file")]
    try:
        return [ref] if (ref := _by_header(file)) else _kernels_in(file, warn, stated)
    except InputError as error:
        return [LogRef(file, fault=error.cause)]


def _generated(path: Path, stated: Stated, others: Counter[str]) -> Iterator[KernelLog]:
    for log in scan_log(path, stated):
        if log.flaw is Flaw.OTHER_IMPLEMENTATION:
            others[log.flaw_reason] += 1
        else:
            yield log


def _only_kernel(path: Path, stated: Stated) -> KernelLog:
    logs = _generated(path, stated, Counter())
    if (first := next(logs, None)) is None:
        return KernelLog(str(path), flaw=Flaw.UNREADABLE, flaw_reason="the log holds no kernel")
    if (second := next(logs, None)) is not None:
        joined = "this file joins several logs: name the file itself, not its folder"
        first.reject(second.flaw or Flaw.UNREADABLE, second.flaw_reason or joined)
    return first


def _kernels_in(path: Path, warn: Callable[[str], None], stated: Stated, wanted: int = 0) -> list[LogRef]:
    others: Counter[str] = Counter()
    logs = _generated(path, stated, others)
    ahead = list(islice(logs, 2))
    several, refs, number = len(ahead) > 1, [], 0
    has_ir = False
    for number, log in enumerate(chain(_drain(ahead), logs), 1):
        if number > MAX_KERNELS:
            raise InputError(Span(path, log.line), f"a log of more than {MAX_KERNELS} kernels")
        has_ir |= bool(log.config) or log.flaw not in (Flaw.LEVEL_TOO_LOW, Flaw.UNREADABLE)
        if wanted in (0, number):
            kept = spool(log) if several or not path.is_file() else None
            ref = LogRef(path, log.gpu, log.entry, log.fault, log.flaw, number if several else 0, kept)
            refs.append(ref if log.header else replace(ref, stated=stated))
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
