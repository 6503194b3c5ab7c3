import random

import pytest

from gpujit.compile import build_kernel
from gpujit.conv.v2.builder import relaunch
from gpujit.errors import BadConfig
from gpujit.hw import GPUS
from gpujit.ir.printer import format_stmt
from gpujit.ir.stmt import Let
from gpujit.ir.traverse import find
from gpujit.ir.verifier import verify
from harness.compare.per_pass import check_passes
from harness.compare.structure import Structure, compare_structure
from harness.corpus import parse_problem
from harness.execute import check_results
from harness.logs.reader import read_log
from tests.support.shared import needs_shared, sample_logs

RAGGED = "mb3ic21ih5iw11oc19kh3kw2ph1dw1"
ALIGNED = "mb3ic64ih4iw9oc64kh3kw3ph1pw1"
DEPTHWISE = "g20mb3ic20ih7oc20kh3ph1"


def problem_of(args):
    return parse_problem(f"--conv --impl=v2 {args}")


def descriptor(prop, fma, rest):
    """`build` takes the types from the problem, except that of Stream-K's sums."""
    return f"--prop {prop} --src axb:f32 --wei axcb:f32 --dst axb:f32 --fma {fma} --simd 16 --regs 256 {rest}"


def assert_right(problem, kernel):
    verdict = check_results(problem, kernel)
    assert verdict.status == "PASSED", verdict.reason


# The problem, the descriptor (ours if empty), and something that the kernel must then hold.
CASES = {
    "forward": (RAGGED, "", "madx16"),
    "forward-2d-prefetch": ("--dt=f16 mb3ic64iw40oc64kw3pw1", "", "prefetch_2d"),
    "strided-rows": ("--dt=s8 mb1ic64iw40oc64kw1sw2", "", "idiv(iw"),
    "backward-data": (f"--dir=BWD_D --dt=bf16 {RAGGED}", "", "dpas"),
    "backward-weights": (f"--dir=BWD_WB --dt=bf16 {RAGGED}", "", "reduce["),
    "stream-k": ("--dir=BWD_WB --dt=bf16 mb9ic21ih9oc19kh3", "", "atomic_fadd"),
    "stream-k-int8": ("--dir=FWD_I --dt=s8 mb1ic70ih5oc19kh3", "", "atomic_add"),
    "k-slicing": ("mb1ic70ih5oc19kh3", "", "barrier"),
    "depthwise-int8": (f"--dt=u8:s8:u8 {DEPTHWISE}", "", "src1=s16"),
    "depthwise-backward-data": (f"--dir=BWD_D {DEPTHWISE}", "", "strides=1,1"),
    "depthwise-backward-weights": (f"--dir=BWD_WB --dt=f16 {DEPTHWISE}", "", "bias"),
    "f8": (f"--dt=f8_e4m3:f8_e5m2:f16 {RAGGED}", "", "src1=bf8 src2=hf8"),
    "groups-3d": ("g3mb2ic15id4oc21kd2sd2pd1", "", "od_tg_idx"),
    "reordered-tensors": (f"--stag=abx --wtag=abx --dtag=aBx16b {RAGGED}", "", "madx16"),
    "gaps": ("--strides=2400x1x320x24::3000x1x400x32 mb2ic20ih7iw12oc19kh3kw3", "", "s_iw_s"),
    "scales": (
        f"--dt=s8:s8:f32 --attr-scales=src:common:2+wei:per_oc+dst:common:0.5 {RAGGED}",
        "",
        "wei_scales",
    ),
    "post-ops": (
        f"--dt=s8 --attr-post-ops=sum:0.5:3+relu+ge:f16:per_oc+add:s8:per_tensor {RAGGED}",
        "",
        "binary_3",
    ),
    "parts-of-m": (RAGGED, descriptor("fwd", "mad", "--iter ic4oc16ow8 --iter_outer ow2"), "madx16"),
    "parts-of-n": (
        f"--dir=BWD_WB {RAGGED}",
        descriptor("bwd_w", "mad", "--iter ic4oc32ow4 --iter_outer oc2"),
        "reduce[",
    ),
    "other-loop-order": (
        RAGGED,
        descriptor("fwd", "mad", "--iter ic4oc16ow4 --loop_desc ic,kh,kd,kw"),
        "madx16",
    ),
    "blocked": (
        "--dt=s8 mb5ic3ih9oc40kh7ph3",
        descriptor("fwd", "dpas", "--iter ic4kw8mb8oc16 --src ABx8a4b:s8 --wei aCBx16b4c:s8"),
        "load.oword",
    ),
    "cache-line-prefetch": (
        ALIGNED,
        descriptor("fwd", "mad", "--iter ic16oc16ow4 --tg oc2 --prefetch x2 --spec ic@16oc@16"),
        "prefetch.u32",
    ),
    "stream-k-prefetch": (
        f"--dir=BWD_W {ALIGNED}",
        descriptor("bwd_w", "mad", "--iter ic8oc16ow4 --2d 1 --prefetch x2.b --stream-k 1"),
        "prefetch_2d",
    ),
}


@pytest.mark.parametrize(("args", "cfg", "mark"), CASES.values(), ids=list(CASES))
def test_results_are_right(args, cfg, mark):
    problem = problem_of(args)
    kernel = build_kernel(problem, GPUS["xe2"], cfg)

    verify(kernel.body)
    assert mark in format_stmt(kernel.body, annotate=True)
    assert {let.var.name for let in find(kernel.body, Let) if let.value is None} <= {
        *kernel.launch.scalars,
        *[f"{kind}{axis}" for kind in ("local_id", "tg_idx") for axis in range(3)],
    }
    assert_right(problem, kernel)


def random_shape(rng):
    g = rng.choice([1, 1, 2, 3])
    text = f"g{g}mb{rng.randint(1, 5)}ic{g * rng.randint(2, 40)}oc{g * rng.randint(2, 40)}"
    for axis in "dhw"[rng.randrange(3) :]:
        kernel, dilation = rng.randint(1, 3), rng.randint(0, 1)
        size, padding = rng.randint(5, 9), rng.randrange(kernel)
        text += f"i{axis}{size}k{axis}{kernel}s{axis}{rng.randint(1, 2)}d{axis}{dilation}p{axis}{padding}"
    return text


@pytest.mark.parametrize(
    ("options", "cfg"),
    [
        ("--dt=bf16 --attr-post-ops=relu", descriptor("fwd", "dpas", "--iter ic16oc16ow8 --tg ic2")),
        ("--dir=BWD_WB", descriptor("bwd_w", "mad", "--iter ic8oc16ow4 --stream-k 1")),
    ],
    ids=["forward", "stream-k"],
)
def test_one_kernel_is_right_for_twenty_shapes(options, cfg):
    kernel = build_kernel(problem_of(f"{options} g2mb2ic8id4oc8kd3"), GPUS["xehpc"], cfg)
    rng = random.Random(0)
    problems = {problem_of(f"{options} {random_shape(rng)}") for _ in range(20)}

    assert len(problems) == 20
    for problem in problems:
        launched = relaunch(kernel, problem)
        assert launched.body is kernel.body
        assert_right(problem, launched)


@pytest.mark.parametrize(
    ("args", "complaint"), [("ic8id4oc8kd3", "id must be 1"), (f"--dt=f16 {RAGGED}", "types")]
)
def test_a_kernel_is_not_launched_for_what_it_was_not_built(args, complaint):
    with pytest.raises(BadConfig, match=complaint):
        relaunch(build_kernel(problem_of(RAGGED), GPUS["xe3"]), problem_of(args))


def test_stream_k_cuts_large_inputs_into_batches():
    problem = problem_of("--dir=BWD_W mb67ic64iw301oc64kw1")
    kernel = build_kernel(
        problem, GPUS["xe3"], descriptor("bwd_w", "mad", "--iter ic16oc32ow16 --2d 1 --stream-k 1")
    )
    scalars = kernel.launch.scalars

    assert kernel.launch.groups[1] == 2
    assert scalars["sk_iters_per_tile_tail"] == scalars["sk_iters_per_tile_main"] + 1
    assert_right(problem, kernel)


def test_stream_k_with_k_slicing_races_as_it_does_in_onednn():
    """No barrier keeps the partial sums of a group's next tile from overwriting those still being read."""
    problem = problem_of("--dir=FWD_I mb1ic40ih5oc16kh3")
    kernel = build_kernel(
        problem, GPUS["xe2"], descriptor("fwd", "mad", "--iter ic4oc16ow8 --tg ic2 --stream-k 1")
    )

    assert "no barrier orders" in check_results(problem, kernel).reason


@needs_shared
@pytest.mark.parametrize("row", sample_logs("conv-v2", 10))
def test_kernels_and_passes_match_onednn(row):
    log = read_log(row["path"])
    kernel = build_kernel(parse_problem(log.args), GPUS[log.gpu], log.cfg)

    assert compare_structure(kernel, log) == (Structure.IDENTICAL, None)
    assert kernel.config == log.config
    assert kernel.plan.split() == log.plan.split()
    assert [result.name for result in check_passes(log) if not result.matched] == []


@pytest.mark.parametrize(("width", "status"), [(2, "PASSED"), (1, "FAILED")])
def test_a_binary_operand_does_not_follow_an_axis_that_moves_to_w(width, status):
    """oneDNN's fault: with no width, the kernel walks h as w, along which the operand is broadcast."""
    problem = problem_of(f"--attr-post-ops=add:f32:per_tensor mb2ic8ih5iw{width}oc8kh3kw1")

    assert check_results(problem, build_kernel(problem, GPUS["xe2"])).status == status
