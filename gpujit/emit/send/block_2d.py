"""What 2D block messages allow, and the block to try for a view.

From jit/ir/block_2d_utils.hpp, and `get_send_2d_hint` in jit/ir/send_builder.cpp.
"""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Final, NamedTuple

from gpujit.hw import Gpu
from gpujit.ir.funcs import SendOp
from gpujit.ir.layout import UNKNOWN
from gpujit.ir.types import Type
from gpujit.tensor.view import View

# Hardware limits, in bytes.
MIN_SURFACE_WIDTH: Final = 64
MAX_SURFACE: Final = 1 << 24
_MAX_MESSAGE_WIDTH: Final = 64


@dataclass(frozen=True, slots=True)
class Hint2d:
    width: int
    height: int
    vnni: bool = False
    transpose: bool = False
    # Read so many narrow rows as one. That permutes K, so A and B must agree on it.
    vnni_permute_factor: int = 0


class DpasOperand(NamedTuple):
    is_src1: bool
    simd: int
    k_dims: Container[str]  # the view's dimensions that are summed over


def x_alignment(type_size: int) -> int:
    """The elements that x must be a multiple of, so that a row starts on a dword."""
    return max(4, type_size) // type_size


def is_legal_surface(gpu: Gpu, type_size: int, width: int, height: int, pitch: int) -> bool:
    width_bytes, pitch_bytes = width * type_size, pitch * type_size
    return (
        MIN_SURFACE_WIDTH <= width_bytes <= MAX_SURFACE
        and width % x_alignment(type_size) == 0
        and height <= MAX_SURFACE
        and MIN_SURFACE_WIDTH <= pitch_bytes < MAX_SURFACE
        and pitch_bytes % gpu.block_2d_pitch_alignment == 0
    )


def block_counts(gpu: Gpu, op: SendOp, transpose: bool, row_bytes: int) -> list[int]:
    """How many blocks one message can hold side by side, the most first."""
    if op is SendOp.STORE or transpose:
        return [1]
    wide = gpu.widest_2d_prefetch if op is SendOp.PREFETCH else None  # no width between the two is legal
    return [n for n in (4, 2, 1) if n * row_bytes <= _MAX_MESSAGE_WIDTH or n * row_bytes == wide]


def has_fixed_strides(view: View) -> bool:
    return not any(stride is UNKNOWN for tdim in view.tdims for stride in tdim.vstrides)


def hint_2d(gpu: Gpu, view: View, op: SendOp, dpas: DpasOperand | None = None) -> Hint2d | None:
    """The block that suits `view`. For a `dpas` operand, the one that lands in the layout it needs."""
    if not gpu.has_block_2d or op not in (SendOp.LOAD, SendOp.STORE, SendOp.PREFETCH):
        return None
    blocks = view.pseudo_vlayout().blocks
    if len(blocks) < 2:
        return None
    row, rows = blocks[:2]
    if row.dim == rows.dim or row.stride != 1 or rows.stride is UNKNOWN:
        return None
    if dpas is None or op is not SendOp.LOAD:
        return fit_block(op, view.type, row.size, rows.size) if row.size < 128 else None

    k_is_inner = row.dim in dpas.k_dims
    k_block, other_block = 32 // view.type.size, dpas.simd if dpas.is_src1 else None
    width, height = (k_block, other_block) if k_is_inner else (other_block, k_block)
    if row.size % (width or 1) or rows.size % (height or 1):
        return None
    # Only dwords can be transposed. For smaller types VNNI goes part of the way, and a reorder ends it.
    needs_transpose = dpas.is_src1 == k_is_inner
    transpose = needs_transpose and view.type.size == 4
    vnni = not transpose and (needs_transpose or dpas.is_src1)
    hint = fit_block(op, view.type, row.size, rows.size, vnni, transpose, width, height)
    is_half_wide = view.type.size == 2 and row.size == rows.stride == 16 and rows.size in (8, 16, 32)
    if hint and vnni and is_half_wide and has_fixed_strides(view):
        return replace(hint, vnni_permute_factor=2)
    return hint


def fit_block(
    op: SendOp,
    type_: Type,
    row_size: int,
    rows: int,
    vnni: bool = False,
    transpose: bool = False,
    width: int | None = None,
    height: int | None = None,
) -> Hint2d | None:
    """The largest legal block that divides the tile, given any `width` or `height` that is required.

    The ranges are hardware limits.
    """
    if type_.bits not in (8, 16, 32) or (vnni and type_.size == 4):
        return None
    per_dword = 4 // type_.size
    widest = 16 if vnni else _MAX_MESSAGE_WIDTH // type_.size
    widths = range(per_dword, (8 if transpose else widest) + 1)
    heights = range(per_dword if vnni else 1, (8 if op is SendOp.STORE else 32) + 1)
    width = _pick(row_size, widths, width, may_grow=transpose)
    height = _pick(rows, heights, height, may_grow=vnni)
    return Hint2d(width, height, vnni, transpose) if width and height else None


def _pick(size: int, legal: range, required: int | None, may_grow: bool) -> int | None:
    if required is not None and required not in legal:
        return None
    if required is not None and not may_grow:
        return required
    return next((block for block in reversed(legal) if size % block == 0), None)
