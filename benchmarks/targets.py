"""Measure every speed target, each as a ratio to T in the same run.

    python -m benchmarks.targets [--only WORD] [TRACES]

TRACES is a folder of oneDNN's logs with `resnet50`, `conv-fwd` and `pool` in it. Without it the small
cases are the bundled references. Times are processor time on one core, but start-up is wall time.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median
from typing import Final

import click
from tabulate import tabulate

from benchmarks.measure import GPUJIT, cases_of, in_worker, run_command, timed_results
from benchmarks.yardstick import measure_t
from harness.execute.memory import memory_needed
from harness.execute.verdict import PARTS
from harness.logs.catalog import BUNDLED_REFERENCES
from harness.status import Status
from harness.sweep.cases import Case
from harness.sweep.result import Result

COLUMNS: Final = ("building", *PARTS, "other")  # other: reading the log, comparing the IR, the digest
RESNET: Final = {
    "f32": ("xe2", "--dt=f32 --stag=axb --dtag=axb", 30, 10),
    "f16": ("xehpc", "--dt=f16 --stag=axb --dtag=axb", 12, 6),
    "int8": ("xehpg", "--dt=u8:s8:u8", 12, 6),
}
POOLINGS: Final = "--pool --dir=FWD_I --tag=axb mb32ic64ih112oh56kh3sh2ph1 mb32ic2048ih7oh1kh7"


@dataclass(frozen=True, slots=True)
class Row:
    name: str
    seconds: float
    unit: str  # of the two targets
    required: float
    goal: float
    parts: dict[str, float] = field(default_factory=dict)  # in seconds
    memory: tuple[float, float] | None = None  # the worker's peak and its limit, in MB

    def cells(self, t: float) -> list[str]:
        scale = {"T": t, "ms": 1e-3, "s": 1}[self.unit]
        value = self.seconds / scale
        meets = "goal" if value <= self.goal else "required" if value <= self.required else "MISSED"
        figures = [f"{figure:.3g} {self.unit}" for figure in (value, self.required, self.goal)]
        parts = [f"{self.parts[part] / scale:.2f}" if part in self.parts else "" for part in COLUMNS]
        return [self.name, f"{self.seconds / t:.3g}", *figures, meets, *parts]


def _split(results: Sequence[Result], combine: Callable[[list[float]], float]) -> dict[str, float]:
    table = [[result.timings.get(part, 0.0) for part in COLUMNS[:-1]] for result in results]
    for result, seconds in zip(results, table, strict=True):
        seconds.append(result.seconds - sum(seconds))
    return {part: combine(list(column)) for part, *column in zip(COLUMNS, *table, strict=True)}


def _large(name: str, cases: Sequence[Case], required: float, goal: float) -> Row:
    results, peak = timed_results(cases)
    for result in results:
        if result.failed or (result.status is not Status.PASSED and "building" in result.timings):
            raise click.ClickException(f"{result.command}: {result.status}: {result.reason}")
    checked = sum(result.status is Status.PASSED for result in results)
    name += f" ({checked} of {len(results)} taken)" * (checked < len(results))
    limit = max(memory_needed(case.entry.problem) for case in cases if case.entry) / 1e6
    seconds = sum(result.seconds for result in results)
    return Row(name, seconds, "T", required, goal, _split(results, sum), (peak, limit))


def _resnet(kind: str, traces: Path | None) -> Iterator[Row]:
    gpu, options, *targets = RESNET[kind]
    args, name = f"--conv --dir=FWD_I {options} --batch=resnet50", f"ResNet-50, {kind} on {gpu}"
    yield _large(f"{name}, our tilings", cases_of(args, gpu), *targets)
    if traces:
        yield _large(f"{name}, oneDNN's", cases_of(args, gpu, [traces / "resnet50"]), *targets)


def _poolings(traces: Path | None) -> Iterator[Row]:
    yield _large("Two poolings, f32 on xe2", cases_of(POOLINGS, "xe2"), 1.7, 0.8)


def _small(traces: Path | None) -> Iterator[Row]:
    folders = [traces / "conv-fwd", traces / "pool"] if traces else [BUNDLED_REFERENCES]
    results, _ = timed_results(cases_of("", refs=folders))
    builds = [result.timings["building"] for result in results if result.family == "conv FWD"]
    yield Row(f"Building, median of {len(builds)}", median(builds), "ms", 150, 25)
    whole = median(result.seconds for result in results)
    yield Row(f"A small case, median of {len(results)}", whole, "ms", 250, 50, _split(results, median))


def _start_up(traces: Path | None) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:

        def wall(kind: str, cache: str) -> float:
            command = [*GPUJIT, "run", "--conv", f"--dt={kind}", "mb2ic16ih7oc16kh3"]
            return run_command(command, Path(folder), {"XDG_CACHE_HOME": f"{folder}/{cache}"}).wall

        wall("bf16", "other")  # writes Python's bytecode, as installing does
        yield Row("The first run, compiling, wall", wall("f16", "cache"), "s", 60, 20)
        for kind in ("f16", "bf16"):  # the second needs ml_dtypes
            yield Row(
                f"Start-up and a {kind} case, wall", min(wall(kind, "cache") for _ in range(3)), "s", 1.5, 0.7
            )


GROUPS: Final[dict[str, Callable[[Path | None], Iterator[Row]]]] = {
    **{kind: partial(_resnet, kind) for kind in RESNET},
    **{"pool": _poolings, "small": _small, "start-up": _start_up},
}


@click.command()
@click.option("--only", multiple=True, type=click.Choice(list(GROUPS)))
@click.argument("traces", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(only: Sequence[str], traces: Path | None) -> None:
    before = in_worker(measure_t)
    rows = [row for name in only or GROUPS for row in GROUPS[name](traces)]
    t = min(before, in_worker(measure_t))
    print(f"T = {t:.3f} s. The parts are in the unit of their row.\n")
    headers = ("", "in T", "measured", "required", "goal", "meets", *COLUMNS)
    print(tabulate([row.cells(t) for row in rows], headers, "github", disable_numparse=True), end="\n\n")
    memory = [(row.name, *row.memory) for row in rows if row.memory]
    print(tabulate(memory, ("Peak memory of the worker", "MB", "limit"), "github", floatfmt=".0f"))
    if any("MISSED" in row.cells(t) for row in rows) or any(peak > limit for _, peak, limit in memory):
        raise click.ClickException("a required target is missed")


if __name__ == "__main__":
    main()
