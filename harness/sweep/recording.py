"""Has the user's benchdnn create one problem, and stores what oneDNN logs as a reference."""

from __future__ import annotations

import contextlib
import lzma
import os
import re
import resource
import shutil
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Final

from harness.corpus import Entry, format_problem
from harness.corpus.verbose import kernel_identity
from harness.logs.catalog import identify
from harness.logs.kernel_log import HEADER_FORMAT, VERBOSE_SETTING, Flaw, scan_log
from harness.status import Status

MAX_OUTPUT: Final = 4 << 30  # of one problem


@dataclass(frozen=True, slots=True)
class Recorder:
    benchdnn: Path
    folder: Path
    timeout: float
    cfg: str = ""

    def record(self, entry: Entry) -> tuple[Status, str]:
        """The status, and the file that was written or the reason for a failure."""
        args, cfg = format_problem(entry.problem), " ".join((entry.cfg or self.cfg).split())
        if entry.status:
            return entry.status, entry.reason
        stem = f"{args.split()[0][2:]}-{sha256(f'{args}|{cfg}'.encode(errors='replace')).hexdigest()[:12]}"
        with tempfile.TemporaryDirectory(dir=self.folder, prefix=".recording-") as scratch:
            output = Path(scratch) / "output"
            ending = self._run(args, cfg, output)
            status, reason, gpu = _judge(output, entry, ending)
            if gpu:
                target = self.folder / f"{stem}-{gpu}.log.xz"
                header = f"# gpu: {gpu}\n# cfg: {cfg}\n# benchdnn: {args}\n# format: {HEADER_FORMAT}\n"
                _store(header, output, target)
                return status, f"{reason}; see {target}" if reason else str(target)
            if status is Status.FAILED:
                _store("", output, target := self.folder / f"{stem}.failed.xz")
                reason += f"; see {target}"
                for stale in self.folder.glob(f"{stem}-*.log.xz"):  # it would pass for this build's
                    reason += f"; the earlier log is now {stale.replace(stale.with_suffix('.xz.old'))}"
            return status, reason

    def _run(self, args: str, cfg: str, output: Path) -> str:
        """How benchdnn ended, or "" if it ended well. `--mode=I` creates the kernel and runs nothing."""
        command = [str(self.benchdnn.absolute()), "--mode=I", "--engine=gpu", *args.split()]
        environment = {**os.environ, "ONEDNN_VERBOSE": VERBOSE_SETTING, "cfg": cfg}
        with output.open("wb") as stream:
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=subprocess.STDOUT,
                env=environment,
                process_group=0,
            )
        try:
            with contextlib.suppress(OSError, ValueError):  # it has ended, or its limit is lower already
                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (MAX_OUTPUT, MAX_OUTPUT))
            code = process.wait(self.timeout)
        except subprocess.TimeoutExpired:
            return f"benchdnn did not finish within {self.timeout:g} s"
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)  # with its children, as it may be a wrapper script
                process.wait()
        if code < 0:
            return f"benchdnn died of signal {-code} ({signal.strsignal(-code)})"
        return f"benchdnn's exit status was {code}" if code else ""


def _judge(output: Path, entry: Entry, ending: str) -> tuple[Status, str, str]:
    """The status and its reason, and the GPU if the output is worth keeping as a reference."""
    log = next(scan_log(output), None)
    if log and log.flaw is Flaw.CREATION_FAILED:
        return Status.FAILED, log.flaw_reason, identify(log, output).gpu
    if ending:
        return Status.FAILED, ending, ""
    if log is None:
        with output.open(errors="replace") as stream:
            skipped = re.search(r":SKIPPED (.*?) *\(\d+ ms\)", stream.read(1 << 20))
        if skipped:
            return Status.SKIPPED, f"benchdnn skipped it {skipped[1][:200]}", ""
        return Status.FAILED, "benchdnn printed no IR: oneDNN must be a developer build", ""
    if log.flaw is Flaw.OTHER_IMPLEMENTATION:
        return Status.SKIPPED, f"oneDNN chose {log.flaw_reason}, not the IR generator", ""
    ref = identify(log, output)
    if log.flaw or ref.entry is None:
        return Status.FAILED, log.flaw_reason or ref.fault, ""
    if kernel_identity(ref.entry.problem) != kernel_identity(entry.problem):
        return Status.SKIPPED, f"the IR generator made a kernel for another problem: {ref.entry.repro}", ""
    return Status.PASSED, "", ref.gpu


def _store(header: str, output: Path, target: Path) -> None:
    packed = output.with_suffix(".xz")
    with output.open("rb") as source, lzma.open(packed, "wb", preset=1) as stream:
        stream.write(header.encode(errors="replace"))
        shutil.copyfileobj(source, stream)
    packed.replace(target)
