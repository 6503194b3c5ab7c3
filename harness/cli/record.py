"""`gpujit record`: references for the user's own corpus."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

import click

from harness.cli import options
from harness.cli.terminal import warn
from harness.corpus import read_entries
from harness.report.summary import counts_line, printable
from harness.status import Status
from harness.sweep.recording import Recorder


@click.command(context_settings=options.TAKES_BENCHDNN_ARGS)
@click.option(
    "--benchdnn",
    required=True,
    type=click.Path(exists=True, dir_okay=False, executable=True, path_type=Path),
    help="The benchdnn of a developer build of oneDNN.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="refs",
    show_default=True,
    help="The folder for the logs.",
)
@click.option(
    "--timeout",
    type=options.seconds,
    default="300",
    metavar="TIME",
    help="For each problem; by default 300s.",
)
@options.cfg
@options.benchdnn_args
def record(benchdnn: Path, out: Path, timeout: float, cfg: str, args: Sequence[str]) -> None:
    """Run benchdnn on each problem and store oneDNN's logs for --refs."""
    entries = {(entry.problem, entry.cfg, entry.reason): entry for entry in read_entries(args, warn)}
    if not entries:
        raise click.UsageError("there is no problem to record")
    out.mkdir(parents=True, exist_ok=True)
    recorder = Recorder(benchdnn, out, timeout, cfg or os.environ.get("cfg", ""))  # noqa: SIM112
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that benchdnn is ended too
    statuses = []
    for index, entry in enumerate(entries.values()):
        status, detail = recorder.record(entry)
        word = "RECORDED" if status is Status.PASSED else status
        click.echo(printable(f"{index}:{word} ({detail}) __REPRO: {entry.repro}"))
        statuses.append(status)
    click.echo(counts_line(statuses))
    sys.exit(0 if Status.PASSED in statuses and not any(status.is_failure for status in statuses) else 1)
