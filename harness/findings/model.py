"""What a file of findings holds. docs/findings.md explains each key."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Final

FORMAT_VERSION: Final = 1
FIRST_USER_NUMBER: Final = 1000  # lower ones are kept for gpujit's own list, which grows


@dataclass(frozen=True, slots=True)
class Rule:
    """Recognises a fault. The conditions say where it can be, and the proofs show that nothing else is."""

    # Conditions. One that is empty always holds.
    kinds: tuple[str, ...]
    primitives: tuple[str, ...] = ()
    gpus: tuple[str, ...] = ()
    types: tuple[str, ...] = ()  # src, the weights or dst has one of these
    launches: tuple[str, ...] = ()  # kernels that a library launches, in this order, among any others
    needs: tuple[str, ...] = ()  # traits of the case
    reason: tuple[str, ...] = ()  # texts in the failure's reason, which quotes the faulty statement

    # Proofs. There is at least one, and each that is given must hold.
    repair: str = ""  # our kernel is right with this `Repair`, and without it does what the witness does
    patch: str = ""  # the witness's own machine code is right with this one of `PATCHES`
    stage: str = ""  # the failure is whole as soon as this pass has run, and absent before
    passes_without: tuple[str, ...] = ()  # the same witness is right without each of these traits
    declined: str = ""  # our builder foresees that oneDNN can make no kernel, in these words
    harmless: bool = False  # with this one check off, the kernel is right

    @property
    def has_proof(self) -> bool:
        return any((self.repair, self.patch, self.stage, self.passes_without, self.declined, self.harmless))


@dataclass(frozen=True, slots=True)
class Reproducer:
    command: str
    kind: str  # of its failure, or SKIPPED
    says: str = ""  # words of its reason


@dataclass(frozen=True, slots=True)
class Finding:
    number: int
    title: str
    rules: tuple[Rule, ...]  # any one is enough
    section: str = ""  # of the page
    effect: str = ""
    reached_by: str = ""
    shown_by: str = ""  # which of oneDNN's IR, machine code or creation of the primitive was seen to fail
    rarity: int = 0  # orders the table, from 1 for what a user is most likely to meet; 0 goes last
    cause: str = ""  # Markdown
    source: tuple[str, ...] = ()  # `FILE:LINE` under src/gpu/intel
    releases: tuple[str, ...] = ()  # that were seen to have it
    fixed_in: str = ""  # from this release on, the same failure is a regression and no rule names it
    workaround: str = ""
    reproducers: tuple[Reproducer, ...] = ()

    def __str__(self) -> str:
        return f"finding {self.number}: {self.title}"

    def is_fixed_in(self, version: str) -> bool:
        return bool(self.fixed_in and version) and version_numbers(version) >= version_numbers(self.fixed_in)


def version_numbers(version: str) -> list[int]:
    return [int(part) for part in version.split(".") if part.isdecimal()]
