import json
from pathlib import Path

import pytest

from harness.errors import InputError
from harness.sweep.run_folder import Manifest, RunWriter, load_run, merge_runs
from tests.support.results import result, run_of


def write(folder, *results, resume=False):
    writer = RunWriter(folder, Manifest(planned=3), resume)
    for each in results:
        writer.add(each)
    writer.close()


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


def test_merging_counts_a_case_once_and_notices_a_missing_shard():
    first, again = run_of(result(0, "FAILED"), shard="1/3"), run_of(result(0), shard="1/3")

    merged = merge_runs([first, run_of(result(1), shard="2/3"), again])

    assert merged.results == [result(0), result(1)]
    assert (merged.unfinished, merged.missing_shards) == (0, ["3/3"])


def test_the_sample_run_opens_whole():
    folder = Path(__file__).resolve().parents[3] / "reports" / "sample"
    stored = [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]

    run = load_run(folder)

    assert [json.loads(each.to_json()) for each in run.results] == stored
    assert run.manifests[0].planned == len(stored) > 0
