"""Configurations and plans for a benchdnn line and a tiling."""

from gpujit.conv.config.fields import Tiling
from gpujit.conv.config.from_problem import make_setup
from gpujit.conv.config.from_tiling import configure
from gpujit.conv.config.overrides import parse_overrides
from gpujit.conv.plan.planner import make_plan
from gpujit.hw import GPUS
from harness.corpus import parse_problem


def config_of(gpu, cfg, args):
    """With the last number of registers that oneDNN would try."""
    forced = parse_overrides(cfg)
    setup = make_setup(parse_problem(f"--conv {args}"), GPUS[gpu], forced)
    return configure(setup, Tiling(forced.loop, forced.tg, forced.iter))[-1]


def plan_of(gpu, cfg, args):
    return make_plan(config_of(gpu, cfg, args))
