"""Streams a log as oneDNN's records and the few other lines that matter, in bounded memory.

A record is what one `logger_t` (gpu/intel/logging.hpp) writes.
"""

from __future__ import annotations

import codecs
import io
import lzma
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from typing import Final, NamedTuple

from harness.files import (
    LEVEL_MARK,
    LINE_START,
    SOURCE_PLACE,
    clean_line,
    encoding_of,
    open_unpacked,
    without_colours,
)

MAX_LOG_BYTES: Final = 16 << 30  # unpacked
MAX_LINE: Final = 1 << 20
MAX_RECORD: Final = 64 << 20
MAX_PREAMBLE: Final = 64 << 20  # before the first line of oneDNN's
MAX_PROCESSES: Final = 4096  # whose output is mixed in one file
DEBUG_LEVEL: Final = 160
TRACE_LEVEL: Final = 200
_BLOCK: Final = 1 << 18

_LEVELS: Final = {"[DEBUG]": DEBUG_LEVEL, "[TRACE]": TRACE_LEVEL}
_MAYBE_CHATTER: Final = ("# gpu:", "# cfg:", "# format:")  # an application's, so they end no record
_PREFIX_WIDTH: Final = len("[TRACE]  ")
_EVENT: Final = re.compile(
    rf"\n(?!{LEVEL_MARK}(?!\[))(?:({LEVEL_MARK}){SOURCE_PLACE} ?(.*)|((?:{LINE_START}).*))"
)
_PREFIXED_LINE: Final = re.compile(rf"\n(?!{LINE_START}).+?(?:{LINE_START})", re.MULTILINE)


class LogLimitError(Exception):
    """The rest of a log is not read."""


UNREADABLE: Final = (OSError, EOFError, UnicodeError, lzma.LZMAError, zlib.error, LogLimitError)


@dataclass(frozen=True, slots=True)
class Record:
    """A `[LEVEL][file:line] message` line, or that with no message and `[LEVEL]  text` lines under it."""

    message: str
    raw: str
    level: int = 0  # the `debuginfo` that it takes, for the two levels that carry IR
    interrupted: bool = False  # other lines stood among its own

    @property
    def title(self) -> str:
        return self.raw[_PREFIX_WIDTH : _PREFIX_WIDTH + 200].partition("\n")[0].strip()

    @property
    def text(self) -> str:
        return self.raw[_PREFIX_WIDTH:].replace("\n" + self.raw[:_PREFIX_WIDTH], "\n").rstrip()

    @property
    def below_title(self) -> str:
        title, _, text = self.text.partition("\n")
        is_padded = title[-1:].isspace()
        return "\n".join(map(str.rstrip, text.split("\n"))) if is_padded else text

    def fields(self) -> dict[str, str]:
        pairs = (line.partition(":") for line in self.text.split("\n"))
        return {key.strip(): value.strip() for key, _, value in pairs if value.strip()}


class Event(NamedTuple):
    line: int
    process: str  # see `CleanLine`
    content: Record | str  # or a verbose, benchdnn, header or launch line


def read_blocks(path: Path) -> Iterator[str]:
    """Whole lines, each after its newline. Unlike a text stream, gives all that precedes a damaged spot."""
    too_large = LogLimitError(f"it unpacks to more than {MAX_LOG_BYTES >> 30} GiB")
    if path.stat().st_size > MAX_LOG_BYTES:
        raise too_large
    size, rest = 0, "\n"
    with open_unpacked(path) as stream:
        characters = codecs.getincrementaldecoder(encoding_of(stream))("replace")
        decoder = io.IncrementalNewlineDecoder(characters, translate=True)
        while data := stream.read1(_BLOCK):
            if (size := size + len(data)) > MAX_LOG_BYTES:
                raise too_large
            text = rest + decoder.decode(data)
            if len(text) > MAX_LINE and text.find("\n", 1, MAX_LINE + 2) < 0:
                raise LogLimitError(f"a line is longer than {MAX_LINE} characters")
            end = text.rfind("\n")
            yield text[:end]
            rest = text[end:]
    yield rest


def read_events(blocks: Iterable[str]) -> Iterator[Event]:
    """In the order in which each process wrote them."""
    unfinished: dict[str, _OpenRecord | None] = {}  # for each process that has spoken
    number = preamble = 0
    for process, block in _by_process(blocks):
        record, position = unfinished.get(process), 0
        for match in _EVENT.finditer(block):
            mark, message, other_line = match.groups()
            if record:
                record.add(block[position : match.start()])
            number += block.count("\n", position, match.end())
            position = match.end()
            if not (other_line and other_line.startswith(_MAYBE_CHATTER)):
                if record:
                    yield Event(record.line, process, record.finish())
                record = unfinished[process] = _OpenRecord(number, mark, message) if mark else None
            if other_line:
                yield Event(number, process, other_line.strip())
        if record:
            record.add(block[position:])
        number += block.count("\n", position)
        if len(unfinished) > MAX_PROCESSES:
            raise LogLimitError(f"it mixes the output of more than {MAX_PROCESSES} processes")
        if not unfinished and (preamble := preamble + len(block)) > MAX_PREAMBLE:
            raise LogLimitError(f"its first {MAX_PREAMBLE >> 20} MiB hold no output of oneDNN")
    for process, record in unfinished.items():
        if record:
            yield Event(record.line, process, record.finish())


def _by_process(blocks: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Clean lines, in runs that one process wrote."""
    for block in map(without_colours, blocks):
        if not _PREFIXED_LINE.search(block):  # which spares most logs the work on each line
            yield "", block
            continue
        for process, lines in groupby(map(clean_line, block.split("\n")[1:]), attrgetter("process")):
            yield process, "".join(f"\n{line.text}" for line in lines)


class _OpenRecord:
    def __init__(self, line: int, mark: str, message: str) -> None:
        self.line, self.mark, self.message = line, mark, message.strip()
        self.pieces: list[str] = []
        self.size, self.interrupted = 0, False

    def add(self, piece: str) -> None:
        """Keeps only the lines of its own level: an application may log `[DEBUG] ...` too."""
        start = f"{self.mark}  "
        if piece.count(f"\n{start}") != piece.count("\n"):
            lines = piece.split("\n")[1:]
            own = [line for line in lines if line.startswith(start)]
            written = [line for line in lines if line.strip() not in ("", self.mark)]
            self.interrupted |= own != written[: len(own)]
            piece = "".join(f"\n{line}" for line in own)
        self.size += len(piece)
        if self.size > MAX_RECORD:
            raise LogLimitError(f"the record at line {self.line} is larger than {MAX_RECORD >> 20} MiB")
        if piece:
            self.pieces.append(piece)

    def finish(self) -> Record:
        return Record(self.message, "".join(self.pieces)[1:], _LEVELS.get(self.mark, 0), self.interrupted)
