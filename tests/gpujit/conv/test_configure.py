from math import prod

import pytest

from gpujit.conv.config.fields import Fma, PlanFacts, Prefetch, Slm, Subtiles, Tiling
from gpujit.conv.config.from_plan import settle
from gpujit.conv.config.from_problem import make_setup
from gpujit.conv.config.from_tiling import configure
from gpujit.conv.config.overrides import parse_overrides
from gpujit.conv.config.walk_order import format_walk_order
from gpujit.errors import BadConfig
from gpujit.hw import GPUS
from harness.corpus import parse_problem

SMALL = "--dt=f16 mb2ic64ih14oc64kh3ph1"
FACTS = PlanFacts(True, True, False, False, 2, False, Subtiles(), 100)


def configs(args, gpu, cfg):
    forced = parse_overrides(cfg)
    setup = make_setup(parse_problem(f"--conv {args}"), GPUS[gpu], forced)
    return configure(setup, Tiling(forced.loop, forced.tg, forced.iter))


def test_grids_cover_the_padded_problem():
    [cfg] = configs(SMALL, "xehpc", "l=ic4kh3kw3 T=oc2 i=ic16oc16ow8")
    assert (cfg.padded["ow"], cfg.kernel_grid, cfg.tg_grid) == (16, (2, 28, 2), (2, 1, 1))
    assert format_walk_order(cfg.walk_order) == "oc2,ow2oh14,mb2"


def test_a_forced_walk_order_is_completed():
    [cfg] = configs(SMALL, "xehpc", "l=ic4kh3kw3 T=oc2 i=ic16oc16ow8 walk-order=,oh7mb2")
    assert format_walk_order(cfg.walk_order) == "oc2ow2,oh7mb2oh2,"


def test_inputs_larger_than_the_cache_are_walked_in_blocks():
    args, tiling = "--dt=f16 mb1ic1024ih64oc2048kh3ph1", "l=ic64kh3kw3 T=x i=ic16oc16ow16"
    blocked, plain = (configs(args, gpu, tiling)[0] for gpu in ("xe2", "xehpc"))
    assert format_walk_order(plain.walk_order) == "oc128,ow4oh64,"
    assert blocked.walk_order[1:] == ((), ()) and len(blocked.walk_order[0]) > len(blocked.grid)
    assert prod(blocked.kernel_grid) == prod(plain.kernel_grid)


def test_few_registers_are_tried_first_if_the_waves_stay_full():
    args, tiling = "--dt=f16 mb64ic64ih32oc64kh1", "l=ic4 T=oc2 i=ic16mb32oc32"
    assert [cfg.regs for cfg in configs(args, "xehpc", tiling)] == [128, 256]
    assert [cfg.regs for cfg in configs(args, "xehpc", f"{tiling} regs=256")] == [256]


@pytest.mark.parametrize(
    ("args", "cfg", "cause"),
    [
        (SMALL, "l=ic4kh3kw3 T=x i=ic16oc16iw8", "iw is not one of"),
        (SMALL, "l=ic4kh3kw3 T=oh2 i=ic16oc16ow8", "but not oh"),
        (SMALL, "l=ic4kh3kw3 T=oc8ow8 i=ic16oc16ow8", "64 threads are more than the 32"),
        (SMALL, "l=ic2kh3kw3 T=x i=ic16oc16ow8", "all 64 of ic, but covers 32"),
        (SMALL, "l=ic4kh3kw3oh2 T=x i=ic16oc16ow8", "oh is not"),
        (SMALL, "l=ic4kw3 T=x i=ic16kh3oc16ow8", "cannot span kh"),
        (SMALL, "l=ic4kh3kw3 T=x i=ic16oc24ow8", "straddle"),
        ("--dir=BWD_D mb16ic16ih8oc16kh3sh2", "l=kh3kw3 T=x i=ic16iw4oc16", "skip the same kw"),
        ("--dir=BWD_W --attr-deterministic=true mb2ic16iw8oc16kw1", "l=x T=x i=ic16oc16ow8", "all 2 of mb"),
    ],
)
def test_refuses_an_illegal_tiling(args, cfg, cause):
    with pytest.raises(BadConfig, match=cause):
        configs(args, "xehpc", cfg)


@pytest.mark.parametrize(
    ("cfg", "facts", "slm", "fma"),
    [
        ("T=oc2ow2", FACTS, Slm(2, 2, True, True), Fma.DPASW),
        ("T=oc8ow2", FACTS._replace(max_gmem_bufs=1), Slm(3, 1, True, True), Fma.DPASW),
        ("T=ow2 P=", FACTS._replace(slm_a=False), Slm(1, 1, False, True), Fma.DPAS),
        ("T=oc2ow2 bufs=3", FACTS, Slm(3, 2, True, True), Fma.DPASW),
        ("T=oc2ow2 s=x1.g1", FACTS, Slm(1, 1, True, True), Fma.DPASW),
    ],
)
def test_buffering_follows_the_plan(cfg, facts, slm, fma):
    settled = settle(configs(SMALL, "xehpg", f"l=ic4kh3kw3 i=ic16oc8ow8 {cfg}")[-1], facts)
    assert (settled.slm, settled.fma, settled.prefetch) == (slm, fma, Prefetch())
