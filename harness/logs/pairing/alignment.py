"""Pairs the lines, or the stages, of two kernels that are much alike."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Sequence
from difflib import SequenceMatcher
from typing import Final

NUMBERING: Final = re.compile(r"(?<=[A-Za-z\d])(?:_\d+)+\b")  # of a temporary: tmp_7, h_3
_PASSES_OVER_THE_TEXT: Final = 50  # bounds the work on texts that have little in common


def match_stages(left: Sequence[str], right: Sequence[str]) -> list[int | None]:
    """For each pass named in `left`, the index of the same run of it in `right`."""
    partners: list[int | None] = [None] * len(left)
    for i, j, size in SequenceMatcher(None, left, right, autojunk=False).get_matching_blocks():
        partners[i : i + size] = range(j, j + size)
    return partners


def align(left: Sequence[Sequence[Hashable]], right: Sequence[Sequence[Hashable]]) -> list[int | None]:
    """For each line of `left`, its partner in `right`. Partners keep their order.

    A line is given as its keys, the strictest first; a looser key only pairs what the stricter left over.
    This is patience diff: `difflib` is quadratic, and an unrolled kernel has 100,000 lines.
    """
    partners: list[int | None] = [None] * len(left)
    gaps = [(0, len(left), 0, len(right), 0)]
    budget = _PASSES_OVER_THE_TEXT * (len(left) + len(right))
    while gaps and budget > 0:
        i, i_end, j, j_end, key = gaps.pop()
        if i == i_end or j == j_end or key == len(left[i]):
            continue
        while i < i_end and j < j_end and left[i][key] == right[j][key]:
            partners[i] = j
            i, j = i + 1, j + 1
        while i < i_end and j < j_end and left[i_end - 1][key] == right[j_end - 1][key]:
            i_end, j_end = i_end - 1, j_end - 1
            partners[i_end] = j_end
        budget -= i_end - i + j_end - j
        anchors = _anchors([keys[key] for keys in left[i:i_end]], [keys[key] for keys in right[j:j_end]])
        for a, b in [(i + a, j + b) for a, b in anchors]:
            partners[a] = b
            gaps.append((i, a, j, b, key))
            i, j = a + 1, b + 1
        gaps.append((i, i_end, j, j_end, key if anchors else key + 1))
    return partners


def _anchors(left: list[Hashable], right: list[Hashable]) -> list[tuple[int, int]]:
    """The longest ordered chain of the keys that occur as often on one side as on the other."""
    counts = Counter(left)
    places: dict[Hashable, list[int]] = {}
    for j in reversed(range(len(right))):
        places.setdefault(right[j], []).append(j)
    places = {key: found for key, found in places.items() if counts[key] == len(found)}
    pairs = [(i, places[key].pop()) for i, key in enumerate(left) if key in places]
    tails: list[int] = []
    lengths = []
    for _, j in pairs:
        lengths.append(length := bisect_left(tails, j))
        tails[length : length + 1] = [j]
    chain: list[tuple[int, int]] = []
    for pair, length in zip(reversed(pairs), reversed(lengths), strict=True):
        if length == len(tails) - 1 - len(chain):
            chain.append(pair)
    return chain[::-1]
