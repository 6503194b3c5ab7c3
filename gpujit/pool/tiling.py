"""A pooling's tiling, and how it shrinks when registers run out: `config_t` in pool/jit/config.hpp."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import prod

from gpujit.arith import div_up, round_up
from gpujit.kernel import Triple
from gpujit.pool.config import SIMD, Pool
from gpujit.pool.threads import spread_outputs
from gpujit.pool.unroll import Unroll, shrunk, unroll_large_window, unroll_small_window
from gpujit.repairs import Repair


@dataclass(frozen=True, slots=True)
class Tiling:
    padded: tuple[int, ...]  # mb, oc, od, oh, ow
    unroll: Unroll
    threads: Triple  # along od, oh, ow
    groups: Triple

    def cut(self) -> Tiling | None:
        """The next tiling to try when registers run out, if oneDNN has one (`config_t::cut`)."""
        unroll, (x, y, z) = self.unroll, self.groups
        if unroll.kd > 1:
            return replace(self, unroll=unroll._replace(kd=shrunk(unroll.kd)))
        if unroll.kh > 1:
            return replace(self, unroll=unroll._replace(kh=shrunk(unroll.kh)))
        if unroll.mb > 1:
            mb = shrunk(unroll.mb)
            return replace(self, unroll=unroll._replace(mb=mb), groups=(x, y * (unroll.mb // mb), z))
        if unroll.oc == 2 * SIMD:
            return None  # oneDNN would try the same tiling for ever
        if unroll.oc > SIMD:
            # A reproduced fault: with an odd count of vectors, the groups no longer cover the last one.
            # oneDNN asserts that this does not happen, but only in debug builds.
            pairs, odd = divmod(unroll.oc, 2 * SIMD)
            oc = (1 if odd else shrunk(pairs)) * 2 * SIMD
            if odd and Repair.CUT_WHOLE_VECTORS.is_on:
                oc = SIMD
            return replace(self, unroll=unroll._replace(oc=oc), groups=(x * (unroll.oc // oc), y, z))
        return replace(self, unroll=unroll._replace(kw=shrunk(unroll.kw))) if unroll.kw > 1 else None


def choose_tiling(pool: Pool) -> Tiling:
    """The first tiling that oneDNN tries (`config_t::compute_grid`)."""
    spread = spread_outputs(pool)
    if pool.has_small_window:
        unroll, batch = unroll_small_window(pool, prod(spread.outputs))
    else:
        unroll, batch = unroll_large_window(pool, prod(spread.outputs)), pool.batch
    channels, (x, y, z) = round_up(pool.src.elems("b"), unroll.oc), spread.groups
    groups = x * channels // unroll.oc, y * div_up(batch, unroll.mb), z
    return Tiling((batch, channels, *spread.outputs), unroll, spread.threads, groups)
