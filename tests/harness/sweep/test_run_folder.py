import json

import pytest

from harness.errors import InputError
from harness.sweep.run import Manifest, Pending, merge_runs
from harness.sweep.run_folder import load_run
from harness.sweep.run_writer import RunWriter
from tests.support.results import result, run_of


def write(folder, *results, resume=False):
    writer = RunWriter(folder, Manifest(), [Pending(f"id{n}", n, "xe2", "", "") for n in range(3)], resume)
    for each in results:
        writer.add(each)
    writer.close()
    writer.release()


def test_results_come_back_as_written(tmp_path):
    results = [result(0), result(1, "FAILED", None, reason="naïve\n", log="a.log", seconds=1.5)]
    write(tmp_path, *results)

    run = load_run(tmp_path)

    assert run.results == results
    assert run.unfinished == 1


def test_every_line_has_the_fields_of_the_contract():
    fields = json.loads(result(0, structure=None).to_json())

    assert {"repro", "gpu", "status", "structure", "first_divergence", "reason", "seconds"} <= set(fields)
    assert "log" not in fields


def test_resuming_drops_only_a_line_that_was_cut_short(tmp_path):
    write(tmp_path, result(0), result(1))
    path = tmp_path / "results.jsonl"
    path.write_bytes(path.read_bytes()[:-20])

    write(tmp_path, result(1), result(2), resume=True)

    assert [each.index for each in load_run(tmp_path).results] == [0, 1, 2]


def test_a_new_run_sets_the_old_one_aside(tmp_path):
    write(tmp_path, result(0))
    write(tmp_path, result(1))

    assert load_run(tmp_path).results == [result(1)]
    assert load_run(tmp_path / "earlier-1").results == [result(0)]


@pytest.mark.parametrize(
    ("line", "cause"), [("{oops", "Expecting"), ("[]", "not a result"), ('{"format": 9}', "format 9")]
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    (tmp_path / "results.jsonl").write_text(f"{result(0).to_json()}\n{line}\n")

    with pytest.raises(InputError, match=f"results.jsonl:2.*{cause}"):
        load_run(tmp_path)


def test_merging_counts_a_case_once_with_its_failure_and_notices_a_missing_shard():
    first, again = run_of(result(0, "FAILED"), shard="1/3"), run_of(result(0), shard="1/3")

    merged = merge_runs([first, run_of(result(1), shard="2/3"), again])

    assert merged.results == [result(0, "FAILED"), result(1)]
    assert (merged.unfinished, merged.missing_shards) == (0, ["3/3"])


def test_results_that_were_cut_off_in_copying_are_unfinished(tmp_path):
    write(tmp_path, result(0), result(1), result(2, "FAILED"))
    (tmp_path / "pending.json").unlink()
    (tmp_path / "results.jsonl").write_text(f"{result(0).to_json()}\n")

    assert load_run(tmp_path).abandoned == 2


def test_a_failure_cannot_be_stored_without_its_kind(tmp_path):
    (tmp_path / "results.jsonl").write_text(result(0, "FAILED", failures=[]).to_json() + "\n")

    with pytest.raises(InputError, match="contradicts"):
        load_run(tmp_path)


@pytest.mark.parametrize("name", ["report.md", "run.json", "results.jsonl", "junit.xml"])
def test_a_file_of_the_users_is_never_overwritten(tmp_path, name):
    (tmp_path / name).write_text("{}\n")

    with pytest.raises(InputError, match=f"{name}.*would overwrite"):
        write(tmp_path, result(0))

    assert (tmp_path / name).read_text() == "{}\n"


@pytest.mark.parametrize(
    ("shards", "total", "missing"),
    [
        (["1/2", "2/2"], 9, []),
        (["1/2", "2/4", "4/4"], 9, []),
        (["1/2", "2/3"], 9, ["1/3", "3/3"]),
        (["1/4", "2/4"], 2, []),
        (["2/4", ""], 9, []),
    ],
)
def test_shards_cover_a_plan_however_it_was_cut(shards, total, missing):
    merged = merge_runs(run_of(shard=shard, plan="p", total=total) for shard in shards)

    assert merged.missing_shards == missing


def test_shards_of_different_plans_do_not_complete_each_other():
    merged = merge_runs([run_of(shard="1/2", plan="p", total=4), run_of(shard="2/2", plan="q", total=4)])

    assert merged.missing_shards == ["2/2", "1/2"]
