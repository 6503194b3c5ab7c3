"""What each iteration of an unrolled compute loop does.

Loads lead the multiplies that use them by `lag` iterations, so a loop of N steps takes N + lag.

In oneDNN: `compute_params_t`, `compute_iterator_t` (conv/jit/pipeline.cpp).
"""

from __future__ import annotations

from dataclasses import dataclass
from math import lcm

from gpujit.errors import BadConfig
from gpujit.passes.buffering.compute_loop import LoopNest
from gpujit.passes.conv_options import ConvOptions


@dataclass(frozen=True, slots=True)
class Schedule:
    """Each range holds the iterations in which that part runs."""

    lag: int
    loads: range  # into SLM's register buffers, or prefetches
    stores: range  # into SLM
    multiplies: range
    period: int  # after this many iterations, buffers and inner loop variables are as they were

    @staticmethod
    def of(nest: LoopNest, options: ConvOptions) -> Schedule:
        _check(options)
        steps = nest.size
        if options.slm_buffer_size:
            delay = options.gmem_bufs - 1
            lag, stores = delay + options.slm_bufs - 1, range(delay, delay + steps)
            buffers = options.slm_bufs * options.gmem_bufs
        else:
            buffers, stores = max(options.prefetch_bufs, 1), range(0)
            lag = buffers - 1
        loads = range(steps if options.slm_buffer_size or options.prefetch_bufs else 0)
        return Schedule(lag, loads, stores, range(lag, lag + steps), lcm(buffers, nest.inner_size))

    @property
    def steady(self) -> range:
        """Whole periods in which every part runs, after the first multiply."""
        start = self.lag + 1
        return range(start, start + max(len(self.multiplies) - start, 0) // self.period * self.period)


def _check(options: ConvOptions) -> None:
    buffers = f"x{options.slm_bufs}.g{options.gmem_bufs}"
    if not options.slm_buffer_size:
        if options.slm_bufs or options.gmem_bufs:
            raise BadConfig(f"SLM buffering {buffers} is asked for, but neither A nor B goes through SLM")
    elif options.prefetch_bufs:
        raise BadConfig("an unrolled loop cannot both buffer in SLM and prefetch")
    elif options.slm_bufs not in (1, 2, 3) or options.gmem_bufs not in (1, 2):
        raise BadConfig(f"SLM buffering {buffers} is outside x1 to x3 and g1 to g2")
