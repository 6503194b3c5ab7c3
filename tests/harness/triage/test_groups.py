from gpujit.hw import GPUS
from harness.corpus import parse_problem
from harness.report.causes import cause_of
from harness.triage.defect import Defect
from harness.triage.diagnosis import Blame, Diagnosis
from harness.triage.groups import Member, group_by_true_cause
from harness.triage.shrink import Shrunk
from harness.trials.variant import Variant
from tests.support.results import result


def member(name, stage="", kind="wrong-values", needs=(), mb=1, problem=""):
    variant = Variant(parse_problem(problem or f"mb{mb}ic1iw1oc1kw1"), GPUS["xe2"])
    defect = Defect(kind, "", index=int(bool(stage)), stage=stage or "first", is_builder=not stage)
    shrunk = None if stage else Shrunk(variant, None, "", frozenset(needs), 1, True)
    return Member(name, Diagnosis(Blame.OURS_AT_LEAST, variant, defect), shrunk)


def grouped(*members):
    return ["".join(each.command for each in cause.members) for cause in group_by_true_cause(members)]


def test_a_pass_is_one_cause_however_the_data_goes_wrong():
    assert grouped(
        member("a", "hoist_exprs", mb=3),
        member("b", "hoist_exprs", "global-out-of-bounds", mb=2),
        member("c", "hoist_exprs", "slm-race"),
        member("d", "lift_alloc"),
    ) == ["ba", "c", "d"]


def test_faults_of_a_builder_are_told_apart_by_what_they_need():
    assert grouped(
        member("a", needs=["bias"]),
        member("b", needs=["bias", "groups"]),
        member("c", needs=["padding", "groups"]),
        member("d", kind="uninitialized"),
    ) == ["ab", "c", "d"]


def test_builders_share_a_group_only_when_they_need_the_same():
    pool = "--pool --tag=axb ic16iw2kw1"

    assert grouped(
        member("a", needs=["post-ops"]),
        member("b", needs=["post-ops"], problem=pool),
        member("c", kind="uninitialized"),
        member("d", kind="uninitialized", problem=pool),
    ) == ["ba", "c", "d"]  # the pooling is the smaller example


def test_a_sweep_splits_wrong_values_by_direction_and_zero_points():
    def cause(**fields):
        return cause_of(result(0, "FAILED", **{"family": "conv FWD", "kind": "wrong-values", **fields}))

    assert cause() == "conv FWD wrong-values"
    assert cause(zero_points=["src", "wei"]).endswith("src+wei zero points")
    assert cause(kind="slm-race") == "conv slm-race"
    assert cause(first_wrong_stage="simplify_pass#2") == "conv wrong-values from simplify_pass"
