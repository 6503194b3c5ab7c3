"""A finding is named on its own shapes, and not once a second fault is planted there."""

from dataclasses import replace

import pytest

from benchmarks.triage_faults import (
    DOUBLED_ELTWISE,
    DOUBLED_MULTIPLIES,
    LOST_STORE,
    NO_BARRIERS,
    SUMMED_MAXIMA,
    Fault,
    as_foreign,
    variant_of,
)
from gpujit.isa.instruction import TYPES, Opcode, Register, Scoreboard, TokenUse
from gpujit.problem import EltwisePostOp
from harness.findings import patches
from harness.findings.catalog import load_findings
from harness.findings.model import Finding, Rule
from harness.findings.recognise import recognise
from harness.onednn import create_primitive
from harness.trials.makers import library_trial, our_trial, trial_of_primitive
from harness.trials.trial import Bench
from tests.support.onednn import real_library

FINDINGS = {finding.number: finding for finding in load_findings()}
BENCH = Bench()
# Each leaves the kind of failure as it was, so only the proof can tell. 9, 18 and 26 stop the run early.
SECOND_FAULTS = {
    **dict.fromkeys((5, 6, 7, 8, 9, 13, 14, 15, 17, 18, 19, 22, 24, 26, 33, 60, 61, 54), DOUBLED_MULTIPLIES),
    **dict.fromkeys((1, 30, 31, 59), SUMMED_MAXIMA),
    4: DOUBLED_ELTWISE,
}


def shape_of(number):
    return variant_of(FINDINGS[number].reproducers[0].command)


def named(trial, findings=None):
    finding = recognise(trial, findings or list(FINDINGS.values()))
    return finding and finding.number


@pytest.mark.parametrize("number", SECOND_FAULTS)
def test_a_second_fault_on_the_same_shape_is_not_swallowed(number):
    alone = our_trial(BENCH, shape_of(number))
    assert named(as_foreign(alone)) == number

    with Fault("optimize_alloc_let", SECOND_FAULTS[number]).planted():
        both = our_trial(BENCH, shape_of(number))
        assert both.final.kind == alone.final.kind
        assert named(both) is None
    assert named(as_foreign(both)) is None  # now only the witness has the second fault


def test_a_second_race_is_not_taken_for_the_listed_one():
    with Fault("optimize_barrier", NO_BARRIERS).planted():
        trial = our_trial(BENCH, shape_of(18))
        assert (trial.final.kind, named(trial)) == ("slm-race", None)


def test_a_case_with_two_listed_faults_is_named():
    trial = our_trial(
        BENCH,
        variant_of(
            "--gpu xe2 --dir=FWD_I --dt=s8:s8:f32 --attr-zero-points=src:common:3 "
            "--attr-post-ops=prelu:per_tensor mb2ic4iw9oc4ow3kw2sw3pw1"
        ),
    )

    assert named(trial) == 5
    assert named(trial, [FINDINGS[5]]) is None and named(trial, [FINDINGS[15]]) is None


@pytest.mark.parametrize("number", [1, 5, 9, 14])
def test_machine_code_is_named_only_if_it_has_no_other_fault(number):
    library, variant = real_library("3.13"), shape_of(number)
    assert named(library_trial(BENCH, variant, library)) == number

    # A kernel that also doubles its results stands for one with a second fault.
    post_ops = (*variant.problem.attrs.post_ops, EltwisePostOp("linear", 2.0))
    other = create_primitive(library, variant.with_attributes(post_ops=post_ops).problem, variant.gpu)
    assert named(trial_of_primitive(BENCH, variant, library, other)) is None


def test_a_fault_that_returns_after_its_fix_is_not_named():
    trial = replace(as_foreign(our_trial(BENCH, shape_of(5))), version="3.14.0")

    assert named(trial, [replace(FINDINGS[5], fixed_in="3.15")]) == 5
    assert named(trial, [replace(FINDINGS[5], fixed_in="3.14")]) is None


RELU = "--gpu xe2 --dt=f16 --attr-post-ops=relu mb2ic16iw9oc16kw3pw1"


@pytest.mark.parametrize("proof", [{"stage": "hoist_exprs"}, {"passes_without": ("post-ops",)}], ids=str)
def test_a_users_rule_covers_its_own_fault_alone(proof):
    own = [Finding(1000, "Mine", (Rule(("wrong-values", "unwritten-output"), **proof),))]

    with Fault("hoist_exprs", DOUBLED_ELTWISE).planted():
        assert named(our_trial(BENCH, variant_of(RELU)), own) == 1000
        with Fault("optimize_barrier", LOST_STORE).planted():
            assert named(our_trial(BENCH, variant_of(RELU)), own) is None
    with Fault("split_shuffle", DOUBLED_MULTIPLIES).planted():
        assert named(our_trial(BENCH, variant_of(RELU)), own) is None


def test_a_harmless_fault_must_leave_the_values_right():
    own = [Finding(1000, "Mine", (Rule(("misaligned",), harmless=True),))]

    assert named(our_trial(BENCH, shape_of(9)), own) == 1000
    with Fault("optimize_alloc_let", DOUBLED_MULTIPLIES).planted():
        assert named(our_trial(BENCH, shape_of(9)), own) is None


@pytest.mark.parametrize("number", [39, 43])
def test_a_fault_of_machine_code_alone_hides_no_other(number):
    library, variant = real_library("3.13"), shape_of(number)
    primitive = create_primitive(library, variant.problem, variant.gpu)
    assert named(trial_of_primitive(BENCH, variant, library, primitive)) == number

    # Asked for other padding, the same kernels stand for ones with a second fault.
    shifted = variant.with_window(0, padding=0, right_padding=2)
    assert shifted.problem.dst_shape == variant.problem.dst_shape
    assert named(trial_of_primitive(BENCH, shifted, library, primitive)) is None


def test_a_rule_can_ask_for_types_and_launches():
    trial = library_trial(BENCH, shape_of(38), real_library("3.13"))
    rule = FINDINGS[38].rules[0]

    def is_named(**conditions):
        return bool(named(trial, [replace(FINDINGS[38], rules=(replace(rule, **conditions),))]))

    assert is_named(types=("s8", "f64"), launches=("zero_out", "gen_conv"))
    assert not is_named(types=("f64",))
    assert not is_named(launches=("gen_conv", "zero_out"))


def with_planted(monkeypatch, trial, change):
    """The library's kernels, for this case and any other, with `change` made to each instruction."""

    def mend(kernel):
        return replace(kernel, instructions=tuple(map(change, kernel.instructions)))

    monkeypatch.setitem(patches.PATCHES, "planted", patches._in_each_kernel(mend))
    return patches.patched(trial, "planted")


def misread_factor(step):
    """Waits and pipes stay as they were."""
    if step.opcode in (Opcode.DPAS, Opcode.DPASW, Opcode.DP4A):
        sums, right, left = step.sources
        other = {"s8": "ub", "u8": "b", "f16": "bf", "bf16": "hf"}.get(str(left.type))
        left = left._replace(type=TYPES[other]) if other else left._replace(negated=True)
        return step._replace(sources=(sums, right, left))
    if step.opcode in (Opcode.MAD, Opcode.ADD) and step.dst.type.is_float:
        first, second, *rest = step.sources
        if isinstance(second, Register):
            return step._replace(sources=(first, second._replace(negated=not second.negated), *rest))
    return step


@pytest.mark.parametrize("number", [18, 45, 47, 48, 50, 51, 52, 53, 55, 57])
def test_a_wrong_multiply_cannot_hide_behind_a_fault_of_machine_code(number, monkeypatch):
    variant = variant_of(FINDINGS[number].reproducers[-1].command.replace("--onednn 3.13 --only onednn", ""))
    alone = library_trial(BENCH, variant, real_library("3.13"))
    both = with_planted(monkeypatch, alone, misread_factor)

    assert both.final.kind == alone.final.kind
    assert named(both) is None


def test_another_lost_wait_is_not_taken_for_a_listed_one(monkeypatch):
    def without_waits_for_readers(step):
        waits = step.scoreboard
        return step._replace(scoreboard=Scoreboard(*waits[:2])) if waits.use is TokenUse.SOURCE else step

    alone = library_trial(BENCH, shape_of(50), real_library("3.13"))
    both = with_planted(monkeypatch, alone, without_waits_for_readers)

    assert "may still be reading" in both.final.reason
    assert named(both) is None


@pytest.mark.parametrize(
    ("number", "line"),
    [
        pytest.param(
            15,
            "--gpu xe2 --dir=FWD_I --dt=f16 --attr-post-ops=prelu:per_tensor+linear:0.37 "
            "--attr-rounding-mode=dst:stochastic mb1ic16iw8oc16kw1",
            id="the noise differs from our kernel's",
        ),
        pytest.param(
            4,
            "--gpu xe2 --pool --dir=FWD_I --dt=u8 --tag=ABx32a32b --alg=avg_p "
            "--attr-post-ops=mul:f16:per_dim_01+add:s32:per_dim_01:axb "
            "mb1ic256ih7iw7oh2ow5kh5kw3sh2sw1ph0pw0",
            id="ties round unlike our kernel's",
        ),
        pytest.param(
            39,
            "--gpu xelpg --dir=FWD_D --dt=u8:s8:s8 --attr-zero-points=src:common:3:s8+dst:per_dim_1 "
            "--attr-post-ops=prelu:6+le:u8:per_dim_01 mb8ic2iw29oc67ow29kw1pw0",
            id="it has two more findings",
        ),
        pytest.param(
            53,
            "--gpu xehpc --dir=BWD_WB --dt=f4_e2m1 --stag=abx --wtag=abx --dtag=abx mb8ic64iw5oc64ow4kw2pw0",
            id="it has the traits of finding 40 and needs none",
        ),
    ],
)
def test_machine_code_is_named_after_its_own_fault(number, line):
    assert named(library_trial(BENCH, variant_of(line), real_library("3.13"))) == number


def test_wrong_values_are_not_harmless():
    own = [Finding(1000, "Mine", (Rule(("wrong-values",), harmless=True),))]

    assert named(our_trial(BENCH, shape_of(5)), own) is None
