"""Keeps a worker's freed memory for its next case. Fresh pages would cost a large case a tenth more."""

from __future__ import annotations

import ctypes
from typing import Final

_TRIM_THRESHOLD: Final = -1  # these two are glibc's names for options of `mallopt`
_MMAP_MAX: Final = -4
_KEPT_BYTES: Final = 256 << 20


def keep_freed_memory() -> None:
    libc = ctypes.CDLL(None)
    libc.mallopt(_MMAP_MAX, 0)
    libc.mallopt(_TRIM_THRESHOLD, _KEPT_BYTES)


def return_spare_memory(used: int) -> None:
    """After a case of `used` bytes. The heap shrinks by itself only down to its last live object."""
    if used > 3 * _KEPT_BYTES:
        ctypes.CDLL(None).malloc_trim(_KEPT_BYTES)
