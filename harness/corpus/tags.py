"""Memory format tags: checking them, and giving each layout one spelling."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Final

from gpujit.tensor.tags import abc_tag
from harness.corpus.words import BadWord

MAX_BLOCK: Final = 4096
_LETTERS: Final = "abcdefghijkl"
_TAG: Final = re.compile(r"([a-lA-L]+)((?:[1-9][0-9]{0,3}[a-l])*)")


def check_tag(tag: str) -> str:
    is_spelled = re.fullmatch(r"[a-xA-W0-9]{2,60}", tag) and not tag[-1].isdigit()
    if tag not in ("any", "undef") and not (is_spelled and _is_well_formed(abc_tag(tag, 6))):
        raise BadWord(f"invalid tag '{tag}'", "tags look like any, abx, axb, nhwc or aBx16b")
    return tag


@lru_cache(maxsize=1024)
def normalize_tag(tag: str, ndims: int) -> str:
    """One spelling for each layout: with `x` for the spatial dimensions wherever that can say it."""
    if tag in ("any", "undef"):
        return "any"
    full = abc_tag(tag, ndims)
    if tag_rank(full) == ndims:
        for first in range(2, min(ndims, 4)):
            short = full.replace(_LETTERS[first:ndims], "x", 1)
            if "x" in short and abc_tag(short, ndims) == full and _is_well_formed(abc_tag(short, 6)):
                return short
    return full


def without_units(tag: str, shape: tuple[int, ...]) -> str:
    """The tag without its dimensions of size 1, which oneDNN prints at any place."""
    units = {ord(letter): None for letter, size in zip(_LETTERS, shape, strict=False) if size == 1}
    return tag if tag == "any" else abc_tag(tag, len(shape)).translate(units)


def is_blocked(tag: str) -> bool:
    return not tag.islower()


def layout_faults(name: str, shape: tuple[int, ...], tag: str, strides: tuple[int, ...]) -> Iterator[str]:
    """Why oneDNN makes no memory descriptor of these."""
    ndims = len(shape)
    if tag != "any" and tag_rank(abc_tag(tag, ndims)) != ndims:
        yield f"the tag {tag} does not fit the {ndims} dimensions of {name}"
    if strides and len(strides) != ndims:
        yield f"{len(strides)} strides do not fit the {ndims} dimensions of {name}"
    elif strides and _overlaps(shape, strides):
        yield f"the strides of {name} make its elements overlap"


def _overlaps(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    least = 1
    for stride, size in sorted(zip(strides, shape, strict=True)):
        if size > 1:
            if stride < least:
                return True
            least = stride * size
    return False


def tag_rank(tag: str) -> int:
    return len({char.lower() for char in tag if char.isalpha()})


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
