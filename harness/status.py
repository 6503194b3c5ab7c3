"""The verdict on a problem's results, in benchdnn's words."""

from enum import StrEnum


class Status(StrEnum):
    PASSED = "PASSED"
    FAILED = "FAILED"
    MISTRUSTED = "MISTRUSTED"
    SKIPPED = "SKIPPED"
    UNIMPLEMENTED = "UNIMPLEMENTED"
    INVALID_ARGUMENTS = "INVALID_ARGUMENTS"
    LISTED = "LISTED"

    @property
    def is_failure(self) -> bool:
        return self in (Status.FAILED, Status.UNIMPLEMENTED, Status.INVALID_ARGUMENTS)
