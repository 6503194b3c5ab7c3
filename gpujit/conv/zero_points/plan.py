"""Chooses how zero points are compensated inside the compute loop, and emits that around each multiply.

From `zp_plan_t`, and `init_zp_plan` in conv/jit/plan.cpp.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

from gpujit.arith import div_up
from gpujit.conv.config.fields import Config, Fma
from gpujit.conv.zero_points.apply import Application
from gpujit.conv.zero_points.compensation import Compensation
from gpujit.conv.zero_points.masks import Masks, describe_masks
from gpujit.conv.zero_points.operands import (
    check_fill_like_wei,
    describe_fill_like_wei,
    fill_like_src,
    fill_like_wei,
)
from gpujit.conv.zero_points.shared import BACKWARD, FORWARD, GROUP, IC, Channels, GetBuffer, WeightsPosition
from gpujit.emit.gemm import GemmSchedule
from gpujit.emit.send import SendPlan, plan_send
from gpujit.errors import BadConfig
from gpujit.ir.expr import Expr, Load, Var, as_expr
from gpujit.ir.funcs import SendOp
from gpujit.ir.layout import Layout
from gpujit.ir.stmt import EMPTY, Stmt, seq, store
from gpujit.ir.types import POINTER, S8, U32, Type
from gpujit.repairs import Repair
from gpujit.tensor.view import View

# Adds to C the product of two buffers, given by name, with any type that differs from A's or B's.
Multiply: TypeAlias = Callable[[str, str, Type | None, Type | None], Stmt]


class TooFewPoints(BadConfig):
    """oneDNN's verifier rejects the kernel of this tiling, through a fault in loading the zero points."""


@dataclass(frozen=True, slots=True)
class SourcePoints:
    load: SendPlan
    compensation: Compensation
    masks: Masks | None
    application: Application
    # One s8 value needs no compensation or masks: padding is read as it, and a stand-in A subtracts it.
    is_filled: bool


@dataclass(frozen=True, slots=True)
class ZeroPointPlan:
    cfg: Config
    schedule: GemmSchedule
    a_layout: Layout
    b_layout: Layout
    src: SourcePoints | None
    wei_load: SendPlan | None

    def __bool__(self) -> bool:
        return self.src is not None or self.wei_load is not None

    def can_split(self, operand: str, factor: int) -> bool:
        return self.src is None or _split(self.src, operand, factor) is not None

    def split(self, operand: str, factor: int) -> ZeroPointPlan:
        if self.src is None:
            return self
        if (src := _split(self.src, operand, factor)) is None:
            raise BadConfig(f"zero points cannot be compensated in {factor} subtiles of {operand.upper()}")
        return replace(self, src=src)

    def estimate_regs(self) -> int:
        grf_size = self.cfg.gpu.grf_size
        layouts = [self.b_layout] if self.wei_load else []
        regs = 0
        if (src := self.src) and src.is_filled:
            layouts.append(self.a_layout)
        elif src:
            regs = src.load.reg_buf_size // grf_size + src.compensation.estimate_regs()
            layouts += [src.masks.layout] if src.masks else []
        return regs + sum(div_up(layout.size_bytes(), grf_size) for layout in layouts)

    def describe(self) -> str:
        lines = []
        if src := self.src:
            lines += src.load.describe("load").split("\n") + src.compensation.describe()
            lines += describe_masks(src.masks) + src.application.describe(src.compensation.layout)
        if self.wei_load:
            points = self.wei_load.access.view.tlayout
            lines += describe_fill_like_wei(points, self.b_layout, self.a_layout.type, self.cfg.simd)
        return "\n  ".join(["zp:", *lines, ""])

    def emitter(self, get_buffer: GetBuffer, src_points: Var | None, wei_points: Var | None) -> Emitter:
        return Emitter(self, get_buffer, src_points, wei_points)


def _split(src: SourcePoints, operand: str, factor: int) -> SourcePoints | None:
    application = src.application.split(operand, factor) if factor in (1, 2, 4) else None
    if application is None or (operand == "b" and factor > 1 and not src.compensation.can_split_b(factor)):
        return None
    # As in oneDNN, a split of B stays in the compensation when the planner moves on to another split.
    compensation = src.compensation.split_b(factor) if operand == "b" else src.compensation
    if operand != "b" and Repair.FORGET_SPLIT_OF_B.is_on:
        compensation = compensation.split_b(1)
    return replace(src, compensation=compensation, application=application)


def _per_channel_points(cfg: Config, schedule: GemmSchedule, type_: Type, channels: Channels) -> Layout:
    """The zero points that one thread loads, by group and channel."""
    # A reproduced fault: backward by data also takes those of ic, though it sums over oc.
    dim = channels.summed if Repair.INDEX_BY_SUMMED_CHANNEL.is_on else IC
    weights = schedule.views["b"]
    region = schedule.thread_region(weights, relative=False)
    tile, start = region.tile, region.start
    points = Layout.row_major(type_, (tile[GROUP], tile[dim]))
    return points.with_offset(as_expr(start[GROUP]) * weights.vdims[dim] + start[dim])


def plan_zero_points(
    cfg: Config,
    schedule: GemmSchedule,
    a_layout: Layout,
    b_layout: Layout,
    c_layout: Layout,
    a_loads_2d: bool,
) -> ZeroPointPlan:
    """Plan for A, B and C in these register layouts, which are over the dimensions of their tensors."""
    gpu, given = cfg.gpu, cfg.zero_points
    src = wei_load = None
    if given.wei:
        check_fill_like_wei(b_layout, cfg.simd)
        wei_load = plan_send(gpu, View.of(Layout.row_major(given.wei.type, (1, 1))), SendOp.LOAD)
    if given.src and not (given.reorder_precalc or given.conv_precalc):
        channels = FORWARD if cfg.conv.is_fwd else BACKWARD
        points = Layout.row_major(given.src.type, (1, 1))
        if given.src.mask:
            points = _per_channel_points(cfg, schedule, given.src.type, channels)
        load = plan_send(gpu, View.of(points), SendOp.LOAD)
        if points.elems() > 1 and b_layout.elems(channels.summed) * points.type.size > load.reg_buf_size:
            raise TooFewPoints("a tile sums over more channels than it loads zero points for")
        compensation = Compensation.plan(gpu, load.reg_layout, a_layout, b_layout, channels)
        view = schedule.views["a"]
        masks = Masks.plan(
            gpu, view, schedule.thread_region(view, relative=False).start, a_layout, cfg.padded
        )
        c_dims = {"a": schedule.dims_of_kind("c", "m"), "b": schedule.dims_of_kind("c", "n")}
        application = Application.plan(gpu, compensation.layout, c_layout, c_dims, channels.kept)
        # A 2D message fills with zeros whatever we ask, and dpasw shares A between threads.
        can_fill = not (given.wei or a_loads_2d or cfg.fma is Fma.DPASW) and a_layout.type.bits == 8
        is_one_byte = points.elems() == 1 and points.type is S8
        src = SourcePoints(load, compensation, masks, application, can_fill and is_one_byte)
    return ZeroPointPlan(cfg, schedule, a_layout, b_layout, src, wei_load)


@dataclass(frozen=True, slots=True)
class Emitter:
    """The statements of a plan. `src_points` and `wei_points` are the kernel's arguments."""

    plan: ZeroPointPlan
    get_buffer: GetBuffer
    src_points: Var | None
    wei_points: Var | None

    def _sized_like(self, name: str, layout: Layout) -> Var:
        return self.get_buffer(name, layout.size_bytes(self.plan.cfg.gpu.grf_size))

    def _fetch(self, name: str, load: SendPlan, argument: Var | None) -> tuple[Var, Stmt]:
        assert argument is not None, f"the kernel has no argument to load {name} from"
        buf = self.get_buffer(name, load.reg_buf_size)
        return buf, load.stmt(argument, buf) if argument.type is POINTER else store(buf, 0, argument)

    def prologue(self) -> Stmt:
        """What runs once, before the compute loop."""
        if (src := self.plan.src) is None or not src.is_filled:
            return EMPTY
        point, fetch = self._fetch("zp_src", src.load, self.src_points)
        filled = self._sized_like("zp_src_buf", self.plan.a_layout)
        return seq([fetch, fill_like_src(point, filled, self.plan.a_layout, src.compensation.simd)])

    def fill_pattern(self) -> Expr | None:
        """What the loads of A leave in masked lanes, if not zeros."""
        if (src := self.plan.src) is None or not src.is_filled:
            return None
        return Load(U32, self.get_buffer("zp_src", src.load.reg_buf_size))

    def before_mul(self, subtile: int) -> Stmt:
        if not (plan := self.plan):
            return EMPTY
        position = WeightsPosition.of(plan.schedule)
        once: list[Stmt] = []
        wei_point = None
        if plan.wei_load:
            wei_point, fetch = self._fetch("zp_wei", plan.wei_load, self.wei_points)
            filled = self._sized_like("zp_wei_buf", plan.b_layout)
            once += (
                fetch,
                fill_like_wei(wei_point, filled, plan.b_layout, plan.a_layout.type, plan.cfg.simd, position),
            )
        sums: Stmt = EMPTY
        if (src := plan.src) and not src.is_filled:
            once.append(self._fetch("zp_src", src.load, self.src_points)[1])
            if src.masks and subtile == 0:
                once.append(src.masks.stmt(self._sized_like("zp_mask", src.masks.layout)))
            sums = src.compensation.stmt(self.get_buffer, position, wei_point, subtile)
        return sums if subtile else seq([*once, sums])

    def after_mul(self, subtile: int, multiply: Multiply) -> Stmt:
        stmts = [multiply("a", "zp_wei_buf", None, S8)] if self.plan.wei_load else []
        if (src := self.plan.src) and src.is_filled:
            self._sized_like("zp_src_buf", self.plan.a_layout)
            stmts.append(multiply("zp_src_buf", "b", S8, None))
        elif src:
            mask_buf = self.get_buffer("zp_mask", 0) if src.masks else None
            buffers = self.get_buffer("c", 0), self.get_buffer("zp_comp", 0), mask_buf
            stmts.append(src.application.stmt(src.compensation, src.masks, buffers, subtile))
        return seq(stmts)
