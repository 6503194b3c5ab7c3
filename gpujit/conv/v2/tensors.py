"""Tensors in memory, whose sizes and strides are expressions of the shape.

In oneDNN: `make_layout`, `dim_mapper_manager_t` (conv/jit/v2/tensor_utils.cpp).
"""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from gpujit.conv.problem import LAYOUT_DIMS
from gpujit.conv.v2.descriptor import Descriptor
from gpujit.conv.v2.dims import BWD_D, stride_name
from gpujit.conv.v2.linear import exact_quotient, pow2_divisor, to_linear
from gpujit.errors import BadConfig
from gpujit.ir.expr import ONE, ZERO, Expr, Int, Var, binary
from gpujit.ir.layout import Layout, Tile, format_tile
from gpujit.ir.ops import Op
from gpujit.ir.types import Type
from gpujit.simplify import simplify_rewrite


class Shape:
    """The sizes as one kernel sees them: a number if it is compiled in, else an argument."""

    def __init__(self, values: Mapping[str, int]) -> None:
        self._sizes: dict[str, Expr] = {dim: Int(value) for dim, value in values.items()}

    def __getitem__(self, dim: str) -> Expr:
        if dim not in self._sizes:
            self._sizes[dim] = Var(dim)
        return self._sizes[dim]


class Span(NamedTuple):
    """A block of a tensor."""

    dim: str
    size: Expr
    stride: Expr  # in elements


class Indexing(NamedTuple):
    """The position along one dimension of a tensor, from the kernel's indices."""

    constant: Expr
    scales: tuple[tuple[str, Expr], ...]  # by index dimension
    may_be_negative: bool = False

    @staticmethod
    def of(dim: str) -> Indexing:
        return Indexing(ZERO, ((dim, ONE),))

    @property
    def is_direct(self) -> bool:
        return self.constant is ZERO and len(self.scales) == 1 and self.scales[0][1] is ONE

    def shift(self, coord: Mapping[str, Expr] | Tile, start: Expr = ZERO) -> Expr:
        for dim, scale in self.scales:
            if dim in coord:
                start += scale * coord[dim]
        return start


class Run(NamedTuple):
    """A block of a tile in memory: so many steps of one index."""

    dim: str
    size: int
    stride: Expr


@dataclass(frozen=True, slots=True)
class Tensor:
    type: Type
    spans: tuple[Span, ...]  # innermost first, none of size 1
    windows: Mapping[str, Indexing]  # of the dimensions that are not themselves indices

    @staticmethod
    def of(layout: Layout) -> Tensor:
        return Tensor(layout.type, tuple(Span(dim, Int(n), Int(step)) for dim, n, step in layout.blocks), {})

    def indexing(self, dim: str) -> Indexing:
        return self.windows.get(dim) or Indexing.of(dim)

    def sizes(self) -> dict[str, Expr]:
        """The size of each dimension, padded to its blocks, in sorted order."""
        sizes: dict[str, Expr] = {}
        for dim, size, _ in self.spans:
            sizes[dim] = sizes.get(dim, ONE) * size
        return {dim: simplify_rewrite(sizes[dim]) for dim in sorted(sizes)}

    def locate(
        self, coord: Mapping[str, Expr], tile: Tile, limits: Mapping[Var, int]
    ) -> tuple[Expr, tuple[Run, ...]]:
        """The offset of `coord` in elements, and the blocks of `tile`. `limits` bound some indices."""
        positions, rest = dict(coord), dict(tile)
        outermost = {span.dim: i for i, span in enumerate(self.spans)}
        offset: Expr = ZERO
        runs = []
        for i, span in enumerate(self.spans):
            indexing = self.indexing(span.dim)
            block = span.size.value if type(span.size) is Int else 0
            is_inner = outermost[span.dim] != i
            steps = indexing.constant
            for dim, scale in indexing.scales:
                count, position = rest.get(dim, 1), positions.get(dim, ZERO)
                if 1 < count < block and block % count == 0:
                    return self._cut(i, count).locate(coord, tile, limits)
                if is_inner:
                    parts = _divide(position, block, limits) if indexing.is_direct else None
                    if parts is None or (count > 1 and count % block):
                        raise BadConfig(f"tile {format_tile(tile)} cuts across a block of {block} {span.dim}")
                    positions[dim], steps = parts
                else:
                    steps += position * scale
                if count > 1:
                    runs.append(Run(dim, block if is_inner else count, scale * span.stride))
                    rest[dim] = count // runs[-1].size
            offset += steps * span.stride
        return offset, tuple(runs)

    def _cut(self, index: int, inner: int) -> Tensor:
        dim, size, stride = self.spans[index]
        halves = Span(dim, Int(inner), stride), Span(dim, size // inner, inner * stride)
        return replace(self, spans=(*self.spans[:index], *halves, *self.spans[index + 1 :]))


def _divide(position: Expr, block: int, limits: Mapping[Var, int]) -> tuple[Expr, Expr] | None:
    """The quotient and the remainder, if both are linear."""
    if type(position) is Int:
        return None if position.value % block else (position // block, ZERO)
    if pow2_divisor(position) % block == 0:
        return exact_quotient(position, block), ZERO
    form = to_linear(position)
    inside = [index for scale, index in form.terms if pow2_divisor(scale) % block]
    if pow2_divisor(form.constant) % block or len(inside) != 1 or limits.get(inside[0], block + 1) > block:
        return None
    quotient = exact_quotient(form.constant, block)
    for scale, index in form.terms:
        if index is not inside[0]:
            quotient += exact_quotient(scale, block) * index
    return quotient, inside[0]


def make_tensor(
    desc: Descriptor,
    shape: Shape,
    name: str,
    varying: Container[str] | None = None,
    type_: Type | None = None,
) -> Tensor:
    """`src`, `wei` or `dst`; or one laid out like it, but broadcast along all that is not `varying`."""
    tag = desc.tags[name]
    spans: list[Span] = []
    blocked: dict[str, int] = {}
    for i, (dim, block) in enumerate(desc.blocks(name)):
        size: Expr = Int(block or 1)
        if block:
            blocked[dim] = blocked.get(dim, 1) * block
        elif varying is None or dim in varying:
            size = binary(Op.DIV_UP, shape[dim], blocked[dim]) if dim in blocked else shape[dim]
        if size is not ONE:
            dense = spans[-1].size * spans[-1].stride if spans else ONE
            spans.append(Span(dim, size, shape[stride_name(name, dim)] if tag.is_strided and i else dense))
    windowed = LAYOUT_DIMS[name][3:] if name == desc.prop.windowed else ()
    return Tensor(type_ or tag.type, tuple(spans), {dim: _window(desc, shape, dim[-1]) for dim in windowed})


def bias_tensor(type_: Type, shape: Shape) -> Tensor:
    spans = Span("oc", shape["oc"], ONE), Span("g", shape["g"], shape["oc"] * 1)
    return Tensor(type_, tuple(span for span in spans if span.size is not ONE), {})


def _window(desc: Descriptor, shape: Shape, axis: str) -> Indexing:
    position, tap = Var(f"{'i' if desc.prop is BWD_D else 'o'}{axis}_idx"), Var(f"k{axis}_idx")
    reach, padding = tap * (shape[f"d{axis}"] + 1), shape[f"p{axis}"]
    if desc.prop is BWD_D:
        form = to_linear(simplify_rewrite(position + padding - reach))
    else:
        form = to_linear(simplify_rewrite(shape[f"s{axis}"] * position + -padding + reach))
    return Indexing(form.constant, tuple((index.name[:2], scale) for scale, index in form.terms), True)
