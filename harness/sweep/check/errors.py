"""What an exception means for a case."""

from __future__ import annotations

import traceback
from pathlib import Path

from gpujit.errors import BadConfig, Declined, OverBudget, PassError, Unimplemented
from gpujit.ir.parser import ParseError
from harness.status import Status
from harness.sweep.check.observations import Judgement
from harness.sweep.result import Mishap, Witness

BUILD_ERRORS = (BadConfig, Declined, PassError, Unimplemented)


def judgement_of_error(witness: Witness, error: Exception) -> Judgement:
    status, kind, reason = explain_error(error)
    if kind in list(Mishap):
        witness = Witness.CASE
    return Judgement(witness, status, reason, kind)


def explain_error(error: Exception) -> tuple[Status, str, str]:
    """The status, kind and reason."""
    match error:
        case Declined():
            return Status.SKIPPED, "", str(error)
        case Unimplemented():
            return Status.UNIMPLEMENTED, str(error), str(error)
        case OverBudget():
            return Status.FAILED, "over budget", str(error)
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
