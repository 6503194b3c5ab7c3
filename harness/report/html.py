"""One self-contained page: the pass-rate grid, each failure with its diff and error map, and the tables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final

from jinja2 import Environment, PackageLoader, StrictUndefined

from gpujit.hw import GPUS
from harness.report.review import Review, cause_of
from harness.report.tables import detail_tables, facts, main_tables, summary_line
from harness.report.text import printable
from harness.sweep.result import Result

MAX_DETAILED_FAILURES: Final = 300  # the rest are listed without their diffs and pictures


@dataclass(slots=True)
class Cell:
    passed: int = 0
    checked: int = 0


def html_report(review: Review) -> str:
    environment = Environment(
        loader=PackageLoader("harness.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["printable"] = printable
    results = review.run.results
    failures = [(result, "") for result in review.failures]
    failures += [(result, "still failing") for result in review.still_failing]
    failures += [(result, "expected") for result, _ in review.expected]
    tables = [table for table in main_tables(review) if table.title not in ("Failures", "New failures")]
    return environment.get_template("report.html").render(
        commands=list(dict.fromkeys(manifest.command for manifest in review.run.manifests)),
        facts=facts(review),
        summary=summary_line(results),
        ok=review.exit_status == 0,
        gpus=[gpu for gpu in GPUS if any(result.gpu == gpu for result in results)],
        grid=_grid(results),
        failures=failures,
        detailed=MAX_DETAILED_FAILURES,
        cause_of=cause_of,
        tables=[*tables, *detail_tables(review)],
    )


def _grid(results: Sequence[Result]) -> dict[tuple[str, str], dict[str, Cell]]:
    """Rows are direction and source type; columns are GPUs."""
    grid: defaultdict[tuple[str, str], dict[str, Cell]] = defaultdict(dict)
    for result in results:
        if result.checked:
            cell = grid[result.family, result.types.partition(":")[0]].setdefault(result.gpu, Cell())
            cell.checked += 1
            cell.passed += not result.failed
    return dict(sorted(grid.items()))
