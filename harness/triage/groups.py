"""Sorts diagnosed failures into causes.

A fault in a pass shows in many ways, so the pass and the broad kind of symptom name the cause. Every fault
of a builder is wrong from the first stage, so those are told apart by the traits that they cannot lose.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Final

from gpujit.problem import ConvProblem
from gpujit.sim import Kind
from harness.triage.diagnosis import Blame, Diagnosis
from harness.triage.shrink import Shrunk
from harness.triage.variants import Variant, size_of

_SYNCHRONISATION: Final = frozenset({Kind.SLM_RACE, Kind.BARRIER, Kind.DEADLOCK})


@dataclass(slots=True)
class Member:
    command: str  # that checks the case as the run did
    diagnosis: Diagnosis
    reduced: Shrunk | None = None

    @property
    def variant(self) -> Variant | None:
        return self.reduced.smallest if self.reduced else self.diagnosis.variant

    @property
    def kind(self) -> str:
        diagnosis = self.diagnosis
        if diagnosis.blame is Blame.STRUCTURE or diagnosis.finding is None:
            return diagnosis.obstacle or "diverged"
        return diagnosis.finding.failure.kind

    @property
    def needs(self) -> frozenset[str]:
        return self.reduced.needs if self.reduced else frozenset()

    @property
    def size(self) -> tuple[int, ...]:
        """Cases that can be shrunk come first."""
        if (variant := self.variant) is None:
            return (2,)
        return (0, *size_of(variant)) if can_shrink(self.diagnosis) else (1, variant.problem.flops)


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


def can_shrink(diagnosis: Diagnosis) -> bool:
    """Only our builder can make the kernels of smaller problems."""
    ours = diagnosis.ours
    return ours is not None and not ours.repaired_by and ours.kind != "declined"


def is_in_builder(diagnosis: Diagnosis) -> bool:
    return diagnosis.finding is not None and diagnosis.finding.is_builder


def place_of(diagnosis: Diagnosis) -> str:
    finding, variant = diagnosis.finding, diagnosis.variant
    if diagnosis.blame is Blame.STRUCTURE and diagnosis.difference:
        return diagnosis.difference.where.partition("#")[0]
    if finding is None or variant is None:
        return ""
    if finding.is_builder:
        problem = variant.problem
        if isinstance(problem, ConvProblem):
            return "conv-v2 builder" if problem.v2 else "conv builder"
        return "pool builder"
    return finding.stage


def group_by_true_cause(members: Iterable[Member]) -> list[Cause]:
    """The largest group first."""
    buckets: defaultdict[tuple[str, str, bool], list[Member]] = defaultdict(list)
    for member in sorted(members, key=lambda member: (member.size, member.command)):
        place, diagnosis = place_of(member.diagnosis), member.diagnosis
        if not place or (is_in_builder(diagnosis) and (not member.reduced or member.kind == Kind.PADDING)):
            symptom = member.kind
        else:
            symptom = "synchronisation" if member.kind in _SYNCHRONISATION else "data"
        buckets[place, symptom, diagnosis.blame is Blame.ONEDNN].append(member)
    causes = []
    for (place, _, _), bucket in buckets.items():
        parts = _split_by_needs(bucket) if is_in_builder(bucket[0].diagnosis) else [bucket]
        causes += [Cause(place, part) for part in parts]
    causes = _join_across_builders(causes)
    return sorted(causes, key=lambda cause: (-len(cause.members), cause.where, cause.example.command))


def _join_across_builders(causes: list[Cause]) -> list[Cause]:
    """The builders share parts, such as the epilogue, and a fault there needs the same in each."""
    joined: dict[object, Cause] = {}
    for cause in sorted(causes, key=lambda cause: cause.where):
        example = cause.example
        is_comparable = is_in_builder(example.diagnosis) and example.needs
        first = joined.setdefault((example.needs, example.kind) if is_comparable else id(cause), cause)
        if first is not cause:
            first.where += f" and {cause.where}"
            first.members += cause.members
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
