"""The content of a report, as tables that every output format shares."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Final

from gpujit import ONEDNN_VERSION
from harness.compare.structure import Structure
from harness.report.review import Review, group_by_cause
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


def summary_line(results: Sequence[Result]) -> str:
    return counts_line([result.status for result in results])


def counts_line(statuses: Sequence[Status]) -> str:
    """benchdnn's last line, in which `failed` includes the unimplemented and the invalid."""
    counts = Counter(status.lower() for status in statuses)
    counts["failed"] = sum(status.is_failure for status in statuses)
    names = ("passed", "skipped", "mistrusted", "unimplemented", "invalid_arguments", "failed", "listed")
    return " ".join([f"tests:{len(statuses)}", *(f"{name}:{counts[name]}" for name in names)])


def facts(review: Review) -> list[str]:
    """What a reader must know before trusting the tables."""
    run = review.run
    lines = [f"Reference: {name}" for name in sorted({result.reference for result in run.results} - {""})]
    versions = Counter(result.log_version for result in run.results if result.log_version)
    for version, count in sorted(versions.items()):
        differs = (
            "" if version == ONEDNN_VERSION else f"; the versions differ: gpujit follows v{ONEDNN_VERSION}"
        )
        lines.append(f"Logs: oneDNN v{version}, {count} case(s){differs}")
    if unseen := sum(not result.status.is_failure for result in review.failures):
        lines.append(
            f"Diverged: {unseen} case(s) fail the run on structure alone; `failed:` does not count them"
        )
    if noted := sum(bool(result.notes) for result in run.results):
        lines.append(f"Notes: {noted} case(s) have a note, listed in report.md")
    if run.unfinished:
        lines.append(f"Unfinished: {run.unfinished} case(s) have no result; --resume checks them")
    if run.missing_shards:
        lines.append(f"Shards not in this report: {', '.join(run.missing_shards)}")
    if not any(result.checked for result in run.results):
        lines.append("Nothing was checked")
    return lines


def main_tables(review: Review) -> list[Table]:
    results = review.run.results
    tables = [_summary(results), _per_pass(results), *_comparisons(review), _skips(results)]
    tables += [
        _causes(review.failures),
        _listing("New failures" if review.has_baseline else "Failures", review.failures),
    ]
    return [table for table in tables if table.rows]


def detail_tables(review: Review) -> list[Table]:
    """Too long or too rarely wanted for the terminal."""
    results = review.run.results
    tables = [
        _listing("Equivalent, not identical", [r for r in results if r.structure == Structure.EQUIVALENT]),
        _listing("Mistrusted", [result for result in results if result.status is Status.MISTRUSTED]),
        _notes(results),
        coverage_table(results),
    ]
    return [table for table in tables if table.rows]


def case_table(results: Sequence[Result]) -> Table:
    rows = [(r.index, r.gpu, r.status.value, r.structure or "", r.problem or r.log) for r in results]
    return Table("Cases", ("case", "gpu", "status", "structure", "problem"), rows)


def _summary(results: Sequence[Result]) -> Table:
    structures = list(Structure) if any(result.structure for result in results) else []
    cells: defaultdict[tuple[str, str], list[Result]] = defaultdict(list)
    for result in results:
        cells[result.family, result.gpu].append(result)
    rows = [
        (
            *key,
            len(members),
            *(sum(map(counted, members)) for counted in _VERDICT_COLUMNS.values()),
            *(sum(result.structure == structure for result in members) for structure in structures),
        )
        for key, members in [*sorted(cells.items()), *[(("all", ""), list(results))] * (len(cells) > 1)]
    ]
    return Table("Summary", ("problems", "gpu", "cases", *_VERDICT_COLUMNS, *structures), rows)


def _per_pass(results: Sequence[Result]) -> Table:
    counts: defaultdict[str, Counter[tuple[bool, bool]]] = defaultdict(Counter)
    for result in results:
        for (name, matched), changed in zip(result.passes or (), result.changed_by_onednn or (), strict=True):
            counts[name][changed, matched] += 1

    def share(tally: Counter[tuple[bool, bool]], changed: bool) -> str:
        return f"{tally[changed, True]}/{tally[changed, True] + tally[changed, False]}"

    rows = [(name, share(tally, True), share(tally, False)) for name, tally in counts.items()]
    return Table("Matches for each pass", ("pass", "inputs it changed", "inputs it left alone"), rows)


def _comparisons(review: Review) -> Iterator[Table]:
    yield _listing("Fixed", review.fixed)
    yield _listing("Still failing", review.still_failing)
    yield _listing("Changed kernels", review.changed)
    yield _listing("No longer checked", review.no_longer_checked)
    for title, pairs in (
        ("Expected failures", review.expected),
        ("Known failures that now pass", review.now_passing),
    ):
        rows = [(result.index, result.status.value, reason, result.command) for result, reason in pairs]
        yield Table(title, ("case", "status", "known reason", "reproducer"), rows, is_listing=True)


def _skips(results: Sequence[Result]) -> Table:
    reasons = Counter(result.reason for result in results if result.status is Status.SKIPPED)
    return Table("Skipped", ("cases", "reason"), [(count, reason) for reason, count in reasons.most_common()])


def _notes(results: Sequence[Result]) -> Table:
    rows = [(result.index, "; ".join(result.notes), result.command) for result in results if result.notes]
    return Table("Notes", ("case", "note", "reproducer"), rows, is_listing=True)


def _causes(failures: Sequence[Result]) -> Table:
    rows = [(len(members), cause, members[0].command) for cause, members in group_by_cause(failures)]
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
