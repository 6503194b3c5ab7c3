"""Text files as people keep them: packed, in any Unicode encoding, and decorated by a CI server."""

from __future__ import annotations

import gzip
import io
import json
import lzma
import re
from pathlib import Path
from typing import Any, Final, NamedTuple, TextIO

LEVEL_MARK: Final = r"\[(?: WARN|SUGGESTION| INFO|DEBUG| PERF|TRACE)\]"
SOURCE_PLACE: Final = r"\[[^\]\n]{1,300}\.[ch](?:pp|xx)?:\d+\]"
# How each kind of line starts that oneDNN, benchdnn or `gpujit record` writes.
LINE_START: Final = (
    rf"{LEVEL_MARK}(?:  |{SOURCE_PLACE}| ?$)|(?:one)?dnnl?_verbose,|launch,\w+,global:|kernel creation \["
    r"|# (?:gpu|cfg|benchdnn|format):|\d{1,9}:[A-Z_]{6,} "
)
_START: Final = re.compile(LINE_START)
_TERMINAL_CODE: Final = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\(B)")
_TIMESTAMP: Final = r"(?:\[?\d[\d:.,/TZ +-]{5,40}\]?\s)?\s*"
_PROCESS: Final = re.compile(
    # PyTorch, Open MPI and Ray; then, only at the start, Slurm and CTest, MPICH, and Docker Compose.
    r"\[(?:rank ?|default)\d+\]|\[\d+,\d+\]<std|\bpid=\d+"
    rf"|^{_TIMESTAMP}(\d{{1,5}}: |\[\d{{1,5}}\] |[a-z][\w.-]* +\| )"
)


class CleanLine(NamedTuple):
    text: str
    process: str = ""  # the tag of the rank, test or container that wrote it


def open_unpacked(path: Path) -> Any:
    opener: Any = {".xz": lzma.open, ".gz": gzip.open}.get(path.suffix, open)
    return opener(path, "rb")


def encoding_of(stream: io.BufferedReader) -> str:
    """UTF-8, or the UTF-16 in which PowerShell redirects. JSON has the same rule for telling them apart."""
    return json.detect_encoding(stream.peek(4)[:4])


def open_log(path: Path) -> TextIO:
    stream = open_unpacked(path)
    return io.TextIOWrapper(stream, encoding_of(stream), errors="replace")


def without_colours(text: str) -> str:
    return _TERMINAL_CODE.sub("", text) if "\x1b" in text else text


def clean_line(line: str) -> CleanLine:
    """A line as oneDNN wrote it, without colours and whatever stands before it. Others only lose colours."""
    line = without_colours(line)
    start = _START.search(line)
    if start is None or start.start() == 0:
        return CleanLine(line)
    tag = _PROCESS.search(line, 0, start.start())
    return CleanLine(line[start.start() :], (tag[1] or tag[0]) if tag else "")
