import pytest

from gpujit.conv.builder import build
from gpujit.conv.config.fields import Subtiles
from gpujit.errors import BadConfig, OverBudget
from gpujit.hw import GPUS
from gpujit.ir.printer import format_stmt
from harness.compare.ir_text import same_text
from harness.corpus import parse_problem
from harness.execute import check_results
from harness.logs.reader import read_log
from tests.support.conv_plans import plan_of
from tests.support.shared import needs_shared, sample_logs

SHARED_TILES = ("xehpg", "l=mb1ow3 T=ic4oc8 i=ic32mb16oc8", "--dir=BWD_WB --dt=f16 mb16ic71oc44iw5ow3kw3")
PREFETCHED = ("xehpc", "l=kw3oc5 T=x i=ic16iw14oc16", "--dir=BWD_D --dt=f16 mb4ic1oc66iw14kw3pw1")
TIGHT = ("xehpg", "l=kw5 T=x i=ic8mb16oc16", "--dir=BWD_D --stag=axb --dtag=axb mb16ic1oc15iw7ow2kw5sw3pw1")


def overridden(case, extra):
    gpu, cfg, args = case
    return gpu, f"{cfg} {extra}", args


def has_overlapping_strides(plan):
    layout = plan.x2r["a"].reorder.src if plan.x2r["a"].reorder else plan.x2r["a"].layout
    return layout.size_bytes() < layout.elems() * layout.type.size


# Each case, and the decision of the planner that it is there for.
DECISIONS = {
    "slm": (SHARED_TILES, lambda plan: set(plan.slm) == {"a", "b"} and not plan.slm["a"].layout.is_dense),
    "bias-summed-on-the-way-to-slm": (SHARED_TILES, lambda plan: plan.slm_bias_sum and plan.atomic_bias),
    "bias-summed-by-each-thread": (
        overridden(SHARED_TILES, "global-reduction=0"),
        lambda plan: plan.slm and plan.x2r_bias_sum and not plan.atomic_bias,
    ),
    "slm-for-one-operand": (overridden(SHARED_TILES, "s=x1.g1.a"), lambda plan: set(plan.slm) == {"a"}),
    "no-buffers-no-slm": (overridden(SHARED_TILES, "bufs=0"), lambda plan: not plan.slm),
    "part-of-the-group-fills-slm": (
        ("xehpg", "l=x T=ow4 i=g16kw3ow8", "--dir=FWD_I --stag=abx --dtag=axb g80mb1ic80oc80iw56ow27kw3sw2"),
        lambda plan: plan.slm["b"].grid.elems < 4,
    ),
    "slm-dropped-for-scattered-loads": (
        (
            "xehpg",
            "l=kh2kw3 T=ic2iw2 i=ic16mb16oc1",
            "--dir=BWD_D --stag=axb --dtag=axb mb64ic90ih7iw7oc1oh2ow1kh2kw3sh3sw1ph0pw0dh1dw2",
        ),
        lambda plan: not plan.slm,
    ),
    "slm-dropped-for-unequal-shares": (
        ("xehpg", "l=kw5 T=ic2 i=ic16iw13oc1", "--dir=BWD_D --stag=axb --dtag=axb mb8ic68iw13oc1kw5pw2"),
        lambda plan: not plan.slm,
    ),
    "prefetch": (PREFETCHED, lambda plan: plan.prefetch and not plan.slm),
    "prefetch-overridden": (overridden(PREFETCHED, "p=x0"), lambda plan: not plan.prefetch),
    "2d-load-dropped-for-its-k-order": (
        ("xe2", "l=mb2 T=ic2oc2 i=ic16mb16oc32", "--dir=BWD_WB --dt=bf16 mb64ic128ih1oc48oh1kh1sh2dh1"),
        lambda plan: not all(x2r.load.is_2d for x2r in plan.x2r.values()),
    ),
    "direct-view": (
        ("xelp", "l=x T=x i=g8kw3ow8", "--dir=FWD_I g64mb7ic64oc64iw11kw3pw1"),
        has_overlapping_strides,
    ),
    "reorder-for-mad": (
        ("xehpg", "l=kh3 T=x i=kw8oc2ow8", "--stag=abx --dtag=abx g12mb1ic12ih14oc24oh7kh3sh2ph1"),
        lambda plan: plan.x2r["b"].reorder and plan.fma.block["n"] == 8,
    ),
    "2d-load-dropped-for-mad": (
        ("xehpc", "l=ic3kw3 T=ic2 i=ic16oc32ow8", "--dir=FWD_I mb7ic68oc34iw19ow8kw3sw2dw1pw0"),
        lambda plan: not plan.x2r["b"].load.is_2d and not plan.x2r["b"].reorder,
    ),
    "a-split-to-fit": (TIGHT, lambda plan: plan.facts.subtiles.a > 1),
    "b-split-to-fit": (
        ("xelp", "l=x T=x i=ic32iw8oc16", "--dir=BWD_D mb7ic50oc13ih32oh16kh1sh2"),
        lambda plan: plan.facts.subtiles.b > 1,
    ),
    "b-split-on-request": (
        ("xe2", "l=ic3kw3 T=x i=ic32oc64ow8 S=b2", "--dt=f16 mb1ic96iw5oc192kw3pw1"),
        lambda plan: plan.facts.subtiles == Subtiles(1, 2),
    ),
    "headers-reused-to-fit": (
        ("xelp", "l=kw7 T=x i=ic16oc16ow13", "--dt=f16 --stag=abx --dtag=abx mb1ic16oc19iw32ow13kw7sw2"),
        lambda plan: plan.reuse_headers and plan.grf_usage["reused_headers"] > 0,
    ),
    "k-across-threads": (
        ("xe2", "l=kw3 T=oc2 i=ic16iw7oc16", "--dir=BWD_D mb1ic73oc31iw28ow8kw3sw3dw1pw0"),
        lambda plan: plan.schedule.slices_k_across_threads,
    ),
    "k-across-groups": (
        ("xe2", "l=x T=x i=ic8mb4oc16", "--dir=BWD_WB mb8ic8oc16iw5kw3pw1"),
        lambda plan: plan.schedule.slices_k_across_groups and plan.atomic_bias,
    ),
}
REFUSALS = {
    "over-budget": (
        ("xehpg", "l=kw7 T=iw4 i=g32mb16", "--dir=BWD_D --dt=f16 g64mb32ic64iw17oc64ow8kw7sw3pw6"),
        OverBudget,
        "needs about 182 of 128 registers",
    ),
    "forced-subtiles-and-headers": (overridden(TIGHT, "S=a1 P="), OverBudget, "registers"),
    "indivisible-subtiles": (overridden(PREFETCHED, "S=a4"), BadConfig, "A cannot be split into 4"),
    "k-order": (
        ("xehpg", "l=kh7kw4 T=x i=ic16kw2oc16ow32", "--dt=bf16 mb8ic8ih14oc79oh20kh7ph6"),
        BadConfig,
        "order K differently",
    ),
    "c-indivisible": (
        ("xehpg", "l=kw5 T=ic4 i=ic16mb3oc8", "--stag=axb --wtag=abx --dtag=axb mb3ic64iw14oc3kw5pw2"),
        BadConfig,
        "cannot be shared among 4 threads",
    ),
    "c-share-below-a-register": (
        ("xelp", "l=kw7 T=oc2 i=ic8iw1oc16", "--dir=BWD_D --dt=bf16 mb1ic96iw1oc32ow7kw7pw6"),
        BadConfig,
        "not whole registers",
    ),
}


@pytest.mark.parametrize(("case", "holds"), DECISIONS.values(), ids=list(DECISIONS))
def test_each_decision_is_taken_and_gives_right_results(case, holds):
    plan = plan_of(*case)
    assert holds(plan), plan
    gpu, cfg, args = case
    problem = parse_problem(f"--conv {args}")
    verdict = check_results(problem, build(problem, GPUS[gpu], cfg))
    assert verdict.status.name == "PASSED", verdict.reason


@pytest.mark.parametrize(("case", "error", "reason"), REFUSALS.values(), ids=list(REFUSALS))
def test_refuses_with_the_reason(case, error, reason):
    with pytest.raises(error, match=reason):
        plan_of(*case)


def test_a_split_saves_registers_and_can_be_undone():
    whole = plan_of("xe2", "l=ic3kw3 T=x i=ic32oc64ow8", "--dt=f16 mb1ic96iw5oc192kw3pw1")
    halved = whole.split("b", 2)
    assert whole.estimated_regs - halved.estimated_regs >= whole.fma.buffer_size("b") // 64 // 2
    assert str(halved.split("", 1)) == str(whole)


FOLDERS = ("conv-fwd", "conv-bwd-d", "conv-bwd-w", "conv-unroll", "conv-zp-precomputed", "conv-attrs")


@needs_shared
@pytest.mark.parametrize("row", [row for folder in FOLDERS for row in sample_logs(folder, 5, seed=1)])
def test_plan_and_kernel_match_the_log(row):
    log = read_log(row["path"])
    kernel = build(parse_problem(log.args), GPUS[log.gpu], log.cfg)
    assert kernel.plan == log.plan
    assert same_text(format_stmt(kernel.stages[0].body, annotate=True), log.stages[0].text)
    assert same_text(format_stmt(kernel.body, annotate=True), log.body)
