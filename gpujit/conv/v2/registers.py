"""Register layouts. v2 keeps blocks in the order given, and names dimensions as the problem does.

In oneDNN: `layout_t` (jit/ir/v2/tensor.hpp).
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import replace
from math import gcd
from typing import Final

from gpujit.arith import round_up
from gpujit.errors import BadConfig
from gpujit.ir.layout import DIMS, Block, Layout, Tile, format_tile, merge_blocks
from gpujit.ir.types import Type

_ORDER: Final = ("mb", "g", "oc", "ic", "id", "ih", "iw", "od", "oh", "ow", "kd", "kh", "kw")


def extended(layout: Layout, blocks: Iterable[tuple[str, int]], alignment: int = 1) -> Layout:
    """`layout` inside more blocks, each with its stride rounded up to `alignment` elements."""
    grown = list(layout.blocks)
    for dim, size in blocks:
        if size > 1:
            grown.append(
                Block(dim, size, round_up(grown[-1].size * grown[-1].stride, alignment) if grown else 1)
            )
    return replace(layout, blocks=tuple(grown))


def packed(type_: Type, blocks: Iterable[tuple[str, int]]) -> Layout:
    return extended(Layout(type_, ()), blocks)


def merged(layout: Layout) -> Layout:
    return replace(layout, blocks=merge_blocks(layout.blocks))


def as_dense(layout: Layout, type_: Type) -> Layout:
    """`layout` converted to `type_` with no gaps, unless it has that type already."""
    return layout if layout.type is type_ else packed(type_, [block[:2] for block in layout.blocks])


def corner(layout: Layout, tile: Tile) -> Layout:
    """The part of `layout` that `tile` covers from its start."""
    rest, blocks = dict(tile), []
    for dim, size, stride in layout.blocks:
        if (wanted := rest.get(dim, 1)) > 1:
            if max(size, wanted) % min(size, wanted):
                raise BadConfig(f"tile {format_tile(tile)} does not fit layout {layout}")
            blocks.append(Block(dim, min(size, wanted), stride))
            rest[dim] = wanted // min(size, wanted)
    return replace(layout, blocks=tuple(blocks))


def starts_with(layout: Layout, inner: Layout) -> bool:
    if not inner.blocks:
        return True
    *whole, last = inner.blocks
    found = layout.blocks[: len(inner.blocks)]
    return (
        len(found) == len(inner.blocks)
        and list(found[:-1]) == whole
        and (found[-1].dim, found[-1].stride) == (last.dim, last.stride)
        and found[-1].size % last.size == 0
    )


def reblocked(layout: Layout, inner: Layout) -> Layout:
    """The same elements with no gaps: `inner` first, and the rest in the order that it had."""
    rest = layout.tile
    blocks = [block[:2] for block in inner.blocks]
    for dim, size in blocks:
        if rest.get(dim, 1) % size:
            raise BadConfig(f"the multiply needs blocks of {inner}, which {layout} does not hold")
        rest[dim] //= size
    for dim, size, _ in layout.blocks:
        blocks.append((dim, gcd(size, rest[dim])))
        rest[dim] //= blocks[-1][1]
    return merged(packed(layout.type, blocks))


def lettered(layout: Layout, dims: Collection[str]) -> Layout:
    """`layout` as the IR has it: with the `dims` of its tensor named `a`, `b`, ..."""
    letters = dict(zip([dim for dim in _ORDER if dim in dims], DIMS, strict=False))
    blocks = tuple([Block(letters[dim], size, stride) for dim, size, stride in layout.blocks])
    return Layout(layout.type, blocks, layout.offset, len(dims)).normalize()
