"""All that gpujit changes in how CPython runs, and why. docs/architecture.md has the measurements."""

from __future__ import annotations

import gc
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Final, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_RECURSION_LIMIT: Final = 60_000
_OBJECTS_BETWEEN_COLLECTIONS: Final = 10_000
_ROOMY_FRAME_SLOTS: Final = 1 << 17  # 1 MB of pointers


def allow_deep_recursion() -> None:
    """Each let or alloc holds the rest of its scope, so kernels nest hundreds deep, and text up to 8,000.

    Calls between Python functions take no C stack from 3.11 on, so a high limit is safe.
    """
    sys.setrecursionlimit(max(sys.getrecursionlimit(), _RECURSION_LIMIT))


def with_roomy_stack(function: F) -> F:
    """Leave room for the deep traversals that `function` calls.

    CPython keeps frames in 16 KB chunks, and maps and unmaps one whenever a call crosses an edge, which a
    traversal can do for every statement. Declaring a 1 MB frame gets a chunk with as much to spare.
    Without it, large unrolled kernels take about 1.4 times as long to build.
    """
    function.__code__ = function.__code__.replace(co_stacksize=_ROOMY_FRAME_SLOTS)
    return function


def collect_rarely() -> None:
    """For a process of our own. Imports and kernels make many objects that live on, and few cycles."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


@contextmanager
def collector_paused() -> Iterator[None]:
    """A build makes many nodes and few cycles, so the cycle collector would scan them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
