"""The masks of a view with fixed strides: each is a range test on a linear position.

From `mask_desc_t` in jit/ir/send_plan.cpp.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd

from gpujit.errors import BadConfig
from gpujit.ir.expr import TRUE, Binary, Expr, Int, broadcast, conjuncts, vector
from gpujit.ir.layout import DIMS, dim_index
from gpujit.ir.ops import Op
from gpujit.ir.ranges import UNCONSTRAINED
from gpujit.simplify import max_const_factor
from gpujit.tensor.view import PLACEHOLDER, TensorDim, View


@dataclass(frozen=True, slots=True)
class Bound:
    """`low <= base + step < high`, all in units of `unit` elements, over which the test cannot change."""

    dim: str  # of the tensor
    tdim: TensorDim
    base: Expr
    unit: int
    low: int | None
    high: int
    is_whole_extent: bool  # so that a 2D message checks it by itself

    def holds_at(self, position: int) -> bool:
        return (self.low is None or self.low <= position) and position < self.high

    def test(self, steps: Sequence[int]) -> Expr:
        """The test as a vector, with one lane for each step from `base`."""
        lanes = len(steps)
        position = spread(self.base, steps)
        below = position < broadcast(self.high, lanes)
        return below if self.low is None else (position >= broadcast(self.low, lanes)) & below

    def describe(self) -> list[str]:
        low = "" if self.low is None else f"{self.low} <= "
        facts = [f"base = {self.base}", f"block = {self.unit}", f"{low}x < {self.high}"]
        return [f"mask#{dim_index(self.dim)}", *[f"  {fact}" for fact in facts]]


def spread(base: Expr, steps: Sequence[int]) -> Expr:
    """A vector of `base` plus each step."""
    lanes = broadcast(base, len(steps))
    return lanes + vector(steps) if any(steps) else lanes


def view_bounds(view: View) -> list[Bound]:
    masked = [
        (dim, tdim, tdim.mask)
        for dim, tdim in zip(DIMS, view.tdims, strict=False)
        if tdim.mask is not None and tdim.mask is not TRUE
    ]
    start = view.tensor_coord(view.vstart, ignore_start=True) if masked else {}
    return [_bound(dim, tdim, mask, start[dim], view.tlayout.elems(dim)) for dim, tdim, mask in masked]


def _bound(dim: str, tdim: TensorDim, mask: Expr, start: Expr, extent: int) -> Bound:
    low, high, written_unit = _read_range(mask)
    unit = 1
    if len(tdim.vdims) < 2:
        unit = gcd(max_const_factor(start, UNCONSTRAINED), low or 0, high)
        if unit % written_unit:
            unit = gcd(unit, written_unit)
    base = start if unit == 1 else start // unit
    is_whole_extent = not low and high == extent
    return Bound(dim, tdim, base, unit, low and low // unit, high // unit, is_whole_extent)


def _read_range(mask: Expr) -> tuple[int | None, int, int]:
    """The limits in elements, and the unit that the mask is written in."""
    match [test for test in conjuncts(mask) if test is not TRUE]:
        case [Binary(Op.LT, position, Int(high))] if unit := _unit_of(position):
            return None, high * unit, unit
        case [Binary(Op.GE, position, Int(low)), Binary(Op.LT, same, Int(high))]:
            if same is position and (unit := _unit_of(position)):
                return low * unit, high * unit, unit
    raise BadConfig(f"mask {mask} is not a range test")


def _unit_of(position: Expr) -> int | None:
    match position:
        case Binary(Op.DIV, x, Int(unit)) if x is PLACEHOLDER:
            return unit
    return 1 if position is PLACEHOLDER else None
