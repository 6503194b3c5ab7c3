"""Groups failures by what a sweep can tell of their cause without bisecting."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from harness.sweep.result import Failure, Result, Witness

_WRONG_VALUES = "wrong-values"


def group_by_cause(
    results: Sequence[Result], unaccepted: Mapping[str, Sequence[Failure]] | None = None
) -> list[tuple[str, list[Result]]]:
    """The largest group first, each with its smallest case first."""
    groups: defaultdict[str, list[Result]] = defaultdict(list)
    for result in results:
        groups[cause_of(result, (unaccepted or {}).get(result.id, ()))].append(result)
    ordered = sorted(groups.items(), key=lambda item: (-len(item[1]), item[0]))
    return [(cause, sorted(members, key=lambda result: result.flops)) for cause, members in ordered]


def cause_of(result: Result, failures: Sequence[Failure] = ()) -> str:
    """Of `failures`, or else of all that the result has. Where the IR parts, that explains the values too."""
    failures = failures or result.failures
    if result.first_divergence and any(failure.witness is Witness.STRUCTURE for failure in failures):
        return f"diverges at {result.first_divergence}"
    if not failures:
        return result.status.value
    failure = next((each for each in failures if not each.finding), failures[0])
    if failure.finding:
        return failure.named_finding
    primitive = result.family.partition(" ")[0]
    if result.first_wrong_stage:
        return f"{primitive} {failure.kind} from {result.first_wrong_stage.partition('#')[0]}"
    cause = f"{primitive} {failure.kind or result.status.value}".strip()
    if failure.kind == _WRONG_VALUES:
        # This kind names no fault, so add what decides which of the builder's code runs.
        cause = f"{result.family} {failure.kind}"
        if result.zero_points:
            cause += f" with {'+'.join(result.zero_points)} zero points"
    if result.onednn and failure.witness is Witness.ONEDNN:
        cause += f" in oneDNN {result.onednn_version or result.onednn}"
    return cause
