"""The content of a report, as tables that every output format shares."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Final

from harness.compare.structure import Structure
from harness.report.causes import group_by_cause
from harness.report.review import Review
from harness.status import Status
from harness.sweep import coverage
from harness.sweep.result import Result


@dataclass(frozen=True, slots=True)
class Table:
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[object]]
    # Listings have a row for each case and end in a command; the terminal shows only the first few.
    is_listing: bool = False


_VERDICT_COLUMNS: Final[dict[str, Callable[[Result], bool]]] = {
    "passed": lambda result: result.status is Status.PASSED,
    "failed": lambda result: result.status.is_failure,
    "mistrusted": lambda result: result.status is Status.MISTRUSTED,
    "skipped": lambda result: result.status is Status.SKIPPED,
}


def main_tables(review: Review) -> list[Table]:
    """The terminal shows these in order, so what makes the run red comes last."""
    tables = [
        *count_tables(review),
        *change_tables(review),
        _listing("Still failing", review.still_failing),
        _with_reasons("Expected failures", "known reason", review.expected),
        lost_table(review),
        _causes(review),
        _listing("Unfixed regressions", [each for each in review.failures if each.id in review.unfixed]),
        _listing(
            "New failures" if review.baseline else "Failures",
            [each for each in review.failures if each.id not in review.unfixed],
        ),
    ]
    return [table for table in tables if table.rows]


def count_tables(review: Review) -> list[Table]:
    results = review.run.results
    return [_summary(results), _per_pass(results), _skips(results)]


def change_tables(review: Review) -> list[Table]:
    return [
        _listing("Fixed", review.fixed),
        _with_reasons("Known failures that now pass", "known reason", review.now_passing),
        _listing("Changed kernels", review.changed),
        _listing("No longer checked", review.no_longer_checked),
    ]


def lost_table(review: Review) -> Table:
    return _with_reasons("Lost checks", "reason", review.lost)


def detail_tables(review: Review) -> list[Table]:
    """Too long or too rarely wanted for the terminal."""
    results = review.run.results
    tables = [
        _listing("Equivalent, not identical", [r for r in results if r.structure == Structure.EQUIVALENT]),
        _listing("Mistrusted", [result for result in results if result.status is Status.MISTRUSTED]),
        _notes(results),
        _unfinished(review),
        _tilings(results),
        coverage_table(results),
    ]
    return [table for table in tables if table.rows]


def case_table(results: Sequence[Result]) -> Table:
    headers = ["case", "gpu", "status", "structure", "problem"]
    rows = [[r.index, r.gpu, r.status.value, r.structure or "", r.problem or r.log] for r in results]
    if any(result.onednn for result in results):
        headers[3:3] = ["ours", "oneDNN's", "release"]
        for row, result in zip(rows, results, strict=True):
            row[3:3] = [result.our_status or "", result.onednn_status or "", result.onednn_version]
    return Table("Cases", headers, rows)


def _summary(results: Sequence[Result]) -> Table:
    structures = list(Structure) if any(result.structure for result in results) else []
    groups: defaultdict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in results:
        groups[result.family, result.gpu].append(result)
    lines = sorted(groups.items())
    if len(lines) > 1:
        lines.append((("all", ""), list(results)))
    rows = []
    for key, members in lines:
        verdicts = [sum(map(counts, members)) for counts in _VERDICT_COLUMNS.values()]
        compared = [sum(result.structure == structure for result in members) for structure in structures]
        rows.append((*key, len(members), *verdicts, *compared))
    return Table("Summary", ("problems", "gpu", "cases", *_VERDICT_COLUMNS, *structures), rows)


def _tilings(results: Sequence[Result]) -> Table:
    sources = Counter(result.tiling_from for result in results if result.tiling_from)
    return Table("Tilings", ("from", "cases"), sources.most_common())


def _unfinished(review: Review) -> Table:
    rows = [(case.index, case.name) for case in review.run.pending]
    return Table("Not run", ("case", "arguments"), rows, is_listing=True)


def _per_pass(results: Sequence[Result]) -> Table:
    counts: defaultdict[str, Counter[tuple[bool, bool]]] = defaultdict(Counter)
    for result in results:
        for (name, matched), changed in zip(result.passes or (), result.changed_by_onednn or (), strict=True):
            counts[name][changed, matched] += 1

    def share(tally: Counter[tuple[bool, bool]], changed: bool) -> str:
        return f"{tally[changed, True]}/{tally[changed, True] + tally[changed, False]}"

    rows = [(name, share(tally, True), share(tally, False)) for name, tally in counts.items()]
    return Table("Matches for each pass", ("pass", "inputs it changed", "inputs it left alone"), rows)


def _with_reasons(title: str, header: str, pairs: Sequence[tuple[Result, str]]) -> Table:
    rows = [(result.index, result.status.value, reason, result.command) for result, reason in pairs]
    return Table(title, ("case", "status", header, "reproducer"), rows, is_listing=True)


def _skips(results: Sequence[Result]) -> Table:
    reasons = Counter(result.reason for result in results if result.status is Status.SKIPPED)
    return Table("Skipped", ("cases", "reason"), [(count, reason) for reason, count in reasons.most_common()])


def _notes(results: Sequence[Result]) -> Table:
    rows = [(result.index, "; ".join(result.notes), result.command) for result in results if result.notes]
    return Table("Notes", ("case", "note", "reproducer"), rows, is_listing=True)


def _causes(review: Review) -> Table:
    groups = group_by_cause(review.failures, review.unaccepted)
    rows = [(len(members), cause, members[0].command) for cause, members in groups]
    return Table("Failures by cause", ("cases", "cause", "smallest example"), rows, is_listing=True)


def _listing(title: str, results: Sequence[Result]) -> Table:
    rows = [
        (r.index, r.status.value, r.structure or "", r.first_divergence or "", r.reason, r.command)
        for r in results
    ]
    headers = ("case", "status", "structure", "first divergence", "reason", "reproducer")
    return Table(title, headers, rows, is_listing=True)


def coverage_table(results: Sequence[Result]) -> Table:
    counts = Counter(feature for result in results for feature in result.features)
    rows = [(kind, name, counts[name]) for kind, names in coverage.FEATURES.items() for name in names]
    return Table("Coverage", ("kind", "name", "kernels"), rows if counts else [])
