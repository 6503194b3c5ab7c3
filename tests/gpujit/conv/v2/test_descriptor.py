import pytest

from gpujit.compile import build_kernel
from gpujit.conv.v2.builder import parse_cfg
from gpujit.errors import BadConfig, Declined, OverBudget
from gpujit.hw import GPUS
from harness.corpus import parse_problem

BASE = (
    "--prop fwd --src axb:f32 --wei axcb:f32 --dst axb:f32 --fma mad --simd 16 --regs 128 --iter ic8oc16ow8"
)
SHAPE = "mb2ic20ih6oc24kh3ph1"


def build(args, cfg="", gpu="xehpc"):
    return build_kernel(parse_problem(f"--conv --impl=v2 {args}"), GPUS[gpu], cfg)


def test_a_descriptor_prints_as_it_was_read():
    text = (
        "--hw xe2 --prop bwd_w --bias f32 --src ABx16a4b:bf16 --wei axcb:f32 --dst axb:bf16:1 --fma dpas"
        " --simd 16 --regs 256 --iter ic4kw8mb16oc32 --iter_outer oc2 --tg kh2 --loop_desc mb,ow,oh,od"
        " --stream-k 1 --2d 1 --prefetch x2.b --spec dd0g1oc@64 --ext bias"
    )
    with_equals = " ".join(pair.replace(" ", "=", 1) for pair in text[2:].split(" --"))

    assert str(parse_cfg(text)) == text
    assert parse_cfg(with_equals) == parse_cfg(text)
    assert parse_cfg("cuts=2") is None


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("l=kw3 T=x i=oc16", "has no 'l=kw3'"),
        ("--prop fwd", "lacks --src"),
        (f"{BASE} --simd", "lacks --simd"),
        (f"{BASE} --simd 12", "16 or 32"),
        (f"{BASE} --iter oc0", "like ic16oc32"),
        (f"{BASE} --iter iw8", "only the dimensions"),
        (f"{BASE} --iter oc9999ic9999", "at most"),
        (f"{BASE} --tg kh2", "only the dimensions"),
        (f"{BASE} --iter_outer ow3", "a divisor"),
        (f"{BASE} --src ab:f32", "5 dimensions"),
        (f"{BASE} --src axb:f33", "a type"),
        (f"{BASE} --loop_desc kw,ic", "in any order"),
        (f"{BASE} --prefetch 3", "like x3"),
        (f"{BASE} --spec zz1", "only the dimensions"),
    ],
)
def test_a_malformed_descriptor_is_refused(text, complaint):
    with pytest.raises(BadConfig, match=complaint):
        parse_cfg(text)


@pytest.mark.parametrize(
    ("args", "change", "error", "complaint"),
    [
        ("--dir=BWD_D", "", BadConfig, "it is for fwd"),
        ("", "--dw 1", BadConfig, "--dw must be 0"),
        ("", "--stream-k 1", BadConfig, "rules out post-ops or a bias"),
        ("--dir=FWD_I", "--stream-k 1 --dst axb:f16", BadConfig, "adds up f32"),
        ("", "--spec oc@16", BadConfig, "oc must be a multiple of 16"),
        ("", "--2d 1", BadConfig, "must be a multiple of 16"),
        ("", "--fma dpas", BadConfig, "dpas cannot multiply f32"),
        ("", "--iter ic8oc8", BadConfig, "16 lanes"),
        ("", "--tg ic2oc2", BadConfig, "cannot share another"),
        ("", "--tg oc128", BadConfig, "128 threads"),
        ("", "--prefetch x1", BadConfig, "whole cache lines"),
        ("", "--iter ic16oc32ow32", OverBudget, "registers"),
    ],
)
def test_a_descriptor_that_makes_no_kernel_is_refused(args, change, error, complaint):
    with pytest.raises(error, match=complaint):
        build(f"{args} {SHAPE}", f"{BASE} {change}")


@pytest.mark.parametrize(
    ("args", "gpu", "reason"),
    [
        (SHAPE, "xehpg", "no kernels for xehpg"),
        ("--dir=BWD_D ic8ih8oc8kh3sh2", "xe2", "strided backward"),
        (f"--dir=BWD_D --dt=f32:bf16:bf16 {SHAPE}", "xe2", "of one type"),
        (f"--dt=f64 {SHAPE}", "xehpc", "f64"),
        (f"--dt=s8 --attr-zero-points=src:common:1 {SHAPE}", "xe3", "zero points"),
        (f"--dt=s8 --attr-scales=src:host_scalar:2 {SHAPE}", "xe3", "host scalars"),
        (f"--attr-post-ops=prelu {SHAPE}", "xe3", "prelu"),
        (f"--dtag=abx --attr-post-ops=add:f32:per_tensor {SHAPE}", "xe3", "channels-last"),
        ("--attr-post-ops=add:f32:per_tensor:aBx16b mb2ic16iw8oc16kw1", "xe3", "channels-last"),
        ("--strides=900x40x1:: mb2ic20iw30oc8kw3", "xe2", "in the order axb"),
        ("--strides=::32x2x16 mb1ic1iw2oc4kw1", "xe2", "oc must have a stride of 1"),
        ("mb64ic1024ih128oc16kh1", "xehpc", "2 GiB"),
    ],
)
def test_what_onednn_declines_is_declined(args, gpu, reason):
    with pytest.raises(Declined, match=reason):
        build(args, gpu=gpu)


def test_four_bit_types_are_declined():
    with pytest.raises(Declined, match="4-bit"):
        build(f"--dt=f4_e2m1 {SHAPE}")


def test_a_kernel_names_the_descriptor_that_builds_it_again():
    kernel = build(f"--dt=bf16 {SHAPE}")

    assert str(build(f"--dt=bf16 {SHAPE}", kernel.cfg).body) == str(kernel.body)
