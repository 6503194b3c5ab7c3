"""Views: a tensor indexed by loop variables, with masks for what lies outside it.

In oneDNN: `view_t`, `tdim_t` (jit/ir/tensor.hpp).
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Final

from gpujit.ir.expr import TRUE, ZERO, Const, Expr, Operand, Var, as_expr, binary, fold_all
from gpujit.ir.layout import (
    DIMS,
    UNKNOWN,
    Block,
    Coord,
    Layout,
    Tile,
    UntileableLayout,
    dim_index,
    format_tile,
    merge_blocks,
)
from gpujit.ir.ops import Op
from gpujit.ir.traverse import substitution
from gpujit.ir.types import Type
from gpujit.simplify import simplify

PLACEHOLDER: Final = Var("_ph")  # in a mask, the position along the tensor's dimension
_ANONYMOUS: Final = tuple(Var(f"_{i}") for i in range(len(DIMS)))


def anonymous_vars(count: int) -> tuple[Var, ...]:
    return _ANONYMOUS[:count]


def _put(expr: Expr, values: Iterable[tuple[Var, Expr]]) -> Expr:
    """Substitute one variable after another."""
    for var, value in values:
        if var in expr.variables:
            expr = value if expr is var else substitution({var: value})(expr)
    return expr


@dataclass(frozen=True, slots=True)
class TensorDim:
    """One dimension of the tensor, in terms of at most two of the view's."""

    expr: Expr
    mask: Expr | None  # of PLACEHOLDER and the view's variables
    vdims: tuple[str, ...]  # that `expr` uses
    vstrides: tuple[int, ...]  # how far one step along each moves it; may be UNKNOWN

    @staticmethod
    def create(expr: Operand, mask: Expr | None, vvars: Sequence[Var]) -> TensorDim:
        if isinstance(expr, Var) and expr in vvars:
            return TensorDim(expr, mask, (DIMS[vvars.index(expr)],), (1,))
        expr = simplify(as_expr(expr))
        strides = {}
        for dim, var in zip(DIMS, vvars, strict=False):
            if var in expr.variables:
                step = simplify(_put(expr, [(var, var + 1)]) - expr)
                strides[dim] = step.value if isinstance(step, Const) else UNKNOWN
        return TensorDim(expr, mask, tuple(strides), tuple(strides.values()))

    @property
    def is_identity(self) -> bool:
        return isinstance(self.expr, Var)

    def position(self, values: Iterable[tuple[Var, Expr]]) -> Expr:
        return fold_all(_put(self.expr, values))

    def mask_at(self, position: Expr, vvars: Sequence[Var], values: Iterable[Expr]) -> Expr:
        if self.mask is None:
            return TRUE
        return _put(self.mask, [(PLACEHOLDER, position), *zip(vvars, values, strict=True)])


@dataclass(frozen=True, eq=False)
class View:
    """A box of `vdims` at `vstart`. Both have every dimension, in order: `a` is `vvars[0]`."""

    vvars: tuple[Var, ...]
    vdims: Tile
    vstart: Mapping[str, Expr]
    tdims: tuple[TensorDim, ...]
    tlayout: Layout

    @staticmethod
    def create(
        sizes: Mapping[Var, int], tdims: Iterable[Operand | tuple[Operand, Expr | None]], tlayout: Layout
    ) -> View:
        """A whole tensor. Each of `tdims` is an expression of the variables, or (expression, mask)."""
        vvars = tuple(sizes)
        pairs = [tdim if isinstance(tdim, tuple) else (tdim, None) for tdim in tdims]
        return View(
            vvars,
            dict(zip(DIMS, sizes.values(), strict=False)),
            dict.fromkeys(DIMS[: len(vvars)], ZERO),
            tuple(TensorDim.create(expr, mask, vvars) for expr, mask in pairs),
            tlayout,
        )

    @staticmethod
    def of(
        layout: Layout, vvars: Sequence[Var] = (), vdims: Tile | None = None, checked: Collection[str] = ()
    ) -> View:
        """The identity view. What lies past the layout is masked along the `checked` dimensions."""
        ndims = layout.ndims or 1 + max([dim_index(block.dim) for block in layout.blocks], default=0)
        vvars = tuple(vvars) or anonymous_vars(ndims)
        dims = DIMS[: len(vvars)]
        sizes = layout.tile if vdims is None else vdims
        tdims = [
            TensorDim(
                var, binary(Op.LT, PLACEHOLDER, layout.elems(dim)) if dim in checked else None, (dim,), (1,)
            )
            for dim, var in zip(dims, vvars, strict=True)
        ]
        return View(
            vvars, {d: sizes.get(d, 1) for d in dims}, dict.fromkeys(dims, ZERO), tuple(tdims), layout
        )

    def __str__(self) -> str:
        start = ", ".join(f"{dim}: {value}" for dim, value in self.vstart.items())
        where = "" if self.has_zero_start else f" vstart: [{start}]"
        return f"{format_tile(self.vdims)}{where} tlayout: {self.tlayout}"

    @property
    def type(self) -> Type:
        return self.tlayout.type

    @property
    def elems(self) -> int:
        return prod(self.vdims.values())

    @property
    def has_zero_start(self) -> bool:
        return all(value is ZERO for value in self.vstart.values())

    def dim_of(self, var: Var) -> str:
        return DIMS[self.vvars.index(var)]

    def var_of(self, dim: str) -> Var:
        return self.vvars[dim_index(dim)]

    def with_tlayout(self, tlayout: Layout) -> View:
        return View(self.vvars, self.vdims, self.vstart, self.tdims, tlayout)

    def retype(self, type_: Type) -> View:
        return self.with_tlayout(self.tlayout.retype(type_))

    def with_bound_masks(self, padded: Mapping[str, int]) -> View:
        """Mask each plain dimension whose variable, by name, runs to a `padded` size past the layout."""
        tdims = list(self.tdims)
        for i, tdim in enumerate(tdims):
            size = self.tlayout.elems(DIMS[i])
            if isinstance(tdim.expr, Var) and tdim.mask is None and size < padded.get(tdim.expr.name, 1):
                # Testing whole inner blocks lets one mask serve a block message.
                inner = self.tlayout.inner_block(DIMS[i], inner_only=False)
                unit = min(size & -size, inner & -inner)
                mask = binary(Op.LT, PLACEHOLDER, size) if unit == 1 else PLACEHOLDER // unit < size // unit
                tdims[i] = replace(tdim, mask=mask)
        return replace(self, tdims=tuple(tdims))

    def sub(self, tile: Tile, start: Coord | None = None) -> View:
        vstart = dict(self.vstart)
        for dim, value in (start or {}).items():
            if dim in vstart and (shift := as_expr(value)) is not ZERO:
                vstart[dim] = simplify(vstart[dim] + shift)
        return View(self.vvars, {dim: tile.get(dim, 1) for dim in vstart}, vstart, self.tdims, self.tlayout)

    def tensor_coord(self, coord: Coord | None = None, ignore_start: bool = False) -> dict[str, Expr]:
        """Where `coord`, which is relative to the view's start, lies in the tensor."""
        values = self.var_values(coord or {}, ignore_start)
        return {DIMS[i]: tdim.position(values) for i, tdim in enumerate(self.tdims)}

    def var_values(self, coord: Coord, ignore_start: bool = False) -> list[tuple[Var, Expr]]:
        values = []
        for var, (dim, start) in zip(self.vvars, self.vstart.items(), strict=True):
            value = as_expr(coord.get(dim, ZERO))
            values.append((var, value if ignore_start or start is ZERO else value + start))
        return values

    def offset_at(self, coord: Coord | None = None, ignore_offset: bool = False) -> Expr:
        return self.tlayout.offset_at(self.tensor_coord(coord), ignore_offset)

    def byte_offset_at(self, coord: Coord | None = None, ignore_offset: bool = False) -> Expr:
        return self.tlayout.byte_offset_at(self.tensor_coord(coord), ignore_offset)

    def is_masked(self, dim: str) -> bool:
        """Whether positions along `dim` of this whole view can be masked, or be padding."""
        return any(
            (tdim.mask is not None and dim in tdim.vdims)
            or (tdim.expr is self.var_of(dim) and self.vdims[dim] != self.tlayout.elems(DIMS[i]))
            for i, tdim in enumerate(self.tdims)
        )

    def exact_mask(self, coord: Mapping[str, Expr]) -> Expr:
        """Whether `coord` of this whole view is an element: not masked, and not padding either."""
        values = self.var_values(coord)
        mask: Expr = TRUE
        for tensor_dim, tdim in zip(DIMS, self.tdims, strict=False):
            if tdim.is_identity and self.vdims[dim := tdim.vdims[0]] != self.tlayout.elems(tensor_dim):
                mask &= coord[dim] < self.vdims[dim]
            if tdim.mask is not None:
                mask &= tdim.mask_at(tdim.position(values), self.vvars, [value for _, value in values])
        return mask

    @cached_property
    def normalized_tlayout(self) -> Layout:
        """The tensor's layout, with the blocks that neither tensor nor view extends along outermost."""
        inner: list[Block] = []
        trivial: list[Block] = []
        for block in self.tlayout.blocks:
            vdims = self.tdims[dim_index(block.dim)].vdims
            is_trivial = block.size == 1 and all(self.vdims[dim] == 1 for dim in vdims)
            (trivial if is_trivial else inner).append(block)
        stride = inner[-1].size * inner[-1].stride if inner else 1
        inner += [Block(block.dim, 1, stride) for block in trivial]
        return self.tlayout.with_blocks(merge_blocks(inner), normalize=False)

    def pseudo_vlayout(self, init_offset: bool = False) -> Layout:
        """The tensor's strides along the view's dimensions. They may overlap, or be UNKNOWN."""
        layout, tlayout = self._pseudo_vlayout
        return layout.with_offset(tlayout.offset_at(self.tensor_coord())) if init_offset else layout

    def dense_vlayout(self) -> Layout:
        return self.pseudo_vlayout().make_dense()

    @cached_property
    def _pseudo_vlayout(self) -> tuple[Layout, Layout]:
        """`pseudo_vlayout`, and the tensor's layout cut wherever the view ends inside a block."""
        tlayout = self.normalized_tlayout
        rest = dict(self.vdims)
        blocks = []
        i = 0
        while i < len(tlayout.blocks):
            tensor_dim, size, stride = tlayout.blocks[i]
            tdim = self.tdims[dim_index(tensor_dim)]
            if tlayout.is_outermost(i):
                for dim, step in zip(tdim.vdims, tdim.vstrides, strict=True):
                    blocks.append(Block(dim, rest[dim], step * stride))
                    rest[dim] = 1
            elif not tdim.is_identity:
                raise UntileableLayout(f"{tdim.expr} runs along an inner block of {tlayout}")
            elif (wanted := rest[tdim.vdims[0]]) != 1:
                if wanted % size:
                    if size % wanted:
                        raise UntileableLayout(f"tile {format_tile(self.vdims)} does not fit {tlayout}")
                    tlayout, size = tlayout.split_block(i, wanted), wanted
                rest[tdim.vdims[0]] //= size
                blocks.append(Block(tensor_dim, size, stride))
            i += 1
        if any(size != 1 for size in rest.values()):
            raise UntileableLayout(f"tile {format_tile(self.vdims)} does not fit {tlayout}")
        return Layout(self.type, tuple(blocks), ZERO, len(self.vvars)).normalize(), tlayout
