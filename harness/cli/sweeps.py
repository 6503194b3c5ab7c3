"""`gpujit run`, `diff` and `replay`: each makes its cases and hands them to one sweep."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from harness.cli import options
from harness.cli.session import SweepOptions, list_problems, sweep
from harness.corpus import read_entries
from harness.logs.catalog import find_logs
from harness.sweep.cases import Mode, log_cases, plan_run
from harness.sweep.check import Settings


def _tiling_count(text: str) -> int | None:
    if text != "all" and not (text.isdecimal() and int(text) > 0):
        raise ValueError(f"'{text}' is neither a positive number nor 'all'")
    return -1 if text == "all" else int(text)


@click.command(context_settings=options.TAKES_BENCHDNN_ARGS)
@options.gpu
@options.cfg
@click.option(
    "--refs", multiple=True, type=options.ANY_PATH, help="oneDNN's logs; by default the bundled ones."
)
@click.option(
    "--no-refs", is_flag=True, help="Ignore the bundled logs, so that our tiler picks every tiling."
)
@click.option("--require-refs", is_flag=True, help="Fail a case that no log records.")
@click.option(
    "--tilings", type=_tiling_count, metavar="N|all", help="Check this many of our tiler's choices."
)
@options.values
@options.sweep
@options.benchdnn_args
def run(
    gpus: list[str] | None,
    cfg: str,
    refs: Sequence[Path],
    no_refs: bool,
    require_refs: bool,
    tilings: int | None,
    libdnnl: Path | None,
    seed: int,
    args: Sequence[str],
    **rest: Any,
) -> None:
    """Build, simulate and compare each problem.

    With no problem: those of the logs in --refs, or else the bundled smoke corpus.
    """
    if not refs and (not args or all(arg.startswith("--mode=") for arg in args)):
        args = [*args, "--batch=smoke"]
    entries = list(read_entries(args, options.warn)) if args else None
    if entries and all(entry.listed for entry in entries) and not rest["out"]:
        list_problems(entries)
    cases = plan_run(
        entries, gpus or (), cfg, None if no_refs and not refs else refs, tilings or 0, options.warn
    )
    sweep(cases, Settings(libdnnl, seed, require_refs), SweepOptions(**rest))


@click.command()
@click.option("--per-pass", is_flag=True, help="Feed each of our passes oneDNN's own input.")
@options.sweep
@options.logs
def diff(per_pass: bool, paths: Sequence[Path], **rest: Any) -> None:
    """Rebuild each kernel in the logs and compare the IR."""
    cases = log_cases(Mode.PER_PASS if per_pass else Mode.DIFF, find_logs(paths))
    sweep(cases, Settings(), SweepOptions(**rest))


@click.command()
@click.option("--stage", default="", metavar="STAGE|all", help="By default the final kernel.")
@options.values
@options.sweep
@options.logs
def replay(stage: str, libdnnl: Path | None, seed: int, paths: Sequence[Path], **rest: Any) -> None:
    """Simulate oneDNN's own kernels from the logs and compare the results."""
    sweep(log_cases(Mode.REPLAY, find_logs(paths), stage), Settings(libdnnl, seed), SweepOptions(**rest))
