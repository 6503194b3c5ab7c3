"""What passes between a worker and the child process that holds oneDNN.

The child is sent a `Setup`, and answers with the library's version. For each `Request` it then sends the
name of the implementation, if it gets so far, and an `Answer`. An `UnknownCall` may come at any time.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from gpujit.hw import Gpu
from gpujit.problem import Primitive, Problem
from harness.onednn.errors import PrimitiveError
from harness.onednn.recording import RecordedPrimitive


class Setup(NamedTuple):
    library: Path
    runtime: Sequence[Path]  # to load first, in this order
    gpu: Gpu


class Request(NamedTuple):
    problem: Problem
    cfg: str
    host_scalars: Mapping[str, bytes]  # by the name of the input

    @property
    def has_descriptor(self) -> bool:
        """For the v2 generator `cfg` is a descriptor, which oneDNN takes from another variable."""
        return bool(self.cfg) and self.problem.primitive is Primitive.CONV_V2


class Answer(NamedTuple):
    result: RecordedPrimitive | PrimitiveError | RuntimeError  # the last is a fault of our own
    log_bytes: int | None = None  # how much of oneDNN's output is about this primitive; None for all
