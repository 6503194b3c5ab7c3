"""Where a thread is in the problem: its group, its place in the group, and its loops.

In oneDNN: `coord_info_t` (conv/jit/v2/plan.hpp).
"""

from __future__ import annotations

from gpujit.conv.v2.descriptor import Descriptor
from gpujit.conv.v2.tensors import Shape
from gpujit.ir.expr import ONE, ZERO, Expr, Var, binary
from gpujit.ir.ops import Op
from gpujit.simplify import simplify_rewrite


class Indices:
    """Each table is by dimension, and leaves out those whose index is always 0."""

    def __init__(self, desc: Descriptor, shape: Shape) -> None:
        self.desc = desc
        self.thread_axes = [Var(f"thr_idx{axis}") for axis in range(3)]
        axes = zip(desc.prop.thread_grid, self.thread_axes, strict=True)
        self.thread = {dim: var for dims, var in axes for dim in dims if dim in desc.tg}
        tile = desc.group_tile
        self.group = {d: Var(f"{d}_tg_idx") for d in tile if d not in desc.loops and shape[d] is not ONE}
        # Innermost first, and with those that run once.
        self.loop_bounds = {dim: binary(Op.DIV_UP, shape[dim], tile[dim]) for dim in desc.loops}
        self.loop = {dim: Var(f"{dim}_loop_idx") for dim, n in self.loop_bounds.items() if n is not ONE}

    def start(self, of_group: bool = False) -> dict[str, Expr]:
        """The first element that the thread, or its whole group, works on in an iteration."""
        desc, start = self.desc, {}
        for dim in sorted(desc.prop.index_dims):
            thread = ZERO if of_group else self.thread.get(dim, ZERO)
            tiles = self.group.get(dim, ZERO) * desc.tg.get(dim, 1) + thread
            tiles = simplify_rewrite(tiles * self.loop_bounds.get(dim, ONE) + self.loop.get(dim, ZERO))
            start[dim] = simplify_rewrite(desc.iter.get(dim, 1) * tiles)
        return start
