from itertools import islice

import pytest

from gpujit.conv.builder import build, legal_tilings
from gpujit.conv.config.from_problem import make_setup
from gpujit.conv.config.legality import broken_rules
from gpujit.conv.config.overrides import parse_overrides
from gpujit.conv.config.tiler import ranked_tilings
from gpujit.errors import BadConfig, OverBudget
from gpujit.hw import GPUS
from harness.corpus import parse_problem
from harness.execute import check_results
from harness.logs.reader import read_log
from tests.support.shared import needs_shared, sample_logs

PROBLEMS = [
    "--dt=f16 mb2ic32ih7oc48kh3ph1",
    "--dt=u8:s8:u8 mb17ic3ih9oc20kh3sh2ph1",
    "--dt=bf16 g20mb3ic20iw11oc20kw3pw1",
    "--dir=BWD_D mb16ic20iw8oc24kw3sw2pw1",
    "--dir=BWD_WB --dt=bf16 mb33ic16ih5oc24kh2",
    "--stag=abx --dtag=abx mb2ic8ih16oc8kh1",
]
# The smaller form of a problem that oneDNN v3.13.1 fails to create on Xe2.
UNCREATABLE = "--dir=BWD_D --stag=abx --wtag=abx --dtag=abx mb1ic128ih3iw11oc512oh1ow11kh5kw1sh3sw1ph2pw0"


def conv(args):
    return parse_problem(f"--conv {args}")


@pytest.mark.parametrize("gpu", GPUS)
@pytest.mark.parametrize("args", PROBLEMS)
def test_every_listed_tiling_is_legal_and_listed_once(args, gpu):
    setup = make_setup(conv(args), GPUS[gpu], parse_overrides(""))
    tilings = list(ranked_tilings(setup))
    assert len({str(tiling) for tiling in tilings}) == len(tilings) > 0
    assert [rule for tiling in tilings for rule in broken_rules(setup, tiling, setup.default_regs)] == []


def test_prefers_a_tile_with_no_padding():
    setup = make_setup(conv("--dt=f16 mb1ic64ih28oc64kh3ph1"), GPUS["xehpc"], parse_overrides(""))
    best = next(ranked_tilings(setup))
    assert (best.group_block("ow"), best.group_block("oc"), best.group_block("ic")) == (28, 64, 64)


@pytest.mark.parametrize(
    ("args", "gpu"), list(zip(PROBLEMS, ["xelp", "xehpg", "xehpc", "xe2", "xe3", "xe2"], strict=True))
)
def test_our_tiling_gives_right_results(args, gpu):
    assert check_results(conv(args), build(conv(args), GPUS[gpu])).status.name == "PASSED"


@pytest.mark.parametrize("tags", ["--dtag=axb", "--stag=axb"])
def test_a_binary_operand_follows_the_tag_of_dst_and_not_the_kernels_name_for_it(tags):
    # With 16 channels, axb is also the aBx16b that the kernel prefers.
    problem = conv(f"{tags} --attr-post-ops=add:f32:5 mb2ic32iw5oc16kw1")
    kernel = build(problem, GPUS["xelp"])
    assert kernel.config["Destination layout"] == "2a1b5c16b:f32"
    assert kernel.arguments["binary_rhs_0"].layout.elems() == 2 * 5
    assert check_results(problem, kernel).status.name == "PASSED"


def test_the_tiler_fills_in_what_cfg_leaves_out():
    kernel = build(conv(PROBLEMS[0]), GPUS["xehpc"], "i=ic16oc16ow7 P=")
    assert kernel.cfg.startswith("l=ic2kh3kw3 T=") and kernel.cfg.endswith(" i=ic16oc16ow7 P=")


def test_cfg_and_the_configuration_line_both_rebuild_the_kernel():
    problem, gpu = conv(PROBLEMS[0]), GPUS["xehpg"]
    kernel = build(problem, gpu)
    for cfg in (kernel.cfg, kernel.config["Configuration line"]):
        assert build(problem, gpu, cfg).config == kernel.config


def test_legal_tilings_start_with_the_default():
    problem, gpu = conv(PROBLEMS[2]), GPUS["xe2"]
    first, second = islice(legal_tilings(problem, gpu), 2)
    assert first == build(problem, gpu).cfg != second


def test_a_group_may_use_only_its_share_of_slm():
    problem = conv("--dir=BWD_D mb1ic32ih3iw16oc16kh3kw3sh2sw1ph0pw0")
    with pytest.raises(OverBudget, match="SLM budget: needs 9216 of 2340 bytes"):
        build(problem, GPUS["xelp"], "l=kh3kw3 T=ic2iw2 i=ic16iw8oc16")


@pytest.mark.parametrize(
    ("cfg", "args", "reason"),
    [
        ("l=x T=x i=ic16oc16ow8 p=x3", "mb1ic16iw8oc16kw1", "no such message"),
        ("l=x T=oc2 i=ic1oc16ow3 s=a.x1.g1", "--stag=axb mb1ic1iw3oc32kw1", "scattered stores"),
    ],
)
def test_refuses_buffering_that_the_plan_cannot_have(cfg, args, reason):
    with pytest.raises(BadConfig, match=reason):
        build(conv(args), GPUS["xelp"], cfg)


@pytest.mark.parametrize(
    ("gpu", "cfg", "args"),
    [
        ("xehpg", "l=ic3 T=ic4 i=ic16oc16ow7", "--stag=axb --dtag=axb mb3ic130oc16iw56kw1sw2"),
        ("xe2", "l=ic4 T=ic4 i=ic8oc16ow23", "mb3ic128oc16iw46kw1"),
    ],
)
def test_takes_a_tight_sum_across_threads_that_onednn_allocates(gpu, cfg, args):
    assert build(conv(args), GPUS[gpu], cfg).launch.regs == 128


def test_the_sum_across_threads_counts_against_the_registers():
    problem, gpu = conv(UNCREATABLE), GPUS["xe2"]
    with pytest.raises(OverBudget, match="register budget"):
        build(problem, gpu, "l=kd1kh5kw1oc4 T=oc8 i=ic16iw11oc16")
    assert check_results(problem, build(problem, gpu)).status.name == "PASSED"


@needs_shared
@pytest.mark.parametrize(
    "row", [row for folder in ("conv-fwd", "conv-bwd-d", "conv-bwd-w") for row in sample_logs(folder, 4, 300)]
)
def test_configuration_matches_the_log(row):
    log = read_log(row["path"])
    assert build(parse_problem(log.args), GPUS[log.gpu], log.cfg).config == log.config


def test_a_tiling_that_crashes_the_builder_is_listed_so_that_its_case_fails(monkeypatch):
    problem, gpu = conv("mb8ic32ih7oc32kh3"), GPUS["xe2"]
    first = next(legal_tilings(problem, gpu))
    monkeypatch.setattr("gpujit.conv.builder.make_plan", lambda cfg: 1 / 0)
    assert next(legal_tilings(problem, gpu)) == first
