"""Whole pipelines on real problems: every stage is well formed, and edits do what they say."""

from functools import cache

import pytest

from gpujit.compile import build_kernel
from gpujit.errors import BadEdit, MissingStage, PassError
from gpujit.hw import GPUS
from gpujit.ir.counts import Counts, count_code
from gpujit.ir.funcs import Mad
from gpujit.ir.parser import parse_stmt
from gpujit.ir.stmt import EMPTY, Call, Let
from gpujit.ir.traverse import rewrite_leaves, rewrite_stmts
from gpujit.ir.verifier import is_well_formed, verify
from gpujit.passes.pipeline import AddPass, LeaveOut
from gpujit.stages import stage_labels
from harness.corpus import parse_problem
from harness.execute import check_results
from harness.logs.catalog import BUNDLED_REFERENCES, find_logs

SLM = "l=ic4kh3kw3 T=oc2ow2 i=ic16oc16ow4"
KERNELS = {
    "prefetch": ("xe2", "--conv mb2ic32ih7oc16kh3ph1", "P= p=x2"),
    "slm": ("xehpg", "--conv --dt=f16 mb2ic64ih7oc64kh3ph1", f"{SLM} s=x2.g1 P="),
    "unrolled": ("xehpg", "--conv --dt=f16 mb2ic64ih7oc64kh3ph1", f"{SLM} s=x3.g1 P=u"),
    "dp4a": ("xelp", "--conv --dt=u8:s8:f32 mb2ic16ih7oc16kh3", ""),
    "v2": ("xe2", "--conv --impl=v2 mb2ic16ih7oc16kh3ph1", ""),
    "pool": ("xe2", "--pool --dir=FWD_I --tag=axb mb2ic16ih8kh3ph1", ""),
}


def problem_of(name):
    return parse_problem(KERNELS[name][1])


@cache
def build(name, *edits):
    gpu, _, cfg = KERNELS[name]
    return build_kernel(problem_of(name), GPUS[gpu], cfg, edits)


def names(kernel):
    return [stage.name for stage in kernel.stages]


def verify_stages(kernel):
    declared = names(kernel).index("inject_external_var_let")  # v2's first pass comes before it
    for stage in kernel.stages[declared:]:
        verify(stage.body)


@pytest.mark.parametrize("name", KERNELS)
def test_every_stage_is_well_formed(name):
    verify_stages(build(name))


@pytest.mark.parametrize(
    "family", ["conv-fwd", "conv-bwd-d", "conv-bwd-w", "conv-zp", "conv-v2", "pool", "resnet50"]
)
def test_every_stage_is_well_formed_with_onednns_tilings(family):
    refs = list(find_logs(sorted(BUNDLED_REFERENCES.glob(f"{family}-*"))[::6]))
    assert refs
    for ref in refs:
        log = ref.read()
        verify_stages(build_kernel(ref.entry.problem, log.device, log.cfg))


def lose_lets(body, context):
    return rewrite_stmts(body, lambda stmt: stmt.body if isinstance(stmt, Let) else stmt)


@pytest.mark.parametrize("name", KERNELS)
def test_the_verifier_fails_on_any_stage_that_loses_its_lets(name):
    assert not any(is_well_formed(lose_lets(stage.body, None)) for stage in build(name).stages)


@pytest.mark.parametrize("name", ["slm", "v2", "pool"])
def test_a_pass_that_is_left_out_changes_the_code_and_not_the_results(name):
    plain, edited = build(name), build(name, LeaveOut("eliminate_common_subexprs"))
    index = names(plain).index("eliminate_common_subexprs")
    grf_size = plain.launch.gpu.grf_size

    assert (names(edited), edited.cfg) == (names(plain), plain.cfg)
    assert edited.stages[index].body is edited.stages[index - 1].body
    assert count_code(edited.body, grf_size).instructions > count_code(plain.body, grf_size).instructions
    assert check_results(problem_of(name), edited).status == "PASSED"


def test_any_pass_that_may_be_left_out_of_an_unrolled_loop_leaves_it_right():
    refused = []
    for label in stage_labels(names(build("unrolled"))):
        try:
            kernel = build("unrolled", LeaveOut(label))
        except BadEdit:
            refused.append(label)
        else:
            assert check_results(problem_of("unrolled"), kernel).status == "PASSED", label
    assert "lift_alloc" in refused
    assert "optimize_alloc_let#2" not in refused


@pytest.mark.parametrize("name", ["slm", "v2", "pool"])
def test_a_lowering_cannot_be_left_out(name):
    with pytest.raises(BadEdit, match="'inject_send' cannot be left out"):
        build(name, LeaveOut("inject_send"))


def test_a_stage_that_the_kernel_lacks_is_not_passed_over():
    with pytest.raises(MissingStage, match="its stages are: 0 inject_external_var_let") as error:
        build("pool", LeaveOut("hoist_exprs"))
    assert error.value.label == "hoist_exprs"


def idle(body, context):
    return body


def test_added_passes_are_stages_placed_by_the_labels_of_the_plain_pipeline():
    kernel = build(
        "pool",
        AddPass(idle, "simplify_pass", name="simplify_pass"),
        AddPass(idle, "simplify_pass#2", before=True),
        AddPass(idle, "simplify_pass#2", name="first"),
        AddPass(idle, "simplify_pass#2", name="second"),
    )

    assert names(kernel)[1:3] == ["simplify_pass", "added_simplify_pass"]
    assert names(kernel)[-5:-1] == ["idle", "simplify_pass", "first", "second"]


def lose_multiplies(body, context):
    return rewrite_leaves(body, Call, lambda call: EMPTY if isinstance(call.func, Mad) else call)


def test_an_added_pass_that_changes_the_results_is_the_first_wrong_stage():
    kernel = build("prefetch", AddPass(lose_multiplies, "inject_send"))
    verdict = check_results(problem_of("prefetch"), kernel, stages=kernel.stages)

    assert verdict.status == "FAILED"
    assert names(kernel)[verdict.first_wrong_stage] == "lose_multiplies"


def raises(body, context):
    raise RuntimeError("no")


def forgets_to_return(body, context):
    pass


@pytest.mark.parametrize(
    ("run", "reason"),
    [(lose_lets, "is not in scope"), (raises, "RuntimeError: no"), (forgets_to_return, "not a statement")],
)
def test_an_added_pass_that_breaks_is_blamed_and_not_its_neighbour(run, reason):
    with pytest.raises(PassError, match=reason) as error:
        build("pool", AddPass(run, "inject_send"))
    assert error.value.name == run.__name__


def test_counts_of_a_small_kernel():
    body = parse_stmt(
        "alloc src[0]@{global}\n"
        "alloc r[256]\n"
        "zero_out(r, 256)\n"  # 2
        "for (i = 0; i < 8; i += 1) {\n"  # 4
        "  x.s32 = ((i * 16) + 4)\n"  # 2
        "  load.owordx1(src, x, r, (nil), (nil), (nil), (nil))@{a64 lsc}\n"  # 1
        "}\n"
    )

    assert count_code(body, 64) == Counts(instructions=9, messages=1, peak_regs=5)
