"""Streams a log as oneDNN's records and the few other lines that matter, in bounded memory."""

from __future__ import annotations

import codecs
import io
import lzma
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from harness.files import open_unpacked

MAX_LOG_BYTES: Final = 16 << 30  # unpacked
MAX_LINE: Final = 1 << 20
MAX_RECORD: Final = 64 << 20
MAX_PREAMBLE: Final = 64 << 20  # before the first line of oneDNN's
_BLOCK: Final = 1 << 18

_MARK: Final = r"\[[ A-Z]{5}\]"
_PREFIX_WIDTH: Final = len("[TRACE]  ")
_EVENT: Final = re.compile(
    rf"\n(?!{_MARK} )(?:\[[ A-Z]{{5,10}}\]\[[^\]\n]*\] ?(.*)"
    r"|((?:# (?:gpu|cfg|benchdnn|format):|launch,|.*?(?:_verbose,|__REPRO:)).*))"
)
_TEXT_LINE: Final = re.compile(rf"\n{_MARK} .*")
_FOREIGN_LINE: Final = re.compile(rf"\n(?!{_MARK} )")
_INTERRUPTION: Final = re.compile(rf"\n(?!{_MARK}).++\n{_MARK} ")


class LogLimitError(Exception):
    """The rest of a log is not read."""


UNREADABLE: Final = (OSError, EOFError, lzma.LZMAError, zlib.error, LogLimitError)


@dataclass(frozen=True, slots=True)
class Record:
    """A `[LEVEL][file:line] message` line and the `[LEVEL]  text` lines under it."""

    message: str
    raw: str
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
        return "\n".join(map(str.rstrip, text.split("\n"))) if title[-1:].isspace() else text

    def fields(self) -> dict[str, str]:
        pairs = (line.partition(":") for line in self.text.split("\n"))
        return {key.strip(): value.strip() for key, _, value in pairs if value}


def read_blocks(path: Path) -> Iterator[str]:
    """Whole lines, each after its newline. Unlike a text stream, gives all that precedes a damaged spot."""
    too_large = LogLimitError(f"it unpacks to more than {MAX_LOG_BYTES >> 30} GiB")
    if path.stat().st_size > MAX_LOG_BYTES:
        raise too_large
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder("utf-8-sig")("replace"), True)
    size, rest = 0, "\n"
    with open_unpacked(path) as stream:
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


def read_events(blocks: Iterable[str]) -> Iterator[tuple[int, Record | str]]:
    """Each record, and each verbose, benchdnn, header or launch line, with its line number."""
    record = None
    number = preamble = 0
    started = False
    for block in blocks:
        position = 0
        for match in _EVENT.finditer(block):
            if record:
                yield record.finish(block[position : match.start()])
            number += block.count("\n", position, match.end())
            position, started = match.end(), True
            record = None if match[2] else _OpenRecord(number, match[1])
            if match[2]:
                yield number, match[2].strip()
        if record:
            record.add(block[position:])
        number += block.count("\n", position)
        if not started and (preamble := preamble + len(block)) > MAX_PREAMBLE:
            raise LogLimitError(f"its first {MAX_PREAMBLE >> 20} MiB hold no output of oneDNN")
    if record:
        yield record.finish("")


class _OpenRecord:
    def __init__(self, line: int, message: str) -> None:
        self.line, self.message = line, message
        self.pieces: list[str] = []
        self.size, self.interrupted = 0, False

    def add(self, piece: str) -> None:
        if _FOREIGN_LINE.search(piece):
            self.interrupted |= bool(_INTERRUPTION.search(piece))
            piece = "".join(_TEXT_LINE.findall(piece))
        self.size += len(piece)
        if self.size > MAX_RECORD:
            raise LogLimitError(f"the record at line {self.line} is larger than {MAX_RECORD >> 20} MiB")
        if piece:
            self.pieces.append(piece)

    def finish(self, piece: str) -> tuple[int, Record]:
        self.add(piece)
        return self.line, Record(self.message.strip(), "".join(self.pieces)[1:], self.interrupted)
