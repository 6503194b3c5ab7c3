"""Sorts diagnosed failures into causes.

A fault in a pass shows in many ways, so the pass and the broad kind of symptom name the cause. Every fault
of a builder is wrong from the first stage, and a release's machine code has no stages, so those are told
apart by the traits that they cannot lose.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Final

from gpujit.lowering import lower
from gpujit.sim import Kind
from harness.findings.model import Finding, version_numbers
from harness.sweep.result import DIVERGED
from harness.triage.diagnosis import Blame, Diagnosis, Target
from harness.triage.shrink import Shrunk
from harness.trials.knobs import size_of
from harness.trials.variant import Variant

_SYNCHRONISATION: Final = frozenset({Kind.SLM_RACE, Kind.BARRIER, Kind.DEADLOCK, Kind.SCOREBOARD})


@dataclass(slots=True)
class Member:
    command: str  # that checks the case as the run did
    diagnosis: Diagnosis
    reduced: Shrunk | None = None
    index: int = 0  # of its suspect
    options: tuple[str, ...] = ()  # that `gpujit run` needs to give a smaller case the same verdict
    proposal: Finding | None = None  # a rule for an unknown cause
    issue: str = ""

    @property
    def variant(self) -> Variant | None:
        if self.reduced:
            return self.reduced.smallest
        diagnosis = self.diagnosis
        return diagnosis.variant if diagnosis.target in (None, Target.OUR_KERNEL) else diagnosis.asked

    @property
    def kind(self) -> str:
        defect = self.diagnosis.defect
        return defect.symptom.kind if defect else self.diagnosis.obstacle or DIVERGED

    @property
    def finding(self) -> Finding | None:
        defect = self.diagnosis.defect
        return defect.finding if defect else None

    @property
    def needs(self) -> frozenset[str]:
        return self.reduced.needs if self.reduced else frozenset()

    @property
    def size(self) -> tuple[int, ...]:
        """Cases that can be shrunk come first."""
        if (variant := self.variant) is None:
            return (2,)
        return (0, *size_of(variant)) if self.diagnosis.target else (1, variant.problem.flops)


@dataclass(slots=True)
class Cause:
    where: str
    members: list[Member] = field(default_factory=list)  # the smallest first

    @property
    def example(self) -> Member:
        return self.members[0]

    @property
    def kinds(self) -> Counter[str]:
        return Counter(member.kind for member in self.members)

    @property
    def blames(self) -> Counter[str]:
        return Counter(str(member.diagnosis.blame) for member in self.members)


def is_told_by_needs(diagnosis: Diagnosis) -> bool:
    """Whether the place of the fault is too wide to tell it from another."""
    defect = diagnosis.defect
    if defect is None or defect.finding:
        return False
    is_machine_code = diagnosis.target is Target.LIBRARY_KERNEL and not defect.stage
    return defect.is_builder or defect.is_code_generator or is_machine_code


def place_of(diagnosis: Diagnosis) -> str:
    defect, variant = diagnosis.defect, diagnosis.variant
    if diagnosis.blame.is_structural and diagnosis.difference:
        return diagnosis.difference.pass_name
    if defect is None or variant is None:
        return ""
    if defect.finding:
        return f"finding {defect.finding.number}"
    if defect.is_builder:
        return f"{lower(variant.problem).problem.primitive} builder"
    if not defect.stage and diagnosis.target is Target.LIBRARY_KERNEL:
        return f"oneDNN {diagnosis.version} {variant.problem.primitive}"
    return defect.stage


def group_by_true_cause(members: Iterable[Member]) -> list[Cause]:
    """Unknown causes come before findings, and large groups before small ones."""
    buckets: defaultdict[tuple[str, str, bool], list[Member]] = defaultdict(list)
    for member in sorted(members, key=_order):
        is_theirs_alone = member.diagnosis.blame is Blame.ONEDNN
        buckets[place_of(member.diagnosis), _symptom_class(member), is_theirs_alone].append(member)
    causes = []
    for (place, _, _), bucket in buckets.items():
        parts = _split_by_needs(bucket) if is_told_by_needs(bucket[0].diagnosis) else [bucket]
        causes += [Cause(place, part) for part in parts]
    return sorted(_join_across_places(causes), key=_rank)


def distinct_examples(causes: Iterable[Cause]) -> list[Member]:
    """One case that fails alike in several releases counts once, even if they fall into several groups."""
    chosen: dict[object, Member] = {}
    for member in sorted((cause.example for cause in causes), key=_order):
        variant = member.diagnosis.variant
        key = (variant.problem, variant.gpu.name, member.kind) if variant else member.command
        chosen.setdefault(key, member)
    return list(chosen.values())


def _order(member: Member) -> tuple[list[int], tuple[int, ...], str]:
    """The newest library's failure makes the best example."""
    library = member.diagnosis.library
    age = [-number for number in version_numbers(library.version)] if library else [0]
    return age, member.size, member.command


def _rank(cause: Cause) -> tuple[bool, int, str, str]:
    return bool(cause.example.finding), -len(cause.members), cause.where, cause.example.command


def _symptom_class(member: Member) -> str:
    """Failures in one place share a group only if they share this."""
    if member.finding:
        return ""
    if not place_of(member.diagnosis):
        return member.kind
    if is_told_by_needs(member.diagnosis) and (not member.reduced or member.kind == Kind.PADDING):
        return member.kind
    return "synchronisation" if member.kind in _SYNCHRONISATION else "data"


def _join_across_places(causes: list[Cause]) -> list[Cause]:
    """The builders share parts, such as the epilogue, and so do releases. A fault there needs the same."""
    joined: dict[object, Cause] = {}
    for cause in sorted(causes, key=lambda cause: cause.where):
        example = cause.example
        is_comparable = is_told_by_needs(example.diagnosis) and example.needs
        key = example.needs, example.kind, example.diagnosis.blame is Blame.ONEDNN
        first = joined.setdefault(key if is_comparable else id(cause), cause)
        if first is not cause:
            first.where += f" and {cause.where}"
            first.members = sorted(first.members + cause.members, key=_order)
    return list(joined.values())


def _split_by_needs(members: list[Member]) -> list[list[Member]]:
    """A case that needs all that a group does, and more, has been left in a local minimum: it joins them."""
    by_needs: defaultdict[frozenset[str], list[Member]] = defaultdict(list)
    for member in members:
        by_needs[member.needs].append(member)
    roots: dict[frozenset[str], list[Member]] = {}
    for needs in sorted(by_needs, key=lambda needs: (len(needs), sorted(needs))):
        kinds = {member.kind for member in by_needs[needs]}
        # Every case has all of no traits, so a group that needs none must at least share the symptom.
        hosts = [
            root
            for root, others in roots.items()
            if root < needs and (root or not kinds.isdisjoint(other.kind for other in others))
        ]
        roots.setdefault(max(hosts, key=len, default=needs), []).extend(by_needs[needs])
    return list(roots.values())
