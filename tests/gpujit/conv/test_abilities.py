"""Each ability in the table of GPUs changes the kernel as it does in oneDNN, and the result stays right."""

import pytest

from gpujit.compile import build_kernel
from gpujit.errors import BadConfig, Declined
from gpujit.hw import find_gpu
from gpujit.ir.printer import format_stmt
from harness.corpus import parse_problem
from harness.execute import check_results

F16 = "--dt=f16 mb32ic64ih3oc32kh1"
TWO_STEPS = "l=x T=x i=ic64mb16oc32"
F64_SUMS = "--dir=BWD_W --dt=f64 mb2ic8ih7oc8kh3"
WIDE_ROWS = "--stag=axb --dtag=axb --attr-fpmath=tf32 mb1ic128iw16oc16kw1"

# The problem, its cfg, a sign in the kernel or its configuration, a GPU that shows it and one that does not.
CASES = {
    "dpas": (F16, "T=x", "dpas8x", "arl", "mtl"),
    "dpasw": (F16, "l=ic4 T=oc2 i=ic16mb16oc16", "dpasw", "arl", "lnl"),
    "forwarding": (F16, TWO_STEPS, "{Atomic, Fwd}", "xe3p", "xe3"),
    "512 registers": (F16, TWO_STEPS, "regs=512", "xe3p", "xe3"),
    "8-bit floats": ("--dt=f8_e4m3 mb16ic64ih3oc32kh1", "", ":f16]", "xe3", "xe3p"),
    "f64 atomics": (F64_SUMS, "", "global-reduction=0", "mtl", "pvc"),
    "wide prefetch": (WIDE_ROWS, "l=ic8 T=x i=ic16oc16ow8", "prefetch_2d.f32.4x8x16", "xe3p", "xe3"),
}


def build(gpu, args, cfg=""):
    problem = parse_problem(f"--conv {args}")
    return problem, build_kernel(problem, find_gpu(gpu), cfg)


@pytest.mark.parametrize(("args", "cfg", "sign", "with_it", "without"), CASES.values(), ids=list(CASES))
def test_an_ability_shows_only_where_the_gpu_has_it(args, cfg, sign, with_it, without):
    for gpu in (with_it, without):
        problem, kernel = build(gpu, args, cfg)
        assert (sign in format_stmt(kernel.body) + kernel.config["Configuration line"]) == (gpu == with_it)
        assert check_results(problem, kernel).status == "PASSED"


def test_only_a_small_dg2_declines_tanh():
    args = "--attr-post-ops=tanh mb1ic16iw8oc16kw1"
    with pytest.raises(Declined, match="tanh"):
        build("a380", args)
    assert build("mtl", args)[1].launch.gpu.eus == find_gpu("a380").eus


def test_xe3p_refuses_odd_rows_before_more_of_k():
    args, cfg = "--dt=f16 --stag=axb --dtag=axb mb1ic32iw7oc16kw1", "l=x T=x i=ic32oc16ow7"
    assert "dpas8x7" in format_stmt(build("xe3", args, cfg)[1].body)
    with pytest.raises(BadConfig, match="7 rows"):
        build("xe3p", args, cfg)


@pytest.mark.parametrize(
    ("gpu", "args", "reason"),
    [
        ("xe3p", "--dt=f4_e2m1 mb1ic32iw8oc32kw1", "no right kernel"),
        ("xe2", "--dt=f4_e2m1 --dir=BWD_D mb1ic32iw8oc32kw3sw2", "fails to create"),
        ("xe2", "--dt=f4_e2m1 --wtag=xba g4mb1ic16iw8oc16kw1", "whole dwords"),
        ("xe2", "--dt=f4_e3m0 mb1ic32iw8oc32kw1", "no memory descriptor"),
    ],
)
def test_4_bit_floats_that_onednn_does_not_generate(gpu, args, reason):
    with pytest.raises(Declined, match=reason):
        build(gpu, args)
