"""Loading overlapping windows once.

Where a thread covers several outputs and several kernel taps along one axis, their inputs overlap.
A direct view loads that stretch of the tensor as it lies, and the registers are then read through
a layout whose strides overlap in the same way. From `direct_view_t` in conv/jit/plan.cpp.
"""

from __future__ import annotations

from dataclasses import dataclass

from gpujit.ir.expr import Expr
from gpujit.ir.layout import DIMS, UNKNOWN, Block, Layout, dim_index
from gpujit.ir.traverse import substitution
from gpujit.tensor.view import TensorDim, View, anonymous_vars


@dataclass(frozen=True, slots=True)
class DirectView:
    original: View
    view: View  # over the tensor's own dimensions
    fused: str  # the one that two of the original's run along

    def to_original(self, registers: Layout) -> Layout | None:
        """The loaded registers over the original dimensions. None if the fused one is in pieces."""
        original = self.original
        loaded = [block for block in registers.blocks if block.size > 1]
        if sum(block.dim == self.fused for block in loaded) > 1:
            return None
        blocks = []
        for dim, size, stride in loaded:
            tdim = original.tdims[dim_index(dim)]
            if dim == self.fused:
                steps = zip(tdim.vdims, tdim.vstrides, strict=True)
                blocks += [Block(vdim, original.vdims[vdim], step * stride) for vdim, step in steps]
            else:
                blocks.append(Block(tdim.vdims[0], size, stride))
        return Layout(registers.type, tuple(blocks), ndims=len(original.vvars)).normalize()


def find_direct_view(view: View) -> DirectView | None:
    fused = []
    for dim, tdim in zip(DIMS, view.tdims, strict=False):
        steps = [step for vdim, step in zip(tdim.vdims, tdim.vstrides, strict=True) if view.vdims[vdim] > 1]
        if any(step is UNKNOWN for step in steps):
            return None
        if tdim.mask is not None and not tdim.mask.variables.isdisjoint(view.vvars):
            return None
        if len(steps) > 1:
            fused.append(dim)
    if len(fused) != 1:
        return None

    at_start = substitution(dict(zip(view.vvars, view.vstart.values(), strict=True)))
    vvars = anonymous_vars(len(view.tdims))
    extents: dict[str, int] = {}
    starts: dict[str, Expr] = {}
    tdims = []
    for dim, var, tdim in zip(DIMS, vvars, view.tdims, strict=False):
        reaches = zip(tdim.vstrides, [view.vdims[vdim] - 1 for vdim in tdim.vdims], strict=True)
        extents[dim] = 1 + sum(step * count for step, count in reaches if count)
        starts[dim] = at_start(tdim.expr)
        tdims.append(TensorDim(var, tdim.mask, (dim,), (1,)))
    return DirectView(view, View(vvars, extents, starts, tuple(tdims), view.tlayout), fused[0])
