"""How well aligned a view's start is, whatever the values of its variables.

An alignment is the largest power of two known to divide a value, or 0 for a value known to be zero.
That of a sum is then the `gcd` of its terms'. From `mod_info_t` in jit/ir/send_plan.cpp.
"""

from __future__ import annotations

from collections.abc import Mapping
from math import gcd
from typing import Final

from gpujit.arith import is_pow2
from gpujit.ir.expr import ZERO, Binary, Const, Expr, Var
from gpujit.ir.layout import DIMS
from gpujit.ir.ops import Op
from gpujit.repairs import Repair
from gpujit.tensor.view import TensorDim, View

_ENOUGH: Final = 1 << 20


def _of(value: int) -> int:
    return min(value & -value, _ENOUGH)


def start_alignments(view: View) -> dict[str, int]:
    """The alignment along each dimension of the view, which is taken to start at a multiple of its size."""
    alignments = {dim: 0 if start is ZERO else _of(view.vdims[dim]) for dim, start in view.vstart.items()}
    if Repair.ALIGN_BY_START.is_on:  # a direct view is longer than the step between its starts
        return {dim: gcd(alignments[dim], _at_origin(start, ())) for dim, start in view.vstart.items()}
    return alignments


def position_alignment(view: View, tdim: TensorDim, starts: Mapping[str, int]) -> int:
    """The alignment of the view's start along one dimension of the tensor."""
    terms = [_of(starts[dim] * stride) for dim, stride in zip(tdim.vdims, tdim.vstrides, strict=True)]
    return gcd(_at_origin(tdim.expr, view.vvars), *terms)


def _at_origin(expr: Expr, vvars: tuple[Var, ...]) -> int:
    match expr:
        case Var():
            return 0 if expr in vvars else 1
        case Const(value):
            return _of(value)
        case Binary(Op.ADD, a, b):
            return gcd(_at_origin(a, vvars), _at_origin(b, vvars))
        case Binary(Op.MUL, a, b):
            return _of(_at_origin(a, vvars) * _at_origin(b, vvars))
    return 1


def address_alignment(view: View, starts: Mapping[str, int]) -> int:
    """The alignment of the view's first byte. Like oneDNN, this ignores the offset of the layout itself."""
    positions = {
        dim: position_alignment(view, tdim, starts) for dim, tdim in zip(DIMS, view.tdims, strict=False)
    }
    total = _at_origin(view.tlayout.offset, ()) if Repair.ALIGN_BY_OFFSET.is_on else 0
    for dim, size, stride in view.tlayout.blocks:
        position = positions[dim]
        if size == 1 or position == 0:
            continue
        if is_pow2(size) and position >= _of(size):
            positions[dim] = position // _of(size)
        else:
            total = gcd(total, _of(gcd(position, size) * stride))
            positions[dim] = 1
    return _of(total * view.type.size)
