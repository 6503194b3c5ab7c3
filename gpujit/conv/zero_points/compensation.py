"""Computes `zs * sum(wei)` over the summed channels of a thread's tile, for each other channel and `kw`.

From `zp_comp_init_plan_t`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum

from gpujit.arith import div_up, round_up
from gpujit.conv.zero_points.shared import (
    GROUP,
    KW,
    Channels,
    GetBuffer,
    WeightsPosition,
    describe,
    fill_dword,
    simd_widths,
    starts_with,
)
from gpujit.errors import BadConfig
from gpujit.hw import Gpu
from gpujit.ir.expr import Binary, Expr, Load, broadcast, cast
from gpujit.ir.funcs import Dpas, Mad
from gpujit.ir.layout import Layout, Tile
from gpujit.ir.ops import Op
from gpujit.ir.stmt import Call, Stmt, seq, store
from gpujit.ir.types import S8, S16, S32, U8, U32
from gpujit.repairs import Repair


class Kind(Enum):
    """How the sums are made, which follows from the innermost blocks of the weights. Values are oneDNN's."""

    PACKED_COMMON = "wei_Xn4k_x8_zp_common"  # four input channels to a dword, one zero point: dp4a
    PACKED_PER_CHANNEL = "wei_Xn4k_x8_zp_per_k"  # the same with a zero point each: widen, then mad
    WORDS_BY_GROUP = "wei_Xb_s16"
    WORDS_BY_OUTPUT = "wei_Xn_s16"


@dataclass(frozen=True, slots=True)
class Compensation:
    gpu: Gpu
    points: Layout  # the zero points in registers: group by input channel
    src: Layout
    wei: Layout
    layout: Layout
    summed: str  # the dimension of the weights that the sums run over
    kind: Kind
    simd_dim: str
    simd: int
    parts: int = 1  # subtiles of B

    @staticmethod
    def plan(gpu: Gpu, points: Layout, src: Layout, wei: Layout, channels: Channels) -> Compensation:
        output, summed = channels
        kept = [(dim, size) for dim, size, _ in wei.blocks if dim != summed]
        layout = Layout.dense(S32, kept).normalize()
        if wei.type.bits == 8 and wei.blocks and wei.blocks[0][:2] == (summed, 4):
            kind = Kind.PACKED_COMMON if points.elems() == 1 else Kind.PACKED_PER_CHANNEL
            for simd in (16, 8):
                if starts_with(wei, output, simd, index=1):
                    return Compensation(gpu, points, src, wei, layout, summed, kind, output, simd)
        for kind, dim in ((Kind.WORDS_BY_GROUP, GROUP), (Kind.WORDS_BY_OUTPUT, output)):
            for simd in simd_widths(gpu):
                if starts_with(wei, dim, simd):
                    return Compensation(gpu, points, src, wei, layout, summed, kind, dim, simd)
        raise BadConfig(f"zero points cannot be compensated with the weights in layout {wei}")

    @property
    def is_packed(self) -> bool:
        return self.kind in (Kind.PACKED_COMMON, Kind.PACKED_PER_CHANNEL)

    @property
    def size(self) -> int:
        return self._part_size(self.layout)

    def _part_size(self, layout: Layout) -> int:
        return round_up(div_up(layout.size_bytes(), self.parts), self.gpu.grf_size)

    def offset(self, start: Tile) -> int:
        return self.layout.byte_index(start) % self.size

    def estimate_regs(self) -> int:
        scratch = {Kind.PACKED_COMMON: 4, Kind.PACKED_PER_CHANNEL: 4 * self.simd}.get(self.kind, 0)
        return div_up(self.size + scratch, self.gpu.grf_size)

    def can_split_b(self, factor: int) -> bool:
        outermost = self.wei.blocks[-1]
        return outermost.size % factor == 0 and outermost[:2] == self.layout.blocks[-1][:2]

    def split_b(self, factor: int) -> Compensation:
        return replace(self, parts=factor)

    def describe(self) -> list[str]:
        layouts = {"zp_layout": self.points, "src_layout": self.src, "wei_layout": self.wei}
        facts = {**layouts, "comp_layout": self.layout, "kind": self.kind.value, "SIMD": self.simd}
        return describe("comp_init", facts)

    def stmt(
        self, get_buffer: GetBuffer, position: WeightsPosition, negated_wei_point: Expr | None, subtile: int
    ) -> Stmt:
        if subtile and self.parts == 1:
            return seq([])
        points, wei, sums = get_buffer("zp_src", 0), get_buffer("b", 0), get_buffer("zp_comp", self.size)
        split_dim = self.layout.blocks[-1].dim
        per_part, wei_size = self.layout.elems(split_dim) // self.parts, self._part_size(self.wei)
        starts = self.layout.tile_starts({self.simd_dim: self.simd})
        starts = [start for start in starts if start[split_dim] // per_part == subtile]

        stmts = [self._initial(sums[self.offset(s)], s, position, negated_wei_point) for s in starts]
        # An s8 zero point can be dp4a's other operand. A wider one multiplies the finished sum.
        # A reproduced fault: the sum then starts from the weights' zero point, which stays unscaled.
        is_operand = self.points.type is S8
        if negated_wei_point is not None and Repair.SCALE_BY_NARROW_ZERO_POINT.is_on:
            is_operand = False
        scales_after = self.kind is Kind.PACKED_COMMON and not is_operand
        if self.kind is Kind.PACKED_COMMON:
            factors = get_buffer("zp_1x4", self.gpu.grf_size)
            stmts.append(
                store(factors, 0, 0x01010101) if scales_after else fill_dword(factors, points, S8, U8)
            )
        for start in starts:
            total = sums[self.offset(start)]
            for channel in range(0, self.wei.elems(self.summed), 4 if self.is_packed else 1):
                point = points[self.points.byte_index({"a": start.get(GROUP, 0), "b": channel})]
                weights = wei[self.wei.byte_index({**start, self.summed: channel}) % wei_size]
                stmts += self._accumulate(get_buffer, total, point, weights)
            if scales_after:
                scale = broadcast(Load(self.points.type, points), self.simd)
                stmts.append(store(total, 0, Load(S32.x(self.simd), total) * scale))
        return seq(stmts)

    def _initial(self, total: Expr, start: Tile, position: WeightsPosition, wei_point: Expr | None) -> Stmt:
        """Zero; or with a zero point of the weights, minus that for each real channel of the tile."""
        simd = self.simd
        if wei_point is None:
            return store(total, 0, broadcast(0, simd))
        left = broadcast(-position.ic_start, simd) + broadcast(position.ic, simd)
        channels = Binary(Op.MIN, left, broadcast(self.wei.elems(self.summed), simd))
        value = Binary(Op.MAX, channels, broadcast(0, simd)) * broadcast(Load(S16, wei_point), simd)
        return store(total, 0, value, mask=position.kw_mask(self.wei.type, start.get(KW, 0), simd), fill=True)

    def _accumulate(self, get_buffer: GetBuffer, total: Expr, point: Expr, weights: Expr) -> Iterator[Stmt]:
        simd = self.simd
        if self.kind is Kind.PACKED_COMMON:
            dp4a = Dpas(simd, 1, 1, S32, S32 if self.wei.type is S8 else U32, S32)
            yield Call(dp4a, (total, total, weights, get_buffer("zp_1x4", 0)))
            return
        varies_by_lane = self.kind is Kind.WORDS_BY_GROUP and self.points.elems() > 1
        if self.points.type is not S32:
            per_lane = simd if varies_by_lane else 1
            count = 4 if self.is_packed else per_lane
            narrow, point = Load(self.points.type.x(count), point), get_buffer("zp_src_s32", 4 * count)
            yield store(point, 0, cast(narrow, S32.x(count)))
        mad = Mad(simd, S32, S32, S16, int(varies_by_lane), 2)
        if self.is_packed:
            words = get_buffer("zp_wei_s16", 4 * simd)
            for i in range(4):
                yield store(words, 0, cast(Load(self.wei.type.x(simd), weights, i, 4), S16.x(simd)), stride=4)
                yield Call(mad, (total, total, point[4 * i], words))
        elif self.wei.type is S16 and self.wei.blocks[0].stride == 2:
            yield Call(mad, (total, total, point, weights))
        else:
            raise BadConfig(f"zero points need the weights as words in dwords, not as {self.wei}")
