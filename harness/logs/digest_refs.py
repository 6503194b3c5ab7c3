"""Finds the digests that a command names, and the bundled ones."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Final

import corpora
from gpujit.problem import Problem
from harness.corpus import Entry, parse_entry
from harness.errors import InputError, Span
from harness.logs.catalog import split_number
from harness.logs.digest import Digest, problem_key
from harness.logs.digest_file import DigestFile, is_digest_file

BUNDLED_DIGESTS: Final = Path(corpora.__file__).parent / "digests"


@dataclass(frozen=True, slots=True)
class DigestRef:
    digest: Digest
    path: Path
    number: int = 0  # from 1; 0 in a bundled file
    entry: Entry | None = None  # None where the file keeps only a hash of the problem

    @property
    def is_bundled(self) -> bool:
        return not self.number

    @property
    def location(self) -> str:
        return f"{self.path.absolute()}#{self.number}"


def split_digests(paths: Iterable[Path]) -> tuple[list[DigestRef], list[Path]]:
    """The digests in those paths that are files of digests, or `FILE#N` of one; and the other paths."""
    refs, others = [], []
    for path in paths:
        file, wanted = split_number(path)
        if not is_digest_file(file):
            others.append(path)
            continue
        digests = list(DigestFile(file))
        if len(digests) < max(wanted, 1):
            raise InputError(
                Span(file, 1), f"there is no digest {max(wanted, 1)}: the file holds {len(digests)}"
            )
        for number, digest in enumerate(digests, 1):
            if wanted in (0, number):
                refs.append(DigestRef(digest, file, number, _entry(digest, file)))
    return refs, others


def bundled_digests(problem: Problem, gpu: str) -> list[DigestRef]:
    file = _bundled_file(gpu)
    return [DigestRef(digest, file.path) for digest in file.with_key(problem_key(problem))] if file else []


@cache
def _bundled_file(gpu: str) -> DigestFile | None:
    path = BUNDLED_DIGESTS / f"{gpu}.digests"
    return DigestFile(path) if path.exists() else None


def _entry(digest: Digest, path: Path) -> Entry | None:
    span = Span(path, 1, digest.args)
    try:
        return replace(parse_entry(digest.args), span=span) if digest.args else None
    except InputError as error:
        raise InputError(span, f"a digest names no problem that can be read: {error.cause}") from None
