"""The table that makes equal expressions one object, and how long its entries live."""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Final

from gpujit.ir.interpreter import collector_paused

INTERNED: Final[dict[tuple[object, ...], Any]] = {}  # each node, by its class and fields
_caches: Final[list[dict[Any, Any]]] = []


def node_cache() -> dict[Any, Any]:
    """A module-level memo table that may hold expressions; `forget_unused_nodes` empties it."""
    _caches.append({})
    return _caches[-1]


def forget_unused_nodes(above: int = 2000) -> None:
    """Free the expressions of finished kernels. Live nodes keep their identity, so it is always safe.

    A weak table would do this by itself, at several times the cost for every node built.
    """
    if len(INTERNED) <= above:
        return
    nodes = []
    for node in INTERNED.values():
        node._key = None  # most nodes are their own key, a cycle that would keep them alive
        nodes.append(weakref.ref(node))
    for table in (INTERNED, *_caches):
        table.clear()
    for reference in nodes:
        if (node := reference()) is not None:
            INTERNED[node._fields()] = node


@contextmanager
def building() -> Iterator[None]:
    """Around the building of a kernel: frees the nodes of earlier ones, and pauses the cycle collector."""
    with collector_paused():
        forget_unused_nodes()
        yield
