"""Sums of a register buffer over some of its dimensions: `create_reduce_stmt` in jit/ir/reduce.cpp."""

from __future__ import annotations

from collections.abc import Sequence

from gpujit.ir.expr import Expr
from gpujit.ir.funcs import Reduce
from gpujit.ir.layout import Block, Layout, dim_index
from gpujit.ir.stmt import Call


def reduce_stmt(src: Layout, dst: Layout, src_buf: Expr, dst_buf: Expr) -> Call:
    """Add to `dst` the sum of `src` over the dimensions along which `dst` has size 1."""
    tile = {dim: size for dim, size in src.tile.items() if dst.elems(dim) != 1}
    return Call(Reduce(src, dst.sub(tile).with_offset(dst.offset)), (dst_buf, src_buf))


def reduce_to_stmt(src: Layout, dst: Layout, src_buf: Expr, dst_buf: Expr, kept: Sequence[str]) -> Call:
    """The same where `dst` has fewer dimensions: its `a`, `b`, ... are the `kept` ones of `src`."""
    renamed = dst.with_blocks(Block(kept[dim_index(dim)], size, stride) for dim, size, stride in dst.blocks)
    tile = {dim: src.elems(dim) for dim in kept}
    return Call(Reduce(src, renamed.sub(tile).with_offset(dst.offset)), (dst_buf, src_buf))
