"""Finds in what oneDNN prints the reasons that its C API does not return."""

from __future__ import annotations

import re
from typing import Final

from harness.onednn.errors import Crashed, CreationFailed, OpenClC, PrimitiveError, Refused

_MAX_QUOTED: Final = 300
_GENERATOR_ERROR: Final = ",primitive,error,gpu,"
_DECLINING_LINE: Final = re.compile(r",create:check,|,create:dispatch,(?!reorder).*/jit")
_SOURCE_PLACE: Final = re.compile(r"\S+:\d+")
_HEADER_LINE: Final = re.compile(r"^onednn_verbose,(?:v\d+,)?(?:\w+,)?info,.*\n", re.MULTILINE)


def explained(error: PrimitiveError, output: str) -> PrimitiveError:
    """With oneDNN's own words added to its reason."""
    if isinstance(error, OpenClC | Refused) and _GENERATOR_ERROR in output:
        # Otherwise a generator that failed on every problem would leave a run of skips.
        error = CreationFailed(f"the generator fails, so {error}")
    if isinstance(error, OpenClC | Refused):
        lines = [line for line in output.splitlines() if _DECLINING_LINE.search(line)][:1]
    else:
        lines = [line for line in output.splitlines() if ",error," in line][-1:]
    if lines:
        error.reason += f": {_message(lines[0])}"
    elif isinstance(error, Crashed):
        error.reason += f": {last_words(output)}"
    return error


def last_words(output: str) -> str:
    """The last line that is not part of oneDNN's log."""
    lines = [line for line in output.splitlines() if line.strip() and not line.startswith(("onednn_", "["))]
    return " ".join(lines[-1].split())[:_MAX_QUOTED] if lines else "no message"


def header_of(output: str) -> str:
    return "".join(_HEADER_LINE.findall(output))


def _message(verbose_line: str) -> str:
    """It is the last field, or is followed by a place in oneDNN's source."""
    *_, before, last = verbose_line.split(",")
    message = f"{before.strip()} ({last})" if _SOURCE_PLACE.fullmatch(last) else last
    return message[:_MAX_QUOTED]
