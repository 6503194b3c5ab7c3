"""The options that hold for every case of a run and can change a verdict."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Final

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

    @property
    def identity(self) -> str:
        """Without the limits: a verdict that was reached within one holds under any other."""
        library = digest_of_file(self.libdnnl) if self.libdnnl else ""
        return digest(library, self.seed, self.require_refs, self.only)

    def runs(self, witness: Witness) -> bool:
        return self.only in (None, witness)


DEFAULTS: Final = Settings()
