"""`gpujit generate`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Final, TextIO

import click

from gpujit.hw import find_gpu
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
@click.option("--gpu", metavar="GPU", help="Leave out the types that this GPU lacks.")
@click.option("--large", is_flag=True, help="Give each problem a tensor that outgrows 32-bit offsets.")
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
def generate(seed: int, count: int, gpu: str | None, large: bool, runs: Sequence[Path], out: TextIO) -> None:
    """Write a batch file of new problems."""
    wanted = _rare_features(runs)
    try:
        device = find_gpu(gpu) if gpu else None
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--gpu") from None
    problems = generator.generate(seed, count, wanted, device, large)
    command = f"gpujit generate --seed {seed} --count {count}"
    if device:
        command += f" --gpu {device.name}"
    if large:
        command += " --large"
    lines = [f"# {command}"]
    if wanted:
        lines.append(f"# Favouring: {' '.join(wanted)}")
    lines += [format_problem(problem).replace(" ", " --reset ", 1) for problem in problems]
    out.write("\n".join(lines) + "\n")


def _rare_features(runs: Sequence[Path]) -> list[str]:
    kernels = [result.features for result in merge_runs(map(load_run, runs)).results if result.features]
    counts = Counter(feature for features in kernels for feature in features)
    names = [name for names in FEATURES.values() for name in names] if runs else []
    return [name for name in names if counts[name] <= _RARE_SHARE * len(kernels)]
