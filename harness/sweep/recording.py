"""Has oneDNN create one problem, and keeps what it logs as a reference: the log, its digest, or both."""

from __future__ import annotations

import lzma
import shutil
import tempfile
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from gpujit.errors import Unimplemented
from gpujit.hw import find_gpu
from harness.compare.consistency import find_contradiction
from harness.corpus import Entry, format_problem
from harness.corpus.verbose import kernel_identity
from harness.logs.catalog import LogRef
from harness.logs.digest import Digest, digest_of
from harness.logs.header import Header
from harness.logs.identify import Stated
from harness.logs.kernel_log import Flaw, KernelLog
from harness.logs.pairing.recovery import on_its_device
from harness.logs.reader import header_of, live_log, scan_log
from harness.logs.recorded_kernel import host_side
from harness.onednn import Library, PrimitiveError, create_primitive
from harness.status import Status
from harness.sweep.benchdnn import reason_for_skipping, run_benchdnn


class Request(NamedTuple):
    entry: Entry
    cfg: str  # oneDNN's variable
    gpu: str = ""  # for benchdnn, only where its log cannot tell


class Recording(NamedTuple):
    status: Status
    detail: str = ""  # the reason, and the file that was written
    digest: Digest | None = None


@dataclass(frozen=True, slots=True)
class Recorder:
    folder: Path | None  # for the logs, unless only digests are kept
    timeout: float

    def by_benchdnn(self, benchdnn: Path, request: Request) -> Recording:
        entry = request.entry
        with tempfile.TemporaryDirectory(dir=self.folder, prefix=".recording-") as scratch:
            output = Path(scratch) / "output"
            ending = run_benchdnn(benchdnn, format_problem(entry.problem), request.cfg, output, self.timeout)
            stated = Stated(request.cfg, (request.gpu,) if request.gpu else ())
            log = next(map(on_its_device, scan_log(output, stated)), None)
            if ending and not (log and log.flaw is Flaw.CREATION_FAILED):
                recording, log = Recording(Status.FAILED, ending), None
            elif log:
                recording = _judged(log, entry)
            elif skipped := reason_for_skipping(output):
                recording = Recording(Status.SKIPPED, skipped)
            else:
                recording = Recording(
                    Status.FAILED, "benchdnn printed no IR: oneDNN must be a developer build"
                )
            return self._kept(recording, request, log, output, "*")

    def by_library(self, library: Library, request: Request) -> Recording:
        problem, gpu = request.entry.problem, find_gpu(request.gpu)
        try:
            text = create_primitive(library, problem, gpu, request.cfg, timeout=self.timeout).log
            log = live_log(text, problem, gpu.name, request.cfg)
            recording = _judged(log, request.entry)
        except PrimitiveError as error:
            text, recording = error.log, Recording(error.status, error.reason)
            log = live_log(text, problem, gpu.name, request.cfg)
        if self.folder is None:
            return recording
        with tempfile.TemporaryDirectory(dir=self.folder, prefix=".recording-") as scratch:
            output = Path(scratch) / "output"
            output.write_text(text, encoding="utf-8")
            return self._kept(recording, request, log, output, gpu.name)

    def _kept(
        self, recording: Recording, request: Request, log: KernelLog | None, output: Path, gpus: str
    ) -> Recording:
        """Stores the output. Earlier logs for `gpus`, a pattern, go aside if no new one takes their place."""
        if self.folder is None:
            return recording
        problem = request.entry.problem
        header = header_of(problem, log.gpu if log else "", request.cfg)
        name = sha256(f"{header.args}|{header.cfg}".encode(errors="replace")).hexdigest()[:12]
        stem, details = f"{problem.driver}-{name}", [recording.detail]
        # A failed creation is a reference too, which fails until oneDNN is mended.
        if log and log.gpu and (recording.digest or log.flaw is Flaw.CREATION_FAILED):
            details.append(_stored(header, output, self.folder / f"{stem}-{log.gpu}.log.xz"))
        else:
            if recording.status.is_failure:
                suffix = f"-{request.gpu}" if request.gpu else ""
                details.append(_stored(None, output, self.folder / f"{stem}{suffix}.failed.xz"))
            for stale in self.folder.glob(f"{stem}-{gpus}.log.xz"):  # it would pass for this build's
                details.append(f"the earlier log is now {stale.replace(stale.with_suffix('.xz.old'))}")
        return recording._replace(detail="; ".join(filter(None, details)))


def digest_logged(ref: LogRef) -> Recording:
    if ref.entry is None:
        return Recording(Status.FAILED, f"{ref}: {ref.fault}")
    return _judged(on_its_device(ref.read()), ref.entry)


def _judged(log: KernelLog, entry: Entry) -> Recording:
    """Only a log that `diff` could find identical gets a digest, since a digest cannot show its flaws."""
    if log.flaw is Flaw.OTHER_IMPLEMENTATION:
        return Recording(Status.SKIPPED, f"oneDNN chose {log.flaw_reason}, not the IR generator")
    if log.flaw or log.entry is None:
        return Recording(Status.FAILED, log.flaw_reason or log.fault)
    if kernel_identity(log.entry.problem) != kernel_identity(entry.problem):
        return Recording(
            Status.SKIPPED, f"the IR generator made a kernel for another problem: {log.entry.repro}"
        )
    log = replace(log, entry=entry)
    try:
        if contradiction := find_contradiction(log, host_side(log, entry.problem)):
            return Recording(Status.FAILED, contradiction.reason)
    except Unimplemented as lack:
        return Recording(Status.UNIMPLEMENTED, str(lack))
    return Recording(Status.PASSED, digest=digest_of(log))


def _stored(header: Header | None, output: Path, target: Path) -> str:
    packed = output.with_suffix(".xz")
    with output.open("rb") as source, lzma.open(packed, "wb", preset=1) as stream:
        stream.write(str(header or "").encode(errors="replace"))
        shutil.copyfileobj(source, stream)
    packed.replace(target)
    return str(target)
