"""`gpujit report`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click

from harness.cli import options
from harness.cli.session import finish, reviewer
from harness.sweep.run_folder import Manifest, RunWriter, load_run, merge_runs, new_folder


@click.command()
@options.review
@options.out
@click.argument("runs", nargs=-1, required=True, type=options.ANY_PATH, metavar="RUN...")
def report(
    baseline: Path | None, known_failures: Path | None, out: Path | None, runs: Sequence[Path]
) -> None:
    """Merge runs and compare them with an earlier one.

    The merged run goes to a folder of its own, which can serve as the next baseline.
    """
    review = reviewer(baseline, known_failures)
    merged = merge_runs(map(load_run, runs))
    folder = out or new_folder()
    commands = "; ".join(dict.fromkeys(manifest.command for manifest in merged.manifests))
    writer = RunWriter(folder, Manifest(commands, planned=len(merged.results) + merged.unfinished))
    for result in merged.results:
        writer.add(result)
    writer.close()
    finish(review(merged), folder)
