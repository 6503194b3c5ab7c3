"""Digests by which cases, runs and failures are known again."""

from __future__ import annotations

from functools import cache
from hashlib import file_digest, sha256
from pathlib import Path

import gpujit
import harness


def digest(*parts: object, length: int = 16) -> str:
    """Of the parts' text, so each must print the same in every process."""
    return sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:length]


@cache
def digest_of_file(path: Path) -> str:
    with path.open("rb") as stream:
        return file_digest(stream, "sha256").hexdigest()


@cache
def digest_of_gpujit() -> str:
    """Of the source, since a checkout changes between two version numbers."""
    hasher = sha256()
    for package in (gpujit, harness):
        for path in sorted(Path(package.__path__[0]).rglob("*.py")):
            hasher.update(path.read_bytes())
    return hasher.hexdigest()[:16]
