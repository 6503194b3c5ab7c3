"""How deep the loop is pipelined, given what the plan loads through SLM and what it prefetches.

The numbers are the heuristics of `pipeline_unroll_hint`, `slm_bufs_hint` and `init_prefetch`, in
conv/jit/config.cpp.
"""

from __future__ import annotations

from dataclasses import replace

from gpujit.conv.config.fields import BwdDOptimize, Config, Fma, Pipeline, PlanFacts, Prefetch, Setup, Slm
from gpujit.errors import BadConfig
from gpujit.hw import Arch


def settle(cfg: Config, facts: PlanFacts) -> Config:
    """The configuration that the IR is built from."""
    forced = cfg.overrides
    pipeline = forced.pipeline or Pipeline(unrolls(cfg) and not facts.reuse_headers, facts.reuse_headers)
    slm = forced.slm or _slm(cfg, facts, pipeline.unroll)
    if (slm.a, slm.b) != (facts.slm_a, facts.slm_b):
        raise BadConfig(f"{cfg.tiling}: s= asks for SLM that only scattered stores could fill")
    fma = cfg.fma
    # dpasw pairs threads along the first axis, and cannot take operands that were reordered in registers.
    if fma is Fma.DPASW and (cfg.tg_grid[0] % 2 or (cfg.conv.is_bwd_w and not (slm.a and slm.b))):
        fma = Fma.DPAS
    prefetch = forced.prefetch or _prefetch(cfg, facts)
    return replace(cfg, fma=fma, pipeline=pipeline, slm=slm, prefetch=prefetch, subtiles=facts.subtiles)


def unrolls(setup: Setup) -> bool:
    """Whether the reduction loop is worth unrolling, which copies its inner loops in full."""
    conv, on_xelp = setup.conv, setup.gpu.arch is Arch.XELP
    if not setup.fma.is_systolic and not (on_xelp and conv.mb == 1):
        return False
    if conv.is_fwd:
        return conv.ksp <= (4 if on_xelp else 9)
    if conv.is_bwd_d:
        steps_evenly = conv.is_stride1 or setup.bwd_d_optimize is BwdDOptimize.SKIP_STRIDED_DHW
        return steps_evenly and conv.ksp <= (4 if conv.is_f32 else 9)
    return setup.global_reduction


def _slm(cfg: Config, facts: PlanFacts, unroll: bool) -> Slm:
    if not (facts.slm_a or facts.slm_b):
        return Slm()
    small_group = cfg.tg_grid[0] * cfg.tg_grid[1] <= 8
    bufs = 2 if (small_group or cfg.conv.is_f32) and cfg.conv.mb > 1 else 3
    if cfg.overrides.bufs_hint:
        bufs = 1 if cfg.zero_points.src else cfg.overrides.bufs_hint
    # A rolled pipeline multiplies one iteration behind its loop counters, so no mask may depend on them.
    if not unroll and (facts.slm_a != facts.slm_b or cfg.zero_points.src):
        bufs = 1
    gmem_bufs = min(2 if cfg.fma.is_dot_product and unroll else 1, facts.max_gmem_bufs)
    return Slm(bufs, gmem_bufs, facts.slm_a, facts.slm_b)


def _prefetch(cfg: Config, facts: PlanFacts) -> Prefetch:
    if not (facts.prefetch_a or facts.prefetch_b):
        return Prefetch()
    hint, usual = cfg.overrides.bufs_hint, 2 if cfg.conv.is_f32 else 3
    return Prefetch(usual if hint is None else hint, facts.prefetch_a, facts.prefetch_b)
