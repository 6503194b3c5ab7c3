"""Each way of compensating zero points is reached, and gives the reference's result."""

import pytest

from gpujit.compile import build_kernel
from gpujit.errors import BadConfig
from gpujit.hw import GPUS
from gpujit.ir.printer import format_stmt
from harness.corpus import parse_problem
from harness.execute import check_results
from harness.status import Status

# A given weights tag rules out the table behind the weights, so the kernel compensates by itself.
DENSE = "--wtag=abx mb2ic40ih5oc24kh3ph1"
UNPADDED = "--wtag=abx mb1ic32iw10oc32kw3pw0ow8"
SMALL_IC = "--wtag=abx mb2ic3ih8oc32kh3ph1"
DEPTHWISE = "--wtag=abx g32mb2ic32ih6oc32kh3ph1"
BATCHED = "--wtag=abx mb32ic32iw4oc64kw3pw1"
BATCHED_TILE = "l=kw3 T=oc1 i=ic32mb32oc32"

# GPU, zero points, problem, cfg, and what the plan or the first stage must show.
CASES = {
    "common": ("xehpc", "src:common:3", DENSE, "", "wei_Xn4k_x8_zp_common"),
    "common with dpasw": ("xehpg", "src:common:2:s8", DENSE, "", "zp_1x4.u8x4"),
    "per channel": ("xe2", "src:per_dim_1", DENSE, "", "wei_Xn4k_x8_zp_per_k"),
    "per channel, narrow": ("xelp", "src:per_dim_1:s8", DENSE, "", "zp_src_s32"),
    "depthwise": ("xehpg", "src:common:3", DEPTHWISE, "", "wei_Xb_s16"),
    "depthwise per channel": ("xe3", "src:per_dim_1", DEPTHWISE, "", "wei_Xb_s16"),
    "mad": ("xehpc", "src:common:3", "--wtag=abx g3mb2ic6ih5oc48kh3ph1", "fma=mad", "wei_Xn_s16"),
    "no masks": ("xe2", "src:common:3", UNPADDED, "l=kw3 T=oc1 i=ic32oc32ow8", "mask_layout: (nil)"),
    "kw in the tile": ("xehpc", "src:common:3", SMALL_IC, "i=ic4kw8oc16ow8", "comp_layout: 8f"),
    "padding filled": ("xelp", "src:common:2:s8", DENSE, "", "zp_src_buf"),
    "weights": ("xehpc", "wei:common:3:s8", DENSE, "", "zp_wei_buf"),
    "source and weights": ("xe2", "src:common:2+wei:common:3:s8", DENSE, "", "max(min("),
    "both, kw in the tile": ("xehpc", "src:common:2+wei:common:3:s8", SMALL_IC, "", "[FILL]"),
    "host scalar": ("xe3", "src:host_scalar:3+wei:host_scalar:2:s8", DENSE, "", "= src_zero_points"),
    "subtiles of A": ("xehpc", "src:common:3", BATCHED, f"{BATCHED_TILE} S=a2", "split: a2"),
    "subtiles of B": ("xehpc", "src:per_dim_1", SMALL_IC, "l=kh3 T=oc1 i=ic4kw8oc32ow8 S=b2", "split: b2"),
}


def build(gpu, points, args, cfg=""):
    problem = parse_problem(f"--conv --dir=FWD_I --dt=u8:s8:s32 --attr-zero-points={points} {args}")
    return problem, build_kernel(problem, GPUS[gpu], cfg)


@pytest.mark.parametrize(("gpu", "points", "args", "cfg", "sign"), CASES.values(), ids=list(CASES))
def test_compensation(gpu, points, args, cfg, sign):
    problem, kernel = build(gpu, points, args, cfg)
    assert sign in kernel.plan + format_stmt(kernel.stages[0].body)
    assert check_results(problem, kernel).status is Status.PASSED


def test_the_product_of_two_s8_zero_points_is_wrong_as_in_onednn():
    problem, kernel = build("xe2", "src:common:2:s8+wei:common:1:s8", DENSE)
    assert check_results(problem, kernel).status is Status.FAILED
    problem, kernel = build("xe2", "src:common:1:s8+wei:common:1:s8", DENSE)
    assert check_results(problem, kernel).status is Status.PASSED


def test_a_lone_host_scalar_is_misread_as_in_onednn():
    problem, kernel = build("xe3", "src:host_scalar:3", DENSE)
    text = format_stmt(kernel.stages[0].body)
    assert "zp_src.f32(0) = src_zero_points" in text and "zp_src.s32(0)" in text
    assert check_results(problem, kernel).status is Status.FAILED


def test_a_precomputed_table_needs_nothing_in_the_loop():
    problem, kernel = build("xe2", "src:common:3", "mb2ic40ih5oc24kh3ph1")
    assert "zp:" not in kernel.plan
    assert check_results(problem, kernel).status is Status.PASSED


def test_subtiles_must_divide_the_compensation():
    assert "split: b2" in build("xehpc", "dst:common:3", BATCHED, f"{BATCHED_TILE} S=b2")[1].plan
    with pytest.raises(BadConfig, match="B cannot be split"):
        build("xehpc", "src:common:3", BATCHED, f"{BATCHED_TILE} S=b2")
