"""A file of failures that are expected: on each line a reproducer, then `#` and the reason."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

from harness.corpus import Entry, format_problem, parse_entry
from harness.corpus.batch import read_lines, split_comment
from harness.errors import InputError, Span
from harness.sweep.result import Result


class KnownFailures:
    """A line with no `--gpu` or `--cfg` covers its problem on every GPU or with every tiling.

    A `gpujit diff` or `gpujit replay` line covers the case that has that very reproducer.
    """

    def __init__(self, path: Path) -> None:
        self._by_problem: defaultdict[str, list[tuple[Entry, str]]] = defaultdict(list)
        self._by_command: dict[str, str] = {}
        for number, line in read_lines(path):
            repro, reason = map(str.strip, split_comment(line))
            if not repro:
                continue
            span = Span(path, number, line)
            if not reason:
                raise InputError(span, "a known failure needs a reason", "end the line with # and the reason")
            if repro.startswith(("gpujit diff ", "gpujit replay ")):
                self._by_command[repro] = reason
                continue
            try:
                entry = parse_entry(f"gpujit run {repro.removeprefix('gpujit run ')}")
            except InputError as error:
                raise InputError(span, error.cause, error.hint) from None
            self._by_problem[format_problem(entry.problem)].append((entry, reason))

    def reason_for(self, result: Result) -> str | None:
        for entry, reason in self._by_problem.get(result.problem, ()):
            gpus = entry.gpu.split(",") if entry.gpu not in ("", "all") else [result.gpu]
            if result.gpu in gpus and set(entry.cfg.split()) <= set(result.cfg.split()):
                return reason
        return self._by_command.get(result.command)
