"""The `#` lines that `gpujit record` puts before a log, to state what oneDNN's output does not."""

from __future__ import annotations

from typing import Final, NamedTuple

HEADER_FORMAT: Final = "1"
_KEYS: Final = ("gpu", "cfg", "benchdnn", "format")


class Header(NamedTuple):
    gpu: str
    cfg: str  # oneDNN's `cfg` variable
    args: str
    format: str = HEADER_FORMAT  # the bundled logs have no such line

    def __str__(self) -> str:
        return "".join(f"# {key}: {value}\n" for key, value in zip(_KEYS, self, strict=True))


class HeaderReader:
    """Only the lines together and in order are a header: an application may print `# gpu: 0`."""

    def __init__(self) -> None:
        self._values: list[str] = []

    def read(self, line: str) -> Header | None:
        """The header that this line completes or adds to, if any."""
        key, _, value = line.partition(":")
        if key == "# gpu":
            self._values = [value.strip()]
        elif 0 < len(self._values) < len(_KEYS) and key == f"# {_KEYS[len(self._values)]}":
            self._values.append(value.strip())
        else:
            self._values = []
        return Header(*self._values) if len(self._values) >= len(_KEYS) - 1 else None
