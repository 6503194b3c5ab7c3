"""From a thread's results in registers to memory, a tile at a time.

Each tile goes through up to four forms, with a reorder wherever two differ: as it was computed, in
floating point for the post-ops, with its padding cleared, and as the store wants it.
From `epilogue_builder_t` in jit/ir/epilogue.cpp. The sizes are its heuristics.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import prod
from typing import Final

from gpujit.arith import round_up
from gpujit.emit.post_op_steps import OperandPart, apply_step
from gpujit.emit.post_ops import PostOps
from gpujit.emit.reorder import reorder_stmt
from gpujit.emit.send import hint_2d, plan_send
from gpujit.emit.zero_padding import clear_padding, padding_masks
from gpujit.errors import OverBudget
from gpujit.hw import CACHE_LINE, Arch
from gpujit.ir.context import Context
from gpujit.ir.expr import Expr, Int, Var, base_of
from gpujit.ir.funcs import SendOp
from gpujit.ir.layout import Layout, Tile, UntileableLayout
from gpujit.ir.scopes import inject_allocs, remove_allocs
from gpujit.ir.stmt import Alloc, Stmt, seq
from gpujit.ir.types import F32, F64, Type
from gpujit.repairs import Repair
from gpujit.tensor.grid import Region

_PRELOAD_BYTES: Final = 512  # for operands that are loaded once, ahead of all tiles
_TILE_BYTES: Final = 1024
_USABLE_SHARE: Final = 0.8  # of the free registers
_BATCH: Final = 8  # steps whose loads are issued together


@dataclass(frozen=True, slots=True)
class _Form:
    """One layout that a tile passes through, and what is done to it there."""

    layout: Layout
    buf: Var  # used only if the form before it differs
    work: Callable[[Expr], Stmt]  # given the buffer that holds it
    min_size: int = 0

    @property
    def size(self) -> int:
        last = sum([(size - 1) * stride for _, size, stride in self.layout.blocks])
        return max(self.min_size, (last + 1) * self.layout.type.size // self.layout.packing)


def build_epilogue(
    context: Context,
    ops: PostOps,
    region: Region,
    layout: Layout,
    buf: Var,
    *,
    atomic: bool = False,
    force_reorder: bool = False,
) -> tuple[Stmt, int]:
    """Store the `region` of the output that `buf` holds in `layout`. Also returns the size `buf` needs."""
    return _Epilogue(context, ops, region, atomic, force_reorder).build(layout, buf)


def _with_f32_copy(type_: Type) -> int:
    """The bytes of one element, and of its conversion if it needs one."""
    return type_.size if type_ is F32 else type_.size + F32.size


class _Epilogue:
    def __init__(self, context: Context, ops: PostOps, region: Region, atomic: bool, force_reorder: bool):
        self.context = context
        self.ops = ops
        self.view = ops.output.view.sub(region.tile, region.start)
        self.parts = [OperandPart.whole(operand).sub(region.tile, region.start) for operand in ops.operands]
        self.send_op = SendOp.ATOMIC_FADD if atomic else SendOp.STORE
        self.force_reorder = force_reorder

    def build(self, layout: Layout, buf: Var) -> tuple[Stmt, int]:
        tile = self._choose_tile(layout)
        stmts = list(self._preload())
        size = layout.size_bytes()
        for start in self.view.dense_vlayout().tile_starts(tile):
            stmt, end = self._store_tile(tile, start, layout.sub(tile, start), buf)
            stmts.append(stmt)
            size = max(size, end)
        body, allocs = remove_allocs(seq(stmts))
        allocs += [alloc for part in self.parts for alloc in part.allocs]
        return inject_allocs(body, allocs, innermost=True), round_up(size, self.context.grf_size)

    def _choose_tile(self, layout: Layout) -> Tile:
        free = self.context.regs * self.context.grf_size - layout.size_bytes()
        elems = _TILE_BYTES // (F32 if self.ops.steps else self.view.type).size
        while self._tile_bytes(elems) > _USABLE_SHARE * free and elems:
            elems //= 2
        while elems:
            tile = self.view.pseudo_vlayout().max_subtile(elems, dense=False)
            try:
                layout.sub(tile)
            except UntileableLayout:
                elems //= 2
            else:
                return tile
        raise OverBudget(f"results in {layout} leave no registers for the epilogue")

    def _tile_bytes(self, elems: int) -> int:
        """An estimate of the registers that a tile of so many elements takes (`get_post_op_mem_usage`)."""
        result = elems * (_with_f32_copy(self.view.type) if self.ops.steps else self.view.type.size)
        sizes = [0]  # the result counts as the first tensor of the first batch
        for part in self.parts:
            held = prod([min(64, size) for dim, size in self.view.vdims.items() if part.varies_along(dim)])
            sizes.append(min(held, elems) * _with_f32_copy(part.view.type) if part.is_in_memory else 0)
        return result + _PRELOAD_BYTES + max(sum(sizes[i : i + _BATCH]) for i in range(0, len(sizes), _BATCH))

    def _preload(self) -> Iterator[Stmt]:
        """Load the small operands, prefetch the others, and compute the derived scalars."""
        context, room = self.context, _PRELOAD_BYTES
        small, large = [], []
        for part in self.parts:
            if part.is_in_memory:
                type_ = part.view.type
                size = part.view.elems * (_with_f32_copy(type_) if part.needs_conversion else type_.size)
                if size <= room:
                    room -= size
                    small.append(part)
                else:
                    large.append(part)
        yield from (part.load(context, self.view.vdims) for part in small)
        if context.gpu.arch >= Arch.XEHPC:
            yield from (part.prefetch(context, self.view.vdims) for part in large)
        yield from (part.convert(context) for part in small)
        for part in self.parts:
            if part.held is None and not part.is_in_memory:
                yield part.compute(context, self.parts)

    def _forms(self, tile: Tile, start: Tile, computed: Layout) -> list[_Form]:
        context, output = self.context, self.ops.output
        view = self.view.sub(tile, start)
        offset = view.tlayout.byte_offset_at({})
        is_aligned = not isinstance(offset, Int) or offset.value % CACHE_LINE == 0
        hint = hint_2d(context.gpu, view, self.send_op) if is_aligned else None
        send = plan_send(context.gpu, view, self.send_op, hint=hint, constraints=context.constraints)
        stored = _Form(
            send.reg_layout,
            context.new_buffer("c_tmp"),
            lambda buf: send.stmt(output.buf, buf),
            send.reg_buf_size,
        )
        floats = send.reg_layout.retype(F64 if computed.type is F64 else F32).make_dense()
        forms = []
        if self.ops.steps:
            forms.append(
                _Form(floats, context.new_buffer("c_tmp"), lambda buf: self._apply(tile, start, floats, buf))
            )
        if self.ops.restores_padding:
            own = context.new_buffer("c_tmp")
            if masks := padding_masks(context, output.view, view, floats):
                forms.append(_Form(floats, own, lambda buf: clear_padding(buf, floats.type, masks)))
        return [*forms, stored]

    def _store_tile(self, tile: Tile, start: Tile, computed: Layout, results: Var) -> tuple[Stmt, int]:
        """The statement that takes one tile through its forms, and how far into `results` it reaches."""
        stmts: list[Stmt] = []
        sizes = {results: 0}
        layout = computed
        buf: Expr = results
        for form in self._forms(tile, start, computed):
            is_forced = self.force_reorder and not stmts
            if Repair.ALIGN_STORED_TILES.is_on and layout.byte_index({}) % self.context.grf_size:
                is_forced = True
            if is_forced or not layout.is_equal_normalized(form.layout, compare_offset=False):
                stmts.append(reorder_stmt(layout, form.layout, buf, form.buf))
                buf = form.buf
            else:
                buf = buf[layout.byte_index({})]
            layout = form.layout
            stmts.append(form.work(buf))
            sizes[base_of(buf)] = max(sizes.get(base_of(buf), 0), form.size)
        end = computed.byte_index({}) + sizes.pop(results)
        stmt = seq(stmts)
        for temporary, size in sizes.items():
            stmt = Alloc(temporary, round_up(size, self.context.grf_size), body=stmt)
        return stmt, end

    def _apply(self, tile: Tile, start: Tile, layout: Layout, buf: Expr) -> Stmt:
        context, batches = self.context, []
        for first in range(0, len(self.ops.steps), _BATCH):
            steps = self.ops.steps[first : first + _BATCH]
            parts = [
                part.sub(tile, start)
                for step in steps
                for part in self.parts
                if self.ops.reads(step, part.operand)
            ]
            loads, conversions = [], []
            for part in parts:
                if part.held is None:
                    loads.append(part.load(context, self.view.vdims))
                    conversions.append(part.convert(context))
            updates = [apply_step(step, buf, layout, parts, context.grf_size) for step in steps]
            allocs = [alloc for part in parts for alloc in part.allocs]
            batches.append(inject_allocs(seq(loads + conversions + updates), allocs))
        return seq(batches)
