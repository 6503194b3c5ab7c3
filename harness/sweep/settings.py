"""The options that hold for every case of a run and can change a verdict."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Final

from harness.corpus import Entry
from harness.sweep.identity import digest, digest_of_file
from harness.sweep.result import Witness


@dataclass(frozen=True, slots=True)
class Settings:
    libdnnl: Path | None = None
    seed: int = 0
    require_refs: bool = False
    only: Witness | None = None  # the one witness to run
    memory: int | None = None  # in bytes, if less than the machine allows
    timeout: float | None = None  # for one case; by default it grows with the problem
    findings: tuple[Path, ...] = ()  # the user's own, beside the listed ones

    @property
    def identity(self) -> str:
        """Without the limits: a verdict that was reached within one holds under any other."""
        library = digest_of_file(self.libdnnl) if self.libdnnl else ""
        return digest(library, self.seed, self.require_refs, self.only, *map(digest_of_file, self.findings))

    def for_entry(self, entry: Entry | None) -> Settings:
        """A pasted reproducer brings its own seed and witness."""
        if entry is None or (entry.seed is None and not entry.only):
            return self
        seed = self.seed if entry.seed is None else entry.seed
        return replace(self, seed=seed, only=Witness(entry.only) if entry.only else self.only)

    def runs(self, witness: Witness) -> bool:
        return self.only in (None, witness)


DEFAULTS: Final = Settings()
