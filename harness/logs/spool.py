"""Keeps scanned kernels in a temporary file, so that no worker reads a large log again from its start."""

from __future__ import annotations

import os
import pickle
import tempfile
import zlib
from dataclasses import replace
from functools import cache
from hashlib import sha256
from typing import IO, NamedTuple

from harness.logs.kernel_log import KernelLog


class Spooled(NamedTuple):
    """Good in the process that made it, and in those forked from it afterwards."""

    descriptor: int
    offset: int
    size: int
    digest: str

    def load(self) -> KernelLog:
        log: KernelLog = pickle.loads(zlib.decompress(os.pread(self.descriptor, self.size, self.offset)))
        return log


@cache
def _file_of(process: int) -> IO[bytes]:
    """Nameless, so that it goes with the last process however that ends."""
    return tempfile.TemporaryFile()


def spool(log: KernelLog) -> Spooled:
    file = _file_of(os.getpid())
    offset = file.tell()
    size = file.write(zlib.compress(pickle.dumps(log), 1))
    file.flush()
    return Spooled(file.fileno(), offset, size, _digest(log))


def _digest(log: KernelLog) -> str:
    """Of all that the log says, but not of where it stands."""
    content = replace(log, path="", line=0, entry=None, override="")
    return sha256(repr(content).encode(errors="replace")).hexdigest()
