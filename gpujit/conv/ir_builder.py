"""From a plan to IR: clear C, load and multiply in a loop, then store.

From `builder_t::build` and `compute_builder_t` in conv/jit/ir_builder.cpp.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial, reduce
from operator import and_
from typing import Final

from gpujit.arith import div_up, round_up
from gpujit.conv.buffers import Buffers
from gpujit.conv.config.fields import Config, Fma
from gpujit.conv.pipeline import run_conv_passes
from gpujit.conv.plan.parts import BiasSum, ConvPlan, SlmFill
from gpujit.conv.plan.schedules import bias_view
from gpujit.conv.post_op_views import conv_post_ops
from gpujit.emit.dpas_chains import forward_sums, in_multiplies, mark_atomic
from gpujit.emit.dpasw import inject_dpasw
from gpujit.emit.epilogue import build_epilogue
from gpujit.emit.reorder import reorder_stmt
from gpujit.emit.schedule import Level, thread_indices
from gpujit.emit.send import plan_send
from gpujit.emit.slm_reduce import reduce_in_slm
from gpujit.ir.context import Context
from gpujit.ir.expr import TRUE, Const, Expr, Var, buffer, eq
from gpujit.ir.funcs import Builtin, SendOp
from gpujit.ir.scopes import inject_allocs
from gpujit.ir.stmt import EMPTY, Alloc, Call, For, Group, If, Memory, Stmt, nest, seq, zero_out
from gpujit.ir.traverse import find
from gpujit.ir.types import F32, POINTER, S32, Type
from gpujit.kernel import Stage
from gpujit.passes.conv_options import ConvOptions
from gpujit.passes.pipeline import Edit
from gpujit.repairs import Repair
from gpujit.tensor.grid import Grid

_OUTPUT_BUFFERS: Final = frozenset({"c", "x_reduce", "x_reduce_tmp"})  # these outlive the loop


def build_stages(
    cfg: Config, plan: ConvPlan, arguments: Iterable[str], edits: Sequence[Edit] = ()
) -> tuple[tuple[Stage, ...], Stmt]:
    """The IR after each pass, and the final kernel. `arguments` names the kernel's, in order."""
    body, context = build_ir(cfg, plan, arguments)
    return run_conv_passes(body, context, _pass_options(cfg, plan), edits)


def build_ir(cfg: Config, plan: ConvPlan, arguments: Iterable[str]) -> tuple[Stmt, Context]:
    """The kernel before any pass, and what is known of its variables."""
    schedule = plan.schedule
    thread_lets, thread_ranges = thread_indices(schedule.kernel_grid, schedule.tg_grid, cfg.simd)
    context = Context(cfg.gpu, cfg.simd, cfg.regs)
    context.assume(*schedule.conditions(), *thread_ranges, *schedule.grid_var_conditions())
    variables = {name: _argument(cfg, name) for name in arguments}
    body = nest(thread_lets, schedule.bindings(_ComputeBuilder(cfg, plan, context, variables).build()))
    allocs = [Alloc(var, 0, Memory.GLOBAL) for var in variables.values() if var.type is POINTER]
    return inject_allocs(body, allocs), context


def _argument(cfg: Config, name: str) -> Var:
    """A buffer, or a scalar of the type in which oneDNN's host passes it."""
    attrs = cfg.conv.attrs
    given = getattr(attrs, name) if name.endswith(("_scales", "_zero_points")) else None
    if given is None or not given.host_scalar:
        return buffer(name)
    if name == "src_zero_points":
        # A reproduced fault: the loop reads the bits of an f32 as an integer.
        is_integer = attrs.wei_zero_points or Repair.PASS_ZERO_POINT_AS_INTEGER.is_on
        return Var(name, S32 if is_integer else F32)
    return Var(name, F32 if name == "dst_zero_points" else given.type)


def _pass_options(cfg: Config, plan: ConvPlan) -> ConvOptions:
    return ConvOptions(
        fma=cfg.fma.value,
        threads=cfg.tg_grid,
        k_slicing=plan.schedule.slices_k_across_threads,
        reduction_bytes=cfg.conv.to_gemm(cfg.tiling.iter)["k"] * cfg.conv.a_type.size,
        unroll=cfg.pipeline.unroll,
        reuse_headers=cfg.pipeline.reuse_headers,
        prefetch_bufs=cfg.prefetch.bufs,
        slm_bufs=cfg.slm.bufs,
        gmem_bufs=cfg.slm.gmem_bufs,
        slm_sync_version=cfg.slm.sync_version,
        slm_for_one_operand=cfg.slm.a != cfg.slm.b,
        slm_buffer_size=plan.slm_size,
    )


class _ComputeBuilder:
    def __init__(self, cfg: Config, plan: ConvPlan, context: Context, arguments: dict[str, Var]) -> None:
        self.cfg = cfg
        self.plan = plan
        self.schedule = plan.schedule
        self.context = context
        self.arguments = arguments
        self.memory = {x: arguments[name] for x, name in zip("ab", cfg.conv.operands, strict=False)}
        self.buffers = Buffers()
        self.c = self.buffers.get("c", plan.fma.buffer_size("c"))
        self.zero_points = plan.zero_points.emitter(
            self.buffers.get, arguments.get("src_zero_points"), arguments.get("wei_zero_points")
        )

    def build(self) -> Stmt:
        buffers = self.buffers
        fill_slm, prefetch = self._fill_slm(), self._prefetch()
        multiply = seq([self._multiply_subtile(i) for i in range(self.plan.fma.split_factor)])
        store_c = self._store_c()
        store_bias = self._store_bias()
        if self.cfg.fma is Fma.DPASW:
            multiply = self._share_between_pairs(multiply)
        if self.cfg.gpu.has_dpas_forwarding:
            multiply = in_multiplies(multiply, forward_sums)
        multiply = in_multiplies(multiply, mark_atomic)
        # A reproduced fault: if overrides ask for both SLM and prefetch, the SLM is never filled.
        if fill_slm is not EMPTY and Repair.FILL_SLM_BEFORE_PREFETCH.is_on:
            prefetch = EMPTY
        iteration = seq([fill_slm if prefetch is EMPTY else prefetch, multiply])

        clear: list[Stmt] = [Group("c_zero_out", zero_out(self.c, buffers.sizes[self.c]))]
        if "x_reduce" in buffers:
            clear.append(zero_out(bias := buffers.get("x_reduce"), buffers.sizes[bias]))
        loop = _label_compute_loop(self.schedule.loop_nest(iteration))
        compute = seq([*clear, self.zero_points.prologue(), loop])
        compute = buffers.allocate(compute, lambda name: name not in _OUTPUT_BUFFERS)
        body = seq([compute, Group("c_store", seq([store_bias, store_c]))])
        return buffers.allocate(body, _OUTPUT_BUFFERS.__contains__)

    def _share_between_pairs(self, multiply: Stmt) -> Stmt:
        """With dpasw, each of two fused threads loads half of A."""
        if (paired := inject_dpasw(self.cfg.gpu, multiply, self.schedule.tg_grid.indices[0])) is None:
            return multiply
        self.buffers.sizes[paired.src2_buf] = paired.src2_size
        self.buffers.permutations[self.c] = paired.permutation
        return paired.body

    def _conditions_to_be_in(self, grid: Grid) -> list[Expr]:
        """What must hold for a thread to belong to `grid`, which is a corner of the group."""
        axes = zip(grid.indices, grid.sizes, self.schedule.tg_grid.sizes, strict=True)
        return [index < size for index, size, whole in axes if size != whole]

    def _only_in(self, grid: Grid, stmt: Stmt) -> Stmt:
        conditions = self._conditions_to_be_in(grid)
        return If(reduce(and_, conditions), stmt) if conditions else stmt

    def _fill_pattern(self, operand: str) -> Expr | None:
        return self.zero_points.fill_pattern() if operand == "a" else None

    def _sum_bias(self, bias_sum: BiasSum | None, loaded: Var) -> Stmt:
        if bias_sum is None:
            return EMPTY
        return bias_sum.stmt(loaded, self.buffers.get("x_reduce", self.plan.bias_buffer_size))

    def _slm_buffer(self, operand: str) -> Var:
        return self.buffers.get(f"{operand}_slm", self.plan.slm[operand].layout.size_bytes())

    def _fill_slm(self) -> Stmt:
        if not self.plan.slm:
            return EMPTY
        loads, stores = zip(*[self._copy_to_slm(*item) for item in self.plan.slm.items()], strict=True)
        barriers = Call(Builtin.BARRIER), Call(Builtin.BARRIER)
        return seq([Group("g2s_load", seq(loads)), barriers[0], Group("g2s_store", seq(stores)), barriers[1]])

    def _copy_to_slm(self, operand: str, fill: SlmFill) -> tuple[Stmt, Stmt]:
        """The load from global memory, and what then takes it to SLM."""
        size = fill.reorder.src.size_bytes() if fill.reorder else fill.store.reg_buf_size
        loaded = stored = self.buffers.get(f"{operand}_g2s", max(size, fill.load.reg_buf_size))
        load = fill.load.stmt(self.memory[operand], loaded, 0, self._fill_pattern(operand))
        steps = [self._sum_bias(fill.bias_sum, loaded)]
        if fill.reorder:
            stored = self.buffers.get("g2s_tmp", fill.store.reg_buf_size)
            steps.append(fill.reorder.stmt(loaded, stored))
        steps.append(fill.store.stmt(self._slm_buffer(operand), stored))
        return self._only_in(fill.grid, load), self._only_in(fill.grid, seq(steps))

    def _prefetch(self) -> Stmt:
        stmt: Stmt = EMPTY
        for operand, prefetch in self.plan.prefetch.items():  # as in oneDNN, B's guard covers A too
            stmt = self._only_in(prefetch.grid, seq([stmt, prefetch.send.stmt(self.memory[operand], None)]))
        return EMPTY if stmt is EMPTY else Group("prefetch", stmt)

    def _multiply_subtile(self, subtile: int) -> Stmt:
        loads = {x: self._load(x, subtile) for x in "ab" if subtile == 0 or self.plan.parts(x) > 1}
        multiply = partial(self._multiply, subtile)
        steps = [
            self.zero_points.before_mul(subtile),
            multiply("a", "b"),
            self.zero_points.after_mul(subtile, multiply),
        ]
        return seq(
            [
                Group("g2r_load", seq(load for x, load in loads.items() if x not in self.plan.slm)),
                Group("s2r_load", seq(load for x, load in loads.items() if x in self.plan.slm)),
                Group("mul", seq(steps)),
            ]
        )

    def _load(self, operand: str, subtile: int) -> Stmt:
        plan, get = self.plan, self.buffers.get
        x2r, parts = plan.x2r[operand], plan.parts(operand)
        registers = get(operand, round_up(div_up(x2r.layout.size_bytes(), parts), self.cfg.gpu.grf_size))
        if x2r.reorder:
            loaded = get("x2r_tmp", max(x2r.load.reg_buf_size, div_up(x2r.reorder.src.size_bytes(), parts)))
        else:
            loaded = get(operand, x2r.load.reg_buf_size)
        source = self._slm_buffer(operand) if operand in plan.slm else self.memory[operand]
        return seq(
            [
                x2r.load.stmt(source, loaded, subtile, self._fill_pattern(operand)),
                self._sum_bias(x2r.bias_sum, loaded),
                x2r.reorder.stmt(loaded, registers, parts) if x2r.reorder else EMPTY,
            ]
        )

    def _multiply(
        self, subtile: int, a: str, b: str, a_type: Type | None = None, b_type: Type | None = None
    ) -> Stmt:
        return self.plan.fma.stmt(self.buffers.get(a), self.buffers.get(b), self.c, subtile, a_type, b_type)

    def _store_c(self) -> Stmt:
        schedule, layout = self.schedule, self.plan.fma.c_layout
        post_ops = conv_post_ops(self.cfg, schedule, self.arguments)
        region = schedule.thread_region(schedule.views["c"], relative=False)
        reduction = None
        if schedule.slices_k_across_threads:
            reduction = reduce_in_slm(self.context, schedule.tg_grid, self.c, layout, layout.ndims, region)
            layout, region = reduction.reg_layout, reduction.tile_coord
        store, c_size = build_epilogue(
            self.context,
            post_ops,
            region,
            layout,
            self.c,
            atomic=schedule.slices_k_across_groups,
            force_reorder=self.cfg.fma is Fma.DPASW,  # which undoes dpasw's permutation of C
        )
        self.buffers.get("c", c_size)
        if reduction is None:
            return store
        return seq([reduction.stmt(), If(reduction.cond, store)])

    def _store_bias(self) -> Stmt:
        cfg, plan = self.cfg, self.plan
        if (bias_sum := plan.x2r_bias_sum or plan.slm_bias_sum) is None or cfg.bia is None:
            return EMPTY
        view = bias_view(cfg, cfg.bia.layout).sub(bias_sum.region.tile, bias_sum.region.start)
        op = SendOp.ATOMIC_FADD if plan.atomic_bias else SendOp.STORE
        send = plan_send(cfg.gpu, view, op, constraints=self.context.constraints)
        sums, summed_as = self.buffers.get("x_reduce"), send.reg_layout.retype(bias_sum.dst.type).make_dense()
        convert: Stmt = EMPTY
        stored = sums
        if not send.reg_layout.is_equal_normalized(summed_as):
            stored = self.buffers.get("x_reduce_tmp", send.reg_layout.size_bytes())
            convert = reorder_stmt(summed_as, send.reg_layout, sums, stored)
        return If(self._stores_bias(), seq([convert, send.stmt(self.arguments["bia"], stored)]))

    def _stores_bias(self) -> Expr:
        """Whether this thread stores its bias sum. Of those that compute the same sum, the first does."""
        variables = {var.name: var for var in self.schedule.views["c"].vvars}
        first: Expr = reduce(and_, [eq(variables[dim], 0) for dim in ("kd", "kh", "kw", "ic")], TRUE)
        if self.plan.slm_bias_sum is None:
            return self.schedule.expand(first, levels=(Level.KERNEL_GRID, Level.THREAD_GROUP))
        # Each thread has summed another part of the group's tile.
        fill = self.plan.slm.get("b")
        first = self.schedule.expand(first, levels=(Level.KERNEL_GRID,))
        return reduce(and_, self._conditions_to_be_in(fill.grid) if fill else [], first)


def _label_compute_loop(stmt: Stmt) -> Stmt:
    """Label the largest nest whose loops all start at constants, since buffering needs fixed trip counts."""
    if isinstance(stmt, For) and all(isinstance(loop.init, Const) for loop in find(stmt, For)):
        return Group("compute_loop", stmt)
    return stmt.map_children(_label_compute_loop)
