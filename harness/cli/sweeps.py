"""`gpujit run`, `diff` and `replay`: each makes its cases and hands them to one sweep."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

import click

from gpujit.stages import FINAL_STAGE, find_stage
from harness.cli import options
from harness.cli.session import SweepOptions, list_problems, sweep
from harness.cli.terminal import warn
from harness.corpus import Entry, read_entries
from harness.logs.catalog import LogRef, find_logs
from harness.logs.digest_refs import split_digests
from harness.logs.identify import Stated
from harness.logs.kernel_log import FIRST_PASSES
from harness.sweep.cases import Case, Mode, cases_against, log_cases, plan_run
from harness.sweep.coverage import PASSES
from harness.sweep.libraries import find_libraries
from harness.sweep.references import References
from harness.sweep.result import Witness
from harness.sweep.runner import all_cores
from harness.sweep.settings import Settings

_stating = options.together(options.gpu, options.cfg)  # for logs that cannot tell their device or override


def _tiling_count(text: str) -> int:
    if text != "all" and not (text.isdecimal() and int(text) > 0):
        raise ValueError(f"'{text}' is neither a positive number nor 'all'")
    return -1 if text == "all" else int(text)


@click.command(context_settings=options.TAKES_BENCHDNN_ARGS)
@options.gpu
@options.cfg
@click.option(
    "--refs",
    multiple=True,
    type=options.ANY_PATH,
    help="oneDNN's logs or digests; by default the bundled ones.",
)
@click.option(
    "--no-refs", is_flag=True, help="Ignore the bundled references, so that our tiler always picks."
)
@click.option("--require-refs", is_flag=True, help="Fail a case that no log records.")
@click.option(
    "--tilings", type=_tiling_count, metavar="N|all", help="Check this many of our tiler's choices."
)
@options.onednn
@options.only
@options.values
@options.sweep
@options.benchdnn_args
def run(
    gpus: list[str] | None,
    cfg: str,
    refs: Sequence[Path],
    no_refs: bool,
    tilings: int | None,
    onednn: Sequence[str],
    args: Sequence[str],
    **rest: Any,
) -> None:
    """Build, simulate and compare each problem.

    With no problem: those of the logs in --refs, or else the bundled smoke corpus.
    """
    entries: list[Entry] | None = None
    if not all(arg.startswith("--mode=") for arg in args):
        entries = list(read_entries(args, warn))
    elif not refs:
        entries = list(read_entries([*args, "--batch=smoke"], warn))
    elif args and args[-1].upper() == "--MODE=L":
        logged = References(refs, warn).entries
        entries = [replace(entry, listed=True, repro=f"--mode=L {entry.repro}") for entry in logged]
    if entries and all(entry.listed for entry in entries) and not rest["out"]:
        list_problems(entries)
    has_pasted_source = any(entry.onednn or entry.refs for entry in entries or ())
    if rest["only"] is Witness.ONEDNN and not (onednn or refs or has_pasted_source):
        raise click.UsageError("--only onednn needs --onednn, or logs in --refs")
    logs = None if no_refs and not refs else refs
    cores = rest["jobs"] or all_cores()
    cases = plan_run(entries, gpus or (), cfg, logs, tilings or 0, warn, cores, find_libraries(onednn))
    _sweep(cases, rest, from_logs=entries is None)


def _sweep(cases: Sequence[Case], given: dict[str, Any], from_logs: bool = True) -> NoReturn:
    """`given` has the command's remaining options, which are those of `Settings` and of `SweepOptions`."""
    settings = {spec.name: given.pop(spec.name) for spec in fields(Settings) if spec.name in given}
    sweep(cases, Settings(**settings), SweepOptions(**given), from_logs)


@click.command()
@click.option("--per-pass", is_flag=True, help="Feed each of our passes oneDNN's own input.")
@click.option(
    "--against",
    multiple=True,
    type=options.ANY_PATH,
    metavar="OLD_LOGS",
    help="Compare with the logs of another oneDNN build, not with our kernels.",
)
@_stating
@options.sweep
@options.logs
def diff(
    per_pass: bool, against: Sequence[Path], gpus: list[str], cfg: str, paths: Sequence[Path], **rest: Any
) -> None:
    """Rebuild each kernel in the logs or digests and compare the IR.

    `-` is standard input, and FILE#N is the Nth kernel of a file.
    """
    if per_pass and against:
        raise click.UsageError("--per-pass runs our passes, so it does not go with --against")
    find = partial(find_logs, warn=warn, stated=Stated(cfg, tuple(gpus)))
    if against:
        cases = cases_against(find(paths), find(against), paths, against)
    elif per_pass:
        cases = log_cases(Mode.PER_PASS, find(paths))
    else:
        digests, logs = split_digests(paths)
        cases = log_cases(Mode.DIFF, find(logs), digests=digests)
    _sweep(cases, rest)


def _check_stage(stage: str, logs: Sequence[LogRef]) -> None:
    """A slip in the name would otherwise skip every case. Only some kernels run some of the passes."""
    if stage.isdecimal() or stage.partition("#")[0] in (*FIRST_PASSES, *PASSES, "verify_buffer_access"):
        return
    try:
        find_stage([logged.name for log in logs[:1] for logged in log.read().stages], stage)
    except LookupError as error:
        raise click.BadParameter(str(error), param_hint="--stage") from None


@click.command()
@click.option("--stage", default="", metavar="STAGE|all", help="By default the final kernel.")
@_stating
@options.values
@options.sweep
@options.logs
def replay(stage: str, gpus: list[str], cfg: str, paths: Sequence[Path], **rest: Any) -> None:
    """Simulate oneDNN's own kernels from the logs and compare the results.

    `-` is standard input, and FILE#N is the Nth kernel of a file.
    """
    logs = list(find_logs(paths, warn, Stated(cfg, tuple(gpus))))
    stage = "" if stage == FINAL_STAGE else stage
    if stage not in ("", "all"):
        _check_stage(stage, logs)
    _sweep(log_cases(Mode.REPLAY, logs, stage), rest)
