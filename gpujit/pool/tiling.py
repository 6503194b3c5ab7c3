"""How a pooling is spread over groups, threads and registers. The thresholds are oneDNN's."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import prod
from typing import NamedTuple

from gpujit.arith import (
    div_up,
    divide_toward_zero,
    is_pow2,
    largest_divisor,
    round_down,
    round_up,
    round_up_pow2,
)
from gpujit.kernel import Triple
from gpujit.pool.config import REGS, SIMD, Pool


class Unroll(NamedTuple):
    """What a thread holds in registers at once. It always has one output position."""

    mb: int
    oc: int
    kd: int
    kh: int
    kw: int


@dataclass(frozen=True, slots=True)
class Tiling:
    padded: tuple[int, ...]  # mb, oc, od, oh, ow
    unroll: Unroll
    threads: Triple  # along od, oh, ow
    groups: Triple

    def cut(self) -> Tiling | None:
        """The next tiling to try when registers run out, if oneDNN has one."""
        unroll, (x, y, z) = self.unroll, self.groups
        if unroll.kd > 1:
            return replace(self, unroll=unroll._replace(kd=_shrunk(unroll.kd)))
        if unroll.kh > 1:
            return replace(self, unroll=unroll._replace(kh=_shrunk(unroll.kh)))
        if unroll.mb > 1:
            mb = _shrunk(unroll.mb)
            return replace(self, unroll=unroll._replace(mb=mb), groups=(x, y * (unroll.mb // mb), z))
        if unroll.oc > SIMD:
            if unroll.oc == 2 * SIMD:
                return None  # oneDNN would try the same tiling for ever
            # With an odd count of vectors the groups no longer cover the last one. oneDNN asserts that
            # this does not happen, but only in debug builds.
            pairs, odd = divmod(unroll.oc, 2 * SIMD)
            oc = (1 if odd else _shrunk(pairs)) * 2 * SIMD
            return replace(self, unroll=unroll._replace(oc=oc), groups=(x * (unroll.oc // oc), y, z))
        return replace(self, unroll=unroll._replace(kw=_shrunk(unroll.kw))) if unroll.kw > 1 else None


def _shrunk(size: int) -> int:
    """Without its smallest prime factor."""
    return next((size // factor for factor in range(2, 256) if size % factor == 0), 1)


def _shrunk_to(size: int, limit: int) -> int:
    while size > max(limit, 1):
        size = _shrunk(size)
    return size


def _divisor(value: int, at_most: int) -> int:
    """oneDNN passes on a limit below 1 as it is, and its dump shows it."""
    return largest_divisor(value, at_most) if at_most > 0 else at_most


def choose_tiling(pool: Pool) -> Tiling:
    """The first tiling that oneDNN tries."""
    spatial = _small_window(pool) if pool.has_small_window else _large_window(pool)
    (mb, oc, *outputs), unroll, (x, y, z) = spatial.padded, spatial.unroll, spatial.groups
    groups = x * div_up(oc, unroll.oc), y * div_up(mb, unroll.mb), z
    return Tiling((mb, round_up(oc, unroll.oc), *outputs), unroll, spatial.threads, groups)


def _small_window(pool: Pool) -> Tiling:
    """Its groups count output positions only."""
    mb, oc = pool.src.elems("a"), pool.src.elems("b")
    od, oh, ow = (axis.output for axis in pool.axes)
    if pool.masks_batch:
        mb = round_up(mb, min(8, round_up_pow2(mb)))
    most = pool.gpu.max_tg_size(REGS, SIMD)
    by_rows = ow > 1 and round_up_pow2(oh) * ow > most
    if by_rows:
        ow = round_up(ow, most) if ow > most else round_up_pow2(ow)
    else:
        oh = round_up(oh, most) if oh > most else round_up_pow2(oh)
    width = min(most, ow)
    height = 1 if by_rows else largest_divisor(oh, most // width)
    groups = [od, oh // height * (ow // width), 1]
    if by_rows and mb >= 512:
        narrow = max(1, most // (2 * div_up(mb, 512)))
        if width // narrow > 1:
            groups[2 if pool.is_blocked_by_batch else 1] *= width // narrow
            width = narrow

    src_size = pool.src.type.size
    vector_size = src_size + pool.acc_type.size
    room = pool.gpu.grf_size * REGS * 3 // 4 // (SIMD * vector_size)  # in vectors
    images, vectors = _fill_registers(pool, mb, room)
    images = largest_divisor(_even_part(mb if pool.masks_batch else pool.problem.mb, 1), images)
    if pool.src.elems("a") % images == 0:
        mb = pool.src.elems("a")
    images, vectors = _spread_over_gpu(pool, images, vectors, mb * (oc // SIMD) * od * oh * ow)

    kd, kh, kw = (axis.kernel for axis in pool.axes)
    taps = room // (images * vectors) * vector_size // src_size
    kh = largest_divisor(kh, taps // kw)
    unroll = Unroll(images, vectors * SIMD, largest_divisor(kd, taps // (kw * kh)), kh, kw)
    return Tiling((mb, oc, od, oh, ow), unroll, (1, height, width), (groups[0], groups[1], groups[2]))


def _fill_registers(pool: Pool, mb: int, room: int) -> tuple[int, int]:
    """Images and vectors of channels for one thread, with `room` for so many vectors."""
    oc, block = pool.src.elems("b"), pool.src.blocks[0].size
    vectors = block // SIMD
    if pool.is_blocked_by_batch:
        images = _shrunk_to(pool.src.blocks[1].size, room // vectors)
        return images, _shrunk_to(vectors, room)
    wanted = max(2, 4 // pool.src.type.size)
    if oc == block:
        vectors = largest_divisor(_even_part(vectors, wanted), room)
    elif vectors <= room:
        vectors *= largest_divisor(_even_part(oc // block, wanted), room // vectors)
        vectors = round_up(vectors, 4) if vectors > 32 else vectors
    else:
        vectors = largest_divisor(vectors, room)
    if (pool.masks_batch or vectors < wanted) and is_pow2(vectors):
        return largest_divisor(mb, room // vectors), vectors
    return 1, vectors


def _even_part(count: int, at_least: int) -> int:
    """The largest power of two in `count` if that is enough, else all of it."""
    return count & -count if count & -count >= at_least else count


def _spread_over_gpu(pool: Pool, images: int, vectors: int, total: int) -> tuple[int, int]:
    """Give each thread less if `total` vectors would leave the GPU idle."""
    threads = 4 * pool.gpu.eus

    def share(count: int, work: int) -> int:
        return largest_divisor(count, work // threads)

    if total >= threads * vectors:
        return share(images, total) if total < threads * vectors * images else images, vectors
    unit = max(1, 2 // pool.src.type.size)
    if vectors % unit:
        return images, vectors
    fewer = share(vectors // unit, total // unit) * unit
    return 1, vectors // fewer if fewer > 1 and fewer % 2 else fewer


def _large_window(pool: Pool) -> Tiling:
    """Also for windows of one element. Its groups count output positions only."""
    mb, oc = pool.src.elems("a"), pool.src.elems("b")
    od, oh, ow = (axis.output for axis in pool.axes)
    most = largest_divisor(pool.gpu.max_tg_size(REGS, SIMD), 16)
    if 8 * ow >= 7 * round_up(ow, most):
        ow = round_up(ow, most)
    threads = depth, height, width = _group_shape(od, oh, ow, most)
    x, y, z = div_up(od, depth), div_up(oh, height), div_up(ow, width)
    padded = mb, oc, x * depth, y * height, z * width
    if pool.axes[2].output % width == 0:
        y, z = 1, y * z
    spare = div_up(div_up(oc, SIMD) * prod(padded) // oc, 7 * pool.gpu.eus)  # vectors for each thread

    size, block = pool.src.type.size, pool.src.blocks[0].size // SIMD
    images = vectors = 1
    if pool.is_blocked_by_batch:
        vectors = largest_divisor(block, spare)
        images = largest_divisor(pool.src.blocks[1].size, spare // vectors)
        if pool.window > 1:  # keep loads to 256 bytes
            images = _shrunk_to(images, 256 // (vectors * SIMD * size))
            vectors = _shrunk_to(vectors, 256 // (SIMD * size))
    reserved = 0 if pool.window == 1 else 8 if pool.is_blocked_by_batch else 28
    room = divide_toward_zero((REGS - reserved) * 32 // SIMD - images * vectors * pool.acc_type.size, size)
    window = _window_unroll(pool, divide_toward_zero(room, images * vectors))
    if not pool.is_blocked_by_batch:
        images, vectors = _stack_layers(pool, room // prod(window), spare)
    return Tiling(padded, Unroll(images, vectors * SIMD, *window), threads, (x, y, z))


def _group_shape(od: int, oh: int, ow: int, most: int) -> Triple:
    depth, height, width = od, oh, ow
    if od * oh * ow >= most or oh * ow in (9, 15):

        def covered(width: int) -> int:
            return round_up(ow, width) * round_up(oh, most // width)

        best = narrow = int(most**0.5)
        while narrow:
            if covered(narrow) < covered(best):
                best = narrow
            if covered(most // narrow) <= covered(best):
                best = most // narrow
            narrow //= 2
        depth, height, width = 1, div_up(oh, div_up(oh, most // best)), div_up(ow, div_up(ow, best))
    if height > 1 and width > 1 and height * width % 2:
        height += -1 if height * width > 9 else 1
    return depth, height, width


def _window_unroll(pool: Pool, taps: int) -> Triple:
    kd, kh, kw = (axis.kernel for axis in pool.axes)
    if taps <= kw:
        return 1, 1, _divisor(kw, taps)
    if taps <= kw * kh:
        return 1, largest_divisor(kh, taps // kw), kw
    return largest_divisor(kd, taps // (kw * kh)), kh, kw


def _stack_layers(pool: Pool, layers: int, spare: int) -> tuple[int, int]:
    """Images and vectors of channels for a thread that has room for `layers` unrolled windows."""
    mb, all_vectors, size = pool.src.elems("a"), pool.src.elems("b") // SIMD, pool.src.type.size
    images = vectors = 1
    if spare > 1:
        in_block = largest_divisor(pool.src.blocks[0].size // SIMD, layers)
        vectors = largest_divisor(all_vectors, min(spare, in_block))
    spare, room = spare // vectors, layers // vectors // size
    if spare > 1 and vectors == all_vectors:
        images = largest_divisor(
            mb, min(spare, round_down(room, mb) if room > mb else largest_divisor(mb, room))
        )
    if spare > 1 and images == 1:
        rest = all_vectors // vectors
        vectors *= largest_divisor(rest, min(spare, largest_divisor(rest, room)))
    return images, vectors
