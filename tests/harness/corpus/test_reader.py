"""benchdnn's descriptors and options."""

import lzma
import pickle

import pytest

from gpujit.ir.types import BF16, F16, F32, F64, HF8, S8, S32
from gpujit.problem import Axis, BinaryPostOp, Direction, EltwisePostOp, PreluPostOp, Quantization, SumPostOp
from harness.corpus import format_problem, parse_entry, parse_problem, read_entries, reject_old_cfg
from harness.errors import InputError
from harness.status import Status
from tests.support.shared import SHARED, index_rows, needs_shared

SHAPE = "ic16ih7oc16oh5kh3ph0"


def repros(*args):
    return [entry.repro for entry in read_entries(args, pytest.fail)]


AXES = {
    "output-from-padding": ("ic1oc1iw7kw3pw1", [Axis(7, 7, 3, 1, 1)]),
    "padding-from-output": ("ic1oc1iw8ow4kw3sw2", [Axis(8, 4, 3, 2, 0)]),
    "padding-truncates-toward-zero": ("ic1oc1iw8ow4kw1sw2", [Axis(8, 4, 1, 2, 0)]),
    "output-truncates-toward-zero": ("ic1oc1iw2kw3sw2", [Axis(2, 1, 3, 2, 0)]),
    "square": ("ic1_oc1_ih9kh3dh1", [Axis(9, 5, 3, 1, 0, 1)] * 2),
    "cube": ("kd2id4oc1ic1", [Axis(4, 3, 2)] * 3),
    "transposed-output": ("--deconv ic1oc1iw4kw3sw2pw1dw1", [Axis(4, 9, 3, 2, 1, 1)]),
    "transposed-padding": ("--deconv ic1oc1iw4ow8kw5sw2", [Axis(4, 8, 5, 2, 1)]),
    "oblong": ("ic1oc1ih4kh1iw5kw2", [Axis(4, 4), Axis(5, 4, 2)]),
}


@pytest.mark.parametrize(("text", "axes"), AXES.values(), ids=list(AXES))
def test_descriptor_defaults(text, axes):
    problem = parse_problem(text)
    assert (problem.mb, list(problem.axes)) == (2, axes)


CANONICAL = {
    'mb2_ic4oc8_ih5oh5kh3sh1dh0ph1_iw5ow5kw3sw1dw0pw1_n"a*2"': '--conv ic4ih5oc8oh5kh3ph1n"a*2"',
    "--dt=f16 --dir=bwd_w --bia-dt=f16 g1ic4iw5oc8kw1sw2": (
        "--conv --dir=BWD_W --dt=f16:f16:f16 --bia-dt=f16 g1ic4iw5oc8ow3kw1sw2pw0"
    ),
    f"--bia-dt=bf16 --engine=gpu --mode=P -v5 {SHAPE}": f"--conv --engine=gpu {SHAPE}",
    f"--attr-post-ops=SUM:1.0+eltwise_relu:0:0:1+prelu:common+binary_add:f32:2:any {SHAPE}": (
        f"--conv --attr-post-ops=sum+relu+prelu+add:f32:2 {SHAPE}"
    ),
    f"--attr-scales=wei:per_oc+src0:common:1e+06:f32 --attr-zero-points=src:common {SHAPE}": (
        f"--conv --attr-scales=src:common:1e+06+wei:per_oc --attr-zero-points=src:common:0 {SHAPE}"
    ),
    "--pool --mb=3 --alg=pooling_avg_exclude_padding --skip-impl=ref ic4id4kd2": (
        "--pool --alg=avg_np --skip-impl=ref mb3ic4id4od3kd2pd0"
    ),
}


@pytest.mark.parametrize(("text", "repro"), CANONICAL.items())
def test_canonical_form(text, repro):
    assert parse_entry(text).repro == repro
    assert parse_entry(repro).repro == repro


def test_attributes_are_resolved_for_the_shape():
    attrs = parse_problem(
        "--dt=u8:s8:s8 --attr-scales=wei:per_oc+dst:host_scalar:4 --attr-zero-points=src:per_dim_1:s8 "
        "--attr-post-ops=sum:0.5:3+clip:-2:6+mul:f8_e4m3:per_tensor:nhwc+prelu:per_oc g2" + SHAPE
    ).attrs
    assert attrs.wei_scales == Quantization(3, F32)
    assert attrs.dst_scales == Quantization(0, F32, 4, host_scalar=True)
    assert attrs.src_zero_points == Quantization(2, S8)
    assert attrs.post_ops == (
        SumPostOp(0.5, 3),
        EltwisePostOp("clip", -2, 6),
        BinaryPostOp("mul", HF8, 15, "axb"),
        PreluPostOp(2),
    )


@pytest.mark.parametrize(
    ("options", "direction", "bias"),
    [
        ("--dt=f16", Direction.FWD_B, F32),
        ("--dt=f64 --dir=BWD_WB", Direction.BWD_WB, F64),
        ("--dir=FWD_D", Direction.FWD_D, None),
        ("--dir=FWD_I --bia-dt=s32", Direction.FWD_I, S32),
        ("--dir=BWD_W --bia-dt=bf16", Direction.BWD_WB, BF16),
        ("--dir=BWD_D --bia-dt=f16", Direction.BWD_D, None),
        ("--dir=FWD_D --bia-dt=f16", Direction.FWD_B, F16),
    ],
)
def test_bias(options, direction, bias):
    problem = parse_problem(f"{options} {SHAPE}")
    assert (problem.direction, problem.bia_type) == (direction, bias)
    assert parse_problem(format_problem(problem)) == problem


def test_spelling_does_not_change_a_problem():
    plain = parse_problem("--stag=axb --wtag=abx --dtag=aBx16b --attr-post-ops=add:f32:per_oc " + SHAPE)
    assert plain == parse_problem(
        "--dir=FWD_D --bia-dt=f32 --alg=auto --stag=nhwc --wtag=oihw --dtag=nChw16c --attr-scratchpad=user "
        '--attr-post-ops=add:f32:2 mb2ic16oc16ih7iw7kh3kw3n"other"'
    )


def test_lists_multiply_in_the_order_of_each_driver():
    options = ["--mb=1,3", "--attr-post-ops=,relu"]
    conv = [(("relu" in line), "mb3" in line) for line in repros(*options, SHAPE)]
    pool = [("mb3" in line, ("relu" in line)) for line in repros("--pool", *options, "ic1iw1kw1")]
    assert conv == pool == [(False, False), (False, True), (True, False), (True, True)]


def test_reset_and_empty_values_restore_defaults_but_not_global_options():
    lines = repros("--mode=L", "--dt=f16", "--mb=5", "--mb=", SHAPE, "--reset", SHAPE)
    assert lines == [f"--mode=L --conv --dt=f16:f16:f16 {SHAPE}", f"--mode=L --conv {SHAPE}"]


def test_match_is_a_basic_expression_and_a_miss_ends_the_descriptor():
    assert len(repros("--attr-post-ops=sum+relu,relu,sum+relu", "--match=sum+relu", SHAPE)) == 1
    assert len(repros(r"--match=.*kh[[:digit:]]\{2\}", SHAPE, "ic1oc1ih11kh11")) == 1


def test_start_skips_problems():
    assert repros("--start=2", "--mb=1,2,3", SHAPE) == [f"--conv mb3{SHAPE}"]


REFUSALS = {
    f"--impl=ref {SHAPE}": (Status.SKIPPED, "--impl=ref"),
    f"--skip-impl=jit {SHAPE}": (Status.SKIPPED, "--skip-impl=jit"),
    f"--global-impl=ocl --impl=jit {SHAPE}": (Status.SKIPPED, "--impl=ocl"),
    "--pool --impl=v2 ic1iw1kw1": (Status.SKIPPED, "--impl=v2"),
    f"--alg=wino {SHAPE}": (Status.SKIPPED, "Winograd"),
    f"--attr-post-ops=dw:k3s1p1 {SHAPE}": (Status.SKIPPED, "'dw'"),
    f"--dir=BWD_D --attr-post-ops=relu {SHAPE}": (Status.SKIPPED, "backward"),
    f"--attr-scales=src:common:2 {SHAPE}": (Status.SKIPPED, "scales"),
    f"--dt=u8:s8:u8 --attr-zero-points=wei:per_oc {SHAPE}": (Status.SKIPPED, "mask 1"),
    "--pool --alg=avg_np ic1iw4kw2pw2": (Status.SKIPPED, "padding"),
    f"mb0{SHAPE}": (Status.SKIPPED, "empty"),
    f"g3{SHAPE}": (Status.INVALID_ARGUMENTS, "3 groups"),
    "ic1oc1iw9ow2kw1pw0": (Status.INVALID_ARGUMENTS, "too small"),
    f"--dt=s8 --attr-zero-points=dst:common:2:s8 {SHAPE}": (Status.INVALID_ARGUMENTS, "must be s32"),
    f"--dir=BWD_D --dt=s32:u8:s8 {SHAPE}": (Status.INVALID_ARGUMENTS, "no accumulator"),
    f"--stag=abcde {SHAPE}": (Status.INVALID_ARGUMENTS, "abcde"),
    f"--strides=1x1x1x1:: {SHAPE}": (Status.INVALID_ARGUMENTS, "overlap"),
    f"--attr-rounding-mode=src:stochastic {SHAPE}": (Status.INVALID_ARGUMENTS, "only dst"),
    f"--attr-post-ops=add:f32:2:any:1x2x1 {SHAPE}": (Status.INVALID_ARGUMENTS, "3 strides"),
    "--pool --dtag=abcde ic1ih2kh1": (Status.INVALID_ARGUMENTS, "dimensions of dst"),
    "--deconv ic1oc1iw2ow9kw1pw0": (Status.INVALID_ARGUMENTS, "too large"),
    "--deconv --dt=u8:u8:u8 ic1oc1iw2kw1": (Status.SKIPPED, "u8:u8:u8"),
    "--deconv --dt=s8 --attr-scales=dst:per_oc ic1oc1iw2kw1": (Status.SKIPPED, "mask 2"),
    "--deconv --dir=BWD_D --attr-post-ops=relu ic1oc1iw2kw1": (Status.SKIPPED, "backward"),
    f"--buffer-prefix=data {SHAPE}": (Status.UNIMPLEMENTED, "--buffer-prefix"),
}


@pytest.mark.parametrize(("text", "expected"), REFUSALS.items())
def test_problems_that_are_not_built(text, expected):
    entry = parse_entry(text)
    assert entry.status is expected[0]
    assert expected[1] in entry.reason


def test_impl_selects_the_generator():
    entries = [parse_entry(f"{option} {SHAPE}") for option in ("--impl=v2", "--impl=jit", "--skip-impl=ref")]
    assert [(entry.status, entry.problem.v2) for entry in entries] == [
        (None, True),
        (None, False),
        (None, False),
    ]


MISTAKES = {
    "mb2ic16ih7oc32kx3": "unknown dimension 'kx'",
    "ic16ih7kh3": "'oc' is missing",
    "ic16oc1ih7": "'kh' is missing",
    "ic16oc1ihkh3": "'ih' has no value",
    "ic-1oc1iw1kw1": "outside the limits",
    f"ic{'9' * 5000}oc1iw1kw1": "outside the limits",
    "ic1oc1iw2kw5": "'ow' comes out as -2",
    "ic1oc1id2kd1iw2kw1": "both 'h' and 'w'",
    "--dt=f17": "unknown data type 'f17'",
    "--dt=f16:f16": "SRC:WEI:DST",
    "--dt f16": "needs a value",
    "--stag=aacd": "invalid tag",
    "--stag=aBcd": "invalid tag",
    "--stag=aBcd99999999b": "invalid tag",
    "--tag=axb": "belongs to --pool",
    "--dtt=f16": "did you mean '--dt'",
    "--attr-post-ops=relu+": "unknown post-op",
    "--attr-post-ops=add": "needs the type",
    "--attr-post-ops=linear:1e99": "does not fit in f32",
    "--attr-zero-points=src:common:0.5": "not a 32-bit integer",
    "--match=[": "invalid pattern",
    "--matmul": "no --matmul driver",
    "--cfg=u8s8f32": "write --dt=u8:s8:f32",
    "--batch=absent": "no batch file 'absent'",
    f"--stag=axb --strides=784x1x112x16:: {SHAPE}": "both a tag and --strides",
}


@pytest.mark.parametrize(("text", "cause"), MISTAKES.items(), ids=[text[:30] for text in MISTAKES])
def test_mistakes_name_their_cause(text, cause):
    with pytest.raises(InputError) as caught:
        repros(*text.split())
    assert cause in str(caught.value)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_old_cfg_is_told_from_a_tiling():
    reject_old_cfg("l=ic2 T=oc2 i=ow16")
    with pytest.raises(InputError, match="--dt=bf16:bf16:f32"):
        reject_old_cfg("bf16bf16f32")


@pytest.mark.parametrize("split", [str.split, lambda line: [line]], ids=["words", "quoted"])
def test_a_pasted_reproducer_runs_as_it_is(split):
    line = f"12:FAILED (errors:3 total:800) (5 ms) __REPRO: --conv --engine=gpu --memory-kind=buffer {SHAPE}"
    assert repros(*split(line)) == [line.partition("__REPRO: ")[2]]


@pytest.mark.parametrize(
    "line",
    [
        "--pool --tag=axb --dtag=abx ic4ih4oh3kh2ph0",
        f"--conv --attr-post-ops=add:f32:per_dim_01:any:64x2x1x1 {SHAPE}",
        f"--conv --dt=f4_e2m1:f4_e2m1:f4_e3m0 {SHAPE}",
        f"--conv --dt=f16:f16:s8 --attr-rounding-mode=dst:stochastic {SHAPE}",
        "--deconv --dir=BWD_W --dt=bf16 --bia-dt=bf16 --wtag=acbx --impl=v2 g2ic4iw3oc6ow5kw3sw2pw1",
    ],
)
def test_a_reproducer_keeps_every_part_of_its_problem(line):
    entry = parse_entry(line)
    assert (format_problem(entry.problem), entry.status) == (line, None)


@needs_shared
@pytest.mark.parametrize(
    "listing", sorted(SHARED.glob("benchdnn/listings/*.txt.xz")), ids=lambda path: path.name
)
def test_listings_of_benchdnn(listing):
    name = listing.name.removesuffix(".txt.xz")
    driver = next((driver for driver in ("pool", "deconv") if driver in name), "conv")
    lines = lzma.decompress(listing.read_bytes()).decode().splitlines()
    expected = [line.partition("__REPRO: ")[2] for line in lines if "__REPRO" in line]
    assert repros("--mode=L", f"--{driver}", f"--batch={SHARED}/benchdnn/inputs/{driver}/{name}") == expected


@needs_shared
def test_no_recorded_problem_is_refused():
    for row in index_rows():
        entry = parse_entry(row["args"])
        assert entry.status is None, row["args"]
        assert parse_problem(format_problem(entry.problem)) == entry.problem
