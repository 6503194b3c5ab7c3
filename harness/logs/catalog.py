"""Finds the kernels in log files and says which problem and GPU each is for."""

from __future__ import annotations

import lzma
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import corpora
from gpujit.hw import GPUS
from harness.corpus import Entry, parse_entry
from harness.errors import InputError, Span
from harness.logs.kernel_log import KernelLog, open_log, parse_log, read_log

BUNDLED_REFERENCES: Final = Path(corpora.__file__).parent / "references"
_SUFFIXES: Final = (".log", ".log.xz", ".log.gz")
UNREADABLE: Final = (OSError, EOFError, lzma.LZMAError, zlib.error)


@dataclass(frozen=True, slots=True)
class LogRef:
    """One kernel of one log. It is small, so that a worker can be sent it and do the reading."""

    path: Path
    gpu: str = ""
    entry: Entry | None = None
    fault: str = ""  # why there is no entry

    def __str__(self) -> str:
        return str(self.path)

    def read(self) -> KernelLog:
        return read_log(self.path)


def find_logs(paths: Iterable[Path]) -> Iterator[LogRef]:
    """The kernels in these files, and in the logs anywhere under these folders."""
    for path in paths:
        if not path.exists():
            raise InputError(Span(path, 1), "no such file or folder")
        if not path.is_dir():
            if (ref := _identify(path)).fault:
                raise InputError(Span(path, 1), ref.fault)
            yield ref
        elif files := sorted(file for file in path.rglob("*") if file.name.endswith(_SUFFIXES)):
            yield from map(_identify, files)
        else:
            raise InputError(Span(path, 1), f"this folder holds no logs ({', '.join(_SUFFIXES)})")


def bundled_logs() -> Iterator[LogRef]:
    return map(_identify, sorted(BUNDLED_REFERENCES.glob("*.log.xz")))


def _identify(path: Path) -> LogRef:
    try:
        with open_log(path) as stream:
            head = parse_log("".join(stream.readline(4096) for _ in range(3)))
        if head.gpu not in GPUS:
            return LogRef(path, fault="the log does not name its GPU")
        return LogRef(path, head.gpu, parse_entry(head.args))
    except InputError as error:
        return LogRef(path, fault=f"the log does not name its problem: {error.cause}")
    except UNREADABLE as error:
        return LogRef(path, fault=f"cannot read the log: {error}")
