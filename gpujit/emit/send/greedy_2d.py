"""2D block messages for a view whose two innermost strides are fixed, though others are not.

From `access_builder_t::try_build_2d` in jit/ir/send_builder.cpp.
"""

from __future__ import annotations

from functools import partial

from gpujit.arith import div_up
from gpujit.emit.send.block_2d import (
    MIN_SURFACE_WIDTH,
    Hint2d,
    block_counts,
    is_legal_surface,
    x_alignment,
)
from gpujit.emit.send.listed import ListedPlan, Message, Operands
from gpujit.emit.send.messages import message_2d
from gpujit.emit.send.plan import Access
from gpujit.emit.send.surface import tensor_dim_of
from gpujit.ir.expr import ZERO, Expr, Int, eq
from gpujit.ir.funcs import Block2d, SendOp
from gpujit.ir.layout import Layout, dim_index
from gpujit.ir.ranges import Constraints
from gpujit.ir.types import Type
from gpujit.simplify import can_prove, max_const_factor, simplify
from gpujit.tensor.masks import element_masks, lane_mask
from gpujit.tensor.view import View


def plan_2d(access: Access, hint: Hint2d, constraints: Constraints) -> ListedPlan | None:
    view, grf_size = access.view, access.gpu.grf_size
    layout, tlayout = view.pseudo_vlayout(), view.tlayout
    row, rows = layout.blocks[:2]
    (x_dim, x_stride), (y_dim, y_stride) = tensor_dim_of(view, row.dim), tensor_dim_of(view, rows.dim)
    # Only backward by data comes here, and its fixed strides are 1, or negative and so no pitch.
    if x_stride != 1 or y_stride != 1:
        return None
    use_xy = all(tlayout.inner_block(dim, skip_outer=False) == tlayout.elems(dim) for dim in (x_dim, y_dim))
    extents = (tlayout.elems(x_dim), tlayout.elems(y_dim)) if use_xy else (row.size, rows.size)
    counts = block_counts(access.gpu, access.op, hint.transpose, hint.width * view.type.size)
    count = next(count for count in counts if row.size % (count * hint.width) == 0)
    if (block := _fit_block(access, hint, count, *extents, rows.stride, use_xy)) is None:
        return None
    send = message_2d(access, Type(f"u{view.type.bits}"), block)
    tile = {row.dim: count * hint.width, rows.dim: hint.height}
    reg_layout = _payload_layout(layout, hint, tile)
    size = reg_layout.size_bytes(grf_size)

    messages = []
    for i, start in enumerate(layout.tile_starts(tile)):
        reg, end = i * send.access_size, (i + 1) * send.access_size % reg_layout.size_bytes()
        if access.op is not SendOp.PREFETCH and (end % grf_size or reg + send.payload_size(grf_size) > size):
            return None
        mask = _uniform_mask(view.sub(tile, start), constraints, (x_dim, y_dim) if use_xy else ())
        moved = {dim: value + start[dim] if start.get(dim) else value for dim, value in view.vstart.items()}
        position = view.tensor_coord(moved, ignore_start=True)
        x, y = (position[x_dim], position[y_dim]) if use_xy else (ZERO, ZERO)
        if use_xy:
            position |= {x_dim: ZERO, y_dim: ZERO}
        where = simplify(tlayout.byte_offset_at(position), constraints)
        if mask is None or max_const_factor(where, constraints) % access.gpu.block_2d_base_alignment:
            return None
        if not can_prove(eq(x % x_alignment(view.type.size), 0), constraints):
            break  # a reproduced fault: the messages so far are kept, and the rest are lost
        messages.append(Message(send, reg, partial(Operands, send, where, mask, x, y)))
    return ListedPlan(access, messages, reg_layout, size)


def _fit_block(
    access: Access, hint: Hint2d, count: int, width: int, height: int, pitch: int, use_xy: bool
) -> Block2d | None:
    type_size = access.view.type.size
    folded = 1
    if width * type_size < MIN_SURFACE_WIDTH:
        # Several narrow rows can pass for one, at the cost of permuting them.
        folded, remainder = divmod(MIN_SURFACE_WIDTH, width * type_size)
        most = block_counts(access.gpu, access.op, hint.transpose, hint.width * type_size)[0]
        if not hint.vnni or remainder or hint.height % folded or folded > most:
            return None
        count = folded
    width, height, pitch = width * folded, height // folded, pitch * folded
    if not is_legal_surface(access.gpu, type_size, width, height, pitch):
        return None
    if use_xy and pitch * type_size % access.gpu.block_2d_base_alignment:
        return None
    extents = Int(width), Int(height), Int(pitch)
    return Block2d(count, hint.height // folded, hint.width, hint.vnni, hint.transpose, extents)


def _payload_layout(layout: Layout, hint: Hint2d, tile: dict[str, int]) -> Layout:
    """The layout in registers: one message, then the rest of its two dimensions, then the others."""
    x, y = tile
    packed = 4 // layout.type.size if hint.vnni else 1
    across, down = (x, hint.width), (y, hint.height // packed)
    blocks = [
        (y, packed),
        *((down, across) if hint.transpose else (across, down)),
        (x, tile[x] // hint.width),
    ]
    covered = dict(tile)
    for dim, size, _ in layout.blocks:
        if dim in tile:
            blocks.append((dim, div_up(size, covered[dim])))
            covered[dim] = div_up(covered[dim], size)
    blocks += [(dim, size) for dim, size, _ in layout.blocks if dim not in tile]
    return Layout.dense(layout.type, blocks, layout.ndims).normalize()


def _uniform_mask(tile: View, constraints: Constraints, checked: tuple[str, ...]) -> Expr | None:
    """One mask for the whole tile, if need be without the tensor dimensions that the message checks."""
    mask = lane_mask(element_masks(tile, constraints), 1)
    if mask is None and checked:
        others = ~sum(1 << dim_index(dim) for dim in checked)
        return lane_mask(element_masks(tile, constraints, others), 1)
    return mask
