"""Fits 2D block messages to the two innermost blocks of a view with fixed strides.

From `send_2d_helper_t` in jit/ir/send_plan.cpp.
"""

from __future__ import annotations

from dataclasses import dataclass
from math import gcd

from gpujit.arith import round_up, round_up_pow2
from gpujit.emit.send.alignment import address_alignment, position_alignment, start_alignments
from gpujit.emit.send.block_2d import (
    MIN_SURFACE_WIDTH,
    Hint2d,
    block_counts,
    is_legal_surface,
    x_alignment,
)
from gpujit.emit.send.bounds import Bound
from gpujit.emit.send.plan import Access
from gpujit.ir.expr import ZERO, Expr, Int
from gpujit.ir.funcs import Block2d
from gpujit.ir.layout import DIMS, Block, Layout
from gpujit.tensor.view import View


@dataclass(frozen=True, slots=True)
class Surface:
    """With `use_xy` the surface is two whole dimensions of the tensor; without, just one tile of it."""

    block: Block2d
    use_xy: bool
    x_dim: str  # of the tensor
    y_dim: str
    y_stride: int  # tensor rows to a surface row
    across: int  # messages in a tile
    down: int
    reg_layout: Layout  # of a tile

    def origin(self, view: View) -> tuple[Expr, Expr, Expr]:
        """The view's start: byte offset of the surface, x and y."""
        start = view.tensor_coord(view.vstart, ignore_start=True)
        if not self.use_xy:
            return view.tlayout.byte_offset_at(start), ZERO, ZERO
        x, y = start[self.x_dim], start[self.y_dim]
        address = view.tlayout.byte_offset_at({**start, self.x_dim: ZERO, self.y_dim: ZERO})
        if self.y_stride != 1:
            address += view.tlayout.byte_offset_at({self.y_dim: y % self.y_stride})
            y //= self.y_stride
        return address, x, y

    def corners(self) -> list[tuple[int, int]]:
        """The x and y of each message within a tile."""
        width, height = self.block.width * self.block.count, self.block.height
        return [(i * width, j * height) for j in range(self.down) for i in range(self.across)]


def tensor_dim_of(view: View, dim: str) -> tuple[str, int]:
    """The first dimension of the tensor that the view's `dim` moves along, and by how much."""
    return next(
        (DIMS[i], tdim.vstrides[tdim.vdims.index(dim)])
        for i, tdim in enumerate(view.tdims)
        if dim in tdim.vdims
    )


def fit_surface(access: Access, hint: Hint2d, bounds: list[Bound]) -> Surface | None:
    view, type_size = access.view, access.view.type.size
    blocks = view.pseudo_vlayout().blocks
    if hint.width == 1 or hint.height == 1:
        return None
    row, rows = blocks[:2]
    (x_dim, x_stride), (y_dim, y_stride) = tensor_dim_of(view, row.dim), tensor_dim_of(view, rows.dim)
    tensor_dims, view_dims = [b.dim for b in view.tlayout.blocks], [b.dim for b in blocks]
    blocked = tensor_dims.count(x_dim) > 1, tensor_dims.count(y_dim) > 1
    use_xy = not any(blocked) and view_dims.count(row.dim) == view_dims.count(rows.dim) == 1
    if x_stride != 1 or not (use_xy or all(blocked)):
        return None

    width, height = (
        (view.tlayout.elems(x_dim), view.tlayout.elems(y_dim)) if use_xy else (row.size, rows.size)
    )
    if y_stride != 1:
        y_vdims = view.tdims[DIMS.index(y_dim)].vdims
        if len(y_vdims) < 2 or sum(map(view_dims.count, y_vdims)) > 1 or height % y_stride:
            return None
        height //= y_stride
    counts = block_counts(access.gpu, access.op, hint.transpose, hint.width * type_size)
    across, down = row.size // hint.width, rows.size // hint.height
    if folded := hint.vnni_permute_factor:
        if use_xy or MIN_SURFACE_WIDTH % (width * type_size) or height % folded or folded > counts[0]:
            return None
        count = folded
    else:
        folded, count = 1, next(count for count in counts if across % count == 0)
        across //= count
    width, height, pitch = width * folded, height // folded, rows.stride * folded
    if not is_legal_surface(access.gpu, type_size, width, height, pitch):
        return None
    if _base_alignment(view, blocks, y_stride) % access.gpu.block_2d_base_alignment:
        return None
    if use_xy and not _is_x_aligned(view, x_dim, hint.width):
        return None
    for bound in bounds:
        if bound.dim in (x_dim, y_dim):
            is_uniform = bound.unit % (width if bound.dim == x_dim else height) == 0
            if not (bound.is_whole_extent if use_xy else is_uniform):
                return None

    extents = Int(width), Int(height), Int(pitch)
    block = Block2d(count, hint.height // folded, hint.width, hint.vnni, hint.transpose, extents)
    layout = _message_layout(access, block, row.dim, rows.dim, count_dim=row.dim if folded == 1 else rows.dim)
    for dim, size in ((row.dim, across), (rows.dim, down)):
        last = layout.blocks[-1]
        layout = layout.with_block(
            dim, size, round_up(last.stride * last.size, access.gpu.grf_size // type_size)
        )
    return Surface(block, use_xy, x_dim, y_dim, y_stride, across, down, layout)


def _base_alignment(view: View, blocks: tuple[Block, ...], y_stride: int) -> int:
    """A number of bytes that divides the address of every surface of the view."""
    row, rows, *outer = blocks
    offset = view.tlayout.offset
    if not isinstance(offset, Int):
        return 1
    starts = {**start_alignments(view), row.dim: 0, rows.dim: 0}
    addresses = [offset.value * view.type.size, address_alignment(view, starts)]
    addresses += [block.stride * view.type.size for block in outer]
    if y_stride != 1:
        addresses.append(address_alignment(view, {**starts, rows.dim: 1}))
    return gcd(*addresses)


def _is_x_aligned(view: View, x_dim: str, block_width: int) -> bool:
    start = position_alignment(view, view.tdims[DIMS.index(x_dim)], start_alignments(view))
    needed = x_alignment(view.type.size)
    return start % needed == 0 and block_width % needed == 0


def _message_layout(access: Access, block: Block2d, x: str, y: str, count_dim: str) -> Layout:
    """The payload of one message. Each row is padded to a power of two, and each block to a register."""
    type_ = access.view.type
    if block.transpose:
        packed, row, rows = 1, (y, block.height), (x, block.width)
    else:
        packed = 4 // type_.size if block.vnni else 1
        row, rows = (x, block.width), (y, block.height // packed)
    row_stride = packed * round_up_pow2(row[1])
    block_stride = round_up(row_stride * rows[1], access.gpu.grf_size // type_.size)
    blocks = Block(y, packed, 1), Block(*row, packed), Block(*rows, row_stride)
    layout = Layout(
        type_, (*blocks, Block(count_dim, block.count, block_stride)), ndims=len(access.view.vvars)
    )
    return layout.normalize()
