"""Makes the plan for a configuration, giving up one optimisation after another until it works.

From `plan_builder_t` in conv/jit/plan.cpp, which gives them up in the same order.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from gpujit.conv.config.fields import Config, Fma
from gpujit.conv.plan.direct_view import DirectView, find_direct_view
from gpujit.conv.plan.fma import FmaPlan, NotVectorizable, plan_fma
from gpujit.conv.plan.fma_layouts import accumulator_type, fma_layout, gemm_dim
from gpujit.conv.plan.parts import (
    BIAS_DIMS,
    BiasSum,
    ConvPlan,
    PrefetchPlan,
    RegisterLoad,
    ReorderPlan,
    SlmFill,
)
from gpujit.conv.plan.schedules import make_schedule
from gpujit.conv.plan.slm_layout import pad_slm_layout
from gpujit.conv.zero_points import plan_zero_points
from gpujit.emit.send import DpasOperand, Hint2d, SendPlan, hint_2d, plan_prefetch, plan_send
from gpujit.errors import BadConfig, OverBudget
from gpujit.hw import BASE_REGS, CACHE_LINE, Arch
from gpujit.ir.expr import ZERO
from gpujit.ir.funcs import SendOp
from gpujit.ir.layout import DIMS, UNKNOWN, Layout
from gpujit.ir.types import F32, F64, TF32
from gpujit.repairs import Repair
from gpujit.tensor.grid import Grid, Region, split
from gpujit.tensor.view import View


class _Unworkable(BadConfig):
    """This attempt failed in a way that giving something up may cure."""


class _VnniMismatch(_Unworkable):
    """The 2D loads of A and B would order K differently."""


def make_plan(cfg: Config) -> ConvPlan:
    """Raises `OverBudget` if the registers do not suffice, and `BadConfig` for any other obstacle."""
    return _Planner(cfg).plan()


@dataclass(slots=True)
class _Operand:
    """What is known of A or B across attempts."""

    name: str
    group_view: View
    region: Region  # of one thread, within the group's
    allow_2d: bool = True
    vectorized: str = ""  # the GEMM dimension that is reordered to be innermost, for mad
    loaded_2d: bool = False  # in the last attempt
    thread_view: View = field(init=False)
    direct: DirectView | None = field(init=False)

    def __post_init__(self) -> None:
        self.thread_view = self.group_view.sub(self.region.tile, self.region.start)
        self.direct = find_direct_view(self.thread_view)


class _Planner:
    def __init__(self, cfg: Config) -> None:
        self.cfg = cfg
        self.schedule = schedule = make_schedule(cfg)
        self.operands = [
            _Operand(name, schedule.group_view(name), schedule.thread_region(schedule.views[name]))
            for name in "ab"
        ]
        self.summed = "ab"[cfg.conv.operands.index("dst")] if cfg.conv.reduce_b else ""
        self.allow_slm = True

    def plan(self) -> ConvPlan:
        outcome = self._attempt()
        if isinstance(outcome, NotVectorizable | _VnniMismatch):
            outcome = self._mend_layouts(outcome)
        chose_slm = self.cfg.overrides.slm is None and any(map(self._uses_slm, self.operands))
        if isinstance(outcome, BadConfig) and chose_slm:
            self.allow_slm = False
            outcome = self._attempt()
        if isinstance(outcome, BadConfig) and any(operand.direct for operand in self.operands):
            for operand in self.operands:
                operand.direct = None
            outcome = self._attempt()
        if isinstance(outcome, BadConfig):
            raise outcome
        return outcome

    def _mend_layouts(self, failure: BadConfig) -> ConvPlan | BadConfig:
        """Do without the 2D loads, which dictate a layout, and then reorder."""
        for_mad = isinstance(failure, NotVectorizable)
        outcome: ConvPlan | BadConfig = failure
        for operand in self.operands:
            if operand.loaded_2d and (operand.vectorized or not for_mad):
                operand.allow_2d, operand.vectorized = False, ""
                if isinstance(outcome := self._attempt(), ConvPlan):
                    return outcome
        return self._attempt() if any(operand.vectorized for operand in self.operands) else outcome

    def _attempt(self) -> ConvPlan | BadConfig:
        try:
            plan = self._fit_registers(self._draft())
            self._check_dpas_rows(plan.fma)
            return plan
        except NotVectorizable as failure:
            for operand in self.operands:
                operand.vectorized = failure.kind if gemm_dim(operand.name, failure.kind) else ""
            return failure
        except (_Unworkable, OverBudget) as failure:
            return failure

    def _draft(self) -> ConvPlan:
        cfg, schedule = self.cfg, self.schedule
        tried = {x.name: self._slm_fill(x) for x in self.operands if self._uses_slm(x)}
        slm = {name: fill for name, fill in tried.items() if not fill.store.is_scattered}
        prefetch = {x.name: plan for x in self.operands if (plan := self._prefetch(x))}
        x2r = {}
        for x in self.operands:
            x2r[x.name] = self._load_slm(x, slm[x.name].layout) if x.name in slm else self._load_global(x)
            x.loaded_2d = x2r[x.name].load.hint is not None
        if Repair.REORDER_SWAPPED_K.is_on:
            x2r["a"] = self._in_k_order_of(x2r["b"].layout, x2r["a"])
        a, b = x2r["a"], x2r["b"]
        if _vnni_permutation(a.load) != _vnni_permutation(b.load):
            raise _VnniMismatch("the 2D loads of A and B permute K differently")
        self._check_k_order(a.layout, b.layout)
        fma = plan_fma(cfg, schedule, a.layout, b.layout)
        self._check_f64_atomics(fma)
        self._check_k_slicing(fma.c_layout)
        zero_points = plan_zero_points(
            cfg, schedule, a.layout, b.layout, fma.c_layout, self.operands[0].loaded_2d
        )
        # As in oneDNN, a bias sum that was planned in an SLM fill stays atomic even if that fill was dropped.
        summed_by_parts = self.summed in tried and (cfg.global_reduction or self.summed not in slm)
        if Repair.STORE_UNSHARED_BIAS.is_on and self.summed not in slm:
            summed_by_parts = False
        atomic_bias = schedule.slices_k_across_groups or summed_by_parts
        return ConvPlan(schedule, cfg.regs, slm, prefetch, x2r, fma, zero_points, atomic_bias)

    def _uses_slm(self, operand: _Operand) -> bool:
        cfg = self.cfg
        if cfg.overrides.bufs_hint == 0:
            return False
        if cfg.overrides.slm is not None:
            return cfg.overrides.slm.a if operand.name == "a" else cfg.overrides.slm.b
        sharing_threads = cfg.tg_grid["ab".index(operand.name)]
        return (
            self.allow_slm
            and cfg.gpu.arch < Arch.XEHPC
            and self.summed != "a"
            and sharing_threads > 1
            and operand.direct is None
        )

    def _uses_prefetch(self, operand: _Operand) -> bool:
        cfg, conv = self.cfg, self.cfg.conv
        if cfg.overrides.prefetch is not None:
            return cfg.overrides.prefetch.a if operand.name == "a" else cfg.overrides.prefetch.b
        is_thin_src = operand.name == "a" and conv.operands[0] == "src" and conv.is_small_ic
        return (
            cfg.gpu.arch >= Arch.XEHPC
            and cfg.fma.is_systolic
            and not is_thin_src
            and conv.to_gemm(cfg.tiling.tg)["k"] == 1
        )

    def _share(self, layout: Layout) -> tuple[Region, Grid]:
        if (shared := split(layout, self.schedule.tg_grid)) is None:
            raise BadConfig(f"layout {layout} cannot be shared among the threads")
        return shared

    def _slm_fill(self, operand: _Operand) -> SlmFill:
        cfg, group = self.cfg, operand.group_view
        wanted = fma_layout(cfg, self.schedule, operand.name, group.dense_vlayout(), operand.vectorized)
        if (layout := pad_slm_layout(cfg.gpu, wanted, self.schedule.tg_grid)) is None:
            raise _Unworkable(f"the threads cannot share SLM layout {wanted} equally")
        region, grid = self._share(layout)
        load = plan_send(cfg.gpu, group.sub(region.tile, region.start), SendOp.LOAD)
        store = plan_send(cfg.gpu, View.of(layout.sub(region.tile, region.start)), SendOp.STORE, slm=True)
        bias_sum = None
        if operand.name == self.summed and cfg.global_reduction:
            absolute = Region(group.vdims, group.vstart).sub(region.tile, region.start)
            bias_sum = self._bias_sum(load.reg_layout, absolute)
        return SlmFill(layout, grid, load, bias_sum, _reorder(load.reg_layout, store.reg_layout), store)

    def _prefetch(self, operand: _Operand) -> PrefetchPlan | None:
        if not self._uses_prefetch(operand):
            return None
        region, grid = self._share(operand.group_view.pseudo_vlayout())
        view = operand.group_view.sub(region.tile, region.start)
        if self.cfg.gpu.widest_2d_prefetch > CACHE_LINE:
            view = self._reaching_ahead(view)
        send = plan_prefetch(self.cfg.gpu, view, hint=self._hint_2d(operand, view, SendOp.PREFETCH))
        return None if send is None else PrefetchPlan(grid, send)

    def _reaching_ahead(self, view: View) -> View:
        """Lengthen the rows of a prefetch to the widest message, if the next iterations read the rest.

        From `maybe_extend_prefetch_thread_view_to_256_bytes`, with its two faults: it takes the outermost
        loop for the innermost, and it looks up the length of a row in A even when it prefetches B.
        """
        blocks, widest = view.pseudo_vlayout().blocks, self.cfg.gpu.widest_2d_prefetch
        if len(blocks) < 2:
            return view
        row, rows = blocks[:2]
        row_bytes = row.size * view.type.size
        whole_row_bytes = self.schedule.views["a"].vdims.get(row.dim, 1) * view.type.size
        has_gaps = row.stride == 1 and rows.stride is not UNKNOWN and rows.stride > row.size
        is_read_next = view.var_of(row.dim) is self.schedule.first_serial_root()
        if has_gaps and is_read_next and row_bytes < widest <= whole_row_bytes:
            return view.sub({**view.vdims, row.dim: widest // row_bytes * row.size})
        return view

    def _load_slm(self, operand: _Operand, layout: Layout) -> RegisterLoad:
        view = View.of(layout).sub(operand.region.tile, operand.region.start)
        load = plan_send(self.cfg.gpu, view, SendOp.LOAD, slm=True)
        if load.is_scattered:
            raise _Unworkable(f"{operand.name.upper()} would be read from SLM by scattered loads")
        bias_sum = None if self.cfg.global_reduction else self._thread_bias_sum(operand, load.reg_layout)
        return RegisterLoad(load, bias_sum, None, load.reg_layout)

    def _load_global(self, operand: _Operand) -> RegisterLoad:
        cfg, direct = self.cfg, operand.direct
        view = direct.view if direct else operand.thread_view
        hint = self._hint_2d(operand, view, SendOp.LOAD)
        dense = cfg.fma is Fma.DPAS and operand.name == "a"
        load = plan_send(cfg.gpu, view, SendOp.LOAD, hint=hint, prefer_dense=dense)
        if (loaded := direct.to_original(load.reg_layout) if direct else load.reg_layout) is None:
            raise _Unworkable(f"the overlapping windows of {operand.name.upper()} are loaded in pieces")
        layout = fma_layout(cfg, self.schedule, operand.name, loaded, operand.vectorized)
        return RegisterLoad(load, self._thread_bias_sum(operand, loaded), _reorder(loaded, layout), layout)

    def _hint_2d(self, operand: _Operand, view: View, op: SendOp) -> Hint2d | None:
        if not operand.allow_2d:
            return None
        if op is SendOp.LOAD and self.cfg.fma is Fma.DPAS:
            k_dims = frozenset(self.schedule.dims_of_kind(operand.name, "k"))
            return hint_2d(self.cfg.gpu, view, op, DpasOperand(operand.name == "b", self.cfg.simd, k_dims))
        return hint_2d(self.cfg.gpu, view, op)

    def _thread_bias_sum(self, operand: _Operand, loaded: Layout) -> BiasSum | None:
        if operand.name != self.summed:
            return None
        view = self.schedule.views[operand.name]
        return self._bias_sum(loaded, self.schedule.thread_region(view, relative=False))

    def _bias_sum(self, loaded: Layout, region: Region) -> BiasSum:
        names = dict(zip(BIAS_DIMS, DIMS, strict=False))
        kept = tuple(block._replace(dim=names[block.dim]) for block in loaded.blocks if block.dim in names)
        total = Layout(accumulator_type(self.cfg, loaded.type, loaded.type), kept, ndims=len(names))
        tile = {new: region.tile.get(old, 1) for old, new in names.items()}
        start = {new: region.start.get(old, ZERO) for old, new in names.items()}
        return BiasSum(loaded, total.normalize().make_dense(), Region(tile, start))

    def _check_dpas_rows(self, fma: FmaPlan) -> None:
        """From Xe3p on, A must start on a register, so no more of K can follow an odd count of rows."""
        if self.cfg.gpu.arch < Arch.XE3P or not fma.fma.is_systolic:
            return
        rows, depth = fma.block["m"], fma.layouts["a"].elems(gemm_dim("a", "k"))
        if rows > 1 and rows % 2 and fma.block["k"] != depth:
            raise _Unworkable(f"a dpas of {rows} rows would leave the next part of A misaligned")

    def _check_f64_atomics(self, fma: FmaPlan) -> None:
        """Without f64 atomics, oneDNN loops on compare-and-swap, and trusts that only with 8 lanes."""
        c = fma.c_layout
        is_emulated = c.type is F64 and not self.cfg.gpu.has_f64_atomics
        if is_emulated and self.schedule.slices_k_across_groups and c.elems() % 8:
            raise _Unworkable(f"{self.cfg.gpu.name} cannot add C ({c}) to memory atomically")

    def _check_k_order(self, a: Layout, b: Layout) -> None:
        """A and B must run through K in the same order. For mad, oneDNN lets two swapped blocks pass."""
        if self._k_blocks("a", a) != self._k_blocks("b", b) and not self._swaps_k(a, b):
            raise _Unworkable(f"A ({a}) and B ({b}) order K differently")

    def _k_blocks(self, operand: str, layout: Layout) -> list[tuple[str, int]]:
        view, k_dims = self.schedule.views[operand], self.schedule.dims_of_kind(operand, "k")
        named = [(view.var_of(dim).name, size) for dim, size, _ in layout.blocks if dim in k_dims]
        return [block[:2] for block in Layout.dense(layout.type, named).normalize().blocks]

    def _swaps_k(self, a: Layout, b: Layout) -> bool:
        in_a, in_b = self._k_blocks("a", a), self._k_blocks("b", b)
        return self.cfg.fma is Fma.MAD and len(in_a) == 2 and in_a == in_b[::-1]

    def _in_k_order_of(self, b: Layout, a: RegisterLoad) -> RegisterLoad:
        """A with its data moved, where oneDNN only lets its two blocks of K pass as swapped."""
        if not self._swaps_k(a.layout, b):
            return a
        k_dims = self.schedule.dims_of_kind("a", "k")
        swapped = [block[:2] for block in a.layout.blocks if block.dim in k_dims][::-1]
        blocks = [swapped.pop(0) if block.dim in k_dims else block[:2] for block in a.layout.blocks]
        layout = Layout.dense(a.layout.type, blocks, a.layout.ndims).make_strided(a.layout.blocks[0].stride)
        loaded = a.reorder.src if a.reorder else a.layout
        return replace(a, reorder=ReorderPlan(loaded, layout), layout=layout)

    def _check_k_slicing(self, c: Layout) -> None:
        """The threads that split K must be able to split C too, for the reduction in SLM."""
        cfg = self.cfg
        if (threads := cfg.conv.to_gemm(cfg.tiling.tg)["k"]) == 1:
            return
        if (share := _outer_share(c, threads)) is None:
            raise _Unworkable(f"C ({c}) cannot be shared among {threads} threads")
        if cfg.gpu.arch is Arch.XELP:  # whose SLM loads take whole registers
            stacked = c.with_block(DIMS[c.ndims], threads)
            if _dense_run(stacked.sub(stacked.tile | share)) * c.type.size % cfg.gpu.grf_size:
                raise _Unworkable(f"a thread's share of C ({c}) is not whole registers")

    def _fit_registers(self, plan: ConvPlan) -> ConvPlan:
        """Trade subtiles, then separate headers, then prefetches for registers, unless overridden."""
        cfg, overrides = self.cfg, self.cfg.overrides
        for operand, factor in zip("ab", overrides.subtiles or (), strict=False):
            if factor > 1:
                if not plan.can_split(operand, factor):
                    raise BadConfig(f"{operand.upper()} cannot be split into {factor} subtiles")
                plan = plan.split(operand, factor)
        if overrides.pipeline is not None:
            plan = replace(plan, reuse_headers=overrides.pipeline.reuse_headers)

        could_have_more = cfg.regs == BASE_REGS < cfg.default_regs  # which is the better cure
        if not could_have_more:
            if not plan.fits and overrides.subtiles is None:
                plan = _smallest_split(plan)
            if not plan.fits and overrides.pipeline is None:
                plan = replace(plan, reuse_headers=True)
            while not plan.fits and overrides.prefetch is None and plan.prefetch:
                plan = replace(plan, prefetch=dict(list(plan.prefetch.items())[1:]))
        if not plan.fits:
            raise OverBudget(f"the plan needs about {plan.estimated_regs} of {cfg.regs} registers")
        return plan


def _outer_share(layout: Layout, threads: int) -> dict[str, int] | None:
    """The tile of one of `threads` that divide `layout` from its outermost blocks in, if they can."""
    share = dict(layout.tile)
    for dim, size, _ in reversed(layout.blocks):
        if size % threads == 0:
            return share | {dim: share[dim] // threads}
        if size < threads:
            if threads % size:
                return None
            share[dim] //= size
            threads //= size
    return None


def _dense_run(layout: Layout) -> int:
    """How many elements lie side by side at the start of `layout`."""
    run = 1
    for _, size, stride in layout.blocks:
        if stride != run:
            break
        run *= size
    return run


def _smallest_split(plan: ConvPlan) -> ConvPlan:
    """The first split that fits, or else the one that comes nearest."""
    best, fewest = ("", 1), plan.estimated_regs
    for factor in (2, 4):
        for operand in "ab":
            if plan.can_split(operand, factor):
                plan = plan.split(operand, factor)
                if plan.fits:
                    return plan
                if plan.estimated_regs < fewest:
                    best, fewest = (operand, factor), plan.estimated_regs
    return plan.split(*best)


def _reorder(src: Layout, dst: Layout) -> ReorderPlan | None:
    as_is = src.retype(TF32) if src.type is F32 and dst.type is TF32 else src
    return None if as_is.is_equal_normalized(dst) else ReorderPlan(src, dst)


def _vnni_permutation(load: SendPlan) -> int:
    return 0 if load.hint is None else load.hint.vnni_permute_factor
