"""From a plan to the kernel's IR, before any pass.

In oneDNN: `builder_t`, `x2r_mul_builder_t`, `prefetch_builder_t` (conv/jit/v2/builder.cpp).
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import mul
from typing import Final

from gpujit.conv.problem import LAYOUT_DIMS
from gpujit.conv.v2.emitter import Emitter
from gpujit.conv.v2.epilogue import Combine, Epilogue
from gpujit.conv.v2.odometer import odometer
from gpujit.conv.v2.offsets import Loop, Storage
from gpujit.conv.v2.plan import Fetch, Plan
from gpujit.conv.v2.registers import lettered
from gpujit.conv.v2.stream_k import stream_k_loop
from gpujit.emit.reduce import reduce_to_stmt
from gpujit.ir.context import Context
from gpujit.ir.expr import ONE, ZERO, Expr, Var, buffer, cast
from gpujit.ir.funcs import Eltwise
from gpujit.ir.scopes import inject_allocs, inject_dangling_lets
from gpujit.ir.stmt import EMPTY, Alloc, For, If, Let, Memory, Stmt, nest, seq, zero_out
from gpujit.ir.types import S32, U16, U32

_SCALES: Final = ("src_scales", "wei_scales", "dst_scales")


def build_ir(plan: Plan, steps: list[Combine | Eltwise], context: Context) -> Stmt:
    return _Builder(plan, steps, context).build()


def _argument_names(plan: Plan, steps: list[Combine | Eltwise]) -> list[str]:
    """In the kernel's order: the problem's tensors, the scales, then the operands of post-ops."""
    read = [step.argument for step in steps if isinstance(step, Combine)]
    names = ["src", "wei", "dst"]
    if plan.desc.bias:
        names.append("bias")
    names += [name for name in _SCALES if name in read]
    return names + [name for name in read if name not in names]


class _Builder:
    def __init__(self, plan: Plan, steps: list[Combine | Eltwise], context: Context) -> None:
        self.plan, self.desc = plan, plan.desc
        self.storage = Storage(context)
        self.arguments = {name: buffer(name) for name in _argument_names(plan, steps)}
        self.epilogue = Epilogue(plan, steps, self.storage, self.arguments)
        self.group_axes = [Var(f"tg_idx{axis}") for axis in range(3)]
        buffers = self.storage.buffers
        sizes = {step.operand: step.layout.size_bytes() for step in plan.steps if isinstance(step, Fetch)}
        self.registers = {name: buffers.get(name, size) for name, size in sizes.items()}
        self.sums = buffers.get("c", plan.sums.size_bytes())
        self.bias_sums = buffers.get("bias_reduced", plan.bias_sums.size_bytes()) if plan.bias_sums else None

    def build(self) -> Stmt:
        indices = self.plan.indices
        if self.desc.stream_k:
            work = stream_k_loop(self.storage, self.group_axes[0], self.group_axes[1], self._part_of_tile)
        else:
            loops = [Loop(var, ZERO, indices.loop_bounds[dim]) for dim, var in indices.loop.items()]
            work = self._tile(self.group_axes, EMPTY, loops, reduce(mul, [loop.bound for loop in loops], ONE))
        body = seq([*self._thread_lets(), work])
        allocs = [
            Alloc(buf, size, Memory.SLM if buf.name == "slm" else Memory.GRF)
            for buf, size in sorted(self.storage.buffers.sizes.items(), key=lambda item: item[0].name)
        ]
        body = inject_dangling_lets(inject_allocs(body, allocs, innermost=True))
        body = nest(self.storage.invariants.values(), body)
        return inject_allocs(body, [Alloc(buf, 0, Memory.GLOBAL) for buf in self.arguments.values()])

    def _thread_lets(self) -> Iterator[Let]:
        for axis, var in enumerate(self.plan.indices.thread_axes):
            local = Var(f"local_id{axis}", U16)
            yield Let(var, cast(local if axis else local // self.desc.simd, S32))
        yield from (Let(var, value) for var, value in self.plan.thread_lets.items())

    def _group_lets(self, axes: Sequence[Expr]) -> Iterator[Let]:
        """Each axis of the grid is a number whose digits are the indices of its dimensions."""
        digits = {}
        for dims, rest in zip(self.desc.group_grid, axes, strict=False):
            for dim in dims:
                size = Var(f"{dim}_grid_size", U32)
                digits[dim] = rest if dim == dims[-1] else rest % size
                rest //= size
        return (Let(var, digits[dim]) for dim, var in self.plan.indices.group.items())

    def _part_of_tile(self, tile: Expr, begin: Expr, end: Expr) -> Stmt:
        """Iterations `begin` to `end` of one output tile."""
        indices, lets, loops, rest = self.plan.indices, [], [], begin
        for dim, bound in indices.loop_bounds.items():
            lets.append(Let(Var(f"{dim}_init"), rest % bound))
            rest //= bound
            if dim in indices.loop:
                loops.append(Loop(indices.loop[dim], lets[-1].var, bound))
        return self._tile([tile], seq(lets), loops, end - begin)

    def _tile(self, axes: Sequence[Expr], lets: Stmt, loops: list[Loop], iterations: Expr) -> Stmt:
        main_loop = self._main_loop(loops, iterations)
        return seq([*self._group_lets(axes), lets, main_loop, self.epilogue.build(self.sums, self.bias_sums)])

    def _main_loop(self, loops: list[Loop], iterations: Expr) -> Stmt:
        storage, prop = self.storage, self.desc.prop
        ahead = Emitter(storage, loops)
        prefetch = seq(
            ahead.messages(send, self.arguments[getattr(prop, operand)], None)
            for operand, send in self.plan.prefetches.items()
        )
        work = self._iteration(loops)
        sums = [buf for buf in (self.sums, self.bias_sums) if buf is not None]
        stmts: list[Stmt] = [zero_out(buf, storage.buffers.sizes[buf]) for buf in sums]
        stmts += work.offsets.setup(), ahead.offsets.setup()
        before: Stmt = EMPTY
        after: Stmt = EMPTY
        if distance := self.desc.prefetch_distance:
            lead = odometer(storage, ahead.offsets, iterations)
            before, after = If(lead.is_running, prefetch), lead.tick
            stmts += lead.start, prefetch, after
            for _ in range(distance - 1):
                stmts += before, after
        if self.desc.stream_k:
            position = odometer(storage, work.offsets, iterations)
            body = seq([before, *work.stmts, position.tick, after])
            return seq([*stmts, position.start, For(Var("sk_local_iter"), ZERO, iterations, body)])
        body = seq([before, *work.stmts, after])
        for i, loop in enumerate(loops):
            body = For(loop.var, ZERO, loop.bound, seq([body, work.offsets.advance(i)]))
        return seq([*stmts, body])

    def _iteration(self, loops: list[Loop]) -> Emitter:
        out, prop = Emitter(self.storage, loops), self.desc.prop
        for step in self.plan.steps:
            if not isinstance(step, Fetch):
                out.emit(self.plan.multiply.stmt(step, (self.registers["a"], self.registers["b"], self.sums)))
                continue
            name, buf = getattr(prop, step.operand), self.registers[step.operand]
            dims, memory = prop.tile_dims(name), self.arguments[name]
            if step.reordered:
                out.reorder(step.load.layout, step.reordered, dims, out.load(step.load, memory), buf)
            else:
                out.emit(out.messages(step.load, memory, buf))
            if step.bias and self.bias_sums is not None:
                src, dst = lettered(step.layout, dims), lettered(step.bias, LAYOUT_DIMS["bia"])
                out.emit(reduce_to_stmt(src, dst, buf, self.bias_sums, kept="bc"))
        return out
