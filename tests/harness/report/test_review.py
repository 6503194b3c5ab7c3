import pytest

from harness.corpus import format_problem, parse_problem
from harness.errors import InputError
from harness.report.known_failures import KnownFailures
from harness.report.review import group_by_cause, review_run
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
        ([result(0, "MISTRUSTED", "unrecorded")], 0),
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

    review = review_run(run, known=KnownFailures(path))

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
