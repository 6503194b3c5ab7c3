"""Memory format tags: checking them, and giving each layout one spelling."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Final

from gpujit.problem import expand_tag
from harness.corpus.words import BadWord

MAX_BLOCK: Final = 4096
_LETTERS: Final = "abcdefghijkl"
_TAG: Final = re.compile(r"([a-lA-L]+)((?:[1-9][0-9]{0,3}[a-l])*)")
# Tags may name dimensions by role: (the letters that must appear, all of them in logical order).
_ROLES: Final = (("goi", "goidhw"), ("oi", "oidhw"), ("nc", "ncdhw"))


def check_tag(tag: str) -> str:
    if tag not in ("any", "undef") and not _is_well_formed(_in_letters(tag, 6)):
        raise BadWord(f"invalid tag '{tag}'", "tags look like any, abx, axb, nhwc or aBx16b")
    return tag


@lru_cache(maxsize=1024)
def normalize_tag(tag: str, ndims: int) -> str:
    """One spelling for each layout: with `x` for the spatial dimensions wherever that can say it."""
    if tag in ("any", "undef"):
        return "any"
    full = _in_letters(tag, ndims)
    if tag_rank(full) == ndims:
        for first in range(2, min(ndims, 4)):
            short = full.replace(_LETTERS[first:ndims], "x", 1)
            if "x" in short and expand_tag(short, ndims) == full and _is_well_formed(expand_tag(short, 6)):
                return short
    return full


def tag_fits(tag: str, ndims: int) -> bool:
    return tag == "any" or tag_rank(expand_tag(tag, ndims)) == ndims


def tag_rank(tag: str) -> int:
    return len({char.lower() for char in tag if char.isalpha()})


def _in_letters(tag: str, ndims: int) -> str:
    if "x" in tag:
        return expand_tag(tag, ndims)
    used = {char.lower() for char in tag if char.isalpha()}
    for required, order in _ROLES:
        if set(required) <= used <= set(order):
            roles = "".join(role for role in order if role in used)
            letters = _LETTERS[: len(roles)]
            return tag.translate(str.maketrans(roles + roles.upper(), letters + letters.upper()))
    return tag


def _is_well_formed(tag: str) -> bool:
    if not (match := _TAG.fullmatch(tag)):
        return False
    outer, inner = match.groups()
    blocks = re.findall(r"(\d+)(\D)", inner)
    return (
        "".join(sorted(outer.lower())) == _LETTERS[: len(outer)]
        and {letter for _, letter in blocks} == {char.lower() for char in outer if char.isupper()}
        and all(int(size) <= MAX_BLOCK for size, _ in blocks)
    )
