"""From what `--onednn` says to the libraries that it means."""

from __future__ import annotations

from collections.abc import Iterable

from harness.onednn import Library, find_library


def find_libraries(lists: Iterable[str]) -> list[Library]:
    """From lists with commas. A release that is named twice, as 3.13 and 3.13.2, runs once."""
    names = [name.strip() for text in lists for name in text.split(",") if name.strip()]
    return list({library.identity: library for library in map(find_library, names)}.values())
