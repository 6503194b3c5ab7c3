"""Measure every speed target, each as a ratio to T in the same run.

    python -m benchmarks.targets [--only WORD] [--onednn WHICH] [--benchdnn PATH] [TRACES]

TRACES is a folder of oneDNN's logs with `conv-fwd` in it, which gives the small problems. Without it they
are those of the bundled references. Times are processor time on one core, but start-up is wall time.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Final

import click
from tabulate import tabulate

from benchmarks.measure import GPUJIT, Timed, in_worker, run_command, timed_cases
from benchmarks.yardstick import measure_t
from gpujit.ir.types import BF16, F16, F32
from gpujit.problem import ConvProblem, Problem
from harness.corpus import format_problem, read_entries
from harness.corpus.entry import Entry
from harness.execute.memory import memory_needed
from harness.execute.verdict import PARTS
from harness.logs.catalog import BUNDLED_REFERENCES, find_logs
from harness.onednn import Library, find_library
from harness.sweep.cases import plan_run
from harness.sweep.result import Witness
from harness.sweep.settings import Settings

COLUMNS: Final = ("building", *PARTS, "other")  # other: oneDNN's creation, decoding, comparing the IR
# The GPU, the options, and what is required and the goal, in T.
RESNET: Final = {
    "f32": ("xe2", "--dir=FWD_I --dt=f32 --stag=axb --dtag=axb", 6, 4),
    "f16": ("xehpc", "--dir=FWD_I --dt=f16 --stag=axb --dtag=axb", 5, 3.5),
    "int8": ("xehpg", "--dir=FWD_I --dt=u8:s8:u8", 4.5, 3),
    "bwd-d": ("xehpc", "--dir=BWD_D --dt=bf16", 6, 4),
    "bwd-w": ("xehpc", "--dir=BWD_W --dt=bf16", 7, 4),
}
SMALL_TARGETS: Final = (0.028, 0.014)
MACHINE_CODE_TARGETS: Final = (2, 1.25)  # times our own kernel
SAMPLED: Final = (
    "--pool --dir=FWD_I --dt=f16 --tag=aBx16b mb64ic256ih640oh320kh3sh2ph1",
    "--conv --dt=f16 --stag=axb --dtag=axb g2mb1ic2ih32800oc2kh3ph1",
    "--conv --dir=BWD_D mb64ic64ih512oc128kh3ph1",
    "--conv --dir=BWD_W mb64ic128ih448oc128oh224kh1sh2",
)
SAMPLED_TARGETS: Final = (30, 10)
SAMPLED_MB: Final = 2000
LIBRARY_MB: Final = 300
FIRST_CASE: Final = ("run", "--conv", "--dt=f16", "mb2ic16ih7oc16kh3")


@dataclass(frozen=True, slots=True)
class Row:
    name: str
    seconds: float
    targets: tuple[float, float]  # what is required and the goal: in T, or in `unit`
    unit: Row | None = None
    parts: dict[str, float] = field(default_factory=dict)  # in seconds
    memory: tuple[float, float] | None = None  # the worker's peak and its limit, in MB
    benchdnn: float | None = None  # in seconds

    def limits(self, t: float) -> list[float]:
        """The targets in seconds."""
        return [target * (self.unit.seconds if self.unit else t) for target in self.targets]

    def meets(self, t: float) -> str:
        required, goal = self.limits(t)
        if self.seconds > required or (self.memory and self.memory[0] > self.memory[1]):
            return "MISSED"
        return "goal" if self.seconds <= goal else "required"

    def cells(self, t: float) -> list[str]:
        def in_t(seconds: float | None) -> str:
            return "" if seconds is None else f"{seconds / t:.3g}"

        return [
            self.name,
            *map(in_t, (self.seconds, self.benchdnn, *self.limits(t))),
            self.meets(t),
            f"{self.seconds / self.unit.seconds:.2f}" if self.unit else "",
            "{:.0f} of {:.0f}".format(*self.memory) if self.memory else "",
            *[in_t(self.parts.get(part)) for part in COLUMNS],
        ]


@dataclass(frozen=True, slots=True)
class Setup:
    traces: Path | None
    library: Library
    benchdnn: Path | None

    def timed(self, entries: Sequence[Entry], gpu: str, witness: Witness, memory: int | None = None) -> Timed:
        libraries = [self.library] if witness is Witness.ONEDNN else []
        cases = plan_run(entries, [gpu], libraries=libraries)
        return timed_cases(cases, Settings(only=witness, memory=memory))

    def both_witnesses(
        self, name: str, entries: Sequence[Entry], gpu: str, targets: tuple[float, float], mean: bool = False
    ) -> Iterator[Row]:
        count = len(entries) if mean else 1
        limit = max(memory_needed(entry.problem) for entry in entries) / 1e6
        ours = _row(name, self.timed(entries, gpu, Witness.OURS), targets, limit, count)
        if self.benchdnn:
            ours = replace(ours, benchdnn=_time_benchdnn(self.benchdnn, entries) / count)
        yield ours
        timed = self.timed(entries, gpu, Witness.ONEDNN)
        theirs = _row(
            f"... through oneDNN {self.library.version}",
            timed,
            MACHINE_CODE_TARGETS,
            limit + LIBRARY_MB,
            count,
        )
        yield replace(theirs, unit=ours)


def _row(name: str, timed: Timed, targets: tuple[float, float], limit_mb: float, count: int = 1) -> Row:
    results = timed.results
    parts = {part: sum(result.timings.get(part, 0) for result in results) / count for part in COLUMNS[:-1]}
    parts["other"] = timed.seconds / count - sum(parts.values())
    # A case that stops early would flatter the figure.
    if (checked := sum(result.timings.get("comparison", 0) > 0 for result in results)) < len(results):
        name += f" ({checked} of {len(results)} got to their values)"
    return Row(name, timed.seconds / count, targets, parts=parts, memory=(timed.peak_mb, limit_mb))


def _time_benchdnn(benchdnn: Path, entries: Sequence[Entry]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        batch = Path(folder) / "problems"
        batch.write_text("".join(f"--reset {format_problem(_for_cpu(entry.problem))}\n" for entry in entries))
        command = [benchdnn.absolute(), "--conv", "--mode=C", "--engine=cpu", f"--batch={batch}"]
        return run_command(command, Path(folder), {"OMP_NUM_THREADS": "1"}).cpu


def _for_cpu(problem: Problem) -> Problem:
    """Most CPUs have no f16, and benchdnn would skip it."""
    if isinstance(problem, ConvProblem) and problem.src_type is F16:
        return replace(problem, src_type=BF16, wei_type=BF16, dst_type=BF16)
    return problem


def _entries(args: str) -> list[Entry]:
    return list(read_entries(args.split(), print))


def _resnet(kind: str, setup: Setup) -> Iterator[Row]:
    gpu, options, required, goal = RESNET[kind]
    entries = _entries(f"--conv {options} --batch=resnet50")
    return setup.both_witnesses(f"ResNet-50, {kind} on {gpu}", entries, gpu, (required, goal))


def _small(setup: Setup) -> Iterator[Row]:
    logs = find_logs([setup.traces / "conv-fwd" if setup.traces else BUNDLED_REFERENCES])
    problems = dict.fromkeys(
        log.entry.problem for log in logs if log.entry and log.entry.problem.family == "conv FWD"
    )
    entries = [
        entry
        for problem in problems
        if problem.src_type is F32 or problem.src_type.is_int
        for entry in _entries(format_problem(problem))
    ]
    name = f"A small f32 or int8 problem on xe2, mean of {len(entries)}"
    return setup.both_witnesses(name, entries, "xe2", SMALL_TARGETS, mean=True)


def _sampled(setup: Setup) -> Iterator[Row]:
    for witness in (Witness.OURS, Witness.ONEDNN):
        runs = [setup.timed(_entries(args), "xehpc", witness, SAMPLED_MB * 10**6) for args in SAMPLED]
        slowest = max(runs, key=lambda run: run.seconds)._replace(peak_mb=max(run.peak_mb for run in runs))
        yield _row(f"Sampled, {witness}, the slowest of {len(runs)}", slowest, SAMPLED_TARGETS, SAMPLED_MB)


def _start_up(setup: Setup) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:

        def wall(*options: str) -> float:
            """The first run writes Python's bytecode, as installing does."""
            return min(run_command([*GPUJIT, *FIRST_CASE, *options], Path(folder)).wall for _ in range(4))

        yield Row("Start-up to the first result, wall", wall(), (0.5, 0.3))
        yield Row(
            f"... through oneDNN {setup.library.version}", wall("--onednn", setup.library.which), (1.5, 1)
        )


GROUPS: Final[dict[str, Callable[[Setup], Iterator[Row]]]] = {
    **{kind: partial(_resnet, kind) for kind in RESNET},
    **{"small": _small, "sampled": _sampled, "start-up": _start_up},
}


@click.command()
@click.option("--only", multiple=True, type=click.Choice(list(GROUPS)))
@click.option("--onednn", default="3.13", help="The release or library whose machine code is timed.")
@click.option("--benchdnn", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="For the CPU.")
@click.argument("traces", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(only: Sequence[str], onednn: str, benchdnn: Path | None, traces: Path | None) -> None:
    setup, before = Setup(traces, find_library(onednn), benchdnn), in_worker(measure_t)
    rows = [row for name in only or GROUPS for row in GROUPS[name](setup)]
    t = min(before, in_worker(measure_t))
    print(f"Times are in T, which is {t:.3f} s.\n")
    headers = ("", "measured", "benchdnn", "required", "goal", "meets", "times ours", "peak MB", *COLUMNS)
    print(tabulate([row.cells(t) for row in rows], headers, "github", disable_numparse=True))
    if any(row.meets(t) == "MISSED" for row in rows):
        raise click.ClickException("a required target is missed")


if __name__ == "__main__":
    main()
