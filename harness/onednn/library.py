"""A oneDNN library as the rest of the harness knows it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True, slots=True)
class Library:
    """A build of oneDNN with a GPU engine, ready to load."""

    which: str  # names it from any folder: a release in full, or an absolute path
    path: Path
    version: str
    identity: str  # changes whenever the content does
    is_developer_build: bool = False  # only these print their IR and obey `cfg`
    runtime: tuple[Path, ...] = ()  # to load first, in this order
