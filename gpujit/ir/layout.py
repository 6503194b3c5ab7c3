"""Blocked layouts: where each element of a tensor lies. They are IR because reorders carry them.

A tile gives a size to each dimension and a coordinate gives a position. Both are plain dicts, in
which a missing dimension has size 1 and position 0. oneDNN walks them in sorted order of name.

In oneDNN: `layout_t` (gemm/jit/include/gemmstone/dsl/tensor.hpp).
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import prod
from typing import Final, NamedTuple, TypeAlias

from gpujit.arith import div_up, largest_divisor, round_up
from gpujit.errors import BadConfig
from gpujit.ir.expr import ZERO, Expr, Int, Operand, as_expr, as_int
from gpujit.ir.types import Type, parse_type

DIMS: Final = "abcdefghijklmnopqrstuvwxyz"  # DIMS[i] names dimension i

Tile: TypeAlias = Mapping[str, int]
Coord: TypeAlias = Mapping[str, Operand]


class _UnknownStride(int):
    """Sorts after every real stride, and stays unknown when scaled."""

    def __mul__(self, other: int) -> int:
        return self

    __rmul__ = __floordiv__ = __mul__


UNKNOWN: Final[int] = _UnknownStride(2**63 - 1)


class UntileableLayout(BadConfig):
    """A tile cuts across the blocks of a layout."""


def dim_index(dim: str) -> int:
    return ord(dim) - ord("a")


def tile_of(sizes: Iterable[int]) -> dict[str, int]:
    """The tile with these sizes along `a`, `b`, ..."""
    return dict(zip(DIMS, sizes, strict=False))


def format_tile(tile: Tile) -> str:
    return "".join([f"{dim}{tile[dim]}" for dim in sorted(tile)]) or "x"


def parse_sizes(text: str) -> list[tuple[str, int]]:
    """The names and sizes in text such as `ic16oc32`, in order. Anything else in it is passed over."""
    return [(name, int(size)) for name, size in re.findall(r"([a-z]+)([0-9]+)", text)]


class Block(NamedTuple):
    dim: str  # "a" for the first dimension, "b" for the second, or a name such as "ic"
    size: int
    stride: int  # in elements, or UNKNOWN


def merge_blocks(blocks: Iterable[Block]) -> tuple[Block, ...]:
    """Join each block to the one before it if it continues that one."""
    merged: list[Block] = []
    for block in blocks:
        last = merged[-1] if merged else None
        if last and last.dim == block.dim and last.stride * last.size == block.stride:
            merged[-1] = Block(last.dim, last.size * block.size, last.stride)
        else:
            merged.append(block)
    return tuple(merged)


@lru_cache(maxsize=1 << 14)
def _normalized(blocks: tuple[Block, ...]) -> tuple[Block, ...]:
    by_dim = sorted([block for block in blocks if block.size != 1], key=lambda b: (b.dim, b.stride))
    pending = [*merge_blocks([block for block in by_dim if block.stride is not UNKNOWN])]
    pending += [block for block in by_dim if block.stride is UNKNOWN]
    ordered: list[Block] = []
    while pending:
        # Among equal strides, stay with the dimension just placed.
        last = ordered[-1].dim if ordered else ""
        ordered.append(block := min(pending, key=lambda b: (b.stride, b.dim != last, b.dim)))
        pending.remove(block)
    return tuple(ordered)


@dataclass(frozen=True, slots=True)
class Layout:
    """Blocks run from the innermost out. The constructor keeps them exactly as given."""

    type: Type
    blocks: tuple[Block, ...]
    offset: Expr = ZERO  # in elements
    ndims: int = field(default=0, compare=False)  # of the tensor, where known; not all need have a block

    @staticmethod
    def dense(type_: Type, blocks: Iterable[tuple[str, int]], ndims: int = 0) -> Layout:
        """Pack `(dim, size)` pairs, innermost first, with no gaps. Not normalized."""
        packed, stride = [], 1
        for dim, size in blocks:
            packed.append(Block(dim, size, stride))
            stride *= size
        return Layout(type_, tuple(packed), ZERO, ndims)

    @staticmethod
    def row_major(type_: Type, sizes: Sequence[int]) -> Layout:
        """`abc...` with these sizes, normalized."""
        return Layout.dense(type_, reversed(tile_of(sizes).items()), len(sizes)).normalize()

    @staticmethod
    def parse(text: str, strides: Sequence[int] | None = None) -> Layout:
        """Read `2a*16b:f32 offset: 8`. A layout with a `*` needs its `strides`, outermost first."""
        match = re.fullmatch(
            r"(?:\(scalar:(\w+)\)|((?:\d+(?:[a-z]|<\w+>)\*?)+):(\w+))(?: offset: (\d+))?", text
        )
        if match is None:
            raise ValueError(f"'{text}' is not a layout")
        if strides is None and "*" in text:
            raise ValueError(f"the strides of layout {text} are not given")
        found = re.findall(r"(\d+)([a-z]|<\w+>)", match[2] or "")
        layout = Layout.dense(
            parse_type(match[1] or match[3]), [(d.strip("<>"), int(n)) for n, d in found[::-1]]
        )
        blocks = layout.blocks
        if strides is not None:
            blocks = tuple(b._replace(stride=s) for b, s in zip(blocks, strides[::-1], strict=True))
        return Layout(layout.type, blocks, Int(int(match[4] or 0)))

    def __str__(self) -> str:
        text, dense_stride = "", 1
        for dim, size, stride in self.blocks:
            name = dim if len(dim) == 1 else f"<{dim}>"
            if stride is UNKNOWN:
                name += "?"
            elif stride != dense_stride:
                name += "*"
            text = f"{size}{name}{text}"
            dense_stride = stride * size
        text = f"{text}:{self.type}" if self.blocks else f"(scalar:{self.type})"
        return text if self.offset is ZERO else f"{text} offset: {self.offset}"

    def elems(self, dim: str | None = None) -> int:
        return prod([block.size for block in self.blocks if dim is None or block.dim == dim])

    @property
    def tile(self) -> dict[str, int]:
        """The size along each dimension that has a block, in sorted order."""
        sizes: dict[str, int] = {}
        for dim, size, _ in sorted(self.blocks):
            sizes[dim] = sizes.get(dim, 1) * size
        return sizes

    @property
    def is_dense(self) -> bool:
        stride = 1
        for block in self.blocks:
            if block.stride != stride:
                return False
            stride *= block.size
        return True

    def is_outermost(self, index: int) -> bool:
        """Whether block `index` is the last of its dimension."""
        dim = self.blocks[index].dim
        return all(block.dim != dim for block in self.blocks[index + 1 :])

    def inner_block(self, dim: str, skip_outer: bool = True, inner_only: bool = True) -> int:
        sizes = [block.size for block in self.blocks if block.dim == dim]
        if skip_outer:
            sizes = sizes[:-1]
        return prod(sizes[:1] if inner_only else sizes)

    def size_bytes(self, alignment: int = 1) -> int:
        last = sum([(size - 1) * stride for _, size, stride in self.blocks])
        span = max([last + 1, *[size * stride for _, size, stride in self.blocks]])
        return round_up(self._bytes(span), alignment)

    def _bytes(self, elems: int) -> int:
        return elems * self.type.size // self.packing

    @property
    def packing(self) -> int:
        """Elements in a byte, for types smaller than one."""
        return 2 if self.type.bits == 4 else 1

    def offset_at(self, coord: Coord, ignore_offset: bool = False) -> Expr:
        """The offset of `coord` in elements, unsimplified and spelled as oneDNN spells it."""
        if not coord:
            return self.offset
        rest = {dim: as_expr(value) for dim, value in coord.items()}
        outermost = {block.dim: i for i, block in enumerate(self.blocks)}
        total: Expr = ZERO
        for i, (dim, size, stride) in enumerate(self.blocks):
            if (index := rest.get(dim, ZERO)) is ZERO:
                continue
            if outermost[dim] != i:
                index, rest[dim] = index % size, index // size
            total = index * stride + total
        return total if ignore_offset else self.offset + total

    def byte_offset_at(self, coord: Coord, ignore_offset: bool = False) -> Expr:
        return self.offset_at(coord, ignore_offset) * self.type.size // self.packing

    def index(self, coord: Tile, ignore_offset: bool = False) -> int:
        """`offset_at`, for constants."""
        total = 0 if ignore_offset or self.offset is ZERO else as_int(self.offset)
        for dim, value in coord.items():
            if value:
                # What is left past the outermost block goes on at that block's stride.
                wrap = 0
                for block_dim, size, stride in self.blocks:
                    if block_dim == dim:
                        total += value % size * stride
                        value //= size
                        wrap = size * stride
                total += value * wrap
        return total

    def byte_index(self, coord: Tile, ignore_offset: bool = False) -> int:
        return self._bytes(self.index(coord, ignore_offset))

    def with_blocks(self, blocks: Iterable[Block], normalize: bool = True) -> Layout:
        given = tuple(blocks)
        return Layout(self.type, _normalized(given) if normalize else given, self.offset, self.ndims)

    def with_block(self, dim: str, size: int, stride: int | None = None) -> Layout:
        """Add a block, by default outermost and with no gap, and normalize."""
        if stride is None:
            stride = self.blocks[-1].size * self.blocks[-1].stride if self.blocks else 1
        ndims = self.ndims + (self.ndims > 0 and dim == DIMS[self.ndims])
        return Layout(self.type, _normalized((*self.blocks, Block(dim, size, stride))), self.offset, ndims)

    def with_offset(self, offset: Operand) -> Layout:
        return Layout(self.type, self.blocks, as_expr(offset), self.ndims)

    def retype(self, type_: Type) -> Layout:
        return Layout(type_, self.blocks, self.offset, self.ndims)

    def normalize(self) -> Layout:
        """Drop blocks of size 1, join those that continue each other, and sort by stride."""
        return self.with_blocks(self.blocks)

    def make_dense(self) -> Layout:
        return self.with_blocks(Layout.dense(self.type, [block[:2] for block in self.blocks]).blocks)

    def make_strided(self, stride: int, index: int = 0) -> Layout:
        """Give block `index` this stride, and scale those outside it to match."""
        if not self.blocks[index:]:
            return self.normalize()
        old = self.blocks[index].stride
        scaled = [Block(dim, size, step * stride // old) for dim, size, step in self.blocks[index:]]
        return self.with_blocks((*self.blocks[:index], *scaled))

    def split_block(self, index: int, inner: int) -> Layout:
        """Cut block `index` in two, the inner of size `inner`. Not normalized."""
        dim, size, stride = self.blocks[index]
        halves = Block(dim, inner, stride), Block(dim, size // inner, stride * inner)
        return self.with_blocks((*self.blocks[:index], *halves, *self.blocks[index + 1 :]), normalize=False)

    def sub(self, tile: Tile, start: Coord | None = None) -> Layout:
        """The part that `tile` covers from `start`, with the same strides, normalized."""
        rest = dict(tile)
        outermost = {block.dim: i for i, block in enumerate(self.blocks)}
        blocks = []
        for i, (dim, size, stride) in enumerate(self.blocks):
            if (wanted := rest.get(dim, 1)) == 1:
                continue
            if outermost[dim] == i or size % wanted == 0:
                size = wanted
            elif wanted % size:
                raise UntileableLayout(f"tile {format_tile(tile)} does not fit layout {self}")
            rest[dim] = wanted // size
            blocks.append(Block(dim, size, stride))
        offset = self._split_for(tile).offset_at(start) if start else ZERO
        return Layout(self.type, _normalized(tuple(blocks)), offset, self.ndims)

    def _split_for(self, tile: Tile) -> Layout:
        """Cut the inner blocks that `tile` ends within, which changes how offsets are spelled."""
        rest = dict(tile)
        for i, (dim, size, _) in enumerate(self.blocks):
            wanted = rest.get(dim, 1)
            if 1 < wanted < size and not self.is_outermost(i):
                return self.split_block(i, wanted)._split_for(tile)
            rest[dim] = max(wanted // size, 1)
        return self

    def max_subtile(self, limit: int, dense: bool = True, divides: bool = True) -> dict[str, int]:
        """The largest innermost tile of at most `limit` elements."""
        tile: dict[str, int] = {}
        elems, next_stride = 1, None
        for dim, size, stride in self.blocks:
            if dense and (stride is UNKNOWN or next_stride not in (None, stride)):
                break
            if last := size * elems >= limit:
                size = largest_divisor(size, limit // elems) if divides else limit // elems
            tile[dim] = tile.get(dim, 1) * size
            if last:
                break
            elems, next_stride = elems * size, size * stride
        return tile

    def tile_starts(self, tile: Tile) -> list[dict[str, int]]:
        """Where each copy of `tile` starts, in the order of the blocks. Not to be modified."""
        starts = [dict.fromkeys(sorted({block.dim for block in self.blocks}), 0)]
        covered: dict[str, int] = {}
        for dim, size, _ in self.blocks:
            inner = covered.get(dim, 1)
            count = min(size, div_up(inner * size, tile.get(dim, 1)))
            step = inner * div_up(size, count)
            covered[dim] = step * count
            starts += [{**start, dim: start[dim] + i * step} for i in range(1, count) for start in starts]
        return starts

    def is_equal_normalized(self, other: Layout, compare_offset: bool = True) -> bool:
        return (
            self.type is other.type
            and (not compare_offset or self.offset.key is other.offset.key)
            and _normalized(self.blocks) == _normalized(other.blocks)
        )

    def is_inner_part_of(self, other: Layout) -> bool:
        """Whether `other` starts with this layout: oneDNN's `<=`."""
        mine, theirs = _normalized(self.blocks), _normalized(other.blocks)
        if self.type is not other.type or len(mine) > len(theirs):
            return False
        if not mine:
            return True
        last, match = mine[-1], theirs[len(mine) - 1]
        return (
            mine[:-1] == theirs[: len(mine) - 1]
            and (last.dim, last.stride) == (match.dim, match.stride)
            and match.size % last.size == 0
        )
