import pytest

from gpujit.conv.builder import build
from gpujit.errors import Declined
from gpujit.hw import GPUS
from gpujit.ir.expr import ZERO
from gpujit.ir.funcs import Dpas
from gpujit.ir.stmt import Call, For, Let
from gpujit.ir.traverse import find, find_groups
from gpujit.ir.types import F32, S32
from harness.corpus import parse_problem
from harness.execute import check_results

STRIDED = "--dir=BWD_D --stag=axb --dtag=axb mb2ic16oc32ih8iw16oh4ow8kh3kw3sh2sw2ph1pw1"
DENSE = "--dir=BWD_D --stag=axb --dtag=axb mb8ic16oc32iw9ow3kw7pw0"
INT8 = "--dt=u8:s8:s32 mb2ic32oc32"


def checked_first_stage(gpu, cfg, args):
    problem = parse_problem(f"--conv {args}")
    kernel = build(problem, GPUS[gpu], cfg)
    verdict = check_results(problem, kernel)
    assert verdict.status.name == "PASSED", verdict.reason
    return kernel.stages[0].body


@pytest.mark.parametrize(
    ("kind", "args", "tiling", "skipping"),
    [
        ("none", STRIDED, "l=kh3kw3oc2 T=x i=ic16iw4oc16", []),
        ("skip_strided_dh", STRIDED, "l=kh3kw3oc2 T=x i=ic16iw4oc16", ["kd", "kh"]),
        ("skip_strided_dhw", STRIDED, "l=kh3kw3oc2 T=x i=ic16mb2oc16", ["kd", "kh", "kw"]),
        ("skip_out_of_bound_w", DENSE, "l=kw7oc2 T=x i=ic16mb8oc16", ["kw"]),
    ],
)
def test_only_loops_inside_those_that_skip_taps_are_pipelined(kind, args, tiling, skipping):
    body = checked_first_stage("xe2", f"{tiling} bwd-d-optimize={kind}", args)
    assert [loop.var.name for loop in find(body, For) if loop.init is not ZERO] == skipping
    [pipelined] = find_groups(body, "compute_loop")
    assert len(find(pipelined, For)) == len(find(body, For)) - len(skipping)


@pytest.mark.parametrize(("threads", "paired"), [("oc2", True), ("ow2", False)])
def test_dpasw_needs_a_pair_of_threads_that_share_a(threads, paired):
    body = checked_first_stage("xehpg", f"l=ic2 T={threads} i=ic16mb16oc16", "--dt=f16 mb16ic32oc32iw4kw1")
    assert {call.func.is_dpasw for call in find(body, Call) if isinstance(call.func, Dpas)} == {paired}


def test_an_operand_that_is_not_split_is_loaded_once():
    body = checked_first_stage("xe2", "l=ic2 T=x i=ic16oc32ow8 S=b2", "--dt=f16 mb1ic32oc32iw8kw1")
    loaded = [{call.arg(0).name for call in find(group, Call)} for group in find_groups(body, "g2r_load")]
    assert "src" in loaded[0] and "src" not in loaded[1] and "wei" in loaded[0] & loaded[1]


@pytest.mark.parametrize(
    "shape", ["iw9kw3pw1", "iw10ow6kw3sw2pw2", "iw3ow3kw5pw2", "ih7iw6kh3kw3ph1pw0", "iw9kw1"]
)
def test_precomputed_compensation_follows_the_padding(shape):
    body = checked_first_stage("xehpc", "", f"--attr-zero-points=src:common:2 {INT8}{shape}")
    [store] = find_groups(body, "c_store")
    assert "load" in next(line for line in str(store).split("\n") if "(wei," in line)


@pytest.mark.parametrize(("more", "type_"), [("", F32), ("+wei:common:1:s8", S32)])
def test_a_host_scalar_is_a_variable_of_the_launch(more, type_):
    body = checked_first_stage("xehpc", "", f"--attr-zero-points=src:host_scalar:2{more} {INT8}iw9kw3pw1")
    [given] = [let for let in find(body, Let) if let.var.name == "src_zero_points"]
    assert (given.value, given.var.type) == (None, type_)


def test_declines_a_host_scalar_where_a_nested_convolution_would_precompute():
    args = "--dt=u8:s8:f32 --wtag=abx --attr-zero-points=src:{}:2 mb64ic32oc32iw8kw3pw1"
    checked_first_stage("xe2", "", args.format("common"))
    with pytest.raises(Declined, match="host-scalar"):
        checked_first_stage("xe2", "", args.format("host_scalar"))
