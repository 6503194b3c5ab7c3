"""`gpujit generate`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Final, TextIO

import click

from gpujit.hw import GPUS
from harness.cli import options
from harness.corpus import format_problem
from harness.corpus import generate as generator
from harness.corpus.reader import MAX_PROBLEMS
from harness.sweep.coverage import FEATURES
from harness.sweep.run import merge_runs
from harness.sweep.run_folder import load_run

_RARE_SHARE: Final = 0.02


@click.command()
@click.option("--seed", type=int, default=0, show_default=True)
@click.option("--count", type=click.IntRange(1, MAX_PROBLEMS), default=100, show_default=True)
@click.option("--gpu", type=click.Choice(list(GPUS)), help="Leave out the types that this GPU lacks.")
@click.option(
    "--coverage",
    "runs",
    multiple=True,
    type=options.ANY_PATH,
    metavar="RUN",
    help="Favour what this run lacks.",
)
@click.option(
    "-o", "--out", type=click.File("w", atomic=True), default="-", help="By default, standard output."
)
def generate(seed: int, count: int, gpu: str | None, runs: Sequence[Path], out: TextIO) -> None:
    """Write a batch file of new problems."""
    wanted = _rare_features(runs)
    problems = generator.generate(seed, count, wanted, GPUS[gpu] if gpu else None)
    lines = [f"# gpujit generate --seed {seed} --count {count}" + f" --gpu {gpu}" * bool(gpu)]
    lines += [f"# Favouring: {' '.join(wanted)}"] * bool(wanted)
    lines += [format_problem(problem).replace(" ", " --reset ", 1) for problem in problems]
    out.write("\n".join(lines) + "\n")


def _rare_features(runs: Sequence[Path]) -> list[str]:
    kernels = [result.features for result in merge_runs(map(load_run, runs)).results if result.features]
    counts = Counter(feature for features in kernels for feature in features)
    names = [name for names in FEATURES.values() for name in names] if runs else []
    return [name for name in names if counts[name] <= _RARE_SHARE * len(kernels)]
