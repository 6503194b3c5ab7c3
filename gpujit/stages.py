"""How users name a stage: its index from 0, or its pass, with `#2` for the second run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Final

FINAL_STAGE: Final = "kernel"  # what follows the last pass


def stage_labels(names: Iterable[str]) -> list[str]:
    runs: Counter[str] = Counter()
    labels = []
    for name in names:
        runs[name] += 1
        labels.append(name if runs[name] == 1 else f"{name}#{runs[name]}")
    return labels


def find_stage(names: Sequence[str], wanted: str) -> int:
    labels = stage_labels(names)
    if wanted.isdecimal() and int(wanted) < len(labels):
        return int(wanted)
    if (label := wanted.removesuffix("#1")) in labels:
        return labels.index(label)
    listing = ", ".join(f"{index} {label}" for index, label in enumerate(labels)) or "none"
    raise LookupError(f"this kernel has no stage '{wanted}'; its stages are: {listing}")
