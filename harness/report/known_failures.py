"""A file of failures that are expected: on each line a reproducer, then `#` and the reason."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

from harness.corpus import format_problem, parse_entry
from harness.corpus.batch import read_lines, split_comment
from harness.errors import InputError, Span
from harness.sweep.cases import parse_gpus
from harness.sweep.result import Result


class KnownFailures:
    """A line with no `--gpu` or `--cfg` covers its problem on every GPU or with every tiling.

    A `gpujit diff` or `gpujit replay` line covers the case that has that very reproducer.
    """

    def __init__(self, path: Path) -> None:
        self._by_problem: defaultdict[str, list[tuple[list[str], set[str], str]]] = defaultdict(list)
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
                gpus = parse_gpus(entry.gpu)
            except InputError as error:
                raise InputError(span, error.cause, error.hint) from None
            except ValueError as error:
                raise InputError(span, str(error)) from None
            self._by_problem[format_problem(entry.problem)].append((gpus, set(entry.cfg.split()), reason))

    def reason_for(self, result: Result) -> str | None:
        for gpus, cfg, reason in self._by_problem.get(result.problem, ()):
            if (not gpus or result.gpu in gpus) and cfg <= set(result.cfg.split()):
                return reason
        return self._by_command.get(result.command)
