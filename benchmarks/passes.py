"""Time each pass, running the chain from the first stage of oneDNN's logs.

    python benchmarks/passes.py LOG_OR_DIR...

Reading and parsing are left out, and memo tables are emptied before each kernel.
"""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import NamedTuple

import click
from tabulate import tabulate

from gpujit.errors import Unimplemented
from gpujit.ir.interning import building, forget_unused_nodes
from gpujit.passes.pipeline import run_pipeline, timed_passes
from harness.compare.per_pass import start_of_chain
from harness.logs.reader import read_log
from harness.logs.recorded_pipeline import recorded_pipeline

SIZE_CLASSES = (100, 300, 1_000, 3_000, 10_000, 30_000, 100_000)


class Timing(NamedTuple):
    lines: int  # of the final kernel
    passes: dict[str, float]  # milliseconds

    @property
    def total(self) -> float:
        return sum(self.passes.values())


def time_chain(path: Path) -> Timing:
    log = read_log(path)
    steps, context = recorded_pipeline(log)
    forget_unused_nodes(above=0)
    body = start_of_chain(log, context)
    with building(), timed_passes() as seconds:
        run_pipeline(steps[1:], body, context)
    return Timing(log.body.count("\n") + 1, {name: 1e3 * spent for name, spent in seconds.items()})


def by_pass(timings: list[Timing]) -> str:
    times: dict[str, list[float]] = defaultdict(list)
    for timing in timings:
        for name, spent in timing.passes.items():
            times[name].append(spent)
    times["whole chain"] = [timing.total for timing in timings]
    total = sum(times["whole chain"])
    rows = [(name, len(ms), median(ms), max(ms), 100 * sum(ms) / total) for name, ms in times.items()]
    rows.sort(key=lambda row: row[-1])
    return tabulate(rows, ("pass", "kernels", "median ms", "max ms", "% of time"), floatfmt=".1f")


def by_size(timings: list[Timing]) -> str:
    rows = []
    for low, high in zip((0, *SIZE_CLASSES), SIZE_CLASSES, strict=False):
        if chosen := [timing for timing in timings if low < timing.lines <= high]:
            per_line = [1e3 * timing.total / timing.lines for timing in chosen]
            typical = median(timing.total for timing in chosen)
            rows.append((f"{low + 1} to {high}", len(chosen), typical, median(per_line), max(per_line)))
    return tabulate(
        rows, ("lines", "kernels", "median ms", "median µs a line", "max µs a line"), floatfmt=".1f"
    )


@click.command(help=__doc__)
@click.argument("places", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(places: tuple[Path, ...]) -> None:
    timings = []
    for place in places:
        for path in sorted(place.rglob("*.log*")) if place.is_dir() else [place]:
            try:
                timings.append(time_chain(path))
            except Unimplemented as reason:
                click.echo(f"{path}: left out; not implemented: {reason}", err=True)
    if not timings:
        raise click.UsageError("there is no log whose passes can be run")
    click.echo(f"{by_pass(timings)}\n\n{by_size(timings)}")


if __name__ == "__main__":
    main()
