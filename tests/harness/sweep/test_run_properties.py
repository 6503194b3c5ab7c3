"""Shards, kills, resumptions, merges and baselines in any order lose no failure and count none twice."""

import random
from xml.etree.ElementTree import fromstring

import pytest

from harness.report.baseline import accepted
from harness.report.exports import junit_report
from harness.report.review import review_run
from harness.sweep.run import Manifest, Pending, merge_runs
from harness.sweep.run_folder import load_run, save_pending, save_standing
from harness.sweep.run_writer import RunWriter
from tests.support.results import result

CASES = range(9)


def check_some(folder, rng, shard, outcome, baseline=None, ending=None):
    """One attempt at a shard, as a sweep makes it, which may be killed or run out of time."""
    number, count = shard
    planned = list(CASES[number - 1 :: count])
    manifest = Manifest(
        shard=f"{number}/{count}", plan="p", total=len(CASES), baseline="b" if baseline else ""
    )
    plan = [Pending(f"id{n}", n, "xe2", "", result(n).name) for n in planned]
    writer = RunWriter(folder, manifest, plan, resume=True)
    left = sorted(set(planned) - {each.index for each in writer.run.results})
    rng.shuffle(left)
    ending = ending or rng.choice(["finished", "killed", "budget"])
    for index in left if ending == "finished" else left[: rng.randint(0, len(left))]:
        writer.add(outcome(index))
    run = writer.close(out_of_time=True)
    writer.release()
    if ending == "killed":
        with (folder / "results.jsonl").open("a") as stream:
            stream.write(result(0).to_json()[: rng.randrange(60)])
        return None
    return reviewed(folder, run, baseline)


def reviewed(folder, run, baseline):
    review = review_run(run, baseline)
    save_pending(folder, run.pending)
    if baseline:
        save_standing(folder, review.standing)
    suite = fromstring(junit_report(review)).find("testsuite")
    assert (suite.get("failures") + suite.get("errors") != "00") == bool(review.exit_status)
    return review


def merge(folder, parts, baseline=None):
    merged = merge_runs(map(load_run, parts))
    writer = RunWriter(folder, Manifest())
    writer.copy(merged)
    writer.release()
    return reviewed(folder, merged, baseline)


@pytest.mark.parametrize("seed", range(60))
def test_any_history_of_one_plan(tmp_path, seed):
    rng = random.Random(seed)
    failing = set(rng.sample(CASES, rng.choice([0, 0, 1, 3])))
    held = {}  # by folder: the cases that have a result there
    excused = {}  # and those that a time budget left

    def outcome(index):
        held[folder].add(index)
        return result(index, "FAILED" if index in failing else "PASSED")

    for step in range(12):
        if not held or rng.random() < 0.65:
            count = rng.choice([1, 2, 3])
            number = rng.randint(1, count)
            held.setdefault(folder := tmp_path / f"{number}-of-{count}-{rng.randrange(2)}", set())
            ended = check_some(folder, rng, (number, count), outcome)
            excused[folder] = set(CASES[number - 1 :: count]) if ended else set()
            continue
        parts = rng.choices(list(held), k=rng.randint(1, 4))
        review = merge(folder := tmp_path / f"merged-{step}", parts)
        held[folder], excused[folder] = (
            set().union(*(each[part] for part in parts)) for each in (held, excused)
        )

        for seen in (review, review_run(load_run(folder))):
            assert [each.index for each in seen.run.results] == sorted(held[folder])
            assert [each.index for each in seen.failures] == sorted(held[folder] & failing)
            is_complete = held[folder] | excused[folder] == set(CASES) and bool(held[folder])
            assert seen.exit_status == (bool(held[folder] & failing) or not is_complete)


@pytest.mark.parametrize("seed", range(60))
def test_any_history_of_nights(tmp_path, seed):
    """The model: a failure is accepted on the first night or by `accept`, and for as long as it lasts."""
    rng = random.Random(seed)
    ways = dict.fromkeys(CASES, "")
    ways |= dict.fromkeys(rng.sample(CASES, 2), "a")

    def outcome(index):
        return result(index, "FAILED" if ways[index] else "PASSED", fingerprint=ways[index])

    check_some(last := tmp_path / "0", rng, (1, 1), outcome, ending="finished")
    allowed, open_ = dict(ways), {}
    for night in range(1, 8):
        ways[rng.choice(CASES)] = rng.choice(["", "", "a", "b"])
        baseline, last, count = load_run(last), tmp_path / str(night), rng.choice([1, 2])
        shards = [tmp_path / f"{night}-{number}" for number in range(1, count + 1)]
        for number, shard in enumerate(shards, 1):
            while not check_some(shard, rng, (number, count), outcome, baseline):
                pass
        review = merge(last, shards, baseline)

        reached = {each.index for each in review.run.results}
        allowed |= {index: "" for index in reached if not ways[index]}
        open_ |= {index: ways[index] if ways[index] != allowed[index] else "" for index in reached}
        red = [each.index for each in (*review.failures, *(old for old, _ in review.lost))]
        assert sorted(red) == [index for index in CASES if open_.get(index)]
        if rng.random() < 0.3:
            save_standing(last, accepted(load_run(last)))
            allowed, open_ = allowed | {index: way for index, way in open_.items() if way}, {}
