"""One sweep from start to exit status: the run folder, progress, interruptions and reports."""

from __future__ import annotations

import shlex
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import click

from harness.corpus import Entry
from harness.errors import InputError, Span
from harness.report.files import write_reports
from harness.report.known_failures import KnownFailures
from harness.report.review import Review, review_run
from harness.report.tables import counts_line, summary_line
from harness.report.text import printable, terminal_report
from harness.status import Status
from harness.sweep.cases import Case
from harness.sweep.check import Settings
from harness.sweep.result import Result
from harness.sweep.run_folder import RESULTS, Manifest, Run, RunWriter, load_run, new_folder
from harness.sweep.runner import Runner, all_cores


@dataclass(frozen=True, slots=True)
class SweepOptions:
    jobs: int | None = None
    out: Path | None = None
    baseline: Path | None = None
    known_failures: Path | None = None
    shard: tuple[int, int] | None = None
    time_budget: float | None = None
    timeout: float | None = None
    resume: bool = False


def list_problems(entries: Sequence[Entry]) -> NoReturn:
    """`--mode=L` on its own checks nothing, so it needs no run folder."""
    lines = [_listed(index, entry) for index, entry in enumerate(entries)]
    click.echo("\n".join([*lines, counts_line([Status.LISTED] * len(entries))]))
    sys.exit(0)


def _listed(index: int, entry: Entry) -> str:
    return f"{index}:LISTED (0 ms) __REPRO: {printable(entry.repro)}"


def reviewer(baseline: Path | None, known_failures: Path | None) -> Callable[[Run], Review]:
    """Reads both files now, so that a mistake in them does not wait for the end of a night's run."""
    earlier = load_run(baseline) if baseline else None
    known = KnownFailures(known_failures) if known_failures else None
    return lambda run: review_run(run, earlier, known)


def sweep(cases: Sequence[Case], settings: Settings, options: SweepOptions) -> NoReturn:
    deadline = time.monotonic() + (options.time_budget or float("inf"))
    review = reviewer(options.baseline, options.known_failures)
    if options.resume and not options.out:
        raise click.UsageError("--resume needs --out, the folder of the run to go on with")
    if settings.libdnnl:
        from harness.reference import load_reference

        load_reference(settings.libdnnl)  # a bad path is one error now, not one for each case
    manifest = Manifest(shlex.join(["gpujit", *sys.argv[1:]]))
    if options.shard:
        number, count = options.shard
        cases, manifest.shard = cases[number - 1 :: count], f"{number}/{count}"
    manifest.planned = len(cases)
    folder = options.out or new_folder()
    if options.resume and (folder / RESULTS).exists():
        _check_same_run(folder, cases)
    writer = RunWriter(folder, manifest, options.resume)
    if writer.set_aside:
        click.echo(f"The results that were in {folder} are now in {writer.set_aside}", err=True)
    for case in cases:
        if case.entry and case.entry.listed:
            click.echo(_listed(case.index, case.entry))
    done = {result.id for result in writer.run.results}
    runner = Runner(settings, options.jobs or all_cores(), options.timeout)
    with closing(runner):
        stopped = _collect(runner.results([case for case in cases if case.id not in done], deadline), writer)
    finish(review(writer.close()), folder, stopped)


def _check_same_run(folder: Path, cases: Sequence[Case]) -> None:
    planned = {case.id for case in cases}
    for number, result in enumerate(load_run(folder).results, 1):
        if result.id not in planned:
            hint = "resume with the arguments in run.json, or choose another --out"
            raise InputError(
                Span(folder / RESULTS, number), "this result is not of a case of this command", hint
            )


def _collect(results: Iterator[Result], writer: RunWriter) -> str:
    """Store results as they come. Returns why the sweep had to stop, if it had to."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with _progress(writer.run) as advance:
            for result in results:
                try:
                    writer.add(result)
                except OSError as error:
                    return f"cannot write {writer.folder / RESULTS}: {error.strerror}"
                advance(result)
    except KeyboardInterrupt:
        return "interrupted"
    finally:
        signal.signal(signal.SIGTERM, previous)
    return ""


@contextmanager
def _progress(run: Run) -> Iterator[Callable[[Result], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    # No refresh thread: workers are forked from this process.
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True) as bar:
        task = bar.add_task("0 failed", total=run.manifests[0].planned, completed=len(run.results))
        failed, drawn = sum(result.failed for result in run.results), 0.0

        def advance(result: Result) -> None:
            nonlocal failed, drawn
            failed += result.failed
            if due := time.monotonic() - drawn > 0.1:
                drawn = time.monotonic()
            bar.update(task, advance=1, description=f"{failed} failed", refresh=due)

        yield advance


def finish(review: Review, folder: Path | None, stopped: str = "") -> NoReturn:
    """Print the tables, write the reports and exit. The terminal gets everything even if the disk is full."""
    click.echo(terminal_report(review))
    if folder:
        try:
            write_reports(review, folder)
            click.echo(f"Reports: {printable(folder / 'report.md')}, report.html, results.csv, junit.xml")
        except OSError as error:
            stopped = stopped or f"cannot write the reports in {folder}: {error.strerror}"
    if stopped:
        click.echo(f"error: {stopped}. The results so far are kept; --resume goes on from them.", err=True)
    click.echo(summary_line(review.run.results))
    sys.exit(1 if stopped else review.exit_status)
