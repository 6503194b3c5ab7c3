"""A file of failures that are expected. Each line is a reproducer, `#`, how it fails, and the reason:

--gpu xelp --conv g3ic15ih6oc21kh3  # fails=misaligned  the zero-point table is loaded from an odd address
"""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from harness.corpus import format_problem, parse_entry
from harness.corpus.batch import read_lines, split_comment
from harness.errors import InputError, Span
from harness.sweep.cases import parse_gpus
from harness.sweep.result import DIVERGED, FORMAT_VERSION, Failure, Mishap, Mode, Result, Witness

_FORMAT_LINE: Final = re.compile(r"\s*#\s*format:\s*(\d+)\s*")
_WAY: Final = re.compile(r"(?:(?P<witness>[a-z]+):)?(?P<kind>[\w-]+)(?:@(?P<fingerprint>[0-9a-f]+))?")
_WAYS_PREFIX: Final = "fails="
_OPTIONS_WITH_VALUES: Final = (
    "--onednn",
    "--only",
    "--libdnnl",
    "--seed",
    "--memory",
    "--timeout",
    "--stage",
    "--findings",
)
_MAX_KIND: Final = 40
# A line without `fails=` accepts these kinds only if its reason speaks of them.
_SPOKEN_OF: Final = {
    DIVERGED: re.compile(r"diverg|structur", re.IGNORECASE),
    Mishap.HANG: re.compile(r"\bhangs?\b|\bhung\b|time[ds]?[ -]?out|\bslow", re.IGNORECASE),
    Mishap.CRASH: re.compile(r"crash|segfault|\bdie[sd]\b", re.IGNORECASE),
    Mishap.OUT_OF_MEMORY: re.compile(r"out of memory|\bOOM\b|\bRAM\b", re.IGNORECASE),
    Mishap.INTERNAL_ERROR: re.compile(r"internal error", re.IGNORECASE),
}


@dataclass(frozen=True, slots=True)
class _Way:
    kind: str
    witness: str | None
    fingerprint: str | None

    def covers(self, failure: Failure) -> bool:
        return (
            self.kind == _slug(failure.kind)
            and self.witness in (None, failure.witness)
            and failure.fingerprint.startswith(self.fingerprint or "")
        )


@dataclass(frozen=True, slots=True)
class _Line:
    reason: str
    ways: Sequence[_Way]
    gpus: Sequence[str] = ()
    cfg: frozenset[str] = frozenset()
    onednn: str = ""
    has_log: bool = False

    def is_about(self, result: Result) -> bool:
        return (
            (not self.gpus or result.gpu in self.gpus)
            and self.cfg <= set(result.cfg.split())
            and (not self.onednn or f"{result.onednn}.".startswith(f"{self.onednn}."))
        )

    def covers(self, result: Result, failure: Failure) -> bool:
        if self.ways:
            return any(way.covers(failure) for way in self.ways)
        if failure.kind == DIVERGED and self.has_log:
            return True
        if failure.kind in _SPOKEN_OF:
            return _SPOKEN_OF[failure.kind].search(self.reason) is not None
        if failure.witness is Witness.ONEDNN and result.mode is Mode.RUN:
            return bool(self.onednn) if result.onednn else self.has_log
        return True


class KnownFailures:
    """A line with no `--gpu`, `--cfg` or `--onednn` is about its problem with any of them.

    A `gpujit diff` or `gpujit replay` line is about that command's case, with paths from the current folder.
    """

    def __init__(self, path: Path) -> None:
        self._lines: defaultdict[str | tuple[str, ...], list[_Line]] = defaultdict(list)
        for number, text in read_lines(path):
            span = Span(path, number, text)
            if (version := _FORMAT_LINE.fullmatch(text)) and int(version[1]) > FORMAT_VERSION:
                raise InputError(span, f"this release reads known failures up to format {FORMAT_VERSION}")
            repro, comment = map(str.strip, split_comment(text))
            if repro:
                try:
                    self._add(repro, *_ways_and_reason(comment))
                except InputError as error:
                    raise InputError(span, error.cause, error.hint) from None
                except ValueError as error:
                    raise InputError(span, str(error)) from None

    def _add(self, repro: str, ways: Sequence[_Way], reason: str) -> None:
        if repro.startswith(("gpujit diff ", "gpujit replay ")):
            self._lines[_command_key(repro)].append(_Line(reason, ways, has_log=True))
            return
        options, words = _split_options(shlex.split(repro.removeprefix("gpujit run ")))
        entry = parse_entry(f"gpujit run {shlex.join(words)}")
        cfg, onednn = frozenset(entry.cfg.split()), options.get("--onednn", "")
        line = _Line(reason, ways, parse_gpus(entry.gpu), cfg, onednn, has_log=bool(entry.refs))
        self._lines[format_problem(entry.problem)].append(line)

    def reason_for(self, result: Result, failure: Failure) -> str | None:
        return next((line.reason for line in self._about(result) if line.covers(result, failure)), None)

    def expectation_of(self, result: Result) -> str | None:
        """The reason why this case is expected to fail in some way, if it is."""
        return next((line.reason for line in self._about(result)), None)

    def _about(self, result: Result) -> list[_Line]:
        lines = [line for line in self._lines.get(result.problem, ()) if line.is_about(result)]
        if result.mode is not Mode.RUN:
            lines += self._lines.get(_command_key(result.command), ())
        return lines


def known_failure_line(result: Result) -> str:
    """Accepts just the failures that this result has."""
    ways = []
    for failure in result.failures:
        fingerprint = f"@{failure.fingerprint[:8]}" if failure.fingerprint else ""
        ways.append(f"{failure.witness}:{_slug(failure.kind)}{fingerprint}")
    return f"{result.command}  # {_WAYS_PREFIX}{','.join(ways)} {_slug(result.kind or DIVERGED)}, accepted"


def _slug(kind: str) -> str:
    return re.sub(r"\W+", "-", kind.lower()).strip("-")[:_MAX_KIND] or "unknown"


def _ways_and_reason(comment: str) -> tuple[list[_Way], str]:
    ways = []
    if comment.startswith(_WAYS_PREFIX):
        listed, _, comment = comment.removeprefix(_WAYS_PREFIX).partition(" ")
        for text in listed.split(","):
            match = _WAY.fullmatch(text)
            if not match or match["witness"] not in (None, *Witness):
                raise ValueError(f"'{text}' is not [WITNESS:]KIND[@FINGERPRINT], as in ours:wrong-values")
            ways.append(_Way(_slug(match["kind"]), match["witness"], match["fingerprint"]))
    if not comment.strip():
        raise ValueError("a known failure needs a reason: end the line with # and the reason")
    return ways, comment.strip()


def _split_options(words: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """The options that hold for a whole run, and the other words."""
    options, others = {}, []
    remaining = iter(words)
    for word in remaining:
        name, equals, value = word.partition("=")
        if name in _OPTIONS_WITH_VALUES:
            options[name] = value if equals else next(remaining, "")
        else:
            others.append(word)
    return options, others


def _command_key(command: str) -> tuple[str, ...]:
    options, (_, name, *words) = _split_options(shlex.split(command))
    places = [word if word.startswith("--") else str(Path(word).resolve()) for word in words]
    return (name, options.get("--stage", ""), *places)
