"""Clearing the results that fall in a layout's padding, which post-ops may have made non-zero.

From `zero_pad_builder_t` in jit/ir/epilogue.cpp.
"""

from __future__ import annotations

from collections.abc import Mapping

from gpujit.ir.context import Context
from gpujit.ir.expr import TRUE, Expr, Float, all_lanes_are, broadcast
from gpujit.ir.layout import Layout
from gpujit.ir.stmt import Stmt, seq, store
from gpujit.ir.types import Type
from gpujit.tensor.masks import simplify_fully, unify, vector_mask
from gpujit.tensor.view import View


def padding_masks(context: Context, whole: View, part: View, layout: Layout) -> dict[int, Expr]:
    """The lanes that are padding, by byte offset, when a dense `layout` holds `part` of `whole`."""
    tile = layout.max_subtile(min(16, 2 * context.grf_size // layout.type.size))
    lanes = layout.sub(tile).tile_starts({})
    in_masks = {var for tdim in whole.tdims if tdim.mask is not None for var in tdim.mask.variables}
    dims = [dim for dim in whole.vdims if whole.is_masked(dim) or whole.var_of(dim) in in_masks]

    def is_element(start: dict[str, int]) -> Expr:
        origin = part.sub(tile, start).vstart
        masks = unify(whole.exact_mask({d: origin[d] + lane.get(d, 0) for d in origin}) for lane in lanes)
        return vector_mask(unify(simplify_fully(mask, context.constraints) for mask in masks))

    known: dict[tuple[int, ...], Expr] = {}
    padding = {}
    for start in layout.tile_starts(tile):
        if (key := tuple([start.get(dim, 0) for dim in dims])) not in known:
            known[key] = is_element(start)
        if not all_lanes_are(known[key], TRUE):
            padding[layout.byte_index(start)] = -known[key]
    return padding


def clear_padding(buf: Expr, type_: Type, masks: Mapping[int, Expr]) -> Stmt:
    zero = Float(0.0, type_)
    return seq(
        store(buf, offset, broadcast(zero, mask.type.lanes), mask=mask) for offset, mask in masks.items()
    )
