"""A `Setup` and a tiling make a `Config`: padding, grids, walk order and the number of registers.

From `try_init_cfg` (conv/jit/config.cpp) and `maybe_try_small_grf` (conv/jit/tiler.cpp).
"""

from __future__ import annotations

from dataclasses import fields
from math import lcm, prod
from typing import Final

from gpujit.arith import round_up
from gpujit.conv.config.fields import Blocks, Config, Pipeline, Prefetch, Setup, Slm, Subtiles, Tiling
from gpujit.conv.config.legality import broken_rules, thread_group_dims
from gpujit.conv.config.walk_order import choose_walk_order
from gpujit.emit.occupancy import utilization
from gpujit.errors import BadConfig
from gpujit.hw import BASE_REGS

_FULL_PERCENT: Final = 90  # oneDNN's heuristic


def configure(setup: Setup, tiling: Tiling) -> list[Config]:
    """The configurations to try in turn: with 128 registers where that keeps the GPU as full, then more."""
    regs = setup.overrides.regs or setup.default_regs
    if regs > setup.gpu.max_regs:
        raise BadConfig(f"regs={regs}: {setup.gpu.name} has {setup.gpu.max_regs} registers")
    for rule in broken_rules(setup, tiling, regs):
        raise BadConfig(f"{tiling}: {rule}")
    cfg = _configure(setup, tiling, regs)
    if regs == BASE_REGS or setup.overrides.regs:
        return [cfg]
    waves = (setup.gpu.groups_per_wave(each, tiling.tg.elems) for each in (regs, BASE_REGS))
    large, small = (int(utilization(cfg.grid.elems, wave)) for wave in waves)
    return [_configure(setup, tiling, BASE_REGS), cfg] if _FULL_PERCENT < large <= small else [cfg]


def _configure(setup: Setup, tiling: Tiling, regs: int) -> Config:
    forced = setup.overrides
    padded, grid = Blocks(), Blocks()
    for dim, size in sorted(setup.conv.shape.items()):
        block = tiling.group_block(dim)
        padded[dim] = round_up(size, lcm(block, setup.pad_blocks[dim]))
        if padded[dim] > block:
            grid[dim] = padded[dim] // block
    walk_order = choose_walk_order(setup, tiling, grid, regs)
    x, y, z = (prod(grid[dim] for dim in dict(axis)) for axis in walk_order)
    tg_dims = thread_group_dims(setup.conv)
    tg_x, tg_y, tg_z = (prod(tiling.tg[dim] for dim in axis) for axis in tg_dims)
    return Config(
        **{field.name: getattr(setup, field.name) for field in fields(Setup)},
        regs=regs,
        tiling=tiling,
        unroll=forced.unroll or Blocks(),
        padded=padded,
        grid=grid,
        walk_order=walk_order,
        kernel_grid=(x, y, z),
        tg_dims=tg_dims,
        tg_grid=(tg_x, tg_y, tg_z),
        pipeline=forced.pipeline or Pipeline(),
        slm=forced.slm or Slm(),
        prefetch=forced.prefetch or Prefetch(),
        subtiles=forced.subtiles or Subtiles(),
    )
