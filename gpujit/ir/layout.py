"""Blocked layouts: where each element of a tensor lies. They are IR because reorders carry them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from gpujit.ir.expr import ZERO, Expr, Int
from gpujit.ir.types import Type, parse_type


class Block(NamedTuple):
    dim: str  # "a" for the first dimension, "b" for the second, or a name such as "ic"
    size: int
    stride: int  # in elements


@dataclass(frozen=True, slots=True)
class Layout:
    """Blocks run from the innermost out. The constructor keeps them exactly as given."""

    type: Type
    blocks: tuple[Block, ...]
    offset: Expr = ZERO  # in elements

    @staticmethod
    def dense(type_: Type, blocks: Iterable[tuple[str, int]]) -> Layout:
        """Pack `(dim, size)` pairs, innermost first, with no gaps."""
        packed, stride = [], 1
        for dim, size in blocks:
            packed.append(Block(dim, size, stride))
            stride *= size
        return Layout(type_, tuple(packed))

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
            text = (
                f"{size}{dim if len(dim) == 1 else f'<{dim}>'}{'' if stride == dense_stride else '*'}{text}"
            )
            dense_stride = stride * size
        text = f"{text}:{self.type}" if self.blocks else f"(scalar:{self.type})"
        return text if self.offset is ZERO else f"{text} offset: {self.offset}"

    def elems(self, dim: str | None = None) -> int:
        return prod([block.size for block in self.blocks if dim is None or block.dim == dim])

    @property
    def is_dense(self) -> bool:
        stride = 1
        for block in self.blocks:
            if block.stride != stride:
                return False
            stride *= block.size
        return True
