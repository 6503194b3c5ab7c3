"""Brings a release into the cache with pip, so the user's index, proxy and credentials apply.

A file gets its name only when it is whole, and one run at a time fetches. So a run that is interrupted or
has company leaves nothing broken, and the next one fetches only what is missing.
"""

from __future__ import annotations

import fcntl
import os
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path, PurePosixPath
from typing import IO, Final

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

from harness.onednn.releases import Wheel

_MEGABYTE: Final = 10**6
_POLL_SECONDS: Final = 0.2

Wanted = Sequence[tuple[Wheel, Path]]  # each with the folder for its files


class FetchError(Exception):
    def __init__(self, cause: str, hint: str) -> None:
        super().__init__(cause, hint)
        self.cause, self.hint = cause, hint


def fetch(title: str, wanted: Wanted, cache: Path) -> None:
    """Raises `FetchError`."""
    if find_spec("pip") is None:
        raise FetchError("this Python has no pip", f"install it with `{sys.executable} -m ensurepip`")
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with open(cache / "lock", "a") as lock:
            _acquire(lock, console)
            if missing := [(wheel, folder) for wheel, folder in wanted if not wheel.is_in(folder)]:
                _fetch_all(title, missing, cache, console)
    except OSError as error:
        hint = "make room there, or set XDG_CACHE_HOME to a folder that can be written"
        raise FetchError(f"cannot write to {cache} ({error.strerror})", hint) from None


def _acquire(lock: IO[str], console: Console) -> None:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        console.print("Waiting for another run, which is fetching oneDNN")
        fcntl.flock(lock, fcntl.LOCK_EX)


def _fetch_all(title: str, missing: Wanted, cache: Path, console: Console) -> None:
    total = sum(wheel.megabytes for wheel, _ in missing)
    console.print(f"Fetching {title} with pip, once: {total} MB of Intel's wheels, into {cache}")
    columns = TextColumn("{task.description}"), BarColumn(), DownloadColumn(), TimeRemainingColumn()
    # It is refreshed by hand, since the caller may fork and must have no thread.
    progress = Progress(*columns, console=console, transient=True, auto_refresh=False)
    task, done = progress.add_task("", total=total * _MEGABYTE), 0

    def show(wheel: Wheel, before: int, received: int) -> None:
        progress.update(task, description=wheel.name, completed=before + received, refresh=True)

    with progress:
        for wheel, folder in missing:
            # The pip of a run that was killed may still be writing, so no two runs share a folder.
            scratch = cache / "partial" / str(os.getpid())
            shutil.rmtree(scratch.parent, ignore_errors=True)
            scratch.mkdir(parents=True)
            try:
                _extract(wheel, _download(wheel, scratch, partial(show, wheel, done)), folder)
            finally:
                shutil.rmtree(scratch.parent, ignore_errors=True)
            done += wheel.megabytes * _MEGABYTE


def _download(wheel: Wheel, scratch: Path, show: Callable[[int], None]) -> Path:
    requirement = f"{wheel.name}=={wheel.version}"
    options = ["--no-deps", "--only-binary=:all:", "--no-cache-dir", "--no-input", "--retries=2", "--quiet"]
    command = [sys.executable, "-P", "-m", "pip", "download", *options, f"--dest={scratch}", requirement]
    environment = {**os.environ, "TMPDIR": str(scratch), "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    with open(scratch / "pip.log", "w+", errors="replace") as log:
        pip = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment)
        try:
            while pip.poll() is None:
                with suppress(FileNotFoundError):  # pip moves its files about
                    show(max((path.stat().st_size for path in scratch.rglob("*.whl")), default=0))
                with suppress(subprocess.TimeoutExpired):
                    pip.wait(_POLL_SECONDS)
        finally:
            pip.kill()
            pip.wait()
        log.seek(0)
        last_words = log.read().strip().rpartition("\n")[2]
    if pip.returncode:
        hint = (
            "check the network and pip's index. With no network, set PIP_NO_INDEX=1 and PIP_FIND_LINKS to a "
            "folder of the wheels, copy the cache from another machine, or give the path of a libdnnl.so"
        )
        raise FetchError(f"pip cannot download {requirement} ({last_words})", hint)
    return next(scratch.glob("*.whl"))


def _extract(wheel: Wheel, archive: Path, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    try:
        with zipfile.ZipFile(archive) as packed:
            members = {PurePosixPath(member).name: member for member in packed.namelist()}
            for name in wheel.files:
                with packed.open(members[name]) as source, open(archive.parent / name, "wb") as target:
                    shutil.copyfileobj(source, target, 1 << 20)
                    target.flush()
                    os.fsync(target.fileno())
                (archive.parent / name).replace(folder / name)
    except (zipfile.BadZipFile, KeyError) as error:
        raise FetchError(
            f"{archive.name} is damaged ({error!r})", "run again, or check pip's index"
        ) from None
