"""One sweep from start to exit status: the run folder, progress, interruptions and reports."""

from __future__ import annotations

import shlex
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final, NoReturn

import click

from harness.cli.terminal import say
from harness.corpus import Entry, format_problem
from harness.report.baseline import Baseline
from harness.report.files import mark_unfinished, write_reports
from harness.report.known_failures import KnownFailures
from harness.report.review import Excuses, Review, review_run
from harness.report.summary import counts_line, printable, summary_line
from harness.report.text import terminal_report
from harness.status import Status
from harness.sweep.cases import Case
from harness.sweep.result import Result
from harness.sweep.run import Run, subject_of
from harness.sweep.run_folder import RESULTS, load_run, new_folder
from harness.sweep.run_writer import RunWriter
from harness.sweep.runner import Runner, all_cores, manifest_of, pending
from harness.sweep.settings import Settings

_REDRAW_SECONDS: Final = 0.1


@dataclass(frozen=True, slots=True)
class ReviewOptions:
    baseline: Path | None = None
    known_failures: Path | None = None
    accept_findings: bool = False

    def read(self) -> tuple[Run | None, Excuses]:
        """Call this first, so that a mistake in a file does not wait for the end of a night's run."""
        known = KnownFailures(self.known_failures) if self.known_failures else None
        return load_run(self.baseline) if self.baseline else None, Excuses(known, self.accept_findings)


@dataclass(frozen=True, slots=True)
class SweepOptions(ReviewOptions):
    jobs: int | None = None
    out: Path | None = None
    shard: tuple[int, int] | None = None
    time_budget: float | None = None
    resume: bool = False


def list_problems(entries: Sequence[Entry]) -> NoReturn:
    """`--mode=L` on its own checks nothing, so it needs no run folder."""
    lines = [_listed(index, entry) for index, entry in enumerate(entries)]
    say("\n".join([*lines, counts_line([Status.LISTED] * len(entries))]))
    sys.exit(0)


def _listed(index: int, entry: Entry) -> str:
    return f"{index}:LISTED (0 ms) __REPRO: {printable(entry.repro)}"


def sweep(cases: Sequence[Case], settings: Settings, options: SweepOptions, from_logs: bool) -> NoReturn:
    """`from_logs` says that logs, and not the user, decided which cases there are."""
    deadline = time.monotonic() + (options.time_budget or float("inf"))
    baseline, excuses = options.read()
    if options.resume and not options.out:
        raise click.UsageError("--resume needs --out, the folder of the run to go on with")
    if settings.libdnnl:
        from harness.reference import load_reference  # it brings NumPy, which `diff` does without

        load_reference(settings.libdnnl)  # a bad path is one error now, not one for each case
    if settings.findings:
        from harness.findings.catalog import load_findings  # so does this

        load_findings(settings.findings)  # likewise
    manifest = manifest_of(shlex.join(["gpujit", *sys.argv[1:]]), cases, settings)
    manifest.from_logs, manifest.baseline = from_logs, baseline.location if baseline else ""
    if options.shard:
        number, count = options.shard
        cases, manifest.shard = cases[number - 1 :: count], f"{number}/{count}"

    plan = [pending(case, settings) for case in cases]
    writer = RunWriter(options.out or new_folder(), manifest, plan, options.resume)
    mark_unfinished(writer.folder)
    if writer.set_aside:
        why = " Another version of gpujit made them, so all is checked again." if options.resume else ""
        say(f"The results that were in {writer.folder} are now in {writer.set_aside}.{why}", err=True)
    for case in cases:
        if case.entry and case.entry.listed:
            say(_listed(case.index, case.entry))
    done = {result.id for result in writer.run.results}
    left = [case for case, planned in zip(cases, plan, strict=True) if planned.id not in done]
    with closing(Runner(settings, options.jobs or all_cores())) as runner:
        stopped = _collect(runner.results(_with_urgency(left, baseline), deadline), writer)
    finish(review_run(writer.close(out_of_time=not stopped), baseline, excuses), writer.folder, stopped)


def _with_urgency(cases: list[Case], baseline: Run | None) -> list[Case]:
    regressed = set(map(subject_of, Baseline(baseline).regressions)) if baseline else set()
    if not regressed:
        return cases
    return [
        replace(case, is_urgent=(case.gpu, format_problem(case.entry.problem)) in regressed)
        if case.entry
        else case
        for case in cases
    ]


def _collect(results: Iterator[Result], writer: RunWriter) -> str:
    """Store results as they come. Returns why the sweep had to stop, if it had to."""
    try:
        with _interruptible(), _progress(writer.run) as advance:
            for result in results:
                try:
                    writer.add(result)
                except OSError as error:
                    return f"cannot write {writer.folder / RESULTS}: {error.strerror}"
                advance(result)
    except KeyboardInterrupt:
        return "interrupted"
    return ""


@contextmanager
def _interruptible() -> Iterator[None]:
    """A CI server's or a terminal's request to end acts as Ctrl-C does, but not under `nohup`."""
    endings = [each for each in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(each) is signal.SIG_DFL]
    for ending in endings:
        signal.signal(ending, signal.default_int_handler)
    try:
        yield
    finally:
        for ending in endings:
            signal.signal(ending, signal.SIG_DFL)


@contextmanager
def _progress(run: Run) -> Iterator[Callable[[Result], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console  # slow to import, and of no use without a terminal
    from rich.progress import MofNCompleteColumn, Progress

    # No refresh thread: workers are forked from this process.
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True) as bar:
        task = bar.add_task("0 failed", total=run.manifests[0].planned, completed=len(run.results))
        failed, drawn = sum(result.failed for result in run.results), 0.0

        def advance(result: Result) -> None:
            nonlocal failed, drawn
            failed += result.failed
            if due := time.monotonic() - drawn > _REDRAW_SECONDS:
                drawn = time.monotonic()
            bar.update(task, advance=1, description=f"{failed} failed", refresh=due)

        yield advance


def finish(review: Review, folder: Path, stopped: str = "") -> NoReturn:
    """Write the reports, print the tables and exit. Neither a full disk nor a closed pipe loses both."""
    try:
        write_reports(review, folder)
        written = f"\nReports: {printable(folder / 'report.md')}, report.html, results.csv, junit.xml"
    except OSError as error:
        written, stopped = "", stopped or f"cannot write the reports in {folder}: {error.strerror}"
    say(terminal_report(review) + written)
    if stopped:
        say(f"error: {stopped}. The results so far are kept; --resume goes on from them.", err=True)
    say(summary_line(review.run.results))
    sys.exit(1 if stopped else review.exit_status)
