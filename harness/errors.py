"""Mistakes in what the user gave us."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Final

COMMAND_LINE: Final = Path("<command line>")
_CONTEXT: Final = 100  # characters shown on each side of the start of a mistake


@dataclass(frozen=True, slots=True)
class Span:
    path: Path
    line: int  # from 1
    text: str = ""  # the whole source line
    columns: range = range(0)  # from 0

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"


@dataclass(eq=False)
class InputError(Exception):
    """A mistake in the user's files. The CLI prints it without a traceback and exits 2."""

    span: Span
    cause: str
    hint: str = ""

    def __reduce__(self) -> tuple[type, tuple[Span, str, str]]:
        return InputError, (self.span, self.cause, self.hint)

    def __str__(self) -> str:
        at = self.span
        lines = [f"{at}:{at.columns.start + 1}: error: {_blanked(self.cause[: 3 * _CONTEXT])}"]
        if at.text:
            skipped = max(at.columns.start - _CONTEXT, 0)
            lines.append(f"  {_blanked(at.text[skipped : at.columns.start + _CONTEXT])}")
        if at.text and at.columns:
            lines.append(f"  {' ' * (at.columns.start - skipped)}{'^' * min(len(at.columns), _CONTEXT)}")
        return "\n".join([*lines, f"hint: {self.hint}"] if self.hint else lines)


def _blanked(text: str) -> str:
    """Control characters become spaces. Escaping them would push the carets out of line."""
    return "".join(char if char.isprintable() else " " for char in text)
