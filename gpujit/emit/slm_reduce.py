"""Sums the partial results of a thread group through SLM, leaving each thread a part of the total.

From `slm_reduce_builder_t::build` in jit/ir/slm_reduce_builder.cpp.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from operator import and_

from gpujit.emit.reduce import reduce_to_stmt
from gpujit.emit.send import plan_send
from gpujit.errors import BadConfig
from gpujit.ir.context import Context
from gpujit.ir.expr import ZERO, Expr, Operand, binary
from gpujit.ir.funcs import Builtin, SendOp
from gpujit.ir.layout import DIMS, Layout
from gpujit.ir.ops import Op
from gpujit.ir.scopes import inject_allocs
from gpujit.ir.stmt import Alloc, Call, If, Memory, Stmt, seq, zero_out
from gpujit.tensor.grid import Grid, Region, split
from gpujit.tensor.view import View


@dataclass(frozen=True, slots=True)
class SlmReduction:
    reg_layout: Layout  # of the part that a thread is left with
    tile_coord: Region  # where that part lies
    store: Stmt
    load: Stmt
    allocs: tuple[Alloc, ...]
    cond: Expr  # whether this thread gets a part

    def stmt(self) -> Stmt:
        body = seq([Call(Builtin.BARRIER), self.store, Call(Builtin.BARRIER), self.load])
        return inject_allocs(body, self.allocs)


def reduce_in_slm(
    ctx: Context, grid: Grid, reg_buf: Expr, reg_layout: Layout, ndims: int, region: Region, axis: int = 2
) -> SlmReduction:
    """Sum `reg_buf` in place over one `axis` of the thread group's `grid`. `region` is what it holds."""
    scratch, slm_buf = ctx.new_buffer(), ctx.new_buffer("reduce_slm")
    dims, thread_dims = DIMS[:ndims], DIMS[ndims : ndims + axis + 1]
    slm_layout = Layout(reg_layout.type, reg_layout.blocks, reg_layout.offset, ndims + axis + 1).normalize()
    for dim, size in reversed(list(zip(thread_dims, grid.sizes, strict=False))):
        slm_layout = slm_layout.with_block(dim, size)
    thread: dict[str, Operand] = dict(zip(thread_dims, grid.indices, strict=False))

    write = plan_send(ctx.gpu, View.of(slm_layout.sub(reg_layout.tile, thread)), SendOp.STORE, slm=True)
    shared = split(reg_layout, grid.sub_grid(axis))
    if shared is None or not write.reg_layout.is_equal_normalized(reg_layout):
        raise BadConfig(f"layout {reg_layout} cannot be reduced through SLM")
    part, sharers = shared
    part_layout = reg_layout.sub(part.tile)
    start = {dim: part.start.get(dim, ZERO) for dim in dims}

    conditions = [binary(Op.LT, start[dim], slm_layout.elems(dim)) for dim in dims]
    if sharers.elems != grid.sizes[axis]:
        conditions.insert(0, grid.indices[axis] < sharers.elems)
    cond = reduce(and_, conditions)

    summed = thread_dims[axis]
    source = slm_layout.sub({**part.tile, summed: grid.sizes[axis]}, {**start, **thread, summed: 0})
    read = plan_send(ctx.gpu, View.of(source), SendOp.LOAD, slm=True)
    load = [
        zero_out(reg_buf, part_layout.size_bytes()),
        read.stmt(slm_buf, scratch),
        reduce_to_stmt(read.reg_layout, part_layout, scratch, reg_buf, dims),
    ]
    return SlmReduction(
        part_layout,
        region.sub(part.tile, part.start),
        write.stmt(slm_buf, reg_buf),
        If(cond, seq(load)),
        (Alloc(slm_buf, slm_layout.size_bytes(), Memory.SLM), Alloc(scratch, read.reg_buf_size)),
        cond,
    )
