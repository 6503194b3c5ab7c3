"""Opening the user's files, which may be compressed."""

from __future__ import annotations

import gzip
import lzma
from pathlib import Path
from typing import Any, TextIO


def open_unpacked(path: Path, mode: str = "rb", **options: str) -> Any:
    opener: Any = {".xz": lzma.open, ".gz": gzip.open}.get(path.suffix, open)
    return opener(path, mode, **options)


def open_log(path: Path) -> TextIO:
    stream: TextIO = open_unpacked(path, "rt", encoding="utf-8-sig", errors="replace")
    return stream
