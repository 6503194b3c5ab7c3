"""Comparing two texts of IR without regard to how temporaries are numbered."""

from __future__ import annotations

import re
from collections import Counter
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Final, TypeAlias

from gpujit.errors import Unimplemented
from gpujit.ir.parser import ParseError, parse_stmt
from gpujit.ir.printer import format_stmt
from harness.logs.pairing.alignment import NUMBERING

# (mark, oneDNN's line, our line). The mark is " " for context, "!" for a change and "@" for a gap.
DiffRow: TypeAlias = tuple[str, str, str]

MAX_DIFF_ROWS: Final = 60
_MAX_ALIGNED_LINES: Final = 3_000  # alignment is quadratic
_MAX_LINE: Final = 600
_BOOKKEEPING: Final = re.compile(r"@\{(?:n|outer)=\d+\}| n=\d+|\(mem_usage: \d+\)")


def renumbered(text: str) -> str:
    """`text` with `tmp_7`, `h_3` and their like numbered in order of definition."""
    seen: Counter[str] = Counter()

    def rename(name: str) -> str:
        seen[stem := NUMBERING.sub("", name)] += 1
        return f"{stem}#{seen[stem]}"  # which no undefined name, left as it is, can equal

    return format_stmt(parse_stmt(text, rename=rename), annotate=True)


def same_text(ours: str, theirs: str) -> bool:
    """Whether two annotated texts are the same once temporaries are renamed."""
    if ours == theirs:
        return True
    if _unnumbered(ours) != _unnumbered(theirs):
        return False
    try:
        return renumbered(ours) == renumbered(theirs)
    except (ParseError, Unimplemented):
        return False


def _unnumbered(text: str) -> str:
    return NUMBERING.sub("", re.sub(r"@\{outer=\d+\}", "", text))


def diff_rows(theirs: str, ours: str, context: int = 2) -> list[DiffRow]:
    """The changed lines side by side. One extra temporary does not make every later line differ."""
    left, right = theirs.split("\n"), ours.split("\n")
    for blur in (lambda line: NUMBERING.sub("", _BOOKKEEPING.sub("", line)), _unnumbered, str):
        left_keys, right_keys = list(map(blur, left)), list(map(blur, right))
        if left_keys != right_keys:
            break
    common = next((i for i, (a, b) in enumerate(zip_longest(left_keys, right_keys)) if a != b), len(left))
    window = slice(max(0, common - context), common + _MAX_ALIGNED_LINES)
    left, right = ([line[:_MAX_LINE] for line in side[window]] for side in (left, right))
    rows: list[DiffRow] = []
    for group in SequenceMatcher(None, left_keys[window], right_keys[window], False).get_grouped_opcodes(
        context
    ):
        rows.append(("@", f"line {window.start + group[0][1] + 1}", f"line {window.start + group[0][3] + 1}"))
        for tag, i1, i2, j1, j2 in group:
            pairs = zip_longest(left[i1:i2], right[j1:j2], fillvalue="")
            rows += [(" " if tag == "equal" else "!", a, b) for a, b in pairs]
    return rows[:MAX_DIFF_ROWS]


def format_diff(rows: list[DiffRow]) -> str:
    """Unified form: `-` is oneDNN's line and `+` is ours."""
    lines = []
    for mark, theirs, ours in rows:
        if mark == "!":
            lines += [f"{sign} {line}" for sign, line in (("-", theirs), ("+", ours)) if line]
        else:
            lines.append(f"{mark} {theirs}")
    return "\n".join(lines)
