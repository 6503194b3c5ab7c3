"""Each direction of a convolution as a GEMM: the views of its tensors, and its loops.

From `init_fwd`, `init_bwd_d` and `init_bwd_w` in conv/jit/plan.cpp.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Final, NamedTuple

from gpujit.arith import round_up
from gpujit.conv.config.fields import BwdDOptimize, Config
from gpujit.conv.problem import LAYOUT_DIMS
from gpujit.emit.gemm import GemmSchedule
from gpujit.errors import BadConfig
from gpujit.ir.expr import TRUE, Expr, Var, binary, eq
from gpujit.ir.layout import Layout
from gpujit.ir.ops import Op
from gpujit.problem import Axis
from gpujit.tensor.grid import Grid
from gpujit.tensor.view import PLACEHOLDER, View

# Where the tensor dimensions that are not plain variables lie, and their masks.
_Positions = Mapping[str, tuple[Expr, Expr | None]]
_STEPPED_AXES: Final = {BwdDOptimize.SKIP_STRIDED_DH: "dh", BwdDOptimize.SKIP_STRIDED_DHW: "dhw"}


class _Indices(NamedTuple):
    """The four loops that a dimension is tiled into, outermost first."""

    grid: Var
    loop: Var
    tg: Var
    iter: Var


def make_schedule(cfg: Config) -> GemmSchedule:
    maker = _ScheduleMaker(cfg)
    return cfg.conv.by_direction(maker.forward, maker.backward_data, maker.backward_weights)()


def bias_view(cfg: Config, layout: Layout) -> View:
    """The bias gradient, over `g` and `oc`."""
    return _ScheduleMaker(cfg).view("bia", layout)


def _windows_leave_input(axis: Axis) -> bool:
    return axis.padding > 0 or axis.right_padding > 0


def _taps_leave_output(axis: Axis) -> bool:
    return axis.padding < axis.extent - 1 or axis.input - 1 + axis.padding >= axis.output * axis.stride


def _within(size: int) -> Expr:
    return (PLACEHOLDER >= 0) & binary(Op.LT, PLACEHOLDER, size)


class _ScheduleMaker:
    def __init__(self, cfg: Config) -> None:
        self.cfg = cfg
        self.conv = cfg.conv
        self.shape = cfg.conv.shape
        self.vars = {dim: Var(dim) for dim in self.shape}

    def forward(self) -> GemmSchedule:
        cfg, v = self.cfg, self.vars
        src = {}
        for x, axis in self.conv.axes.items():
            masked = _windows_leave_input(axis) or (x == "w" and (self._padded("kw") or self._padded("ow")))
            src[f"i{x}"] = self._input_position(x), _within(axis.input) if masked else None
        dst = {"ow": (v["ow"], _within(self.conv.w.output))} if self._padded("ow") else {}
        schedule = self._schedule(
            src=self.view("src", cfg.src.layout, "mb g ic od oh ow kd kh kw", src),
            dst=self.view("dst", cfg.dst.layout, positions=dst),
        )
        tiles = self._tile(schedule, "g oc mb ow ic kw")
        rows = schedule.fuse([tiles["mb"].tg, tiles["ow"].tg])
        self._bind_groups(schedule, tiles, "oc od oh ow g mb")
        self._bind_threads(schedule, tiles["oc"].tg, rows, tiles["ic"].tg)
        schedule.reorder(
            [tiles["ic"].loop, v["kd"], v["kh"], tiles["kw"].loop, tiles["oc"].tg, rows, tiles["ic"].tg]
        )
        return schedule

    def backward_data(self) -> GemmSchedule:
        cfg, v, axes = self.cfg, self.vars, self.conv.axes
        # Along these axes the kernel loop steps by the stride, so every tap that it visits hits an output.
        stepped = _STEPPED_AXES.get(cfg.bwd_d_optimize, "")
        inputs = {"d": v["id"], "h": v["ih"], "w": self._grouped_by_phase() if "w" in stepped else v["iw"]}
        dst = {}
        for x, axis in axes.items():
            scaled = inputs[x] - v[f"k{x}"] * (1 + axis.dilation) + axis.padding
            masked = _taps_leave_output(axis) or (x == "w" and self._padded("iw"))
            mask = _within(axis.output) if masked else TRUE
            if axis.stride != 1 and x not in stepped:
                mask &= eq(scaled % axis.stride, 0)
            dst[f"o{x}"] = scaled // axis.stride, mask
        schedule = self._schedule(
            src=self.view("src", cfg.src.layout, positions={"iw": (inputs["w"], None)}),
            dst=self.view("dst", cfg.dst.layout, "mb g oc id ih iw kd kh kw", dst),
        )
        tiles = self._tile(schedule, "g ic mb iw oc")
        self._bind_groups(schedule, tiles, "ic id ih iw g mb")
        rows = schedule.fuse([tiles["mb"].tg, tiles["iw"].tg])
        self._bind_threads(schedule, tiles["ic"].tg, rows, tiles["oc"].tg)

        for x in stepped:
            first = (inputs[x] + axes[x].padding) % axes[x].stride
            schedule.set_dynamic_bounds(v[f"k{x}"], first, axes[x].stride)
        taps = [v["kd"], v["kh"], v["kw"]]
        if stepped:  # only loops with constant bounds can be pipelined, so that one goes inside
            schedule.reorder([*taps, tiles["oc"].loop])
        elif cfg.bwd_d_optimize is BwdDOptimize.NONE:
            schedule.reorder([tiles["oc"].loop, *taps])
        else:
            w = self.conv.w
            first = (inputs["w"] + (w.padding - w.output + 1)) // (1 + w.dilation)
            schedule.set_dynamic_bounds(v["kw"], binary(Op.MAX, first, 0), 1)
        return schedule

    def backward_weights(self) -> GemmSchedule:
        cfg = self.cfg
        src = {}
        for x, axis in self.conv.axes.items():
            mask: Expr = TRUE
            leaves = _windows_leave_input(axis) or (x == "w" and self._padded("kw"))
            if leaves:
                mask &= PLACEHOLDER >= 0
            if leaves or self._padded(f"o{x}"):
                mask &= binary(Op.LT, PLACEHOLDER, axis.input)
            src[f"i{x}"] = self._input_position(x), mask
        schedule = self._schedule(
            src=self.view("src", cfg.src.layout, "mb g ic od oh ow kw", src),
            dst=self.view("dst", cfg.dst.layout),
        )
        tiles = self._tile(schedule, "g mb ic oc od oh ow kw", untensorized=("od", "oh"))
        self._bind_groups(schedule, tiles, "oc od oh ow kd kh kw ic mb g")
        self._bind_threads(schedule, tiles["oc"].tg, tiles["ic"].tg)
        schedule.reorder([tiles[dim].loop for dim in ("od", "oh", "ow", "mb")])
        for dim in ("mb", "ow"):
            schedule.unroll(tiles[dim].loop, cfg.unroll[dim])
        return schedule

    def view(self, tensor: str, layout: Layout, dims: str = "", positions: _Positions | None = None) -> View:
        """`tensor` over the variables `dims`, by default its own dimensions."""
        sizes = {self.vars[dim]: self.shape[dim] for dim in dims.split() or LAYOUT_DIMS[tensor]}
        given = positions or {}
        tdims = [given[dim] if dim in given else self.vars[dim] for dim in LAYOUT_DIMS[tensor]]
        return View.create(sizes, tdims, layout).with_bound_masks(self.cfg.padded)

    def _padded(self, dim: str) -> bool:
        return self.shape[dim] < self.cfg.padded[dim]

    def _input_position(self, x: str) -> Expr:
        axis = self.conv.axes[x]
        return self.vars[f"o{x}"] * axis.stride - axis.padding + self.vars[f"k{x}"] * (1 + axis.dilation)

    def _grouped_by_phase(self) -> Expr:
        """`iw`, renumbered so that all the columns of a thread group are equal modulo the stride."""
        w, iw, tiling = self.conv.w, self.vars["iw"], self.cfg.tiling
        per_phase, rest = divmod(round_up(w.input, tiling.tg["iw"] * tiling.iter["iw"]), w.stride)
        if rest:
            raise BadConfig(f"the tiling of iw does not suit a stride of {w.stride}")
        return iw % per_phase * w.stride + iw // per_phase

    def _schedule(self, src: View, dst: View) -> GemmSchedule:
        cfg, conv = self.cfg, self.conv
        tensors = {"src": src, "wei": self.view("wei", cfg.wei.layout), "dst": dst}
        kinds: dict[str, list[Var]] = {}
        for dim, var in self.vars.items():
            kinds.setdefault(conv.gemm_dim(dim), []).append(var)
        schedule = GemmSchedule(
            {operand: tensors[name] for operand, name in zip("abc", conv.operands, strict=True)},
            kinds,
            Grid.named("tg_idx", cfg.kernel_grid),
            Grid.named("thr_idx", cfg.tg_grid),
            cfg.grid,
        )
        for dim, var in self.vars.items():
            schedule.set_bound(var, cfg.padded[dim])
        return schedule

    def _tile(
        self, schedule: GemmSchedule, dims: str, untensorized: tuple[str, ...] = ()
    ) -> dict[str, _Indices]:
        tiling, tiles = self.cfg.tiling, {}
        for dim in dims.split():
            rest, iter_ = schedule.split(self.vars[dim], tiling.iter[dim], inner_name=f"{dim}_iter_idx")
            rest, tg = schedule.split(rest, tiling.tg[dim], inner_name=f"{dim}_tg_idx")
            grid, loop = schedule.split(rest, tiling.loop[dim], f"{dim}_grid_idx", f"{dim}_loop_idx")
            if dim not in untensorized:
                schedule.tensorize(iter_)
            tiles[dim] = _Indices(grid, loop, tg, iter_)
        return tiles

    def _bind_groups(self, schedule: GemmSchedule, tiles: Mapping[str, _Indices], dims: str) -> None:
        for dim in dims.split():
            var = tiles[dim].grid if dim in tiles else self.vars[dim]
            if schedule.bound(var) != self.cfg.grid[dim]:
                raise BadConfig(f"the kernel grid cannot be tiled along {dim}")
            if schedule.bound(var) > 1:
                schedule.bind(var, schedule.grid_vars[dim])

    def _bind_threads(self, schedule: GemmSchedule, *loops: Var) -> None:
        for var in loops:
            dim = schedule.roots(var)[0].name
            axis = next(axis for axis, dims in enumerate(self.cfg.tg_dims) if dim in dims)
            if schedule.bound(var) != self.cfg.tg_grid[axis]:
                raise BadConfig(f"the thread group cannot be tiled by {self.cfg.tiling.tg}")
            schedule.bind(var, schedule.tg_grid.indices[axis])
