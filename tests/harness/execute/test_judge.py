"""What the judge shares between witnesses, and how it tells one failure from another."""

from dataclasses import replace

from harness.execute import Judge, check_results
from harness.reference.compute import Reference
from tests.harness.execute.test_verdict import build, edited

POOL = "--pool --dir=FWD_I --tag=axb mb2ic16iw9kw3"


def test_consecutive_checks_of_a_problem_compute_its_reference_once(monkeypatch):
    computed, compute = [], Reference.compute
    monkeypatch.setattr(Reference, "compute", lambda *args: computed.append(1) or compute(*args))
    args = "--conv --dt=f16 mb2ic16iw11oc16kw3"
    for gpu in ("xelp", "xehpg", "xe2"):
        assert check_results(*build(gpu, args), seed=5).checked_share == 1
    assert len(computed) == 1
    assert check_results(*build("xe2", args), seed=6).status == "PASSED"
    assert len(computed) == 2


def test_no_witness_can_spoil_what_the_next_one_gets():
    expectation = Judge(build("xe2", "ic8iw9oc8kw3")[0]).expectation
    assert not expectation.inputs()["wei"].flags.writeable
    assert not expectation.outputs()["dst"].flags.writeable


def test_the_fingerprint_tells_ways_of_failing_apart_and_ignores_the_rest():
    def fingerprint(gpu, old, new, **options):
        problem, kernel = build(gpu, POOL)
        kernel = replace(kernel, body=edited(kernel.body, old, new))
        return check_results(problem, kernel, **options).fingerprint

    minimum = fingerprint("xe2", "max(", "min(")
    assert minimum.startswith("wrong-values dst:")
    assert fingerprint("xehpc", "max(", "min(", threads=2) == minimum
    assert fingerprint("xe2", "u64(src)", "(u64(src) + 64)") != minimum
    assert fingerprint("xe2", "u64(dst)", "(u64(dst) + 2)") == "misaligned dst"
    assert fingerprint("xe2", "max(", "max(") == ""
