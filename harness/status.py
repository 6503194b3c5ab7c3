"""The verdict on a problem's results, in benchdnn's words."""

from collections.abc import Iterable
from enum import StrEnum


class Status(StrEnum):
    """From worst to best. One that says nothing comes last, so that it hides no verdict."""

    FAILED = "FAILED"
    UNIMPLEMENTED = "UNIMPLEMENTED"
    INVALID_ARGUMENTS = "INVALID_ARGUMENTS"
    MISTRUSTED = "MISTRUSTED"
    PASSED = "PASSED"
    SKIPPED = "SKIPPED"
    LISTED = "LISTED"

    @property
    def is_failure(self) -> bool:
        return self in (Status.FAILED, Status.UNIMPLEMENTED, Status.INVALID_ARGUMENTS)

    @property
    def is_conclusive(self) -> bool:
        return self is Status.PASSED or self.is_failure


class Mishap(StrEnum):
    """Kinds of failure that say nothing about a kernel."""

    HANG = "hang"
    CRASH = "crash"
    OUT_OF_MEMORY = "out of memory"
    INTERNAL_ERROR = "internal error"


def worst(statuses: Iterable[Status]) -> Status | None:
    return min(statuses, key=list(Status).index, default=None)
