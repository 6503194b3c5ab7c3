"""For each position of a thread's source tile, -1 if it is in bounds and else 0: `zp_mask_init_plan_t`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from operator import and_
from typing import NamedTuple

from gpujit.arith import div_up
from gpujit.conv.zero_points.shared import describe, simd_widths
from gpujit.errors import BadConfig
from gpujit.hw import Gpu
from gpujit.ir.expr import ZERO, Binary, Const, Expr, Var, as_expr, broadcast, cast, conjuncts, vector
from gpujit.ir.layout import Coord, Layout, Tile, dim_index
from gpujit.ir.ops import Op
from gpujit.ir.stmt import Stmt, seq, store
from gpujit.ir.traverse import substitution
from gpujit.ir.types import S32
from gpujit.tensor.view import PLACEHOLDER, View


class _Affine(NamedTuple):
    """`base` plus a multiple of each variable. Divisions and remainders stay inside `base`."""

    base: Expr
    strides: Mapping[Var, int]

    @staticmethod
    def of(expr: Expr) -> _Affine:
        match expr:
            case Const():
                return _Affine(expr, {})
            case Var():
                return _Affine(ZERO, {expr: 1})
            case Binary(Op.ADD | Op.SUB as op, a, b):
                left, right = _Affine.of(a), _Affine.of(b)
                strides = dict(left.strides)
                for var, stride in right.strides.items():
                    strides[var] = strides.get(var, 0) + (stride if op is Op.ADD else -stride)
                return _Affine(left.base + right.base if op is Op.ADD else left.base - right.base, strides)
            case Binary(Op.MUL, Const(factor), other) | Binary(Op.MUL, other, Const(factor)):
                base, terms = _Affine.of(other)
                return _Affine(base * factor, {var: stride * factor for var, stride in terms.items()})
            case Binary(Op.DIV | Op.MOD as op, a, Const() as divisor):
                base, terms = _Affine.of(a)
                return _Affine(Binary(op, sum([s * var for var, s in terms.items()], base), divisor), {})
        raise BadConfig(f"zero points cannot follow a mask on {expr}")

    def uses(self, var: Var) -> bool:
        return var in self.strides or var in self.base.variables

    def at(self, view: View, origin: Coord, steps: Tile) -> Expr:
        value = self.base
        for var, stride in self.strides.items():
            dim = view.dim_of(var)
            for term in (as_expr(origin.get(dim, ZERO)), as_expr(steps.get(dim, 0))):
                if term is not ZERO:
                    value += term * stride
        for dim, var in zip(view.vdims, view.vvars, strict=True):
            if var in self.base.variables:
                value = substitution({var: as_expr(origin.get(dim, ZERO)) + steps.get(dim, 0)})(value)
        return value


class _Test(NamedTuple):
    position: _Affine
    op: Op
    limit: Expr


@dataclass(frozen=True, slots=True)
class Masks:
    view: View  # the whole source
    origin: Coord  # of the thread's tile
    tests: tuple[_Test, ...]
    layout: Layout
    simd_dim: str
    simd: int

    @staticmethod
    def plan(gpu: Gpu, view: View, origin: Coord, src: Layout, padded: Mapping[str, int]) -> Masks | None:
        """None if all of the source is in bounds."""
        tests = tuple(map(_read_test, _conditions(view, padded)))
        if not tests:
            return None
        sizes = {
            dim: src.elems(dim) for dim in view.vdims if any(t.position.uses(view.var_of(dim)) for t in tests)
        }
        vectors = [
            (dim, simd)
            for dim, size in sizes.items()
            if (var := view.var_of(dim)).name in ("mb", "ow", "iw")
            and not any(var in test.position.base.variables for test in tests)
            for simd in simd_widths(gpu)
            if size >= simd
        ]
        simd_dim, simd = vectors[0] if vectors else ("a", 1)
        outer = [(dim, div_up(size, simd) if dim == simd_dim else size) for dim, size in sizes.items()]
        layout = Layout.dense(S32, [(simd_dim, simd), *outer], len(view.vvars)).normalize()
        return Masks(view, origin, tests, layout, simd_dim, simd)

    def offset(self, output: Tile, kw: int) -> int:
        """The byte offset of one mask. The source's view begins like C's and ends in `kw`."""
        return self.layout.byte_index({**output, self.view.dim_of(self.view.vvars[-1]): kw})

    def stmt(self, buf: Expr) -> Stmt:
        stmts = []
        for start in self.layout.tile_starts({self.simd_dim: self.simd}):
            in_bounds = reduce(and_, [self._lanes(test, start) for test in self.tests])
            stmts.append(store(buf, self.layout.byte_index(start), -cast(in_bounds, S32.x(self.simd))))
        return seq(stmts)

    def _lanes(self, test: _Test, start: Tile) -> Expr:
        """The lanes' steps move to the constant side, so that the position stays a scalar."""
        position = broadcast(test.position.at(self.view, self.origin, start), self.simd)
        stride = test.position.strides.get(self.view.var_of(self.simd_dim), 0)
        return Binary(test.op, position, vector([test.limit - stride * i for i in range(self.simd)]))


def describe_masks(masks: Masks | None) -> list[str]:
    layout, simd, dim = (masks.layout, masks.simd, masks.simd_dim) if masks else ("(nil)", 1, "a")
    return describe("mask_init", {"mask_layout": layout, "SIMD": f"{simd} (dim_idx: {dim_index(dim)})"})


def _conditions(view: View, padded: Mapping[str, int]) -> Iterator[Expr]:
    for tdim in view.tdims:
        if isinstance(var := tdim.expr, Var):
            size = view.vdims[view.dim_of(var)]
            # Padded channels have zero weights, so they add nothing as it is.
            if var.name not in ("g", "ic", "oc") and size != padded[var.name]:
                yield var < size
        elif tdim.mask is not None:
            parts = conjuncts(substitution({PLACEHOLDER: tdim.expr})(tdim.mask))
            yield from (part for part in parts if not isinstance(part, Const))


def _read_test(condition: Expr) -> _Test:
    match condition:
        case Binary(Op.LT | Op.GE | Op.EQ as op, position, Const() as limit):
            return _Test(_Affine.of(position), op, limit)
    raise BadConfig(f"zero points cannot follow the mask {condition}")
