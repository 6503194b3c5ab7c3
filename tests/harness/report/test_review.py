import pytest

from harness.corpus import format_problem, parse_problem
from harness.errors import InputError
from harness.report.causes import group_by_cause
from harness.report.known_failures import KnownFailures, known_failure_line
from harness.report.review import Excuses, review_run
from harness.status import Status
from harness.sweep.result import Failure, Witness
from tests.support.results import result, run_of


def indices(results):
    return [each.index for each in results]


def test_against_a_baseline_only_what_is_new_fails():
    before = run_of(result(0), result(1, "FAILED"), result(2, "FAILED"), result(3), result(4))
    after = run_of(result(0, "FAILED"), result(1, "FAILED"), result(2), result(3, kernel_digest="bb"))

    review = review_run(after, before)

    lists = review.failures, review.still_failing, review.fixed, review.changed, review.no_longer_checked
    assert list(map(indices, lists)) == [[0], [1], [2], [3], [4]]
    assert review.exit_status == 1
    assert review_run(after, after).exit_status == 0


def test_a_case_that_fails_in_a_further_way_is_new():
    before = run_of(result(0, structure="diverged"), result(1, "FAILED", kind="wrong values"))
    after = run_of(result(0, "FAILED", "diverged"), result(1, "FAILED", kind="crash"))

    assert indices(review_run(after, before).failures) == [0, 1]


@pytest.mark.parametrize(
    ("results", "status"),
    [
        ([], 1),
        ([result(0, "SKIPPED", "unrecorded")], 1),
        ([result(0, "SKIPPED", "identical")], 0),
        ([result(0, "MISTRUSTED", "unrecorded")], 1),
        ([result(0, "PASSED", "diverged")], 1),
        ([result(0), result(1, "UNIMPLEMENTED", "unrecorded")], 1),
    ],
)
def test_exit_status(results, status):
    assert review_run(run_of(*results)).exit_status == status


def test_known_failures_are_expected_and_say_when_they_pass(tmp_path):
    first, second = (format_problem(parse_problem(f"--pool ic16iw{n}kw2")) for n in (8, 9))
    path = tmp_path / "known"
    path.write_text(
        "# a comment\n\ngpujit run --gpu xe2 --pool ic16_iw8_kw2 # one\r\n--pool ic16iw9kw2 # two"
    )
    run = run_of(
        result(0, "FAILED", problem=first),
        result(1, "FAILED", problem=first, gpu="xelp"),
        result(2, problem=second),
    )

    review = review_run(run, excuses=Excuses(KnownFailures(path)))

    assert [(each.index, why) for each, why in review.expected] == [(0, "one")]
    assert [(each.index, why) for each, why in review.now_passing] == [(2, "two")]
    assert indices(review.failures) == [1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--pool ic16iw8kw2", "needs a reason"),
        ("--pool ic16kx2 # why", "kx"),
        ("--gpu xe9 --pool ic16iw8kw2 # why", "xe9"),
    ],
)
def test_a_bad_known_failure_is_named(tmp_path, line, cause):
    (path := tmp_path / "known").write_text(f"\n{line}\n")

    with pytest.raises(InputError, match=f"known:2.*{cause}"):
        KnownFailures(path)


def test_groups_put_the_smallest_case_first():
    failures = [result(i, "FAILED", kind=kind, flops=9 - i) for i, kind in enumerate("abab" + "b")]

    assert [indices(members) for _, members in group_by_cause(failures)] == [[4, 3, 1], [2, 0]]


def test_other_wrong_elements_are_new_unless_the_kernel_is_the_same():
    def failing(fingerprint, kernel):
        return run_of(
            result(0, "FAILED", failures=[Failure(Witness.OURS, "wrong-values", fingerprint, kernel)])
        )

    later = [failing("783", "changed"), failing("other seed", "same"), failing("598950", "changed")]

    assert [review_run(run, failing("783", "same")).exit_status for run in later] == [0, 0, 1]


def test_one_earlier_failure_does_not_accept_two():
    tilings = [result(0, "FAILED", id=cfg, cfg=cfg) for cfg in ("i=oc16", "i=oc32")]

    review = review_run(run_of(*tilings), run_of(tilings[1]))

    assert [each.cfg for each in review.failures] == ["i=oc16"]


def test_a_kernel_that_is_no_longer_built_is_a_lost_check():
    after = run_of(result(0, "SKIPPED", "unrecorded"), result(1))

    review = review_run(after, run_of(result(0, "FAILED"), result(1)))

    assert (review.exit_status, len(review.lost), review.fixed) == (1, 1, [])


def test_a_library_that_ran_no_kernel_was_not_checked():
    skipped = result(0, onednn="3.13.2", onednn_status=Status.SKIPPED)
    passed = result(1, onednn="3.13.2", onednn_status=Status.PASSED)

    assert [review_run(run).exit_status for run in (run_of(skipped), run_of(skipped, passed))] == [1, 0]


def test_an_accepted_finding_does_not_cover_a_second_failure_of_its_case():
    finding = Failure(Witness.ONEDNN, "wrong-values", finding=1)
    both = result(1, "FAILED", failures=[finding, Failure(Witness.OURS, "slm-race")])

    review = review_run(run_of(result(0, "FAILED", failures=[finding]), both), excuses=Excuses(findings=True))

    assert (indices(review.failures), review.unaccepted) == ([1], {"id1": both.failures[1:]})


@pytest.mark.parametrize(
    ("comment", "kinds"),
    [
        ("fails=misaligned why", ["misaligned"]),
        ("fails=ours:wrong-values@f0,hang why", ["wrong-values", "hang"]),
        ("fails=wrong-values@e1 why", []),
        ("fails=onednn:wrong-values why", []),
        ("why", ["misaligned", "wrong-values"]),
        ("it hangs", ["misaligned", "wrong-values", "hang"]),
    ],
)
def test_a_known_failure_accepts_the_ways_that_it_names(tmp_path, comment, kinds):
    problem = format_problem(parse_problem("--pool ic16iw8kw2"))
    (tmp_path / "known").write_text(f"{problem} # {comment}\n")
    every_kind = ["misaligned", "wrong-values", "hang", "crash", "internal error"]
    run = run_of(*(result(n, "FAILED", problem=problem, kind=kind) for n, kind in enumerate(every_kind)))

    review = review_run(run, excuses=Excuses(KnownFailures(tmp_path / "known")))

    assert [each.kind for each, _ in review.expected] == kinds


def test_the_printed_line_accepts_its_failure_and_no_other(tmp_path):
    problem = format_problem(parse_problem("--pool ic16iw8kw2"))
    fields = {
        "problem": problem,
        "command": f"gpujit run --seed 3 --onednn 3.9.1 {problem}",
        "onednn": "3.9.1",
    }
    same, worse = (result(0, "FAILED", "diverged", fingerprint=mark, **fields) for mark in ("ab", "cd"))
    (tmp_path / "known").write_text(known_failure_line(same))

    excuses = Excuses(KnownFailures(tmp_path / "known"))

    assert [bool(excuses.reason_for_all(each)) for each in (same, worse)] == [True, False]
