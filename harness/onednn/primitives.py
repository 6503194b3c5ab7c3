"""Creates primitives, in processes that are kept from one problem to the next."""

from __future__ import annotations

import atexit
import os
from dataclasses import replace
from typing import Final

from gpujit.hw import Arch, Gpu
from gpujit.problem import Problem, Quantization
from harness.onednn.binding import LibraryError
from harness.onednn.errors import Crashed, CreationFailed, Refused
from harness.onednn.library import Library
from harness.onednn.messages import Request
from harness.onednn.process import Process
from harness.onednn.recording import RecordedPrimitive
from harness.onednn.releases import version_number

CREATION_SECONDS: Final = 120.0
MAX_KEPT_BYTES: Final = 250 << 20  # of all the idle processes that one worker keeps
# An older release fails on these in ways that look like faults.
_KNOWN_SINCE: Final = {Arch.XE3: (3, 7), Arch.XE3P: (3, 12)}

# oneDNN and its runtime keep facts about the device for the life of the process, so each GPU has its own.
_idle: dict[tuple[Library, Gpu], tuple[Process, int]] = {}  # with their sizes, least recently used first


def create_primitive(
    library: Library, problem: Problem, gpu: Gpu, cfg: str = "", *, timeout: float = CREATION_SECONDS
) -> RecordedPrimitive:
    """Have oneDNN create the primitive and execute it once on the stand-in GPU. Raises `PrimitiveError`."""
    if version_number(library.version) < _KNOWN_SINCE.get(gpu.arch, ()):
        refusal = Refused(f"oneDNN {library.version} is older than {gpu.arch.label}")
        refusal.version = library.version
        raise refusal
    request = Request(problem, cfg if library.is_developer_build else "", _host_scalars(problem))
    recorded = _create(library, gpu, request, timeout)
    if cfg != request.cfg:
        note = f"oneDNN {recorded.version} chose its own tiling: only a developer build obeys --cfg"
        return replace(recorded, notes=(note,))
    return recorded


def stop_processes() -> None:
    """Free the memory that `create_primitive` holds on to."""
    while _idle:
        process, _ = _idle.popitem()[1]
        process.stop()


def _create(library: Library, gpu: Gpu, request: Request, timeout: float) -> RecordedPrimitive:
    if request.has_descriptor:  # oneDNN reads it once, and keeps it for the life of the process
        process = _start(library, gpu)
        try:
            return process.create(request, timeout)
        finally:
            process.stop()
    process = _take(library, gpu)
    try:
        return process.create(request, timeout)
    except Crashed:
        if process.requests == 1:
            raise
    finally:
        _keep(library, gpu, process)
    # An earlier problem may have done the damage, so only a crash in a new process counts.
    return _create(library, gpu, request, timeout)


def _take(library: Library, gpu: Gpu) -> Process:
    kept = _idle.pop((library, gpu), None)
    return kept[0] if kept else _start(library, gpu)


def _start(library: Library, gpu: Gpu) -> Process:
    try:
        return Process(library, gpu)
    except LibraryError as error:
        reason = f"oneDNN {library.which} cannot start on {gpu.name}: {error}"
        if library.runtime:
            reason += f"; if a file is damaged, delete {library.path.parents[1]} to fetch it again"
        raise CreationFailed(reason) from None


def _keep(library: Library, gpu: Gpu, process: Process) -> None:
    if not process.is_alive or (library, gpu) in _idle:  # another thread may have been quicker
        process.stop()
        return
    _idle[library, gpu] = process, process.private_bytes
    while sum(size for _, size in _idle.values()) > MAX_KEPT_BYTES:
        oldest, _ = _idle.pop(next(iter(_idle)))
        oldest.stop()


def _forget_processes() -> None:
    for process, _ in _idle.values():
        process.close()
    _idle.clear()


def _host_scalars(problem: Problem) -> dict[str, bytes]:
    """Encoded here, so that the child need not import NumPy."""
    return {name: _encoded(given) for name, given in problem.attrs.quantization.items() if given.host_scalar}


def _encoded(scalar: Quantization) -> bytes:
    # The child imports this module too, and NumPy would double its start-up and its memory.
    import numpy as np

    from gpujit.ir.dtypes import numpy_type

    return np.array([scalar.value]).astype(numpy_type(scalar.type)).tobytes()


os.register_at_fork(after_in_child=_forget_processes)
atexit.register(stop_processes)
