"""`gpujit experiment`."""

from __future__ import annotations

import runpy
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

import click

from gpujit.passes.pipeline import AddPass, Edit, LeaveOut, Pass
from harness.cli import options
from harness.cli.terminal import say, warn
from harness.corpus import read_entries
from harness.experiment import Effect, run_experiment
from harness.experiment.present import terminal_text, write_csv
from harness.findings.catalog import load_findings
from harness.reference import load_reference
from harness.sweep.cases import plan_run
from harness.sweep.libraries import find_libraries
from harness.sweep.settings import Settings

_TRIED = (Effect.BREAKS, Effect.DOES_NOT_FIT, Effect.HOLDS, Effect.UNCHANGED)


@click.command(context_settings=options.TAKES_BENCHDNN_ARGS)
@click.option(
    "--without", multiple=True, metavar="PASS", help="Leave this pass out, such as simplify_pass#2."
)
@click.option("--add", multiple=True, metavar="FILE.py:FUNCTION", help="Run this function as a pass.")
@click.option("--after", multiple=True, metavar="PASS", help="Where each --add goes.")
@click.option("--before", multiple=True, metavar="PASS", help="Instead of --after.")
@options.gpu
@options.cfg
@click.option(
    "--refs",
    multiple=True,
    type=options.ANY_PATH,
    help="Logs or digests for tilings; by default the bundled.",
)
@click.option("--no-refs", is_flag=True, help="Let our tiler pick every tiling.")
@click.option("--onednn", metavar="PATH", help="Take every tiling from this developer build.")
@options.values
@options.jobs
@click.option("--timeout", type=options.seconds, metavar="TIME", help="Give up on a case after this long.")
@click.option("--csv", type=click.File("w", encoding="utf-8"), help="Write a row for each case here.")
@options.benchdnn_args
def experiment(
    without: Sequence[str],
    add: Sequence[str],
    after: Sequence[str],
    before: Sequence[str],
    gpus: list[str],
    cfg: str,
    refs: Sequence[Path],
    no_refs: bool,
    onednn: str | None,
    jobs: int | None,
    csv: TextIO | None,
    args: Sequence[str],
    **values: Any,
) -> None:
    """Leave out a pass or add one, and see what that does to a corpus.

    With no problem: those of the logs in --refs, or else the bundled smoke corpus.
    """
    edits, settings = _edits(without, add, after, before), Settings(**values)
    load_findings(settings.findings)  # a mistake in either is one error now, not one for each case
    load_reference(settings.libdnnl)
    libraries = find_libraries([onednn] if onednn else [])
    if not all(library.is_developer_build for library in libraries):
        raise click.BadParameter("only a developer build tells its tiling", param_hint="--onednn")
    entries = read_entries(args or ["--batch=smoke"], warn) if args or not refs else None
    cases = plan_run(
        entries, gpus, cfg, None if no_refs and not refs else refs, warn=warn, libraries=libraries
    )

    outcomes = []
    with click.progressbar(length=len(cases), file=sys.stderr, hidden=not sys.stderr.isatty()) as bar:
        for outcome in run_experiment(cases, edits, settings, jobs):
            outcomes.append(outcome)
            bar.update(1)
    outcomes.sort(key=lambda outcome: outcome.index)
    say(terminal_text(outcomes))
    if csv:
        write_csv(outcomes, csv)
    effects = {outcome.effect for outcome in outcomes}
    if effects.isdisjoint(_TRIED):
        reasons = [outcome.reason for outcome in outcomes if outcome.effect is Effect.NOT_APPLICABLE]
        raise click.UsageError(": ".join(["the edits were tried on no kernel", *reasons[:1]]))
    sys.exit(int(Effect.BREAKS in effects))


def _edits(
    without: Sequence[str], add: Sequence[str], after: Sequence[str], before: Sequence[str]
) -> list[Edit]:
    if not (without or add):
        raise click.UsageError("give --without PASS, or --add FILE.py:FUNCTION with --after PASS")
    if (after and before) or len(after or before) != len(add):
        raise click.UsageError("give one --after for each --add, or else one --before for each")
    places = zip(add, after or before, strict=True)
    added = [AddPass(_function(text), label, before=bool(before)) for text, label in places]
    return [*map(LeaveOut, without), *added]


def _function(text: str) -> Pass:
    path, _, name = text.rpartition(":")
    if not (path and Path(path).is_file()):
        raise click.BadParameter(
            f"'{text}' is not FILE.py:FUNCTION, with a file that exists", param_hint="--add"
        )
    try:
        function: Pass | None = runpy.run_path(path).get(name)
    except Exception as error:  # the user's file can raise anything
        raise click.BadParameter(f"{path}: {type(error).__name__}: {error}", param_hint="--add") from None
    if not callable(function):
        raise click.BadParameter(f"{path} defines no function '{name}'", param_hint="--add")
    return function
