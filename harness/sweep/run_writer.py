"""Fills a run folder, so that no kill, full disk or second run loses a result or a file of the user's."""

from __future__ import annotations

import errno
import fcntl
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import BinaryIO, Final

from harness.errors import InputError, Span
from harness.sweep import run_folder
from harness.sweep.result import Result
from harness.sweep.run import Manifest, Pending, Run
from harness.sweep.run_folder import MANIFEST, PENDING, REPORTS, RESULTS, STANDING, TRIAGE_REPORTS

_LOCK: Final = ".gpujit-lock"
_WRITTEN: Final = (RESULTS, MANIFEST, PENDING, STANDING, *REPORTS)


class RunWriter:
    """Holds the folder until `release`, which should follow the reports."""

    def __init__(
        self, folder: Path, manifest: Manifest, plan: Sequence[Pending] = (), resume: bool = False
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.manifest = folder, manifest
        self.run = Run([manifest], pending=list(plan))
        self.set_aside: Path | None = None  # where the folder's earlier run went
        self._lock = lock_folder(folder)
        try:
            self._take_over(resume)
        except BaseException:
            self.release()
            raise
        self._stream = (folder / RESULTS).open("ab", buffering=0)

    def _take_over(self, resume: bool) -> None:
        """The manifest is written first and moved last, so whatever a kill leaves is known to be ours."""
        if _holds_a_run(self.folder):
            kept = self._resumable() if resume else None
            if kept is None:
                self.set_aside = _set_aside(self.folder)
            self.run.results = kept or []
        for name in (STANDING, *REPORTS):  # they describe the run before it went on
            (self.folder / name).unlink(missing_ok=True)
        if self.run.results or (self.folder / RESULTS).exists():
            lines = [f"{result.to_json()}\n" for result in self.run.results]
            run_folder.replace_file(self.folder / RESULTS, "".join(lines))
        self.manifest.started = datetime.now().astimezone().isoformat(timespec="seconds")
        self.expect(len(self.run.pending))
        run_folder.save_pending(self.folder, self.run.pending)

    def _resumable(self) -> list[Result] | None:
        """The results that stand, or None if other code checked them and so all is to be checked again."""
        if not (self.folder / RESULTS).exists():
            return []
        earlier = run_folder.load_run(self.folder)
        if any(manifest.gpujit != self.manifest.gpujit for manifest in earlier.manifests):
            return None
        indices = {case.id: case.index for case in self.run.pending}
        for number, result in enumerate(earlier.results, 1):
            if result.id not in indices:
                cause = "this result is of another problem, log, library or setting than this command's"
                hint = f"resume with the arguments in {MANIFEST}, or leave out --resume to start again"
                raise InputError(Span(self.folder / RESULTS, number), cause, hint)
        same_limits = all(manifest.limits == self.manifest.limits for manifest in earlier.manifests)
        kept = [result for result in earlier.results if same_limits or not result.depends_on_limits]
        return [replace(result, index=indices[result.id]) for result in kept]

    def expect(self, count: int) -> None:
        """State how many results the run is to have."""
        self.manifest.planned = count
        run_folder.save_manifest(self.folder, self.manifest)

    def add(self, result: Result) -> None:
        self.run.results.append(result.compacted())
        rest = memoryview(f"{result.to_json()}\n".encode())
        while rest:
            rest = rest[self._stream.write(rest) :]

    def close(self, out_of_time: bool = False) -> Run:
        """End the run. Until its reports are written, the folder still looks like that of a killed one."""
        self._stream.close()
        self.run.results.sort(key=lambda result: result.index)
        finished = {result.id for result in self.run.results}
        left = [case for case in self.run.pending if case.id not in finished]
        self.run.pending = [replace(case, deferred=out_of_time) for case in left]
        return self.run

    def copy(self, merged: Run) -> None:
        """Make this the folder of a merged run, which remembers what its parts lack."""
        self.manifest.planned = len(merged.results) + len(merged.pending)
        self.manifest.planned += sum(part.unnamed for part in merged.manifests)
        run_folder.save_manifest(self.folder, self.manifest, merged.manifests)
        run_folder.save_pending(self.folder, merged.pending)
        for result in merged.results:
            self.add(result)
        self._stream.close()
        self.run = merged

    def release(self) -> None:
        self._lock.close()


def lock_folder(folder: Path) -> BinaryIO:
    """Held until the file is closed or this process ends. Forked workers do not inherit such a lock."""
    stream = (folder / _LOCK).open("ab")
    try:
        fcntl.lockf(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        stream.close()
        if error.errno not in (errno.EACCES, errno.EAGAIN):
            raise
        cause = "another run is writing to this folder"
        raise InputError(Span(folder, 1), cause, "wait for it to end, or choose another --out") from None
    return stream


def _holds_a_run(folder: Path) -> bool:
    """Raises `InputError` if a file that a run would write is there and is not gpujit's."""
    present = [name for name in _WRITTEN if (folder / name).exists()]
    if not present:
        return False
    try:
        if MANIFEST in present:
            run_folder.load_manifests(folder)
            return True
        if RESULTS in present and run_folder.load_run(folder).results:
            return True
    except InputError:
        present.sort(key=lambda name: name != MANIFEST)
    cause = "a run would overwrite this file, which is not from a run of gpujit"
    raise InputError(Span(folder / present[0], 1), cause, "move it, or choose another --out")


def _set_aside(folder: Path) -> Path:
    earlier = next(path for n in count(1) if not (path := folder / f"earlier-{n}").exists())
    earlier.mkdir()
    for name in (*TRIAGE_REPORTS, *REPORTS, STANDING, PENDING, RESULTS, MANIFEST):
        if (folder / name).exists():
            (folder / name).rename(earlier / name)
    return earlier
