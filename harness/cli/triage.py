"""`gpujit triage`."""

from __future__ import annotations

import os
import re
import shlex
import sys
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Final

import click

from harness.cli import options
from harness.cli.terminal import warn
from harness.corpus import read_entries
from harness.corpus.batch import split_comment
from harness.logs.catalog import find_logs
from harness.report.summary import printable
from harness.sweep.cases import Mode, log_cases, plan_run
from harness.sweep.check import Settings
from harness.sweep.run_folder import RESULTS, load_run
from harness.sweep.runner import all_cores
from harness.triage.diagnosis import Blame
from harness.triage.groups import Cause, place_of
from harness.triage.investigate import Investigation, suspect_of, suspects_of
from harness.triage.present import JSON, MARKDOWN, explanation, summary, terminal_text, write_triage

_SHRINKING_SECONDS: Final = "30s"
_DESCRIPTOR: Final = re.compile(r"(?:[a-z]{1,2}\d+_?){2}")


class _TakesPastedLines(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, _unpasted(args))


def _unpasted(args: Sequence[str]) -> list[str]:
    """Split a reproducer that came as one word, and drop the command in front of it."""
    words: list[str] = []
    for previous, arg in pairwise(["", *args]):
        line = arg.strip()
        is_line = line.startswith(("gpujit ", "--gpu", "--refs ")) and " " in line
        try:
            words += shlex.split(split_comment(line)[0]) if is_line and previous != "--cfg" else [arg]
        except ValueError as error:
            raise click.UsageError(f"cannot split this command: {str(error).lower()}") from None
    for index, pair in enumerate(pairwise(words)):
        if pair[0] == "gpujit" and pair[1] in ("run", "diff", "replay"):
            return words[:index] + words[index + 2 :]
    return words


@click.command(cls=_TakesPastedLines, context_settings=options.TAKES_BENCHDNN_ARGS)
@options.gpu
@options.cfg
@click.option(
    "--refs", multiple=True, type=options.ANY_PATH, help="oneDNN's logs; by default the bundled ones."
)
@click.option("--no-refs", is_flag=True, help="Ignore the bundled logs.")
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
@options.ignored("--stage", "--timeout")
@click.option("--require-refs", is_flag=True, hidden=True, expose_value=False)
@click.option("--per-pass", is_flag=True, hidden=True, expose_value=False)
@click.argument("args", nargs=-1, required=True, type=click.UNPROCESSED, metavar="CASE")
@click.pass_context
def triage(
    ctx: click.Context,
    gpus: list[str] | None,
    cfg: str,
    refs: Sequence[Path],
    no_refs: bool,
    libdnnl: Path | None,
    seed: int,
    memory: int | None,
    jobs: int | None,
    time_budget: float,
    out: Path | None,
    args: Sequence[str],
) -> None:
    """Explain one failure, or each group of failures in a run folder.

    CASE is a reproducer, a log, a folder of logs or a run folder.
    """
    paths = [Path(arg) for arg in args] if all(map(_is_path, args)) else []
    if paths and (gpus or cfg or refs):
        raise click.UsageError("--gpu, --cfg and --refs go with a reproducer: a log or a run has its own")
    folder = _run_folder(paths[0]) if len(paths) == 1 else None
    if folder:
        run = load_run(paths[0])
        suspects = list(suspects_of(run.results, warn))
        recorded = _options_of(run.manifests[0].command)
        if ctx.get_parameter_source("seed") is click.core.ParameterSource.DEFAULT:
            seed = int(recorded["--seed"]) if recorded.get("--seed", "").isdecimal() else 0
        if not libdnnl and "--libdnnl" in recorded:
            warn(f"the run used --libdnnl {printable(recorded['--libdnnl'])}, and this triage does not")
    elif paths:
        suspects = list(map(suspect_of, log_cases(Mode.REPLAY, find_logs(paths, warn))))
    else:
        entries = read_entries(args, warn)
        cases = plan_run(entries, gpus or (), cfg, None if no_refs and not refs else refs, warn=warn)
        suspects = list(map(suspect_of, cases))
    if not suspects and not folder:
        raise click.UsageError("CASE holds no problem")

    investigation = Investigation(
        Settings(libdnnl, seed, memory=memory), jobs or all_cores(), time_budget, _show_progress
    )
    if len(suspects) == 1 and not folder:
        member = investigation.explain(suspects[0])
        causes = [Cause(place_of(member.diagnosis), [member])] * (member.diagnosis.blame is not Blame.NOBODY)
        click.echo(explanation(member))
    else:
        causes = investigation.causes(suspects)
        click.echo(terminal_text(causes) + "\n\n" if causes else "", nl=False)
    if destination := out or folder:
        write_triage(causes, destination)
        click.echo(f"Reports: {printable(destination / MARKDOWN)}, {JSON}")
    if folder or len(suspects) > 1:
        click.echo(summary(causes))
    sys.exit(int(bool(causes)))


def _is_path(arg: str) -> bool:
    """A descriptor can have a dot or a slash too, in its name."""
    if arg == "-":
        return True
    if arg.startswith("-") or "__REPRO:" in arg:
        return False
    return os.path.exists(arg) or (not _DESCRIPTOR.match(arg) and any(char in arg for char in "./"))


def _run_folder(path: Path) -> Path | None:
    return path if (path / RESULTS).exists() else path.parent if path.suffix == ".jsonl" else None


def _options_of(command: str) -> dict[str, str]:
    return dict(re.findall(r"(--seed|--libdnnl)[ =](\S+)", command))


def _show_progress(phase: str, done: int, total: int) -> None:
    if sys.stderr.isatty():
        click.echo(f"\r\x1b[K{f'{phase}: {done} of {total}' * (done < total)}", err=True, nl=False)
