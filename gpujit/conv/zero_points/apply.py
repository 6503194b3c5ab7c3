"""Subtracts the compensation from C wherever the source was in bounds: `zp_comp_apply_plan_t`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from math import prod
from typing import NamedTuple

from gpujit.conv.zero_points.compensation import Compensation
from gpujit.conv.zero_points.masks import Masks
from gpujit.conv.zero_points.shared import GROUP, KW, describe, simd_widths, starts_with
from gpujit.errors import BadConfig
from gpujit.hw import Gpu
from gpujit.ir.expr import Expr, Load, Ternary, broadcast
from gpujit.ir.funcs import Mad
from gpujit.ir.layout import Layout, Tile, dim_index
from gpujit.ir.ops import Op
from gpujit.ir.stmt import Call, Stmt, seq, store
from gpujit.ir.types import S16, S32


class _Term(NamedTuple):
    """The compensation of one `kw`, and its mask."""

    sums: Expr
    mask: Expr | None


@dataclass(frozen=True, slots=True)
class Application:
    c: Layout
    c_dims: dict[str, list[str]]  # the dimensions of C that each operand supplies
    channel_dims: dict[str, str]  # from the groups and channels of C to those of the compensation
    simd_dim: str
    simd: int
    b_parts: int = 1
    split_dim: str = "a"
    split_size: int = 0  # of a subtile along `split_dim`; 0 if there are none

    @staticmethod
    def plan(gpu: Gpu, sums: Layout, c: Layout, c_dims: dict[str, list[str]], kept: str) -> Application:
        channel_dims = {"b": GROUP, "c": kept}
        for simd in simd_widths(gpu):
            for c_dim, dim in channel_dims.items():
                if starts_with(sums, dim, simd) and starts_with(c, c_dim, simd):
                    return Application(c, c_dims, channel_dims, c_dim, simd)
        raise BadConfig(f"compensation in layout {sums} cannot be applied to {c}")

    def split(self, operand: str, factor: int) -> Application | None:
        """The plan for `factor` subtiles of an operand. None unless each is a range of one dimension of C."""
        if factor == 1:
            return replace(self, b_parts=1, split_size=0)
        blocks = [block for block in self.c.blocks if block.dim in self.c_dims[operand]]
        size, remainder = divmod(prod([block.size for block in blocks]), factor)
        if remainder:
            return None
        wanted = size
        for block in blocks:
            taken = min(block.size, wanted)
            if block.dim != blocks[0].dim or block.size % taken or wanted % taken:
                break
            if (wanted := wanted // taken) == 1:
                b_parts = factor if operand == "b" else 1
                return replace(self, b_parts=b_parts, split_dim=block.dim, split_size=size)
        return None

    def describe(self, sums: Layout) -> list[str]:
        simd = f"{self.simd} (dim_idx: {dim_index(self.simd_dim)})"
        return describe("comp_apply", {"comp_layout": sums, "c_layout": self.c, "SIMD": simd})

    def stmt(
        self,
        compensation: Compensation,
        masks: Masks | None,
        buffers: tuple[Expr, Expr, Expr | None],
        subtile: int,
    ) -> Stmt:
        """`buffers` hold C, the compensation and the masks."""
        c_buf, sums_buf, mask_buf = buffers
        compensation = compensation.split_b(self.b_parts)
        kws = range(compensation.layout.elems(KW))

        def terms(start: Tile) -> list[_Term]:
            channel = {dim: start.get(c_dim, 0) for c_dim, dim in self.channel_dims.items()}
            return [
                _Term(
                    sums_buf[compensation.offset({**channel, KW: kw})],
                    mask_buf[masks.offset(start, kw)] if masks and mask_buf is not None else None,
                )
                for kw in kws
            ]

        starts = self.c.tile_starts({self.simd_dim: self.simd})
        if self.split_size:
            starts = [start for start in starts if start[self.split_dim] // self.split_size == subtile]
        runs = [(key, [c_buf[self.c.byte_index(s)] for s in run]) for key, run in groupby(starts, terms)]
        if len(runs) + 1 >= len(starts):
            return seq(self._subtract(c, term) for key, run in runs for c in run for term in key)

        # Neighbouring vectors of C have the same terms: total those once, in place, and reuse the total.
        stmts: list[Stmt] = []
        for key, run in runs:
            if subtile == 0 or self.b_parts > 1:
                stmts += self._total(key)
            total = Load(S32.x(self.simd), key[0].sums)
            for c in run:
                old = Load(self.c.type.x(self.simd), c)
                stmts.append(store(c, 0, old + total if masks else old - total))
        return seq(stmts)

    def _subtract(self, c: Expr, term: _Term) -> Stmt:
        if term.mask is None:
            return store(c, 0, Load(self.c.type.x(self.simd), c) - Load(S32.x(self.simd), term.sums))
        return Call(Mad(self.simd, self.c.type, S32, S16, 1, 0), (c, c, term.sums, term.mask))

    def _total(self, terms: list[_Term]) -> Iterator[Stmt]:
        """Sum into the first term. Masks are -1, so with them the total comes out negated."""
        target = terms[0].sums
        total = Load(S32.x(self.simd), target)
        for i, (sums, mask) in enumerate(terms):
            value = Load(S32.x(self.simd), sums)
            if mask is not None:
                factor = broadcast(Load(S16, mask), self.simd)
                yield store(target, 0, Ternary(Op.MAD, total, value, factor) if i else value * factor)
            elif i:
                yield store(target, 0, total + value)
