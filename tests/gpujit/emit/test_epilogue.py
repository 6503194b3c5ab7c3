import pytest

from gpujit.emit.epilogue import build_epilogue
from gpujit.emit.post_ops import Output, plan_post_ops
from gpujit.hw import GPUS
from gpujit.ir.context import Context
from gpujit.ir.expr import Var, base_of, buffer
from gpujit.ir.funcs import MEM, REGS, Eltwise, Reorder, Send, SendOp
from gpujit.ir.layout import Layout
from gpujit.ir.stmt import Call, Store
from gpujit.ir.traverse import find
from gpujit.ir.types import F16, F32, S8, S32
from gpujit.problem import Attributes, BinaryPostOp, EltwisePostOp, PreluPostOp, Quantization, SumPostOp
from gpujit.tensor.grid import Region
from gpujit.tensor.tags import user_layout
from gpujit.tensor.view import View

NAMES = "src_scales", "wei_scales", "dst_scales", "dst_zero_points", "bia", "binary_rhs_0", "prelu_rhs_0"
COMMON, PER_CHANNEL = Quantization(0, F32), Quantization(2, F32)


def plan(attrs, type_=F32, channels=16, scalars=(), **options):
    sizes = {Var("mb"): 32, Var("oc"): channels}
    layout = user_layout(type_, (32, channels), "aB16b")
    output = Output(
        View.create(sizes, sizes, layout), buffer("dst"), (32, channels), layout, lambda same: same
    )
    arguments = {name: Var(name, F32) if name in scalars else buffer(name) for name in NAMES}
    return plan_post_ops(attrs, output, arguments, **options)


def epilogue(ops, rows=2, **options):
    layout = Layout.row_major(F32, (rows, 16))
    context = Context(GPUS["xehpg"], 16, 128)
    return build_epilogue(context, ops, Region(layout.tile), layout, buffer("c"), **options)[0]


def calls(body, kind):
    return [call for call in find(body, Call) if isinstance(call.func, kind)]


def loaded(body):
    """For each register buffer that is loaded, the tensor that it is loaded from."""
    loads = [call for call in calls(body, Send) if call.func.op is SendOp.LOAD]
    return list({base_of(call.args[REGS]): str(call.args[MEM]) for call in loads}.values())


def test_steps_come_in_the_order_that_onednn_defines():
    attrs = Attributes(
        src_scales=COMMON,
        wei_scales=PER_CHANNEL,
        dst_scales=PER_CHANNEL,
        dst_zero_points=Quantization(0, S32),
        post_ops=(BinaryPostOp("sub", F32), EltwisePostOp("relu", 0.5), SumPostOp(2.0, 3)),
    )

    steps = plan(attrs, bias=F32).steps

    assert steps.pop(3) == Eltwise("relu", 1.0, 0.5, 0.0)
    assert list(map(str, steps)) == [
        "((c * src_scales) * wei_scales)",
        "(c + bia)",
        "(c - binary_rhs_0)",
        "(c + (2@{f32 2} * (dst - 3)))",
        "(c / dst_scales)",
        "(c + dst_zero_points)",
    ]


def test_common_scales_are_combined_once_and_host_scalars_are_not_loaded():
    ops = plan(Attributes(src_scales=COMMON, wei_scales=COMMON, dst_scales=COMMON), scalars=["wei_scales"])

    body = epilogue(ops)

    assert list(map(str, ops.steps)) == ["(c * src_wei_scales)", "(c * inv_dst_scales)"]
    assert loaded(body) == ["src_scales", "dst_scales"]
    assert "(tmp_src_scales.f32(0) * wei_scales)" in str(body)


@pytest.mark.parametrize(
    ("post_ops", "restores"),
    [
        ((EltwisePostOp("relu"),), False),
        ((EltwisePostOp("exp"),), True),
        ((EltwisePostOp("clip", 1, 2),), True),
        ((EltwisePostOp("linear", 2, 0),), False),
        ((SumPostOp(1.0, 0),), False),
        ((SumPostOp(1.0, 1),), True),
        ((BinaryPostOp("mul", F32),), False),
        ((BinaryPostOp("add", F32),), True),
        ((BinaryPostOp("add", F32, 2),), False),
        ((BinaryPostOp("eq", F32, 2),), True),
        ((PreluPostOp(), EltwisePostOp("exp")), False),  # a fault of oneDNN's
    ],
)
def test_padding_is_restored_only_after_post_ops_that_spoil_it(post_ops, restores):
    assert plan(Attributes(post_ops=post_ops), channels=10).restores_padding is restores
    assert not plan(Attributes(post_ops=post_ops), channels=16).restores_padding


def test_just_the_padded_lanes_are_cleared():
    body = epilogue(plan(Attributes(post_ops=(EltwisePostOp("exp"),)), channels=10))

    cleared = [(stmt.offset, [bool(lane) for lane in stmt.mask.lanes]) for stmt in find(body, Store)]

    assert cleared == [(offset, [False] * 10 + [True] * 6) for offset in (0, 64)]


def test_results_are_reordered_only_when_the_store_needs_it_or_on_request():
    assert not calls(epilogue(plan(Attributes())), Reorder)
    assert len(calls(epilogue(plan(Attributes()), force_reorder=True), Reorder)) == 1
    assert [call.func.dst.type for call in calls(epilogue(plan(Attributes(), F16)), Reorder)] == [F16]


def test_a_split_reduction_stores_atomically():
    assert {call.func.op for call in calls(epilogue(plan(Attributes()), atomic=True), Send)} == {
        SendOp.ATOMIC_FADD
    }


def test_a_small_operand_is_loaded_once_and_a_large_one_for_each_tile():
    body = epilogue(plan(Attributes(post_ops=(BinaryPostOp("add", S8, 3),)), bias=F32), rows=32)

    # The results fill half the registers, which leaves room for tiles of four rows.
    assert loaded(body) == ["bia", *["binary_rhs_0"] * 8]
