"""An exception as a witness's judgement."""

from __future__ import annotations

from gpujit.errors import BadConfig, Declined, PassError, Unimplemented
from harness.mishaps import explain_error
from harness.status import Mishap
from harness.sweep.check.observations import Judgement
from harness.sweep.result import Witness

BUILD_ERRORS = (BadConfig, Declined, PassError, Unimplemented)


def judgement_of_error(witness: Witness, error: Exception) -> Judgement:
    status, kind, reason = explain_error(error)
    if kind in list(Mishap):
        witness = Witness.CASE
    return Judgement(witness, status, reason, kind)
