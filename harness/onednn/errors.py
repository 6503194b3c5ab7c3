"""The ways in which oneDNN can end a case before any kernel runs. All of them can be pickled."""

from __future__ import annotations

from typing import ClassVar

from harness.status import Status


class PrimitiveError(Exception):
    """`status`, `kind` and `reason` are the case's. The other fields say how far oneDNN had come."""

    status: ClassVar[Status] = Status.FAILED
    kind: ClassVar[str] = ""

    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason
        self.implementation = ""
        self.version = ""
        self.log = ""

    def __str__(self) -> str:
        return self.reason


class Refused(PrimitiveError):
    """This oneDNN has no implementation of the problem for this GPU."""

    status = Status.SKIPPED


class OpenClC(PrimitiveError):
    """oneDNN picks an implementation that only a real driver can compile."""

    status = Status.SKIPPED


class UnknownCall(PrimitiveError):
    """oneDNN asks the device for something that it cannot record."""

    status = Status.UNIMPLEMENTED
    kind = "opencl-call"


class CreationFailed(PrimitiveError):
    """oneDNN takes the problem, and then returns an error."""

    kind = "creation-failed"


class Crashed(PrimitiveError):
    kind = "onednn-crash"


class Hung(PrimitiveError):
    kind = "onednn-hang"
