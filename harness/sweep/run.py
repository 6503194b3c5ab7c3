"""A run: what was asked, the results so far, and what is left. Runs merge without losing a failure."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from math import lcm
from typing import Final, TypeAlias

from harness.status import Status
from harness.sweep.result import Result

Subject: TypeAlias = tuple[str, str]
_MAX_SHARD_PERIOD: Final = 1 << 20


@dataclass(slots=True)
class Manifest:
    command: str = ""
    started: str = ""
    planned: int = 0  # cases of this shard
    shard: str = ""  # I/N
    plan: str = ""  # a digest of the ids of the cases, which all shards of a run share
    total: int = 0  # cases of all shards
    gpujit: str = ""  # a digest of the code that checked them
    libdnnl: str = ""
    findings: list[str] = field(default_factory=list)  # the user's files
    limits: str = ""  # of time and memory for a case
    from_logs: bool = False  # its logs decide which cases there are, so they can vanish unasked
    baseline: str = ""
    out_of_time: bool = False  # it stopped at its time budget
    unnamed: int = 0  # planned cases that have neither a result nor a line among the pending

    @property
    def shard_numbers(self) -> tuple[int, int]:
        number, _, count = (self.shard or "1/1").partition("/")
        return int(number), int(count)


@dataclass(frozen=True, slots=True)
class Pending:
    """A planned case that has no result."""

    id: str
    index: int
    gpu: str
    family: str
    name: str
    deferred: bool = False  # by the time budget, which is no failure


@dataclass(slots=True)
class Standing:
    """What makes a run that had a baseline fit to be the next one. No regression gets accepted by age."""

    regressed: set[str] = field(default_factory=set)  # ids of results that are worse than the baseline's
    kept: list[Result] = field(default_factory=list)  # the baseline's, where this run has none as good
    unchecked: list[Result] = field(default_factory=list)  # earlier regressions that this run did not reach


@dataclass(slots=True)
class Run:
    manifests: list[Manifest]  # several once runs are merged
    results: list[Result] = field(default_factory=list)
    pending: list[Pending] = field(default_factory=list)
    standing: Standing = field(default_factory=Standing)
    is_merged: bool = False  # it then stands for whole runs, with every shard
    location: str = ""  # of the folder that it was read from

    @property
    def unfinished(self) -> int:
        return len(self.pending) + sum(manifest.unnamed for manifest in self._furthest_attempts())

    @property
    def abandoned(self) -> int:
        """The unfinished cases that no time budget accounts for."""
        unnamed = [manifest.unnamed for manifest in self._furthest_attempts() if not manifest.out_of_time]
        return sum(unnamed) + sum(not case.deferred for case in self.pending)

    @property
    def missing_shards(self) -> list[str]:
        by_plan: defaultdict[str, list[Manifest]] = defaultdict(list)
        for manifest in self.manifests:
            if manifest.plan or manifest.shard:
                by_plan[manifest.plan].append(manifest)
        return [shard for manifests in by_plan.values() for shard in _missing_shards(manifests)]

    def _furthest_attempts(self) -> list[Manifest]:
        """One for each shard of each plan, so that a killed copy of a finished run does not count."""
        latest_last = sorted(self.manifests, key=lambda manifest: -manifest.unnamed)
        return list({(each.plan or each.command, each.shard): each for each in latest_last}.values())


def subject_of(result: Result) -> Subject:
    """What stays the same from night to night, whatever the tiling or the library."""
    return result.gpu, result.problem or result.log or result.command


def _missing_shards(manifests: Sequence[Manifest]) -> list[str]:
    """Shards of one plan cover it together, even if it was cut in several ways."""
    shards = {manifest.shard_numbers for manifest in manifests}
    counts = [count for _, count in shards]
    period = min(lcm(*counts), manifests[0].total or _MAX_SHARD_PERIOD)
    finest = max(counts)
    missing = set()
    for index in range(period):
        if not any(index % count == number - 1 for number, count in shards):
            missing.add(index % finest + 1)
    return [f"{number}/{finest}" for number in sorted(missing)]


def merge_runs(runs: Iterable[Run]) -> Run:
    """A case that several runs hold counts once, with its worst result."""
    runs = list(runs)
    results: dict[str, Result] = {}
    for result in (result for run in runs for result in run.results):
        if result.id not in results or _severity(result) >= _severity(results[result.id]):
            results[result.id] = result
    waiting = sorted((case for run in runs for case in run.pending), key=lambda case: case.deferred)
    pending = {case.id: case for case in waiting if case.id not in results}
    manifests: list[Manifest] = []
    for manifest in (manifest for run in runs for manifest in run.manifests):
        if manifest not in manifests:
            manifests.append(manifest)
    return Run(
        manifests,
        sorted(results.values(), key=lambda result: result.index),
        sorted(pending.values(), key=lambda case: case.index),
        _merged_standing(runs),
        is_merged=True,
    )


def _severity(result: Result) -> tuple[int, int]:
    return len(result.failures), -list(Status).index(result.status)


def _merged_standing(runs: Sequence[Run]) -> Standing:
    """One shard keeps the baseline's failures of all the others. Those that another has settled go."""
    settled: set[Subject] = set()
    for run in runs:
        unsettled = set(map(subject_of, run.standing.kept))
        settled |= set(map(subject_of, run.results)) - unsettled
    regressed = {id_ for run in runs for id_ in run.standing.regressed}
    results = [result for run in runs for result in run.results]
    settled -= {subject_of(result) for result in results if result.id in regressed}
    reached = set(map(subject_of, results))
    kept = {old.id: old for run in runs for old in run.standing.kept if subject_of(old) not in settled}
    unchecked = {
        old.id: old for run in runs for old in run.standing.unchecked if subject_of(old) not in reached
    }
    return Standing(regressed, list(kept.values()), list(unchecked.values()))
