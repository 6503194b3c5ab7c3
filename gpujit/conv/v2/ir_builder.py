"""From a plan to the kernel's IR, before any pass."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import mul

from gpujit.conv.problem import LAYOUT_DIMS
from gpujit.conv.v2.emitter import Emitter
from gpujit.conv.v2.epilogue import Combine, Epilogue
from gpujit.conv.v2.offsets import Loop, Offsets, Storage
from gpujit.conv.v2.plan import Fetch, Plan
from gpujit.conv.v2.registers import lettered
from gpujit.conv.v2.stream_k import stream_k_loop
from gpujit.emit.reduce import reduce_to_stmt
from gpujit.ir.context import Context
from gpujit.ir.expr import ONE, ZERO, Expr, Load, Var, buffer, cast
from gpujit.ir.funcs import Eltwise
from gpujit.ir.scopes import inject_allocs, inject_dangling_lets
from gpujit.ir.stmt import EMPTY, Alloc, For, If, Let, Memory, Stmt, nest, seq, store, zero_out
from gpujit.ir.types import S32, U16, U32


def build_ir(plan: Plan, steps: list[Combine | Eltwise], context: Context) -> Stmt:
    return _Builder(plan, steps, context).build()


def _argument_names(plan: Plan, steps: list[Combine | Eltwise]) -> list[str]:
    read = [step.argument for step in steps if isinstance(step, Combine)]
    scales = [name for name in read if name.endswith("_scales")]
    return [
        "src",
        "wei",
        "dst",
        *["bias"] * bool(plan.desc.bias),
        *scales,
        *[n for n in read if n.startswith("binary")],
    ]


class _Counter:
    """Steps through a loop nest one iteration at a time, for code that does not run inside its loops."""

    def __init__(self, storage: Storage, offsets: Offsets, iterations: Expr) -> None:
        self.offsets, self.iterations = offsets, iterations
        self.left, *self.indices = (
            Load(S32, storage.temporary("i", 4)) for _ in range(len(offsets.loops) + 1)
        )

    def setup(self) -> Stmt:
        firsts = [
            store(index.buf, 0, loop.first)
            for index, loop in zip(self.indices, self.offsets.loops, strict=True)
        ]
        return seq([store(self.left.buf, 0, self.iterations - 1), *firsts])

    def unless_done(self, body: Stmt) -> Stmt:
        return If(self.left >= 0, body)

    def step(self) -> Stmt:
        carry: Stmt = EMPTY
        for i, index in reversed(list(enumerate(self.indices))):
            wrap = store(self.indices[i - 1].buf, 0, 0) if i else EMPTY
            outer = EMPTY if carry is EMPTY else If(index >= self.offsets.loops[i].bound, carry)
            carry = seq([wrap, store(index.buf, 0, index + 1), self.offsets.advance(i), outer])
        return seq([store(self.left.buf, 0, self.left + -1), carry])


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
            counter = _Counter(storage, ahead.offsets, iterations)
            before, after = counter.unless_done(prefetch), counter.step()
            stmts += counter.setup(), prefetch, after, *[before, after] * (distance - 1)
        if self.desc.stream_k:
            counter = _Counter(storage, work.offsets, iterations)
            body = seq([before, *work.stmts, counter.step(), after])
            return seq([*stmts, counter.setup(), For(Var("sk_local_iter"), ZERO, iterations, body)])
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
