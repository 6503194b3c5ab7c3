"""The same memory seen with other dimensions or another element type.

In oneDNN: `reinterpret`, `try_reinterpret_to_wider_type`, `spatials_to_3d`, `layout_iterator_t`
(jit/ir/tensor.hpp).
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from math import gcd

from gpujit.ir.expr import Int, as_int
from gpujit.ir.layout import DIMS, Block, Layout, Tile, UntileableLayout, merge_blocks
from gpujit.ir.types import Type


def rename_dims(layout: Layout, names: Mapping[str, str], ndims: int) -> Layout:
    """Rename or fuse dimensions, dropping those not in `names`. Blocks of size 1 stay."""
    blocks = [Block(names[dim], size, stride) for dim, size, stride in layout.blocks if dim in names]
    return Layout(layout.type, merge_blocks(blocks), layout.offset, ndims)


def spatials_to_3d(layout: Layout, with_groups: bool, dhw_map: Sequence[int] = (0, 1, 2)) -> Layout:
    """Give the layout three spatial dimensions; `dhw_map` says where each of d, h and w goes."""
    first = 3 if with_groups else 2
    targets = [*range(first), *[first + axis for axis in dhw_map[3 + first - layout.ndims :]]]
    return rename_dims(layout, {DIMS[old]: DIMS[new] for old, new in enumerate(targets)}, first + 3)


def reinterpret(layout: Layout, type_: Type, normalize: bool = True) -> Layout:
    """The same bytes as elements of `type_`. With no change of size, the type stays too."""
    old, new = layout.type.size, type_.size
    if old == new:
        return layout
    if not layout.blocks or layout.blocks[0].stride != 1:
        raise UntileableLayout(f"layout {layout} cannot be read as {type_}")
    first, *outer = layout.blocks
    if any(elems * old % new for elems in (first.size, *[block.stride for block in outer])):
        raise UntileableLayout(f"layout {layout} cannot be read as {type_}")
    blocks = [Block(first.dim, first.size * old // new, 1)]
    blocks += [Block(dim, size, stride * old // new) for dim, size, stride in outer]
    result = Layout(type_, tuple(blocks), Int(as_int(layout.offset) * old // new), layout.ndims)
    return result.normalize() if normalize else result


def widen_together(src: Layout, dst: Layout) -> tuple[Layout, Layout]:
    """Both ends of a copy in the widest type, up to 4 bytes, that keeps its meaning."""
    if not src.blocks or not dst.blocks or src.type is not dst.type:
        return src, dst
    a, b = src.blocks[0], dst.blocks[0]
    if a.dim != b.dim or a.stride != 1 or b.stride != 1:
        return src, dst
    run = gcd(a.size, b.size, *[block.stride for block in (*src.blocks[1:], *dst.blocks[1:])])
    size = gcd(run * src.type.size, 4)
    if size <= src.type.size:
        return src, dst
    wide = Type(f"s{size * 8}")
    return reinterpret(src, wide), reinterpret(dst, wide)


def growing_tiles(layout: Layout) -> Iterator[tuple[Tile, Layout]]:
    """Innermost tiles from one element up, a prime factor at a time, each with the layout outside it."""
    tile: dict[str, int] = {}
    yield {}, layout.normalize()
    for i, (dim, size, stride) in enumerate(layout.blocks):
        while size > 1:
            factor = next(f for f in range(2, size + 1) if size % f == 0)
            size, stride = size // factor, stride * factor
            tile = {**tile, dim: tile.get(dim, 1) * factor}
            yield tile, layout.with_blocks((Block(dim, size, stride), *layout.blocks[i + 1 :]))
