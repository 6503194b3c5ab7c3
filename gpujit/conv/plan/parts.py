"""A convolution's plan: how A and B reach the registers, and what that costs in registers.

From `plan_t` and its parts in conv/jit/plan.cpp.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Final

from gpujit.arith import div_up, round_up
from gpujit.conv.config.fields import PlanFacts, Subtiles
from gpujit.conv.plan.fma import FmaPlan
from gpujit.conv.zero_points import ZeroPointPlan
from gpujit.emit.gemm import GemmSchedule
from gpujit.emit.reduce import reduce_to_stmt
from gpujit.emit.reorder import reorder_stmt
from gpujit.emit.send import SendPlan
from gpujit.errors import BadConfig
from gpujit.ir.expr import Var
from gpujit.ir.layout import Layout
from gpujit.ir.stmt import Stmt
from gpujit.passes.conv_options import RESERVED_REGS
from gpujit.repairs import Repair
from gpujit.tensor.grid import Grid, Region, split_in

BIAS_DIMS: Final = "bc"  # g and oc, among the dimensions of dst
TEMPORARY_REGS: Final = 5  # that a plan must leave free, by oneDNN's heuristic


@dataclass(frozen=True, slots=True)
class ReorderPlan:
    src: Layout
    dst: Layout

    def __str__(self) -> str:
        return f"src:{self.src} -> dst:{self.dst}"

    def stmt(self, src_buf: Var, dst_buf: Var, parts: int = 1) -> Stmt:
        """Reorder the first of `parts` equal parts."""
        tile = split_in(self.src, parts)
        if tile is None or tile != split_in(self.dst, parts):
            raise BadConfig(f"the reorder {self} cannot be split in {parts}")
        return reorder_stmt(self.src.sub(tile), self.dst.sub(tile), src_buf, dst_buf)


@dataclass(frozen=True, slots=True)
class BiasSum:
    """The sum of a thread's tile of dst over all but g and oc: its share of the bias gradient."""

    src: Layout
    dst: Layout
    region: Region  # of the bias

    def __str__(self) -> str:
        return f"src:{self.src} -> dst:{self.dst}"

    def can_split(self, factor: int) -> bool:
        tile = split_in(self.src, factor)
        return tile is not None and all(tile.get(dim, 1) == self.src.elems(dim) for dim in BIAS_DIMS)

    def stmt(self, src_buf: Var, dst_buf: Var) -> Stmt:
        return reduce_to_stmt(self.src, self.dst, src_buf, dst_buf, BIAS_DIMS)


@dataclass(frozen=True, slots=True)
class SlmFill:
    """The threads of `grid` copy the group's tile from global memory into SLM."""

    layout: Layout
    grid: Grid
    load: SendPlan
    bias_sum: BiasSum | None
    reorder: ReorderPlan | None
    store: SendPlan


@dataclass(frozen=True, slots=True)
class PrefetchPlan:
    grid: Grid  # the threads that take part
    send: SendPlan


@dataclass(frozen=True, slots=True)
class RegisterLoad:
    """A thread reads its tile, from SLM or global memory, into `layout`."""

    load: SendPlan
    bias_sum: BiasSum | None
    reorder: ReorderPlan | None
    layout: Layout

    def can_split(self, factor: int) -> bool:
        # A reproduced fault: a subtile's last window may reach into the next subtile's share of the load.
        if Repair.KEEP_OVERLAPPING_WINDOWS_WHOLE.is_on and self.reorder and _overlaps(self.reorder.src):
            return False
        layouts = [self.layout, self.reorder.src] if self.reorder else [self.layout]
        return self.load.can_split(factor) and all(
            layout.blocks
            and layout.blocks[-1].dim == self.layout.blocks[-1].dim
            and layout.blocks[-1].size % factor == 0
            for layout in layouts
        )


def _overlaps(layout: Layout) -> bool:
    """Whether one step of the outermost block is shorter than what lies inside it."""
    return any(block.size * block.stride > layout.blocks[-1].stride for block in layout.blocks[:-1])


@dataclass(frozen=True, eq=False)
class ConvPlan:
    """All that the IR is built from. `slm`, `prefetch` and `x2r` are keyed by operand, "a" before "b"."""

    schedule: GemmSchedule
    regs: int
    slm: Mapping[str, SlmFill]
    prefetch: Mapping[str, PrefetchPlan]
    x2r: Mapping[str, RegisterLoad]
    fma: FmaPlan
    zero_points: ZeroPointPlan
    atomic_bias: bool  # the bias gradient is added to memory, not stored
    reuse_headers: bool = False

    @property
    def slm_bias_sum(self) -> BiasSum | None:
        return next((fill.bias_sum for fill in self.slm.values() if fill.bias_sum), None)

    @property
    def x2r_bias_sum(self) -> BiasSum | None:
        return next((load.bias_sum for load in self.x2r.values() if load.bias_sum), None)

    @property
    def bias_buffer_size(self) -> int:
        if (bias_sum := self.slm_bias_sum or self.x2r_bias_sum) is None:
            return 0
        parts = self.parts("b") if self.x2r_bias_sum else 1
        return round_up(div_up(bias_sum.dst.size_bytes(), parts), self.fma.grf_size)

    @property
    def slm_size(self) -> int:
        return sum(fill.layout.size_bytes() for fill in self.slm.values())

    def parts(self, operand: str) -> int:
        """How many subtiles an operand is loaded in."""
        return self.fma.split_factor if operand == self.fma.split_operand else 1

    def can_split(self, operand: str, factor: int) -> bool:
        bias_sum = self.x2r_bias_sum
        return (
            self.fma.can_split(operand, factor)
            and self.x2r[operand].can_split(factor)
            and (bias_sum is None or bias_sum.can_split(factor))
            and self.zero_points.can_split(operand, factor)
        )

    def split(self, operand: str, factor: int) -> ConvPlan:
        """Load one operand in `factor` subtiles and the other whole. With no operand, load both whole."""
        x2r = {x: replace(r, load=r.load.split(factor if x == operand else 1)) for x, r in self.x2r.items()}
        fma, zero_points = self.fma.split(operand, factor), self.zero_points.split(operand, factor)
        return replace(self, x2r=x2r, fma=fma, zero_points=zero_points)

    @cached_property
    def grf_usage(self) -> dict[str, int]:
        """oneDNN's estimate of the registers that the compute loop needs, by purpose."""
        grf_size, reuse = self.fma.grf_size, self.reuse_headers

        def headers(sends: list[SendPlan]) -> int:
            return 0 if reuse else sum(send.estimate_regs(with_buffer=False) for send in sends)

        def payloads(sends: list[SendPlan]) -> list[int]:
            return [send.estimate_regs(with_headers=False) for send in sends]

        fills = [fill.load for fill in self.slm.values()]
        prefetches = [prefetch.send for prefetch in self.prefetch.values()]
        from_slm = [x2r.load for x2r in self.x2r.values() if x2r.load.slm]
        direct = [x2r.load for x2r in self.x2r.values() if not x2r.load.slm]
        # Two reorders take turns with one load buffer.
        combine = max if all(x2r.reorder for x2r in self.x2r.values()) else sum
        reordered = [fill.reorder.dst.size_bytes() for fill in self.slm.values() if fill.reorder]
        reordered += [
            div_up(r.reorder.dst.size_bytes(), self.parts(x)) for x, r in self.x2r.items() if r.reorder
        ]
        shared_header = 0
        if reuse:
            sends = prefetches + direct + from_slm
            shared_header = max(send.estimate_regs(with_buffer=False, reuse_headers=True) for send in sends)
        return {
            "gmem_load": sum(payloads(fills))
            + combine(payloads(direct))
            + headers(fills + prefetches + direct),
            "out_buf": (self.fma.buffer_size("c") + self.bias_buffer_size) // grf_size,
            "reorder": sum(div_up(size, grf_size) for size in reordered),
            "reserved": RESERVED_REGS,
            "reused_headers": shared_header,
            "slm_load": sum(payloads(from_slm)) + headers(from_slm),
            "slm_store": headers([fill.store for fill in self.slm.values()]),
            "zero_points": self.zero_points.estimate_regs(),
        }

    @property
    def estimated_regs(self) -> int:
        return sum(self.grf_usage.values())

    @property
    def fits(self) -> bool:
        return self.estimated_regs < self.regs - TEMPORARY_REGS

    @property
    def facts(self) -> PlanFacts:
        fill_regs = sum(fill.load.estimate_regs(with_headers=False) for fill in self.slm.values())
        free = self.regs - TEMPORARY_REGS - self.estimated_regs
        return PlanFacts(
            slm_a="a" in self.slm,
            slm_b="b" in self.slm,
            prefetch_a="a" in self.prefetch,
            prefetch_b="b" in self.prefetch,
            max_gmem_bufs=1 + free // fill_regs if self.slm else 1,
            reuse_headers=self.reuse_headers,
            subtiles=Subtiles(self.parts("a"), self.parts("b")),
            estimated_regs=self.estimated_regs,
        )

    def __str__(self) -> str:
        return _section("conv_plan", "\n".join(self._lines()))

    def _lines(self) -> Iterator[str]:
        if self.slm:
            yield _section("slm_plan", "\n".join([*self._slm_lines(), ""]))
        if self.prefetch:
            yield _section("prefetch", "".join(f"{p.send.describe(x)}\n" for x, p in self.prefetch.items()))
        yield _section("x2r_plan", "\n".join([*self._x2r_lines(), ""]))
        yield _section("fma", str(self.fma))
        if self.zero_points:
            yield self.zero_points.describe()
        for operand in "ab":
            for factor in (2, 4):
                yield f"{operand}_can_split ({factor}): {self.can_split(operand, factor)}"
        if self.fma.split_operand:
            yield f"split: {self.fma.split_operand}{self.fma.split_factor}"
        yield f"reuse_headers: {self.reuse_headers}"
        yield from _usage_table({**self.grf_usage, "Total": self.estimated_regs})

    def _slm_lines(self) -> Iterator[str]:
        for operand, fill in self.slm.items():
            yield f"{operand}_layout: {fill.layout}"
            yield fill.load.describe(f"{operand}_g2s_load")
            if fill.reorder:
                yield f"{operand}_reorder: {fill.reorder}"
            yield fill.store.describe(f"{operand}_g2s_store")
        if self.slm_bias_sum:
            yield f"x_reduce: {self.slm_bias_sum}"

    def _x2r_lines(self) -> Iterator[str]:
        yield from (x2r.load.describe(f"{operand}_load") for operand, x2r in self.x2r.items())
        if self.x2r_bias_sum:
            yield f"x_reduce: {self.x2r_bias_sum}"
        yield from (f"{operand}_reorder: {x2r.reorder}" for operand, x2r in self.x2r.items() if x2r.reorder)
        yield from (f"{operand}_layout: {x2r.layout}" for operand, x2r in self.x2r.items())


def _section(title: str, text: str) -> str:
    return f"{title}:\n  " + text.replace("\n", "\n  ")


def _usage_table(usage: Mapping[str, int]) -> list[str]:
    used = {label: regs for label, regs in usage.items() if regs}
    width = max(map(len, used))
    head, *rows = (f"| {label:{width}} | {regs:<4} |" for label, regs in [("Label", "Regs"), *used.items()])
    return ["=== GRF usage", head, f"|-{'-' * width}-|------|", *rows, "Buffers:"]
