"""Whose fault, and which stage, with faults planted in our code and in logs."""

from unittest.mock import ANY

import pytest

from benchmarks.triage import with_wrong_stages
from benchmarks.triage_faults import LOST_STORE, Fault, planted
from gpujit.ir.stmt import EMPTY, Call, seq
from gpujit.ir.traverse import rewrite_leaves
from harness.corpus import parse_entry
from harness.logs.catalog import find_logs
from harness.reference.compute import Reference
from harness.sweep.cases import Case, Mode, log_cases
from harness.sweep.check import Settings
from harness.sweep.coverage import PASSES
from harness.sweep.result import Witness
from harness.triage import sources
from harness.triage.diagnosis import Blame, diagnose
from harness.triage.explanation import explanation
from harness.triage.groups import Member
from harness.triage.oracle import oracle_of
from harness.triage.shrink import Outcome, shrink
from tests.support.logs import POOL, annotated, as_stock
from tests.support.onednn import real_library

SMALL = Case(Mode.RUN, parse_entry("--conv --dt=f16 --attr-post-ops=relu mb2ic16iw9oc16kw3pw1"), "xe2")


def explain(case):
    diagnosis = diagnose(case, Settings(), 60)
    return diagnosis, explanation(Member("", diagnosis)).split("\n")


def logged(tmp_path, text):
    (path := tmp_path / "kernel.log").write_text(text)
    return log_cases(Mode.REPLAY, find_logs([path]))[0]


def test_a_passing_case_blames_nobody(tmp_path):
    for case in (SMALL, logged(tmp_path, annotated(POOL))):
        diagnosis, lines = explain(case)
        assert diagnosis.blame is Blame.NOBODY
        assert not any(line.startswith(("first wrong", "batch line")) for line in lines)


@pytest.mark.parametrize("name", ["inject_send", "eliminate_common_subexprs", "post_ops"])
def test_a_planted_fault_is_placed(name):
    with planted(name):
        diagnosis, _ = explain(SMALL)

    assert diagnosis.blame is Blame.OURS_AT_LEAST
    assert diagnosis.ours.stage == ("inject_external_var_let" if name == "post_ops" else name)
    assert diagnosis.ours.site.thread and diagnosis.ours.site.statement


def test_a_fault_that_a_later_pass_repairs_is_not_blamed():
    kept = []
    breaks = Fault("merge_slm_buffers", lambda body: kept.append(body) or LOST_STORE(body))
    repairs = Fault("lift_buffer_offsets_in_send", lambda _: kept[-1])
    with breaks.planted(), repairs.planted(), Fault("optimize_barrier", LOST_STORE).planted():
        diagnosis, lines = explain(SMALL)

    assert diagnosis.ours.stage == "optimize_barrier"
    assert any("that lift_buffer_offsets_in_send repairs" in line for line in lines)


@pytest.mark.parametrize("form", [str, as_stock])
def test_a_wrong_log_is_onednns_fault_and_cannot_be_shrunk(tmp_path, form):
    diagnosis, lines = explain(logged(tmp_path, form(with_wrong_stages(annotated(POOL), 7, LOST_STORE))))

    assert diagnosis.blame is Blame.ONEDNN
    assert {"first wrong stage: 7 simplify_pass", "first difference: simplify_pass#2"} <= set(lines)
    assert any(line.startswith("    + ") and "store" in line for line in lines)
    assert any(line.startswith("not shrunk: only the log's kernel is wrong") for line in lines)


def test_a_right_log_makes_it_our_fault(tmp_path):
    with planted("split_wide_stores"):
        diagnosis, lines = explain(logged(tmp_path, annotated(POOL)))

    assert diagnosis.blame is Blame.OURS
    assert "first wrong stage: 4 split_wide_stores" in lines


@pytest.mark.parametrize(("stage", "blame"), [(8, Blame.BOTH), (2, Blame.EACH)])
def test_both_sides_can_be_wrong(tmp_path, stage, blame):
    case = logged(tmp_path, with_wrong_stages(annotated(POOL), stage, LOST_STORE))
    with Fault("optimize_alloc_let", LOST_STORE).planted():
        diagnosis, _ = explain(case)

    assert (diagnosis.blame, diagnosis.defect.index) == (blame, stage)


def test_a_harmless_difference_is_one_of_structure_only(tmp_path):
    def load_twice(body):
        return rewrite_leaves(body, Call, lambda call: seq([call, call if "load" in str(call) else EMPTY]))

    with Fault("fix_int32_overflow", load_twice).planted():
        diagnosis, _ = explain(logged(tmp_path, annotated(POOL)))

    assert (diagnosis.blame, diagnosis.difference.where) == (Blame.STRUCTURE, "fix_int32_overflow")


def test_a_wrong_library_is_named(monkeypatch):
    compute = Reference.compute

    def off_by_one(self, problem, inputs):
        outputs = compute(self, problem, inputs)
        return outputs if "NumPy" in self.name else {name: values + 1 for name, values in outputs.items()}

    monkeypatch.setattr(Reference, "compute", off_by_one)
    monkeypatch.setattr("harness.execute.expectation._latest", {})

    assert explain(SMALL)[0].blame is Blame.LIBRARY


def test_a_pass_that_crashes_is_shrunk_too():
    with Fault("lift_alloc", lambda body: {}[0]).planted():
        diagnosis, _ = explain(SMALL)
        shrunk = shrink(diagnosis.variant, oracle_of(diagnosis, Settings()), 60)

    assert diagnosis.ours.kind.startswith("internal error")
    assert shrunk.smallest.problem.flops == 2


def test_the_same_symptom_from_another_pass_is_another_failure():
    with Fault("split_shuffle", LOST_STORE).planted():
        diagnosis, _ = explain(SMALL)
        again = oracle_of(diagnosis, Settings())(diagnosis.variant)[0]
    with Fault("hoist_exprs", LOST_STORE).planted():
        elsewhere = oracle_of(diagnosis, Settings())(diagnosis.variant)[0]

    assert (again, elsewhere) == (Outcome.SAME, Outcome.OTHER)


def test_no_shrunk_pooling_rests_on_a_count_of_cuts():
    case = Case(Mode.RUN, parse_entry("--pool --dir=FWD_I --tag=axb mb4ic528ih14oh14kh3ph1"), "xe2")
    diagnosis = diagnose(case, Settings(), 0, thorough=False)
    oracle = oracle_of(diagnosis, Settings())

    assert oracle(diagnosis.variant) == (Outcome.SAME, diagnosis.variant.untiled())
    assert oracle(diagnosis.variant.having(mb=1, ic=48)) == (Outcome.PASSES, ANY)


def test_a_fault_of_machine_code_alone_is_blamed_on_the_code_generator(tmp_path):
    before, _, after = annotated(POOL).rpartition("0x7:uw")  # the shift that gives a thread's row of dst
    text = f"{before}0x8:uw{after}"
    diagnosis, _ = explain(logged(tmp_path, text))

    assert (diagnosis.blame, diagnosis.defect.stage) == (Blame.ONEDNN, "code generator")


def test_a_release_is_asked_for_smaller_kernels():
    entry = parse_entry("--dir=FWD_I --dt=f16 --attr-post-ops=prelu:per_dim_0 mb4ic8iw3oc8kw1")
    case = Case(Mode.RUN, entry, "xe2", library=real_library("3.13"))
    diagnosis = diagnose(case, Settings(only=Witness.ONEDNN), 60)
    shrunk = shrink(diagnosis.asked, oracle_of(diagnosis, Settings()), 60)

    assert (diagnosis.blame, diagnosis.ours) == (Blame.FINDING, None)
    assert shrunk.smallest.cfg == "" and "prelu beyond channels" in shrunk.needs


def test_every_pass_has_its_file_in_onednn():
    assert set(PASSES) <= set(sources.STAGES)
