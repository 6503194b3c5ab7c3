"""Loads a shared library, even one that needs a newer C++ runtime than this process has loaded.

NumPy brings in the system's libstdc++. The loader then gives that one to every other library, though a
build from conda-forge ships with a newer one that it cannot do without.
"""

from __future__ import annotations

import ctypes
import os
from ctypes import byref, c_char_p, c_int, c_long, c_uint, c_void_p
from pathlib import Path
from typing import Final

_NEW_NAMESPACE: Final = -1
_QUERY_NAMESPACE: Final = 1
_GLOBAL_LOCALE: Final = c_void_p(-1)
_HALF_OF_THE_THREAD_KEYS: Final = 512


def load_library(path: Path) -> ctypes.CDLL:
    """Raises `OSError`."""
    try:
        return ctypes.CDLL(str(path))
    except OSError:
        if library := _load_apart(path):
            return library
        raise


def enter_thread(library: ctypes.CDLL) -> None:
    """A libc that did not start the calling thread has given it no character tables yet."""
    library.uselocale(_GLOBAL_LOCALE)


def _load_apart(path: Path) -> ctypes.CDLL | None:
    """In a namespace of its own, where it gets its own copy of all that it depends on."""
    loader = ctypes.CDLL(None)
    if not hasattr(loader, "dlmopen"):
        return None
    loader.dlmopen.argtypes, loader.dlmopen.restype = (c_long, c_char_p, c_int), c_void_p
    if not (threads := loader.dlmopen(_NEW_NAMESPACE, b"libpthread.so.0", os.RTLD_NOW)):
        return None
    loader.dlinfo(c_void_p(threads), _QUERY_NAMESPACE, byref(namespace := c_long()))
    # Two copies of libc hand out the same keys to one table of thread-local data.
    # The new one starts halfway, or OpenMP would overwrite Python's thread state.
    create_key = ctypes.CDLL("libpthread.so.0", handle=threads).pthread_key_create
    for _ in range(_HALF_OF_THE_THREAD_KEYS):
        create_key(byref(c_uint()), None)
    if handle := loader.dlmopen(namespace, os.fsencode(path), os.RTLD_NOW):
        return ctypes.CDLL(str(path), handle=handle)
    loader.dlclose(c_void_p(threads))  # a process has room for few namespaces
    return None
