"""`gpujit record`: references for the user's own corpus."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Final, TypeAlias

import click

from harness.cli import options
from harness.cli.terminal import warn
from harness.corpus import read_entries
from harness.logs.catalog import find_logs
from harness.logs.digest import Digest, problem_key
from harness.logs.digest_file import DigestFile, write_digests
from harness.logs.identify import Stated
from harness.onednn import Library, find_library
from harness.report.summary import counts_line, printable
from harness.status import Status
from harness.sweep.cases import DEFAULT_GPU, parse_gpus
from harness.sweep.recording import Recorder, Recording, Request, digest_logged
from harness.sweep.runner import all_cores
from harness.sweep.workers import Job, Lost, Workers

_Recorded: TypeAlias = Iterator[tuple[Request | None, Recording]]
_DEFAULT_FOLDER: Final = Path("refs")
_SECONDS_TO_STORE: Final = 600  # what a worker may take beyond oneDNN's own time


@click.command(context_settings=options.TAKES_BENCHDNN_ARGS)
@click.option("--onednn", metavar="PATH", help="The libdnnl.so of a developer build, to run with no GPU.")
@click.option(
    "--benchdnn",
    type=click.Path(exists=True, dir_okay=False, executable=True, path_type=Path),
    help="The benchdnn of a developer build, to run on this machine's GPU.",
)
@click.option("--refs", multiple=True, type=options.ANY_PATH, help="Logs that you have, to make digests of.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for the logs; by default refs, or none with --digest.",
)
@click.option(
    "--digest",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A file to keep tilings and hashes in. Its other cases stay.",
)
@click.option("--hide-problems", is_flag=True, help="Keep only a hash of each problem in the digests.")
@click.option(
    "--timeout",
    type=options.seconds,
    default="300",
    metavar="TIME",
    help="For each problem; by default 300s.",
)
@options.gpu
@options.cfg
@options.jobs
@options.benchdnn_args
def record(
    onednn: str | None,
    benchdnn: Path | None,
    refs: Sequence[Path],
    out: Path | None,
    digest: Path | None,
    hide_problems: bool,
    timeout: float,
    gpus: list[str],
    cfg: str,
    jobs: int | None,
    args: Sequence[str],
) -> None:
    """Store oneDNN's logs of each problem, or their digests, for --refs.

    With neither --onednn nor --benchdnn, the arguments are logs to make digests of.
    """
    kept = list(DigestFile(digest)) if digest and digest.exists() and digest.stat().st_size else []
    cfg = cfg or os.environ.get("cfg", "")  # noqa: SIM112
    if len([source for source in (onednn, benchdnn, refs) if source]) > 1:
        raise click.UsageError("give only one of --onednn, --benchdnn and --refs")
    recorder = Recorder(out or (None if digest else _DEFAULT_FOLDER), timeout)
    if onednn:
        requests = _requests(args, cfg, gpus or [DEFAULT_GPU])
        recorded = _from_library(recorder, _developer_build(onednn), requests, jobs or all_cores())
    elif benchdnn:
        if len(gpus) > 1:
            raise click.UsageError("benchdnn runs on this machine's GPU, so --gpu can name only that")
        recorded = _from_benchdnn(recorder, benchdnn, _requests(args, cfg, gpus or [""]))
    elif digest and (refs or args) and not out:
        recorded = _from_logs([*refs, *map(Path, args)], Stated(cfg, tuple(gpus)))
    else:
        raise click.UsageError("give --onednn or --benchdnn with problems, or --digest with logs")
    for folder in filter(None, (recorder.folder, digest and digest.parent)):
        folder.mkdir(parents=True, exist_ok=True)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that benchdnn is ended too
    done: list[tuple[Request | None, Recording]] = []
    try:
        for index, (request, recording) in enumerate(recorded):
            done.append((request, recording))
            click.echo(printable(_line(index, request, recording)))
    finally:  # an interrupted recording keeps what it has
        if digest and done:
            write_digests(digest, _updated(kept, done, hide_problems))
    statuses = [recording.status for _, recording in done]
    click.echo(counts_line(statuses))
    sys.exit(0 if Status.PASSED in statuses and not any(status.is_failure for status in statuses) else 1)


def _requests(args: Sequence[str], cfg: str, gpus: Sequence[str]) -> list[Request]:
    """GPU by GPU, since each takes a process of its own."""
    requests = {}
    for entry in read_entries(args, warn):
        for gpu in parse_gpus(entry.gpu) or gpus:
            request = Request(entry, " ".join((entry.cfg or cfg).split()), gpu)
            requests[entry.problem, entry.reason, request.cfg, gpu] = request
    if not requests:
        raise click.UsageError("there is no problem to record")
    return sorted(requests.values(), key=lambda request: request.gpu)


def _developer_build(which: str) -> Library:
    library = find_library(which)
    if not library.is_developer_build:
        reason = f"oneDNN {library.which} prints no IR: it must be built with -DONEDNN_DEV_MODE=ON"
        raise click.BadParameter(reason, param_hint="--onednn")
    return library


def _from_library(recorder: Recorder, library: Library, requests: Sequence[Request], cores: int) -> _Recorded:
    def work(request: Request, _threads: int) -> Recording:
        return _refusal(request) or recorder.by_library(library, request)

    jobs = [Job(request, recorder.timeout + _SECONDS_TO_STORE) for request in requests]
    with closing(Workers(work, cores, memory=0)) as workers:
        for request, answer in workers.run(jobs):
            yield request, Recording(Status.FAILED, answer.reason) if isinstance(answer, Lost) else answer


def _from_benchdnn(recorder: Recorder, benchdnn: Path, requests: Sequence[Request]) -> _Recorded:
    for request in requests:
        yield request, _refusal(request) or recorder.by_benchdnn(benchdnn, request)


def _from_logs(paths: Sequence[Path], stated: Stated) -> _Recorded:
    for ref in list(find_logs(paths, warn, stated)):
        yield Request(ref.entry, stated.cfg, ref.gpu) if ref.entry else None, digest_logged(ref)


def _refusal(request: Request) -> Recording | None:
    entry = request.entry
    return Recording(entry.status, entry.reason) if entry.status else None


def _line(index: int, request: Request | None, recording: Recording) -> str:
    words = [f"{index}:{'RECORDED' if recording.status is Status.PASSED else recording.status}"]
    if recording.detail:
        words.append(f"({recording.detail})")
    if request:
        words += ["__REPRO:", f"--gpu {request.gpu}" if request.gpu else "", request.entry.repro]
    return " ".join(filter(None, words))


def _updated(
    kept: Iterable[Digest], done: Sequence[tuple[Request | None, Recording]], hide_problems: bool
) -> list[Digest]:
    """A case that was tried again loses its earlier digest, which would pass for this build's."""
    new = [recording.digest for _, recording in done if recording.digest]
    tried = {(each.key, each.override, each.gpu) for each in new}
    for request, recording in done:
        if request and not recording.digest:
            tried.add((problem_key(request.entry.problem), request.cfg, request.gpu))
    digests = [old for old in kept if tried.isdisjoint((old.key, old.override, gpu) for gpu in (old.gpu, ""))]
    digests += new
    return [replace(each, args="") for each in digests] if hide_problems else digests
