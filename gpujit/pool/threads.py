"""How the output positions of a pooling, one to a thread, are gathered into thread groups.

This is half of `config_t::compute_grid` (pool/jit/config.hpp), and all its numbers are oneDNN's heuristics.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Final

from gpujit.arith import div_up, largest_divisor, round_up, round_up_pow2
from gpujit.kernel import Triple
from gpujit.pool.config import REGS, SIMD, Pool
from gpujit.repairs import Repair

_GROUP: Final = 16  # threads, for a large window; every GPU allows that many
_WIDTHS: Final = (16, 8, 4, 2, 1)
_SMALL_PLANES: Final = (3 * 3, 3 * 5)  # treated like those that fill a group
_LARGE_BATCH: Final = 512


@dataclass(frozen=True, slots=True)
class Spread:
    """The threads of one image and one set of channels."""

    outputs: Triple  # od, oh and ow, padded to whole groups
    threads: Triple  # of a group, along those
    groups: Triple  # along the axes of the kernel grid


def spread_outputs(pool: Pool) -> Spread:
    return _in_full_groups(pool) if pool.has_small_window else _in_rectangles(pool)


def _in_full_groups(pool: Pool) -> Spread:
    """For a small window: groups as large as the GPU allows, of one row or of several whole rows."""
    od, oh, ow = (axis.output for axis in pool.axes)
    most = pool.gpu.max_tg_size(REGS, SIMD)

    def padded(size: int) -> int:
        return round_up(size, min(most, round_up_pow2(size)))

    if ow == 1 or round_up_pow2(oh) * ow <= most:
        oh = padded(oh)
        height = largest_divisor(oh, most // ow)
        return Spread((od, oh, ow), (1, height, ow), (od, oh // height, 1))

    ow = padded(ow)
    width = min(most, ow)
    rows, pieces = oh * ow // width, 1
    if pool.batch >= _LARGE_BATCH:  # there is work enough for smaller groups
        narrow = max(1, most // (2 * div_up(pool.batch, _LARGE_BATCH)))
        if width >= 2 * narrow:
            # A reproduced fault: the pieces are rounded down, so they may not cover the row.
            if Repair.NARROW_GROUPS_EVENLY.is_on:
                narrow = largest_divisor(width, narrow)
            width, pieces = narrow, width // narrow
    groups = (od, rows, pieces) if pool.is_blocked_by_batch else (od, rows * pieces, 1)
    return Spread((od, oh, ow), (1, 1, width), groups)


def _in_rectangles(pool: Pool) -> Spread:
    """For a large window, or one of a single element: groups of about 16 threads that pad little."""
    od, oh, ow = (axis.output for axis in pool.axes)
    row = round_up(ow, _GROUP)
    if 8 * ow < 7 * row:  # whole groups along a row may waste an eighth of it
        row = ow
    is_one_group = od * oh * row < _GROUP and oh * row not in _SMALL_PLANES
    depth, height, width = (od, oh, row) if is_one_group else (1, *_best_rectangle(oh, row))
    if min(height, width) > 1 and height * width % 2:
        height = height - 1 if height * width > 3 * 3 else height + 1  # for an even count of threads

    layers, rows, columns = div_up(od, depth), div_up(oh, height), div_up(row, width)
    groups = (layers, 1, rows * columns) if ow % width == 0 else (layers, rows, columns)
    return Spread((layers * depth, rows * height, columns * width), (depth, height, width), groups)


def _best_rectangle(oh: int, ow: int) -> tuple[int, int]:
    """Height and width: the widest rectangle of 16 that pads the plane least, less what it can spare."""
    width = min(_WIDTHS, key=lambda width: round_up(oh, _GROUP // width) * round_up(ow, width))
    return _evened_out(oh, _GROUP // width), _evened_out(ow, width)


def _evened_out(size: int, block: int) -> int:
    """The smallest block that covers `size` in as few pieces as `block` does."""
    return div_up(size, div_up(size, block))
