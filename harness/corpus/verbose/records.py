"""Finds what oneDNN wrote among everything else in a log, and puts wrapped lines together again."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Final, NamedTuple, TypeAlias

from harness.corpus.batch import MAX_LINE
from harness.corpus.pasted import is_own_command
from harness.files import clean_line, without_colours

Lines: TypeAlias = Iterator[tuple[int, str]]

LOOKAHEAD: Final = 8 << 20  # a file is a log if oneDNN has spoken within this many characters
_MAX_PIECES: Final = 60  # a line with many post-ops, wrapped in a narrow window
_MARKER: Final = re.compile(r"((?:onednn|mkldnn|dnnl?)_verbose,)")
# The format's version came in 3.6, the component in 3.3, and the timestamp is optional.
_PREAMBLE: Final = re.compile(r"(?:v\d+,)?(?:[0-9.]+,)?(?:primitive,|common,)?")
# A time or a message follows a descriptor, and the driver's version a device's name.
_ENDING: Final = re.compile(r"pw-?\d+,|,driver_version")
_COMMENT: Final = re.compile(r"\s*#(?!\d+ )")  # `docker build` starts each line with `#7 `


class Record(NamedTuple):
    line: int
    library: str  # how it starts, such as `onednn_verbose,`
    text: str  # from the operation on: `exec,gpu,convolution,...`
    process: str = ""  # the rank or test that wrote it


def is_verbose_line(line: str) -> bool:
    """Not if it is only quoted, in a batch file's comment or in a reproducer."""
    has_marker = "_verbose," in line and _MARKER.search(line) is not None
    return has_marker and not _COMMENT.match(line) and not is_own_command(line)


def recognize_verbose(lines: Lines) -> tuple[bool, Lines]:
    """Whether these are the lines of a log rather than of a batch file, and the same lines again."""
    seen, size = [], 0
    for number, line in lines:
        seen.append((number, line))
        if is_verbose_line(without_colours(line)):
            return True, chain(seen, lines)
        size += len(line) + 32  # so that very many short lines also end the search
        if size > LOOKAHEAD or len(line) > MAX_LINE:
            break
    return False, chain(seen, lines)


def read_records(lines: Iterable[tuple[int, str]]) -> Iterator[Record]:
    """A record that seems cut off is held back, in case the lines after it complete it."""
    held: Record | None = None
    prefix, pieces = "", [""]
    for number, raw in lines:
        line = unicodedata.normalize("NFKC", without_colours(raw))  # a web page has no-break spaces
        if "_verbose," in line and (records := split_records(number, line)):
            if held:
                yield held
            held = None if _ENDING.search(records[-1].text) else records.pop()
            yield from records
            if held:
                prefix, pieces = line[: line.index(held.library)], [held.text]
        elif held and len(pieces) < _MAX_PIECES:
            pieces.append(_without_prefix(line, prefix).lstrip())
            if _ENDING.search(text := "".join(pieces)):
                yield held._replace(text=_without_preamble(text))
                held = None
    if held:
        yield held


def split_records(number: int, line: str) -> list[Record]:
    """A line holds several when processes write to one pipe."""
    before, *parts = _MARKER.split(line)
    process = clean_line(line).process if before else ""
    return [
        Record(number, library, _without_preamble(text), process)
        for library, text in zip(parts[::2], parts[1::2], strict=True)
    ]


def _without_preamble(text: str) -> str:
    return _PREAMBLE.sub("", text, count=1)


def _without_prefix(line: str, prefix: str) -> str:
    """A CI server puts the same before each piece of a wrapped line, but for the digits of the time."""
    is_alike = re.sub(r"\d", "0", line[: len(prefix)]) == re.sub(r"\d", "0", prefix)
    return line[len(prefix) :] if is_alike else line
