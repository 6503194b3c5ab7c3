"""Has the user's benchdnn create one problem, in a process whose crash or hang costs only that problem."""

from __future__ import annotations

import contextlib
import os
import re
import resource
import signal
import subprocess
from pathlib import Path
from typing import Final

from harness.onednn.process import VERBOSE_SETTING

MAX_OUTPUT: Final = 4 << 30  # of one problem


def run_benchdnn(benchdnn: Path, args: str, cfg: str, output: Path, timeout: float) -> str:
    """How benchdnn ended, or "" if it ended well. `--mode=I` creates the kernel and runs nothing."""
    command = [str(benchdnn.absolute()), "--mode=I", "--engine=gpu", *args.split()]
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
        code = process.wait(timeout)
    except subprocess.TimeoutExpired:
        return f"benchdnn did not finish within {timeout:g} s"
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)  # with its children, as it may be a wrapper script
            process.wait()
    if code < 0:
        return f"benchdnn died of signal {-code} ({signal.strsignal(-code)})"
    return f"benchdnn's exit status was {code}" if code else ""


def reason_for_skipping(output: Path) -> str:
    with output.open(errors="replace") as stream:
        skipped = re.search(r":SKIPPED (.*?) *\(\d+ ms\)", stream.read(1 << 20))
    return f"benchdnn skipped it {skipped[1][:200]}" if skipped else ""
