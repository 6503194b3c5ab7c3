"""The IR of a pooling kernel, before any pass: `builder_t::try_build` in pool/jit/ir_builder.cpp.

The loop variables keep oneDNN's suffixes: `kg` runs over the kernel grid, `tg` over a thread group, and `lg`
within a thread.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Final

from gpujit.arith import div_up, round_down
from gpujit.emit.epilogue import build_epilogue
from gpujit.emit.post_ops import Output, plan_post_ops
from gpujit.emit.schedule import Level, Schedule, thread_indices
from gpujit.emit.send import SendPlan, plan_send
from gpujit.ir.context import Context
from gpujit.ir.expr import ONE, Binary, Expr, Int, Load, Var, as_int, broadcast, buffer, fold_all, retype
from gpujit.ir.funcs import SendOp
from gpujit.ir.layout import Layout
from gpujit.ir.ops import Op
from gpujit.ir.scopes import inject_allocs
from gpujit.ir.stmt import Alloc, If, Memory, Stmt, nest, seq, store
from gpujit.ir.traverse import substitution
from gpujit.ir.types import BF16, F16, F32, S8, S16, S32, Type
from gpujit.pool.config import REGS, SIMD, Pool, to_3d
from gpujit.pool.tiling import Tiling
from gpujit.problem import BinaryPostOp
from gpujit.repairs import Repair
from gpujit.tensor.grid import Grid
from gpujit.tensor.view import PLACEHOLDER, View

# A dword of the lowest finite values. Max pooling of unsigned types starts from 0.
_LOWEST: Final = {F32: 0xFF7FFFFF, BF16: 0xFF7FFF7F, F16: 0xFBFFFBFF, S8: 0x80808080, S16: 0x80008000}
_FILL_BYTES: Final = SIMD * S32.size


def build_ir(pool: Pool, tiling: Tiling) -> tuple[Stmt, Context]:
    builder = _Builder(pool, tiling)
    return builder.kernel(), builder.context


class _Builder:
    def __init__(self, pool: Pool, tiling: Tiling) -> None:
        self.pool, self.tiling = pool, tiling
        self.mb, self.oc = Var("mb"), Var("oc")
        self.outputs = [Var(f"o{axis}") for axis in "dhw"]
        self.taps = [Var(f"k{axis}") for axis in "dhw"]
        self.leaves_input = [axis.padding > 0 or axis.right_padding > 0 for axis in pool.axes]
        self.src, self.dst = self._views()
        kernel_grid, tg_grid = Grid.named("tg_idx", tiling.groups), Grid.named("thr_idx", tiling.threads)
        self.schedule = Schedule([self.src], kernel_grid, tg_grid)
        self._schedule_outputs()
        self._schedule_window()
        self.thread_lets, conditions = thread_indices(kernel_grid, tg_grid, SIMD)
        self.context = Context(pool.gpu, SIMD, REGS)
        self.context.assume(*conditions, *self.schedule.conditions())
        post_ops = enumerate(pool.problem.attrs.post_ops)
        names = ["src", "dst", *[f"binary_rhs_{i}" for i, op in post_ops if isinstance(op, BinaryPostOp)]]
        self.arguments = {name: buffer(name) for name in names}

    def _views(self) -> tuple[View, View]:
        pool, padded = self.pool, self.tiling.padded
        sizes = {self.mb: pool.problem.mb if pool.masks_batch else padded[0], self.oc: pool.src.elems("b")}
        sizes |= zip(self.outputs, padded[2:], strict=True)
        window = {tap: axis.kernel for tap, axis in zip(self.taps, pool.axes, strict=True)}
        inputs = [
            (
                output * axis.stride - axis.padding + tap * 1,
                (PLACEHOLDER >= 0) & (PLACEHOLDER < axis.input) if is_masked else None,  # noqa: SIM300
            )
            for output, tap, axis, is_masked in zip(
                self.outputs, self.taps, pool.axes, self.leaves_input, strict=True
            )
        ]
        bounds = {var.name: size for var, size in zip(sizes, padded, strict=True)}
        src = View.create(sizes | window, [self.mb, self.oc, *inputs], pool.src)
        return src.with_bound_masks(bounds), View.create(sizes, sizes, pool.dst).with_bound_masks(bounds)

    def _split(
        self, var: Var, factor: int, outer: str, inner: str, stem: Var | None = None
    ) -> tuple[Var, Var]:
        name = (var if stem is None else stem).name
        return self.schedule.split(var, factor, f"{name}_{outer}", f"{name}_{inner}")

    def _across_threads(self, var: Var, axis: int) -> Var:
        """Give each thread of a group one position along `axis`. Returns the loop over the groups."""
        schedule, stem = self.schedule, self.outputs[axis]
        groups, in_group = self._split(var, self.tiling.threads[axis], "kg", "tlg", stem)
        threads, in_thread = self._split(in_group, 1, "tg", "lg", stem)
        schedule.tensorize(in_thread)
        schedule.bind(threads, schedule.tg_grid.indices[axis])
        return groups

    def _unrolled(self, var: Var, factor: int, outer: str = "kg", inner: str = "lg") -> Var:
        """Give a thread `factor` iterations at once. Returns the loop over the rest."""
        rest, in_thread = self._split(var, factor, outer, inner)
        self.schedule.tensorize(in_thread)
        return rest

    def _across_groups(self, loops: list[Var], axis: int) -> None:
        schedule = self.schedule
        schedule.bind(
            schedule.fuse(loops) if len(loops) > 1 else loops[0], schedule.kernel_grid.indices[axis]
        )

    def _schedule_outputs(self) -> None:
        tiling, (od, oh, ow) = self.tiling, self.outputs
        self.schedule.set_bound(self.mb, tiling.padded[0])
        depth = self._across_threads(od, 0)
        self._across_groups([self._unrolled(self.oc, tiling.unroll.oc), depth], 0)

        # The last axis of the grid may span less than a row, or several rows.
        rows, columns = [self._across_threads(oh, 1)], []
        row, span = tiling.padded[4], tiling.threads[2] * tiling.groups[2]
        if row > span:
            part, ow = self._split(ow, span, "split", "ktlg")
            rows.append(part)
        elif row <= div_up(span, 2):
            rows[0], part = self._split(rows[0], div_up(span, row), "ktlg", "split", oh)
            columns.append(part)
        columns.append(self._across_threads(ow, 2))
        images = self._unrolled(self.mb, tiling.unroll.mb)
        self._across_groups(columns, 2)
        self._across_groups([*rows, images] if self.pool.is_blocked_by_batch else [images, *rows], 1)

    def _schedule_window(self) -> None:
        for tap, factor in zip(self.taps, self.tiling.unroll[2:], strict=True):
            if factor == self.schedule.bound(tap):
                self.schedule.tensorize(tap)
            elif factor > 1:
                self._unrolled(tap, factor, "lg", "tnz")

    def _plan(self, view: View, op: SendOp) -> SendPlan:
        region = self.schedule.thread_region(view, relative=False)
        return plan_send(
            self.pool.gpu,
            view.sub(region.tile, region.start),
            op,
            fill=op is not SendOp.LOAD,  # what a masked load skips keeps the value it was seeded with
            try_legacy=False,
            constraints=self.context.constraints,
        )

    def _position(self, var: Var) -> Expr:
        """Where this thread's tile starts."""
        return self.schedule.expand(var, (Level.KERNEL_GRID, Level.SERIAL, Level.THREAD_GROUP))

    def kernel(self) -> Stmt:
        pool, tiling, context = self.pool, self.tiling, self.context
        acc, loaded = context.new_buffer("acc"), context.new_buffer("read")
        read, write = self._plan(self.src, SendOp.LOAD), self._plan(self.dst, SendOp.STORE)
        load = read.stmt(self.arguments["src"], loaded)
        held = self._held_layout(read, write)
        if any(self.leaves_input):
            load = seq([_seed(loaded, read.reg_layout if pool.window > 1 else held, pool.is_max), load])
        if pool.window == 1:
            acc, acc_type, size, body = loaded, pool.src.type, read.reg_buf_size, load
        else:
            acc_type = pool.acc_type if pool.is_max else F32
            size = max(tiling.unroll.mb * tiling.unroll.oc * pool.acc_type.size, write.reg_buf_size)
            body = Alloc(loaded, read.reg_buf_size, body=self._reduce(acc, loaded, read.reg_layout, load))

        has_work_left = pool.problem.attrs.post_ops or Repair.CLEAR_POOLED_PADDING.is_on
        if pool.window == 1 and held is write.reg_layout and not has_work_left:
            finish = write.stmt(self.arguments["dst"], acc)
        else:
            finish, needed = self._epilogue(acc, held.retype(acc_type))
            size = max(size, needed, 0 if held is write.reg_layout else write.reg_buf_size)
        body = self._within_output(seq([body, finish]))
        if not pool.masks_batch and tiling.padded[0] - pool.problem.mb >= tiling.unroll.mb:
            zeros = seq([_seed(acc, write.reg_layout, lowest=False), write.stmt(self.arguments["dst"], acc)])
            body = If(broadcast(self._position(self.mb) >= pool.problem.mb, SIMD), zeros, body)
        allocs = [Alloc(buf, 0, Memory.GLOBAL) for buf in self.arguments.values()]
        return inject_allocs(
            nest(self.thread_lets, self.schedule.bindings(body)), [*allocs, Alloc(acc, size)]
        )

    def _held_layout(self, read: SendPlan, write: SendPlan) -> Layout:
        """How a thread's results are taken to lie in its registers.

        A reproduced fault: that is as the store wants them, which need not be so if dst has another layout.
        """
        if not Repair.REORDER_POOLED_RESULTS.is_on:
            return write.reg_layout
        if self.pool.window == 1:
            return read.reg_layout
        sums = [("b", self.tiling.unroll.oc), ("a", self.tiling.unroll.mb)]
        return Layout.dense(self.pool.dst.type, sums, write.reg_layout.ndims).normalize()

    def _reduce(self, acc: Var, loaded: Var, layout: Layout, load: Stmt) -> Stmt:
        pool, unroll, type_ = self.pool, self.tiling.unroll, self.pool.acc_type
        size = unroll.mb * unroll.oc * type_.size
        whole, one_vector = _seed_values(type_, pool.is_max)
        seeds = [
            store(acc, at, one_vector if size - at < _FILL_BYTES else whole)
            for at in range(0, size, _FILL_BYTES)
        ]
        vector, op = type_.x(SIMD), Op.MAX if pool.is_max else Op.ADD
        steps = [load]
        for start in layout.tile_starts(layout.max_subtile(SIMD)):
            at = (start.get("a", 0) * unroll.oc + start.get("b", 0)) * type_.size
            value = retype(Load(layout.type.x(SIMD), loaded, layout.byte_index(start)), vector)
            steps.append(store(acc, at, Binary(op, Load(vector, acc, at), value)))
        stmts = [*seeds, self.schedule.loop_nest(seq(steps))]
        if not pool.is_max:
            count = broadcast(self._divisor(), SIMD)
            for at in range(0, size, vector.size):
                stmts.append(store(acc, at, retype(Load(vector, acc, at), F32.x(SIMD)) // count))
        return seq(stmts)

    def _divisor(self) -> Expr:
        """How many taps an average is over."""
        if self.pool.problem.alg == "avg_p" or not any(self.leaves_input):
            return Int(self.pool.window)
        counts = []
        for output, axis in zip(self.outputs, self.pool.axes, strict=True):
            first = self._position(output) * axis.stride - axis.padding
            inside = Binary(Op.MIN, first + axis.kernel, Int(axis.input)) - Binary(Op.MAX, first, Int(0))
            counts.append(inside if axis.kernel > 1 else ONE)
        return retype(counts[0] * counts[1] * counts[2], F32)

    def _epilogue(self, acc: Var, layout: Layout) -> tuple[Stmt, int]:
        pool = self.pool
        whole = self.dst  # a reproduced fault: its sizes are the padded ones, so it shows no padding
        if Repair.CLEAR_POOLED_PADDING.is_on:
            whole = replace(whole, vdims={**whole.vdims, "a": pool.problem.mb, "b": pool.problem.ic})
        output = Output(whole, self.arguments["dst"], pool.problem.dst_shape, pool.user_dst, to_3d)
        ops = plan_post_ops(pool.problem.attrs, output, self.arguments, dirties_padding=True)
        return build_epilogue(
            self.context, ops, self.schedule.thread_region(self.dst, relative=False), layout, acc
        )

    def _within_output(self, body: Stmt) -> Stmt:
        """Guard `body` along each axis on which some thread lies past the output."""
        guard = None
        for output, axis in zip(self.outputs[::-1], self.pool.axes[::-1], strict=True):
            position = self._position(output)
            at_last = substitution({var: Int(self.schedule.bound(var) - 1) for var in position.variables})
            if as_int(fold_all(at_last(position))) >= axis.output:
                guard = position < axis.output if guard is None else (position < axis.output) & guard
        return body if guard is None else If(broadcast(guard, SIMD), body)


def _seed_values(type_: Type, lowest: bool) -> tuple[Expr, Expr]:
    """The lowest value, or zero, in dwords: `SIMD` of them, and as many as hold `SIMD` of `type_`."""
    dword = retype(Int(_LOWEST.get(type_, 0) if lowest else 0), S32)
    return broadcast(dword, SIMD), broadcast(dword, SIMD * type_.size // S32.size)


def _seed(buf: Var, layout: Layout, lowest: bool) -> Stmt:
    """Fill `buf` with the lowest value, or zero: by whole vectors of dwords, and by elements in the tail."""
    whole, one_vector = _seed_values(layout.type, lowest)
    tail = round_down(layout.size_bytes(), _FILL_BYTES)
    offsets = [layout.byte_index(start) for start in layout.tile_starts(layout.max_subtile(SIMD))]
    return seq(
        store(buf, at, one_vector if at >= tail else whole)
        for at in offsets
        if at >= tail or at % _FILL_BYTES == 0
    )
