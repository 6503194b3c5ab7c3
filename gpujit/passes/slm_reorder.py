"""inject_slm_reorder: transpose 16x8 tiles of dwords by storing them to SLM and loading them back.

Each thread uses a slice of SLM from its start, with no barrier, so the kernel must have no other use for it.

In oneDNN: `slm_reorder_injector_t` (jit/pass/slm.cpp).
"""

from __future__ import annotations

from functools import cache
from math import prod
from typing import Final

from gpujit.ir.context import Context
from gpujit.ir.expr import ZERO, Expr, Var, broadcast, vector
from gpujit.ir.funcs import Reorder, Send, SendOp
from gpujit.ir.layout import Layout
from gpujit.ir.stmt import Call, Let, Stmt, seq
from gpujit.ir.traverse import walk
from gpujit.ir.types import DWORD, HWORD
from gpujit.passes.conv_options import ConvOptions
from gpujit.passes.editing import edit, rewrite_shared, slm_alloc
from gpujit.tensor.reshape import growing_tiles, widen_together

# oneDNN's choice of tile: one scattered store of this shape, read back as one block, transposes it.
_SLOTS: Final = 16
_DWORDS: Final = 8  # in one slot
_STORE: Final = Send(SendOp.STORE, DWORD.x(_DWORDS), _SLOTS, slm=True, lsc=True)
_LOAD: Final = Send(SendOp.LOAD, HWORD.x(_STORE.access_size // HWORD.size), slm=True, lsc=True)


def inject_slm_reorder(
    root: Stmt, context: Context, options: ConvOptions, folds_lone_threads: bool = False
) -> Stmt:
    """With `folds_lone_threads`, the index along an axis of one thread is written as 0."""
    slm = slm_alloc(root)
    size = slm.size

    @cache
    def thread_index(axis: int) -> Expr:
        return (
            ZERO if folds_lone_threads and options.threads[axis] == 1 else _thread_index(root, axis, context)
        )

    def through_slm(call: Stmt) -> Stmt:
        nonlocal size
        if not isinstance(call, Call) or not isinstance(call.func, Reorder):
            return call
        if (tiling := _transposed_tiles(call.func)) is None:
            return call
        offsets, thread_bytes = tiling
        size = max(size, thread_bytes * prod(options.threads))
        thread = thread_index(1) * options.threads[0] + thread_index(0)
        start, slots = thread * thread_bytes, vector(range(0, _STORE.access_size, _STORE.type.size))
        dst, src = call.exprs
        stores = [
            Call(_STORE, (slm.buf, broadcast(start + at, _SLOTS) + slots, src[at], None)) for at in offsets
        ]
        return seq(stores + [Call(_LOAD, (slm.buf, start + at, dst[at], None)) for at in offsets])

    root = rewrite_shared(root, through_slm)
    return root if size == slm.size else edit(root, {}, {slm.buf: size})


def _transposed_tiles(reorder: Reorder) -> tuple[list[int], int] | None:
    """If the reorder only transposes tiles that stay in place: their byte offsets, and the size of all."""
    if not reorder.src.is_dense or not reorder.dst.is_dense:
        return None
    src, dst = widen_together(reorder.src, reorder.dst)
    if src.type is not dst.type or src.type.size != DWORD.size:
        return None
    src_blocks, dst_blocks = src.normalize().blocks, dst.normalize().blocks
    if not src_blocks or not dst_blocks or (src_blocks[0].size, dst_blocks[0].size) != (_SLOTS, _DWORDS):
        return None
    tile = {src_blocks[0].dim: _SLOTS, dst_blocks[0].dim: _DWORDS}
    outside = _outside(src, tile)
    if len(tile) != 2 or outside is None or outside != _outside(dst, tile):
        return None
    return [src.byte_index(start) for start in src.tile_starts(tile)], src.size_bytes()


def _outside(layout: Layout, tile: dict[str, int]) -> Layout | None:
    return next((outer for inner, outer in growing_tiles(layout) if inner == tile), None)


def _thread_index(root: Stmt, axis: int, context: Context) -> Var:
    name = f"thr_idx{axis}"
    for stmt in walk(root):
        if isinstance(stmt, Let) and stmt.var.name == name:
            return stmt.var
    # simplify_pass has removed the let of an axis with one thread, and its next run will remove this too.
    index = Var(name)
    context.assume(index >= 0, index <= 0)
    return index
