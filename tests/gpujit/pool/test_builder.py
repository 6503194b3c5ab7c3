from math import prod

import pytest

from gpujit.compile import build_kernel
from gpujit.errors import BadConfig, Declined, OverBudget
from gpujit.hw import GPUS
from gpujit.ir.scopes import peak_regs
from harness.compare.structure import Structure, compare_structure
from harness.corpus import parse_problem
from harness.logs.reader import read_log
from tests.support.shared import index_rows, needs_shared, sample_logs

CROWDED = "--dt=f16 --tag=axb --alg=avg_np mb32ic32_ih28oh15kh2sh2dh0ph1_iw13ow6kw3sw2dw0pw0"


def build(args, gpu="xe2", cfg=""):
    return build_kernel(parse_problem(f"--pool --dir=FWD_I --tag=axb {args}"), GPUS[gpu], cfg)


@pytest.mark.parametrize(
    ("gpu", "args", "reason"),
    [
        ("xe2", "--dir=FWD_D mb2ic16ih8oh4kh2sh2", "only for inference"),
        ("xe2", "--dt=s8:f32 mb2ic16ih8oh4kh2sh2", "same type"),
        ("xe2", "--dt=s32 mb2ic16ih8oh4kh2sh2", "no s32 pooling"),
        ("xehpg", "--dt=bf16 mb2ic16ih8oh4kh2sh2", "no bf16 pooling on xehpg"),
        ("xe2", "mb2ic16ih8oh6kh2dh1ph0", "dilated"),
        ("xe2", "--tag=abx mb2ic16ih8oh4kh2sh2", "channels innermost"),
        ("xe2", "mb2ic24ih8oh4kh2sh2", "multiples of 16"),
        ("xehpc", "mb2ic16id8od4kd2sd2", "no 3D pooling on xehpc"),
        ("xe2", "mb2ic16ih7oh1kh7", "global"),
        ("xe2", "--tag=aBx16b --attr-post-ops=add:f32 mb2ic17ih8oh4kh2sh2", "post-ops that add"),
        ("xe2", "--tag=aBx16b --attr-post-ops=linear:1:0.5 mb2ic17ih8oh4kh2sh2", "post-ops that add"),
        ("xe2", "--tag=aBx16b mb2ic17ih7oh4kh3sh2ph1", "more outputs"),
    ],
)
def test_a_problem_that_onednn_leaves_to_another_kernel_is_declined(gpu, args, reason):
    with pytest.raises(Declined, match=reason):
        build(args, gpu)


@pytest.mark.parametrize(
    ("gpu", "args", "loop", "threads", "groups"),
    [
        (
            "xehpg",
            "--dt=f16 mb1ic16_id3od3kd3pd1_ih8oh8kh3ph1_iw9ow3kw1sw3pw0",
            "[1, 16, 1, 1, 1, 3, 3, 1]",
            (1, 8, 3),
            (3, 1, 1),
        ),
        (
            "xelp",
            "--tag=ABx32a32b mb20ic80_ih35oh16kh4sh2ph0_iw13ow5kw5sw2pw0",
            "[2, 32, 1, 1, 1, 1, 2, 5]",
            (1, 16, 1),
            (3, 16, 5),
        ),
    ],
)
def test_the_tiling_is_the_recorded_one(gpu, args, loop, threads, groups):
    kernel = build(args, gpu)

    assert (kernel.config["Internal loop"], kernel.launch.threads, kernel.launch.groups) == (
        loop,
        threads,
        groups,
    )


def test_the_loop_is_cut_until_it_fits():
    kernel = build(CROWDED, "xe3")

    assert kernel.cfg == "cuts=1"
    assert peak_regs(kernel.body, kernel.launch.gpu.grf_size) <= 128
    with pytest.raises(OverBudget, match=r"cuts=0 .* 13\d registers"):
        build(CROWDED, "xe3", "cuts=0")


def test_cutting_the_batch_or_channels_adds_groups():
    first, cut = (build("mb256ic64ih28oh14kh1sh2", cfg=f"cuts=9 l=x cuts={n}") for n in (0, 1))

    assert cut.config["Internal loop"] != first.config["Internal loop"]
    assert prod(cut.launch.groups) == 2 * prod(first.launch.groups)


@pytest.mark.parametrize(("cfg", "cause"), [("cuts=-1", "expected a count"), ("cuts=99", "at most 2 times")])
def test_a_bad_count_of_cuts_is_explained(cfg, cause):
    with pytest.raises(BadConfig, match=cause):
        build("mb1ic16ih8oh4kh2sh2", cfg=cfg)


@needs_shared
@pytest.mark.parametrize("row", sample_logs("pool", 30))
def test_a_recorded_kernel_is_rebuilt_from_its_problem_alone(row):
    log = read_log(row["path"])

    kernel = build_kernel(parse_problem(log.args), GPUS[log.gpu])

    assert (kernel.cfg, kernel.config) == (log.cfg, log.config)
    assert compare_structure(kernel, log) == (Structure.IDENTICAL, None)


@needs_shared
def test_every_pooling_without_a_log_is_declined():
    rows = [row for row in index_rows() if "--pool" in row["args"] and not row["trace"]]

    assert rows
    for row in rows:
        with pytest.raises(Declined):
            build_kernel(parse_problem(row["args"]), GPUS[row["gpu"]])


def test_results_that_leave_no_room_for_post_ops_are_cut():
    args = "--allow-enum-tags-only=false --tag=ABx32a32b --attr-post-ops=div:f32 mb1ic801iw25ow25kw1pw0"
    with pytest.raises(OverBudget, match="no registers for the epilogue"):
        build(args, "xelp", "cuts=0")
    assert build(args, "xelp").cfg != "cuts=0"


def test_a_tile_that_does_not_fit_the_blocks_of_dst_is_declined():
    with pytest.raises(Declined, match="does not fit"):
        build(
            "--dt=f16 --allow-enum-tags-only=false --dtag=ABx32a32b mb64ic192ih17iw5oh14ow1kh4kw5ph0pw0",
            "xehpc",
        )
