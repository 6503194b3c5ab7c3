"""Batch files: finding them, and splitting them into words that remember where they came from."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from os.path import exists, isdir
from pathlib import Path
from typing import Final, NamedTuple

import corpora
from harness.errors import InputError, Span
from harness.files import open_log

MAX_LINE: Final = 1 << 20
BUNDLED: Final = Path(corpora.__file__).parent
_WORD: Final = re.compile(r"\S+")
_QUOTED_OR_COMMENT: Final = re.compile(r"""'[^']*'|"[^"]*"|(?<!\S)#""")


class Word(NamedTuple):
    text: str
    path: Path
    line: int
    source: str  # the whole line
    column: int

    def span(self, columns: range | None = None) -> Span:
        """Of the word, or of these columns within it."""
        within = columns or range(len(self.text))
        return Span(
            self.path, self.line, self.source, range(self.column + within.start, self.column + within.stop)
        )


def split_line(source: str, path: Path, line: int, start: int = 0) -> Iterator[Word]:
    for match in _WORD.finditer(source, start):
        if match[0].startswith("#"):
            return
        yield Word(match[0], path, line, source, match.start())


def split_comment(command: str) -> tuple[str, str]:
    """A shell line, and what follows its `#`. One within quotes or a word starts no comment."""
    for match in _QUOTED_OR_COMMENT.finditer(command):
        if match[0] == "#":
            return command[: match.start()], command[match.end() :]
    return command, ""


def join_continued(words: Iterable[Word]) -> Iterator[Word]:
    """A backslash, at the end of a word or alone, glues the words on either side of it."""
    held, glue = None, False
    for word in words:
        continues = word.text.endswith("\\")
        if continues:
            word = word._replace(text=word.text[:-1])
        if held and (glue or not word.text):
            held = held._replace(text=held.text + word.text)
            if len(held.text) > MAX_LINE:
                raise InputError(word.span(), f"a word of more than {MAX_LINE} characters")
        elif word.text:
            if held:
                yield held
            held = word
        glue = continues
    if held:
        yield held


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    return short_lines(cut_lines(path), path)


def cut_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Numbered lines in bounded memory: of one that is too long, only `MAX_LINE + 1` characters."""
    with open_log(path) as stream:
        number, starts_line = 0, True
        while piece := stream.readline(MAX_LINE + 1):
            if starts_line:
                number += 1
                yield number, piece.rstrip("\n")
            starts_line = piece.endswith("\n")


def short_lines(lines: Iterable[tuple[int, str]], path: Path) -> Iterator[tuple[int, str]]:
    for number, line in lines:
        if len(line) > MAX_LINE:
            raise InputError(Span(path, number), f"a line of more than {MAX_LINE} characters")
        yield number, line


def find_batch(name: str, folders: Iterable[Path]) -> Path | None:
    """As given, then beside each batch file read so far, then among our own."""
    candidates = (Path(name), *(folder / name for folder in folders), BUNDLED / name)
    return next((path for path in candidates if exists(path) and not isdir(path)), None)


def bundled_batches() -> list[str]:
    return sorted(path.name for path in BUNDLED.iterdir() if path.is_file() and not path.suffix)
