"""Finds what oneDNN wrote among everything else in a log, and puts wrapped lines together again."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Final, NamedTuple, TypeAlias

from harness.corpus.batch import MAX_LINE
from harness.corpus.pasted import is_own_command
from harness.files import clean_line, without_colours

Lines: TypeAlias = Iterator[tuple[int, str]]

LOOKAHEAD: Final = 8 << 20  # a file is a log if oneDNN has spoken within this many characters
_MAX_PIECES: Final = 60  # a line with many post-ops, wrapped in a narrow window
_MARKER: Final = re.compile(r"(?:onednn|mkldnn|dnnl?)_verbose,")
# The format's version came in 3.6, the component in 3.3, and the timestamp is optional.
_PREAMBLE: Final = re.compile(r"(?:v\d+,)?(?:[0-9.]+,)?(?:primitive,|common,)?")
# A time or a message follows a descriptor, and the driver's version a device's name.
_ENDING: Final = re.compile(r"pw-?\d+,|,driver_version")


class Record(NamedTuple):
    line: int
    library: str  # how it starts, such as `onednn_verbose,`
    text: str  # from the operation on: `exec,gpu,convolution,...`
    process: str = ""  # the rank or test that wrote it


def has_marker(line: str) -> bool:
    return "_verbose," in line and _MARKER.search(line) is not None


def recognize_verbose(lines: Lines) -> tuple[bool, Lines]:
    """Whether these are the lines of a log rather than of a batch file, and the same lines again."""
    seen, size = [], 0
    for number, line in lines:
        seen.append((number, line))
        if (
            has_marker(without_colours(line))
            and not line.lstrip().startswith("#")
            and not is_own_command(line)
        ):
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
        line = without_colours(raw)
        if has_marker(line):
            if held:
                yield held
            *whole, held = split_records(number, line)
            yield from whole
            prefix, pieces = line[: line.index(held.library)], [held.text]
        elif held and len(pieces) < _MAX_PIECES:
            pieces.append(_without_prefix(line, prefix).lstrip())
        else:
            continue
        if _ENDING.search(text := "".join(pieces)):
            yield held._replace(text=_without_preamble(text))
            held = None
    if held:
        yield held


def split_records(number: int, line: str) -> list[Record]:
    """A line holds several when processes write to one pipe."""
    process = clean_line(line).process
    libraries, texts = _MARKER.findall(line), _MARKER.split(line)[1:]
    return [
        Record(number, library, _without_preamble(text), process)
        for library, text in zip(libraries, texts, strict=True)
    ]


def _without_preamble(text: str) -> str:
    return _PREAMBLE.sub("", text, count=1)


def _without_prefix(line: str, prefix: str) -> str:
    """A CI server puts the same before each piece of a wrapped line, but for the digits of the time."""
    is_alike = re.sub(r"\d", "0", line[: len(prefix)]) == re.sub(r"\d", "0", prefix)
    return line[len(prefix) :] if is_alike else line
