"""Format tags such as `nhwc`, `axb` and `ABx16a16b`, and the layouts that they name.

In oneDNN: `parse_format`, `make_layout`, `matches_tag` (jit/ir/tensor_config.hpp).
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Final

from gpujit.arith import div_up
from gpujit.ir.layout import DIMS, Block, Layout, dim_index, tile_of
from gpujit.ir.types import Type

# The letters of each family of named tags in the order of their dimensions, and those it must have.
_FAMILIES: Final = (("goidhw", "goi"), ("oidhw", "oi"), ("ncdhw", "nc"))


@lru_cache(maxsize=4096)
def abc_tag(tag: str, ndims: int) -> str:
    """Spell `tag` with one letter for each of `ndims` dimensions: `axb` and `nhwc` are `acdb`."""
    letters = set(tag.lower()) - set("0123456789")
    if tag == "x":
        return "a"
    if "x" in letters:
        first = max([2, *[dim_index(letter) + 1 for letter in letters - {"x"}]])
        blocks = re.findall(r"\d*\D", tag.replace("x", DIMS[first:ndims]))
        return "".join(block for block in blocks if dim_index(block[-1].lower()) < ndims)
    for family, required in _FAMILIES:
        if set(required) <= letters <= set(family):
            old = "".join(letter for letter in family if letter in letters)
            new = DIMS[: len(old)]
            return tag.translate(str.maketrans(old + old.upper(), new + new.upper()))
    return tag


def tag_blocks(tag: str, ndims: int) -> list[tuple[str, int]]:
    """(dimension, size) from the innermost out. An outer block has size 0: it takes what is left."""
    found = re.findall(r"(\d*)(\D)", abc_tag(tag, ndims))
    return [(letter.lower(), int(size or 0)) for size, letter in reversed(found)]


def tag_layout(type_: Type, sizes: Sequence[int], tag: str) -> Layout:
    """The blocks of `tag` in its own order, those of size 1 too, padded to hold `sizes`."""
    inner: dict[str, int] = {}
    blocks = []
    for dim, size in tag_blocks(tag, len(sizes)):
        size = size or div_up(sizes[dim_index(dim)], inner.get(dim, 1))
        inner[dim] = inner.get(dim, 1) * size
        blocks.append((dim, size))
    return Layout.dense(type_, blocks, len(sizes))


def as_described(layout: Layout) -> Layout:
    """`layout` after a trip through a memory descriptor, which keeps only the strides of outer blocks."""
    inner = [block for i, block in enumerate(layout.blocks) if not layout.is_outermost(i)]
    found = {block.dim: block for block in layout.blocks}
    outer = [found.get(dim, Block(dim, 1, layout.elems())) for dim in DIMS[: layout.ndims]]
    return layout.with_blocks(inner + sorted(outer, key=lambda b: (b.stride, b.size)), normalize=False)


def user_layout(type_: Type, sizes: Sequence[int], tag: str) -> Layout:
    """The layout that the generator finds in a memory descriptor made from `tag`."""
    return as_described(tag_layout(type_, sizes, tag))


def matches_tag(layout: Layout, tag: str, sizes: Sequence[int]) -> bool:
    return layout.is_equal_normalized(tag_layout(layout.type, sizes, tag))


def blocked_like(model: Layout, type_: Type, sizes: Sequence[int]) -> Layout:
    """What the tag `any` becomes beside `model`: its inner blocks and order, around other sizes."""
    inner = [block[:2] for i, block in enumerate(model.blocks) if not model.is_outermost(i)]
    strides = {block.dim: block.stride for block in model.blocks}
    outer = [
        (dim, div_up(size, model.inner_block(dim, inner_only=False))) for dim, size in tile_of(sizes).items()
    ]
    outer.sort(key=lambda block: (strides[block[0]], block[1]), reverse=True)
    return as_described(Layout.dense(type_, inner + outer[::-1], len(sizes)))
