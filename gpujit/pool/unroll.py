"""How many images, channels and taps of the window one pooling thread holds in registers.

This is half of `config_t::compute_grid` (pool/jit/config.hpp). Channels are counted in vectors of `SIMD`.
The numbers are oneDNN's heuristics, unless a comment says otherwise.
"""

from __future__ import annotations

from math import prod
from typing import Final, NamedTuple

from gpujit.arith import div_up, divide_toward_zero, is_pow2, largest_divisor, round_down, round_up
from gpujit.kernel import Triple
from gpujit.pool.config import REGS, SIMD, Pool

# So many threads for each EU count as a busy GPU.
_BUSY_WITH_SMALL_WINDOW: Final = 4
_BUSY_WITH_LARGE_WINDOW: Final = 7
_BEST_LOAD_BYTES: Final = 256
_ASSUMED_GRF_SIZE: Final = 32  # for large windows, even where registers hold 64 bytes
_LARGEST_FACTOR: Final = 255


class Unroll(NamedTuple):
    """What a thread holds in registers at once. It always has one output position."""

    mb: int
    oc: int
    kd: int
    kh: int
    kw: int


def shrunk(size: int) -> int:
    """`size` over its smallest prime factor, or 1 if that is past oneDNN's list of primes (`cut_dim`)."""
    return next((size // factor for factor in range(2, _LARGEST_FACTOR + 1) if size % factor == 0), 1)


def _shrunk_to(size: int, limit: int) -> int:
    while size > max(limit, 1):
        size = shrunk(size)
    return size


def unroll_small_window(pool: Pool, positions: int) -> tuple[Unroll, int]:
    """Images and channels take the registers first, and the window gets what is left.

    `positions` counts the padded outputs of one image. Also returns the batch that the grid must cover.
    """
    src_size = pool.src.type.size
    held_size = src_size + pool.acc_type.size
    room = pool.gpu.grf_size * REGS * 3 // 4 // (SIMD * held_size)  # in vectors, each with its sums
    images, vectors = _most_that_fit(pool, room)
    images = largest_divisor(_even_part(pool.batch if pool.masks_batch else pool.problem.mb, 1), images)
    batch = pool.batch if pool.src.elems("a") % images else pool.src.elems("a")
    images, vectors = _few_enough_to_fill_gpu(pool, images, vectors, batch * pool.vectors * positions)

    kd, kh, kw = (axis.kernel for axis in pool.axes)
    taps = room // (images * vectors) * held_size // src_size
    kh = largest_divisor(kh, taps // kw)
    return Unroll(images, vectors * SIMD, largest_divisor(kd, taps // (kw * kh)), kh, kw), batch


def _most_that_fit(pool: Pool, room: int) -> tuple[int, int]:
    """Images and vectors, with `room` for so many vectors in all."""
    block = pool.src.blocks[0].size // SIMD
    if pool.is_blocked_by_batch:
        return _shrunk_to(pool.src.blocks[1].size, room // block), _shrunk_to(block, room)
    wanted = max(2, 4 // pool.src.type.size)
    if block == pool.vectors:
        vectors = largest_divisor(_even_part(block, wanted), room)
    elif block > room:
        vectors = largest_divisor(block, room)
    else:
        vectors = block * largest_divisor(_even_part(pool.vectors // block, wanted), room // block)
        if vectors > 32:  # oneDNN's way round a fault of its own loads
            vectors = round_up(vectors, 4)
    adds_images = (pool.masks_batch or vectors < wanted) and is_pow2(vectors)
    return largest_divisor(pool.batch, room // vectors) if adds_images else 1, vectors


def _even_part(count: int, at_least: int) -> int:
    """The largest power of two that divides `count`; or `count` itself if that power is too small."""
    power = count & -count
    return power if power >= at_least else count


def _few_enough_to_fill_gpu(pool: Pool, images: int, vectors: int, total: int) -> tuple[int, int]:
    """Give each thread fewer images, and then fewer vectors, if `total` vectors would leave the GPU idle."""
    share = total // (_BUSY_WITH_SMALL_WINDOW * pool.gpu.eus)
    if share >= vectors * images:
        return images, vectors
    if share >= vectors:
        return largest_divisor(images, share), vectors
    unit = 2 if pool.src.type.size == 1 else 1  # oneDNN cannot load an odd count of vectors of bytes
    if vectors % unit:
        return images, vectors
    fewer = largest_divisor(vectors // unit, share // unit) * unit
    is_odd = fewer > 1 and fewer % 2 == 1
    return 1, vectors // fewer if is_odd else fewer


def unroll_large_window(pool: Pool, positions: int) -> Unroll:
    """The window takes the registers first, unless the layout has blocks of images."""
    total = pool.batch * pool.vectors * positions
    share = div_up(total, _BUSY_WITH_LARGE_WINDOW * pool.gpu.eus)  # the most vectors that a thread should get
    images, vectors = _part_of_block(pool, share) if pool.is_blocked_by_batch else (1, 1)

    lane_bytes = (REGS - _reserved_regs(pool)) * _ASSUMED_GRF_SIZE // SIMD
    room = divide_toward_zero(lane_bytes - images * vectors * pool.acc_type.size, pool.src.type.size)
    window = _part_of_window(pool, divide_toward_zero(room, images * vectors))
    if not pool.is_blocked_by_batch:
        images, vectors = _side_by_side(pool, room // prod(window), share)
    return Unroll(images, vectors * SIMD, *window)


def _reserved_regs(pool: Pool) -> int:
    if pool.window == 1:
        return 0
    return 8 if pool.is_blocked_by_batch else 28


def _part_of_block(pool: Pool, share: int) -> tuple[int, int]:
    """Images and vectors from one block of a layout such as `ABx16a16b`."""
    channels, batch = pool.src.blocks[:2]
    vectors = largest_divisor(channels.size // SIMD, share)
    images = largest_divisor(batch.size, share // vectors)
    if pool.window == 1:
        return images, vectors
    per_load = _BEST_LOAD_BYTES // (SIMD * pool.src.type.size)
    return _shrunk_to(images, per_load // vectors), _shrunk_to(vectors, per_load)


def _part_of_window(pool: Pool, taps: int) -> Triple:
    """Part of a row, whole rows or whole planes, whichever `taps` allow."""
    kd, kh, kw = (axis.kernel for axis in pool.axes)
    if taps <= 0:
        return 1, 1, taps  # a reproduced fault, which oneDNN's dump shows
    if taps <= kw:
        return 1, 1, largest_divisor(kw, taps)
    if taps <= kw * kh:
        return 1, largest_divisor(kh, taps // kw), kw
    return largest_divisor(kd, taps // (kw * kh)), kh, kw


def _side_by_side(pool: Pool, windows: int, share: int) -> tuple[int, int]:
    """Images and vectors for a thread with room for so many windows.

    It takes channels from one block. With all the channels it adds images, and otherwise further blocks.
    """
    in_block = largest_divisor(pool.src.blocks[0].size // SIMD, windows)
    vectors = largest_divisor(pool.vectors, min(share, in_block))
    share, room = share // vectors, windows // vectors // pool.src.type.size
    if vectors == pool.vectors:
        fitting = round_down(room, pool.batch) if room > pool.batch else largest_divisor(pool.batch, room)
        return largest_divisor(pool.batch, min(share, fitting)), vectors
    rest = pool.vectors // vectors
    return 1, vectors * largest_divisor(rest, min(share, largest_divisor(rest, room)))
