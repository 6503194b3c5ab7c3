"""`gpujit triage`."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Final

import click

from harness.cli import options
from harness.cli.terminal import say, warn
from harness.corpus import read_entries
from harness.corpus.batch import split_comment
from harness.findings.catalog import load_findings
from harness.logs.catalog import find_logs
from harness.logs.digest_refs import split_digests
from harness.logs.identify import Stated
from harness.onednn import Library
from harness.onednn.releases import RELEASES
from harness.reference import load_reference
from harness.report.summary import printable
from harness.sweep.cases import Mode, log_cases, plan_run
from harness.sweep.libraries import find_libraries
from harness.sweep.run_folder import RESULTS, load_run
from harness.sweep.runner import all_cores
from harness.sweep.settings import Settings
from harness.triage.diagnosis import Blame
from harness.triage.explanation import explanation
from harness.triage.groups import Cause, Member, distinct_examples, place_of
from harness.triage.investigate import Investigation
from harness.triage.present import JSON, MARKDOWN, check_writable, summary, terminal_text, write_triage
from harness.triage.suspects import Suspect, asking, settings_of_run, suspect_of, suspects_of

_SHRINKING_SECONDS: Final = "30s"
_DESCRIPTOR: Final = re.compile(r"(?:[a-z]{1,2}\d+_?){2}")
_LINE_STARTS: Final = ("gpujit ", "--gpu", "--refs ", "--onednn ", "--cfg ")


class _TakesPastedLines(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, _unpasted(args))


def _unpasted(args: Sequence[str]) -> list[str]:
    """Split a reproducer that came as one word, and drop the command in front of it."""
    words: list[str] = []
    for previous, arg in pairwise(["", *args]):
        line = arg.strip()
        is_line = line.startswith(_LINE_STARTS) and " " in line and previous != "--cfg"
        try:
            words += shlex.split(split_comment(line)[0]) if is_line else [arg]
        except ValueError as error:
            raise click.UsageError(f"cannot split this command: {str(error).lower()}") from None
    for index, pair in enumerate(pairwise(words)):
        if pair[0] == "gpujit" and pair[1] in ("run", "diff", "replay"):
            return words[:index] + words[index + 2 :]
    return words


@dataclass(frozen=True, slots=True)
class _Given:
    """What the command line says about the cases."""

    args: Sequence[str]
    gpus: list[str]
    cfg: str
    refs: Sequence[Path] | None  # None for no logs at all
    libraries: Sequence[Library]
    settings: Settings
    has_seed: bool

    @property
    def paths(self) -> list[Path]:
        return [Path(arg) for arg in self.args] if all(map(_is_path, self.args)) else []

    @property
    def run_folder(self) -> Path | None:
        if len(self.paths) != 1:
            return None
        if (self.paths[0] / RESULTS).exists():
            return self.paths[0]
        return self.paths[0].parent if self.paths[0].suffix == ".jsonl" else None

    def suspects(self) -> list[Suspect]:
        if not self.paths:
            entries = read_entries(self.args, warn)
            cases = plan_run(entries, self.gpus, self.cfg, self.refs, warn=warn, libraries=self.libraries)
            return [suspect_of(case, self.settings) for case in cases]
        if self.refs or (self.run_folder and (self.gpus or self.cfg)):
            raise click.UsageError("--gpu, --cfg and --refs go with a reproducer: a log or a run has its own")
        found = self._of_run() if self.run_folder else self._of_logs()
        if not self.libraries:
            return found
        asked = (asking(suspect, library) for suspect in found for library in self.libraries)
        return list({suspect.command: suspect for suspect in asked}.values())

    def _of_run(self) -> list[Suspect]:
        run = load_run(self.paths[0])
        settings = settings_of_run(run, self.settings, warn)
        return list(suspects_of(run.results, warn, settings, settings.seed if self.has_seed else None))

    def _of_logs(self) -> list[Suspect]:
        digests, paths = split_digests(self.paths)
        logs = find_logs(paths, warn, Stated(self.cfg, tuple(self.gpus)))
        cases = [*log_cases(Mode.REPLAY, logs), *log_cases(Mode.DIFF, (), digests=digests)]
        return [suspect_of(case, self.settings) for case in cases]


@click.command(cls=_TakesPastedLines, context_settings=options.TAKES_BENCHDNN_ARGS)
@options.gpu
@options.cfg
@click.option(
    "--refs", multiple=True, type=options.ANY_PATH, help="oneDNN's logs; by default the bundled ones."
)
@click.option("--no-refs", is_flag=True, help="Ignore the bundled logs.")
@options.onednn
@options.only
@options.values
@options.jobs
@click.option(
    "--time-budget",
    type=options.seconds,
    default=_SHRINKING_SECONDS,
    show_default=True,
    metavar="TIME",
    help="For shrinking one case.",
)
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help=f"Where to write {MARKDOWN} and {JSON}; by default the run folder, if CASE is one.",
)
@click.option("--issue", is_flag=True, help="Print a report for oneDNN's tracker, as Markdown.")
@options.ignored(
    "--stage", "--timeout", "--against", "--tilings", "--baseline", "--known-failures", "--shard"
)
@options.ignored_flags("--require-refs", "--per-pass", "--accept-findings", "--resume")
@click.argument("args", nargs=-1, required=True, type=click.UNPROCESSED, metavar="CASE")
@click.pass_context
def triage(
    ctx: click.Context,
    gpus: list[str],
    cfg: str,
    refs: Sequence[Path],
    no_refs: bool,
    onednn: Sequence[str],
    jobs: int | None,
    time_budget: float,
    out: Path | None,
    issue: bool,
    args: Sequence[str],
    **values: Any,
) -> None:
    """Explain one failure, or each group of failures in a run folder.

    CASE is a reproducer, a log, a folder of logs or a run folder.
    """
    settings, libraries = Settings(**values), find_libraries(onednn)
    load_findings(settings.findings)  # a mistake in either is one error now, not one for each case
    load_reference(settings.libdnnl)
    has_seed = ctx.get_parameter_source("seed") is not click.core.ParameterSource.DEFAULT
    given = _Given(args, gpus, cfg, None if no_refs and not refs else refs, libraries, settings, has_seed)
    destination = out if issue else out or given.run_folder
    if destination:
        check_writable(destination)
    suspects = given.suspects()
    if not suspects and not given.run_folder:
        raise click.UsageError("CASE holds no problem")
    if issue:
        suspects = _with_a_kernel_of_onednns(suspects)

    investigation = Investigation(suspects, jobs or all_cores(), time_budget, _show_progress)
    is_single = len(suspects) == 1 and not given.run_folder
    if is_single:
        (member,) = investigation.explanations()
        causes = (
            [] if member.diagnosis.blame is Blame.NOBODY else [Cause(place_of(member.diagnosis), [member])]
        )
    else:
        causes = investigation.causes(shrink_findings=issue)
    if destination:
        write_triage(causes, destination)

    if issue:
        _print_issues(investigation.with_issues(distinct_examples(causes), libraries))
    elif is_single:
        say(explanation(member))
    elif causes:
        say(terminal_text(causes) + "\n")
    if destination:
        say(f"Reports: {printable(destination / MARKDOWN)}, {JSON}", err=issue)
    if not is_single:
        say(summary(causes), err=issue)
    sys.exit(int(bool(causes)))


def _with_a_kernel_of_onednns(suspects: Sequence[Suspect]) -> list[Suspect]:
    """An issue is about a kernel that oneDNN made. Where no library or log of the user's has one, we ask."""

    def lacks_one(suspect: Suspect) -> bool:
        case = suspect.case
        return case is not None and not case.library and (not case.log or case.has_bundled_reference)

    if not any(map(lacks_one, suspects)):
        return list(suspects)
    (newest,) = find_libraries([RELEASES[0].version])
    say(f"Asking oneDNN {newest.version} for its own kernels; --onednn names other releases.", err=True)
    return [asking(suspect, newest) if lacks_one(suspect) else suspect for suspect in suspects]


def _print_issues(members: Sequence[Member]) -> None:
    for member in members:
        if not member.issue:
            why = "; ".join([f"at fault: {member.diagnosis.blame}", *member.diagnosis.remarks])
            say(
                printable(f"No issue for {member.command}: no kernel of oneDNN's own is wrong ({why})"),
                err=True,
            )
    if issues := [member.issue for member in members if member.issue]:
        say("\n\n---\n\n".join(issues))
    elif not members:
        say("No issue: nothing fails.", err=True)


def _is_path(arg: str) -> bool:
    """A descriptor can have a dot or a slash too, in its name."""
    if arg == "-":
        return True
    if arg.startswith("-") or "__REPRO:" in arg:
        return False
    return os.path.exists(arg) or (not _DESCRIPTOR.match(arg) and any(char in arg for char in "./"))


def _show_progress(phase: str, done: int, total: int) -> None:
    if sys.stderr.isatty():
        text = f"{phase}: {done} of {total}" if done < total else ""
        click.echo(f"\r\x1b[K{text}", err=True, nl=False)
