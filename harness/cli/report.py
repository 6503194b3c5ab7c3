"""`gpujit report` and `gpujit accept`, which work on finished runs."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from harness.cli import options
from harness.cli.session import ReviewOptions, finish
from harness.cli.terminal import say
from harness.report.baseline import Baseline, accepted
from harness.report.review import review_run
from harness.report.summary import counted, printable
from harness.sweep.run import Manifest, merge_runs
from harness.sweep.run_folder import load_run, new_folder, save_standing
from harness.sweep.run_writer import RunWriter, lock_folder


@click.command()
@options.review
@options.out
@click.argument("runs", nargs=-1, required=True, type=options.ANY_PATH, metavar="RUN...")
def report(out: Path | None, runs: Sequence[Path], **rest: Any) -> None:
    """Merge runs and compare them with an earlier one.

    The merged run goes to a folder of its own, which can serve as the next baseline.
    """
    baseline, excuses = ReviewOptions(**rest).read()
    merged = merge_runs(map(load_run, runs))
    commands = "; ".join(dict.fromkeys(manifest.command for manifest in merged.manifests))
    writer = RunWriter(
        out or new_folder(), Manifest(commands, baseline=baseline.location if baseline else "")
    )
    writer.copy(merged)
    finish(review_run(merged, baseline, excuses), writer.folder)


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path), metavar="RUN")
def accept(folder: Path) -> None:
    """Accept a run's regressions and lost checks.

    They no longer fail a run that has this one as its baseline.
    """
    with closing(lock_folder(folder)):
        run = load_run(folder)
        regressions = Baseline(run).regressions
        save_standing(folder, accepted(run))
    for result in regressions:
        say(printable(result.command))
    say(f"Accepted {counted(len(regressions), 'regression')} in {printable(folder)}")
