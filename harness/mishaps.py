"""What an exception means for a case: a status, a kind of failure and a reason."""

from __future__ import annotations

import traceback
from pathlib import Path
from typing import Final

from gpujit.errors import BadConfig, Declined, OverBudget, PassError, Unimplemented
from gpujit.ir.parser import ParseError
from harness.status import Mishap, Status

OVER_BUDGET: Final = "over budget"


def explain_error(error: Exception) -> tuple[Status, str, str]:
    """The status, kind and reason."""
    match error:
        case Declined():
            return Status.SKIPPED, "", str(error)
        case Unimplemented():
            return Status.UNIMPLEMENTED, str(error), str(error)
        case OverBudget():
            return Status.FAILED, OVER_BUDGET, str(error)
        case BadConfig():
            return Status.INVALID_ARGUMENTS, "bad cfg", str(error)
        case PassError():
            return Status.FAILED, f"error in {error.name}", str(error)
        case ParseError():
            return Status.FAILED, "garbled log", str(error)
        case MemoryError():
            return Status.FAILED, Mishap.OUT_OF_MEMORY, "the worker ran out of memory"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno}"
    return Status.FAILED, Mishap.INTERNAL_ERROR, f"internal error at {place}: {error!r}"
