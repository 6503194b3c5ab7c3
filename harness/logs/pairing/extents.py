"""How far each let and alloc reaches, which oneDNN's printer does not show.

A scope is kept as its last line while it is worked out, and as its number of statements in the text.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Final

_BINDING: Final = re.compile(r"alloc (\w+)\[|(\w+)\.\w+ = ")
_USE: Final = re.compile(r"(?<![\w.])([A-Za-z_]\w*)(?:@\{outer=(\d+)\})?")
_COUNT: Final = re.compile(r"\bn=(\d+)")


@dataclass(slots=True)
class _Binding:
    line: int
    depth: int
    expected_end: int | None


def bound_name(line: str) -> str | None:
    return match[1] or match[2] if (match := _BINDING.match(line)) else None


def last_lines(lines: Sequence[str]) -> dict[int, int]:
    """Where each scope of annotated text ends."""
    counts = {i: int(match[1]) for i, line in enumerate(lines) if (match := _COUNT.search(line))}
    scopes = _close_scopes(lines, lambda start, _, count: count >= counts[start])
    return {start: end for start, end, _ in scopes}


def statement_counts(lines: Sequence[str], ends: Mapping[int, int]) -> dict[int, int]:
    """The `n=` of each scope. One that would end within another is drawn out, so that they nest."""
    return {start: count for start, _, count in _close_scopes(lines, lambda start, at, _: at >= ends[start])}


def _close_scopes(
    lines: Sequence[str], is_over: Callable[[int, int, int], bool]
) -> Iterator[tuple[int, int, int]]:
    """Each scope's first line, last line and statements. `is_over` is asked with these three."""
    starts: list[int | None] = [None]  # None stands for a pair of braces
    counts = [0]
    for at, line in enumerate([*lines, "}"]):
        if line.startswith("}"):
            while (start := starts[-1]) is not None:
                starts.pop()
                yield start, at - 1, counts.pop()
                counts[-1] += 1
            if line.endswith("{") or len(starts) == 1:
                continue
            del starts[-1], counts[-1]
        if line.endswith("{") or bound_name(line):
            starts.append(None if line.endswith("{") else at)
            counts.append(0)
        elif line:
            counts[-1] += 1
        while (start := starts[-1]) is not None and is_over(start, at, counts[-1]):
            starts.pop()
            yield start, at, counts.pop()
            counts[-1] += 1


def infer_ends(lines: Sequence[str], expected: Mapping[int, int]) -> tuple[dict[int, int], dict[int, str]]:
    """Each scope's last line: its `expected` one or its last use, whichever is later.

    Also the lines that use a name which two variables in scope share, with that name.
    """
    ends: dict[int, int] = {}
    shared: dict[int, str] = {}
    visible: dict[str, list[_Binding]] = {}
    blocks: list[set[str]] = [set()]
    for at, line in enumerate(lines):
        if line.startswith("}") and len(blocks) > 1:
            for name in blocks.pop():
                visible[name] = [b for b in visible[name] if b.depth <= len(blocks)]
        defined = _BINDING.match(line)
        uses = _USE.findall(line, defined.end() if defined else 0)
        for name, outer in () if line.startswith("alloc ") else uses:
            if bindings := visible.get(name):
                live = [b for b in bindings if b.expected_end is None or b.expected_end >= at] or bindings
                meant = live[max(len(live) - 1 - int(outer or 0), 0)]
                ends[meant.line] = max(ends[meant.line], at)
                if any((b.expected_end or 0) >= at for b in live[:-1]):
                    shared[at] = name
        if line.endswith("{"):
            blocks.append(set())
        elif defined:
            name, depth = defined[1] or defined[2], len(blocks)
            earlier = [b for b in visible.get(name, []) if b.depth < depth or (b.expected_end or 0) >= at]
            visible[name] = [*earlier[-8:], _Binding(at, depth, expected.get(at))]
            blocks[-1].add(name)
            ends[at] = expected.get(at, at)
    return ends, shared
