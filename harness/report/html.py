"""One self-contained page for the morning after: what happened, the causes, and each failure."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from gpujit.hw import GPUS
from harness.report import summary
from harness.report.causes import cause_of
from harness.report.known_failures import known_failure_line
from harness.report.review import Review
from harness.report.tables import change_tables, count_tables, detail_tables, lost_table
from harness.sweep.result import Mode, Result


class State(StrEnum):
    """Of a failure, the most urgent first."""

    NEW = "new"
    UNFIXED = "unfixed"
    STILL_FAILING = "still-failing"
    EXPECTED = "expected"

    @property
    def is_red(self) -> bool:
        return self in (State.NEW, State.UNFIXED)


@dataclass(frozen=True, slots=True)
class Row:
    result: Result
    state: State
    cause: str
    excuse: str = ""


@dataclass(slots=True)
class Cell:
    checked: int = 0
    failing: int = 0
    red: int = 0  # of the failing, those that nobody has accepted


def html_report(review: Review) -> str:
    environment = Environment(
        loader=PackageLoader("harness.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["printable"] = summary.printable
    results, causes = review.run.results, _causes(list(_rows(review)))
    rows = [row for members in causes for row in members]
    gpus = {result.gpu for result in results}
    tables = [*change_tables(review), *count_tables(review), *detail_tables(review)]
    return environment.get_template("report.html").render(
        review=review,
        headline=summary.headline(review),
        counts=summary.summary_line(results),
        commands=list(dict.fromkeys(filter(None, (manifest.command for manifest in review.run.manifests)))),
        date=max(manifest.started for manifest in review.run.manifests),
        baseline=_baseline(review),
        libraries=list(summary.libraries(results)),
        caveats=list(summary.caveats(review)),
        lost=lost_table(review),
        causes=causes,
        gpus=[*(name for name in GPUS if name in gpus), *sorted(gpus - set(GPUS))],
        grid=_grid(results, rows),
        rows=rows,
        states=Counter(row.state for row in rows),
        data={"failures": list(map(_details, rows)), "vocabulary": _vocabulary(results)},
        tables=[table for table in tables if table.rows],
    )


def _rows(review: Review) -> Iterator[Row]:
    for result in review.failures:
        state = State.UNFIXED if result.id in review.unfixed else State.NEW
        yield Row(result, state, cause_of(result, review.unaccepted[result.id]))
    for result in review.still_failing:
        yield Row(result, State.STILL_FAILING, cause_of(result))
    for result, reason in review.expected:
        yield Row(result, State.EXPECTED, cause_of(result), reason)


def _causes(rows: Sequence[Row]) -> list[list[Row]]:
    """Those that make the run red come first, then the largest. Each starts with its smallest case."""
    groups: defaultdict[tuple[State, str], list[Row]] = defaultdict(list)
    for row in sorted(rows, key=lambda row: row.result.flops):
        groups[row.state, row.cause].append(row)
    return sorted(groups.values(), key=lambda rows: (list(State).index(rows[0].state), -len(rows)))


def _baseline(review: Review) -> str:
    if review.baseline is None:
        return ""
    started = max(manifest.started for manifest in review.baseline.manifests)
    return f"{review.baseline.location}, started {started}" if started else review.baseline.location


def _source_type(result: Result) -> str:
    return result.types.partition(":")[0]


def _grid(results: Sequence[Result], rows: Sequence[Row]) -> dict[tuple[str, str], dict[str, Cell]]:
    """Its rows are the kind of problem and the source type, and its columns GPUs."""
    grid: defaultdict[tuple[str, str], dict[str, Cell]] = defaultdict(dict)

    def cell_of(result: Result) -> Cell:
        return grid[result.family, _source_type(result)].setdefault(result.gpu, Cell())

    for result in results:
        if result.checked:
            cell_of(result).checked += 1
    for row in rows:
        cell_of(row.result).failing += 1
        cell_of(row.result).red += row.state.is_red
    return dict(sorted(grid.items()))


def _labels(result: Result) -> list[str]:
    """The words that the filter takes exactly, so that `f16` does not find bf16, nor `conv` deconv."""
    types = result.types.split(":")
    labels = [*result.family.split(), result.gpu, types[0], result.types, f"dst:{types[-1]}"]
    return [label.lower() for label in labels]


def _vocabulary(results: Sequence[Result]) -> list[str]:
    """Labels of passing cases too, which then find nothing rather than part of a longer word."""
    types = {name for result in results for name in result.types.split(":")}
    return sorted({*GPUS, *State, *types, *(label for result in results for label in _labels(result))})


def _details(row: Row) -> dict[str, Any]:
    """What the page's script filters by, and what it draws only when a failure is opened."""
    result, printable = row.result, summary.printable
    return {
        "facets": {
            "state": row.state,
            "cause": printable(row.cause),
            "family": result.family,
            "type": _source_type(result),
            "gpu": result.gpu,
        },
        "labels": [*_labels(result), row.state],
        "accept": printable(known_failure_line(result)) if row.state.is_red else "",
        "sides": ["old", "new"] if result.mode is Mode.AGAINST else ["oneDNN", "gpujit"],
        "diff": [list(map(printable, line)) for line in result.diff],
        "stages": result.stages,
        "divergence": result.first_divergence,
        "maps": [
            {"tensor": wrong["tensor"], **picture}
            for wrong in result.mismatch or ()
            for picture in wrong["error_map"]
        ],
    }
