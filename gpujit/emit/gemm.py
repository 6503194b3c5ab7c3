"""A schedule for C = A x B, in which each variable is a batch, M, N or K dimension.

From `gemm_schedule_t` and `bmnk_mapper_t` in jit/ir/gemm_schedule.hpp.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from math import gcd

from gpujit.emit.schedule import Level, Schedule
from gpujit.ir.expr import ZERO, Var
from gpujit.ir.layout import DIMS, Block, Layout, UntileableLayout, dim_index
from gpujit.tensor.grid import Grid
from gpujit.tensor.view import View


class GemmSchedule(Schedule):
    """Operands are "a", "b" and "c". `kinds` lists the variables of each of "b", "m", "n" and "k".

    The loops start in the order of `views`.
    """

    def __init__(
        self,
        views: Mapping[str, View],
        kinds: Mapping[str, Iterable[Var]],
        kernel_grid: Grid,
        tg_grid: Grid,
        walked: Mapping[str, int] | None = None,
    ) -> None:
        super().__init__(views.values(), kernel_grid, tg_grid, walked)
        self.views = dict(views)
        self._kinds = {var: kind for kind, variables in kinds.items() for var in variables}

    def kind(self, operand: str, dim: str) -> str:
        """The kind of a dimension of an operand's view; empty if it has none."""
        return self._kinds.get(self.views[operand].var_of(dim), "")

    def dims_of_kind(self, operand: str, kind: str) -> list[str]:
        return [dim for dim in self.views[operand].vdims if self.kind(operand, dim) == kind]

    def group_view(self, operand: str) -> View:
        region = self.group_region(self.views[operand])
        return self.views[operand].sub(region.tile, region.start)

    def _k_extent(self, level: Level) -> int:
        extent = 1
        for dim in self.dims_of_kind("a", "k"):
            extent *= self.extent(self.views["a"].var_of(dim), level)
        return extent

    @property
    def slices_k_across_threads(self) -> bool:
        return self._k_extent(Level.TENSORIZED) < self._k_extent(Level.THREAD_GROUP)

    @property
    def slices_k_across_groups(self) -> bool:
        return self._k_extent(Level.SERIAL) < self._k_extent(Level.KERNEL_GRID)

    def to_bmnk(self, operand: str, kinds: str, layout: Layout) -> Layout:
        """An operand's layout with one dimension for each of `kinds`: for "mk", `a` is M and `b` is K."""
        blocks = []
        for dim, size, stride in layout.blocks:
            if not (kind := self.kind(operand, dim)) or kind not in kinds:
                raise UntileableLayout(f"dimension {dim} of {layout} is not one of '{kinds}'")
            blocks.append(Block(DIMS[kinds.index(kind)], size, stride))
        return Layout(layout.type, tuple(blocks), ZERO, len(kinds)).normalize()

    def from_bmnk(self, operand: str, kinds: str, layout: Layout, sources: Mapping[str, Layout]) -> Layout:
        """The dense inverse of `to_bmnk`. The blocks of `sources`, by operand, make up each kind."""
        view = self.views[operand]
        supply: dict[str, list[tuple[str, int]]] = {kind: [] for kind in kinds}
        for source, source_layout in sources.items():
            for dim, size, _ in source_layout.blocks:
                var, kind = self.views[source].var_of(dim), self.kind(source, dim)
                if size > 1 and kind in supply and var in view.vvars:
                    supply[kind].append((view.dim_of(var), size))
        blocks = []
        for bmnk_dim, wanted, _ in layout.blocks:
            queue = supply[kinds[dim_index(bmnk_dim)]]
            while wanted > 1:
                dim, size = queue.pop(0) if queue else ("", 0)
                if (taken := gcd(size, wanted)) != min(size, wanted):
                    raise UntileableLayout(f"layout {layout} does not map back to operand {operand}")
                blocks.append((dim, taken))
                wanted //= taken
                if size > taken:
                    queue.insert(0, (dim, size // taken))
        return Layout.dense(layout.type, blocks, len(view.vvars)).normalize()
