"""The parent's end of `child`. A crash or a hang inside oneDNN ends that process, and nothing else."""

from __future__ import annotations

import os
import signal
import sys
import tempfile
import time
from dataclasses import replace
from multiprocessing.connection import Pipe
from pathlib import Path
from typing import Any, Final

from gpujit.hw import Gpu
from harness.onednn.binding import LibraryError
from harness.onednn.errors import Crashed, Hung, PrimitiveError
from harness.onednn.library import Library
from harness.onednn.messages import Answer, Request, Setup
from harness.onednn.output import explained, header_of, last_words
from harness.onednn.recording import RecordedPrimitive

VERBOSE_SETTING: Final = "profile,debuginfo=200"
_REASONS_ONLY: Final = "error,check,dispatch"
# Nothing else of the user's environment reaches oneDNN, which reads dozens of variables.
_INHERITED: Final = ("PYTHONHOME", "TMPDIR")
_START: Final = "import sys; sys.path.append(sys.argv[1]); from harness.onednn.child import main; main()"
_ROOT: Final = Path(__file__).resolve().parents[2]
_LOADING_SECONDS: Final = 120
_LOG_OF_A_HANG: Final = 16 << 20  # bytes; a loop may print without end


class Process:
    """Raises `LibraryError` if the library does not load, or finds no GPU."""

    def __init__(self, library: Library, gpu: Gpu) -> None:
        self.library, self.requests = library, 0
        self._header = ""
        self._output = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 - `close` closes it
        self._pipe, far_end = Pipe()
        with far_end:
            files = far_end.fileno(), self._output.fileno(), self._output.fileno()
            self._pid: int | None = os.posix_spawn(
                sys.executable,
                [sys.executable, "-P", "-S", "-c", _START, str(_ROOT)],
                _environment(library),
                file_actions=[(os.POSIX_SPAWN_DUP2, file, number) for number, file in enumerate(files)],
            )
        try:
            self.version = self._load(gpu)
        except BaseException:
            self.stop()
            raise

    def _load(self, gpu: Gpu) -> str:
        try:
            self._send(Setup(self.library.path, self.library.runtime, gpu))
            version: str | Exception = self._receive(time.monotonic() + _LOADING_SECONDS)
        except (EOFError, TimeoutError):
            raise LibraryError(f"loading ended with {self._end()}: {last_words(self._printed())}") from None
        if isinstance(version, Exception):
            raise LibraryError(str(version))
        self._take_log()
        return version

    @property
    def is_alive(self) -> bool:
        return self._pid is not None

    @property
    def private_bytes(self) -> int:
        """The library's own pages are left out, as all processes share them."""
        _, resident, shared, *_ = map(int, Path(f"/proc/{self._pid}/statm").read_text().split())
        return (resident - shared) * os.sysconf("SC_PAGE_SIZE")

    def create(self, request: Request, timeout: float) -> RecordedPrimitive:
        """Raises `PrimitiveError`."""
        self.requests += 1
        implementation, answer = self._ask(request, timeout)
        output = self._take_log(answer.log_bytes)
        log = output if self.library.is_developer_build else ""
        if isinstance(result := answer.result, RecordedPrimitive):
            return replace(result, log=log)
        if not isinstance(result, PrimitiveError):
            raise result
        result = explained(result, output)
        result.implementation, result.version, result.log = implementation, self.version, log
        raise result

    def _ask(self, request: Request, timeout: float) -> tuple[str, Answer]:
        implementation, deadline = "", time.monotonic() + timeout
        try:
            self._send(request)
            while isinstance(message := self._receive(deadline), str):
                implementation = message
        except TimeoutError:
            message = Hung(f"oneDNN did not create the primitive within {timeout:g} s")
        except EOFError:
            return implementation, Answer(Crashed(f"oneDNN ended its process with {self._end()}"))
        except BaseException:
            self._end()  # or the next request would get this one's answer
            raise
        if isinstance(message, Answer):
            return implementation, message
        self._end()
        return implementation, Answer(message, _LOG_OF_A_HANG)

    def stop(self) -> None:
        if self.is_alive:
            self._end()
        self.close()

    def close(self) -> None:
        """Leaves the process alone: after a fork, it is another's."""
        self._pipe.close()
        self._output.close()

    def _send(self, message: object) -> None:
        try:
            self._pipe.send(message)
        except ConnectionError:
            raise EOFError from None

    def _receive(self, deadline: float) -> Any:
        if not self._pipe.poll(max(deadline - time.monotonic(), 0)):
            raise TimeoutError
        try:
            return self._pipe.recv()
        except OSError:
            raise EOFError from None

    def _end(self) -> str:
        """End the process, and say how it ended."""
        pid, self._pid = self._pid, None
        assert pid, "the process is alive"
        os.kill(pid, signal.SIGKILL)
        code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        return f"signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"exit status {code}"

    def _printed(self, size: int | None = None) -> str:
        self._output.seek(0)
        return self._output.read(-1 if size is None else size).decode(errors="replace")

    def _take_log(self, size: int | None = None) -> str:
        """oneDNN prints its header once in a process, and each log needs it."""
        text = self._printed(size)
        self._output.seek(0)
        self._output.truncate()
        if self._header:
            return self._header + text
        self._header = header_of(text)
        return text


def _environment(library: Library) -> dict[str, str]:
    folders = [os.environ.get("LD_LIBRARY_PATH", "")]
    if not library.runtime:
        folders.append(str(library.path.parent))  # pip and conda put the runtime beside the library
    return {
        **{name: os.environ[name] for name in _INHERITED if name in os.environ},
        "LD_LIBRARY_PATH": ":".join(filter(None, folders)),
        "ONEAPI_DEVICE_SELECTOR": "opencl:gpu",
        "ONEDNN_VERBOSE": VERBOSE_SETTING if library.is_developer_build else _REASONS_ONLY,
    }
