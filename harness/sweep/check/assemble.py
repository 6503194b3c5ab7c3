"""Makes one result of a case's observations."""

from __future__ import annotations

from collections.abc import Sequence

from harness.compare.structure import Structure
from harness.corpus import format_problem
from harness.status import Status, worst
from harness.sweep import reproducer
from harness.sweep.cases import Case
from harness.sweep.check.observations import (
    Comparison,
    Judgement,
    KernelFacts,
    LibraryFacts,
    LogFacts,
    Note,
    Observation,
    Tiling,
)
from harness.sweep.identity import digest
from harness.sweep.references import is_bundled, location_of
from harness.sweep.result import DIVERGED, Failure, Mode, Result, Witness
from harness.sweep.settings import Settings

_OWNERS = {Witness.ONEDNN: "oneDNN's kernel", Witness.OURS: "our kernel"}


def result_id(case: Case, settings: Settings) -> str:
    return digest(case.id, settings.identity)


def assemble(case: Case, settings: Settings, observations: Sequence[Observation]) -> Result:
    result = _result_of_case(case, settings)
    settings = settings.for_entry(case.entry)
    result.seed = settings.seed
    judgements: list[Judgement] = []
    comparison, tiling = None, Tiling(case.cfg)
    for observation in observations:
        match observation:
            case Judgement():
                judgements.append(observation)
            case Comparison():
                comparison = observation
            case Tiling():
                tiling = observation
            case KernelFacts():
                result.kernel_digest, result.features = observation.digest, observation.features
            case LogFacts():
                result.log_version = observation.version
            case LibraryFacts():
                result.onednn_version, result.implementation = observation.version, observation.implementation
            case Note() if observation.text not in result.notes:
                result.notes.append(observation.text)
    result.cfg, result.tiling_from = tiling.cfg, tiling.source
    result.repro = reproducer.run_arguments(case, tiling.cfg)
    result.command = reproducer.command(case, case.cfg if tiling.is_live else tiling.cfg, settings)
    _add_judgements(result, judgements)
    if comparison:
        _add_comparison(result, comparison, stands_alone=not judgements and not case.mode.simulates)
    if result.failed and not result.failures:
        result.failures.append(Failure(Witness.CASE, "no verdict"))
    result.finding = next((failure.finding for failure in result.failures if failure.finding), None)
    return result


def _result_of_case(case: Case, settings: Settings) -> Result:
    """A failure, until something shows otherwise."""
    result = Result(result_id(case, settings), case.index, "", "", case.gpu, Status.FAILED)
    result.name = reproducer.case_name(case)
    result.mode, result.flops = case.mode, case.flops
    if case.mode is not Mode.REPLAY:
        result.structure = Structure.UNRECORDED
    if case.log:
        result.log, result.log_is_bundled = location_of(case.log), is_bundled(case.log)
    result.stated_cfg = case.cfg
    if case.digest and not case.digest.is_bundled:
        result.digest_at = case.digest.location
    if case.library:
        result.onednn = case.library.which
    if case.entry:
        problem = case.entry.problem
        result.problem, result.family = format_problem(problem), problem.family
        result.types = ":".join(map(str, problem.types))
        result.zero_points = [
            name for name in problem.tensors if getattr(problem.attrs, f"{name}_zero_points", None)
        ]
    return result


def _add_judgements(result: Result, judgements: Sequence[Judgement]) -> None:
    if not judgements:
        return
    ranked = sorted(judgements, key=_rank)
    first = ranked[0]
    result.status, result.kind = first.status, first.kind
    result.mismatch, result.first_wrong_stage = first.mismatch, first.first_wrong_stage
    result.our_status = worst(each.status for each in ranked if each.witness is Witness.OURS)
    result.onednn_status = worst(each.status for each in ranked if each.witness is Witness.ONEDNN)
    result.reference = next((each.reference for each in ranked if each.reference), "")
    result.share_checked = min((each.share_checked for each in ranked if each.share_checked), default=None)
    result.failures = [
        Failure(each.witness, each.kind, each.fingerprint, each.kernel, each.finding, each.title)
        for each in ranked
        if each.status.is_failure
    ]
    result.reason = _joint_reason(ranked)


def _rank(judgement: Judgement) -> tuple[int, int]:
    return list(Status).index(judgement.status), list(Witness).index(judgement.witness)


def _joint_reason(ranked: Sequence[Judgement]) -> str:
    """Says whose kernel a reason is about, unless there is only one kernel or all give that reason."""
    if len({each.reason for each in ranked}) == 1:
        return ranked[0].reason
    reasons = []
    for each in ranked:
        if each.reason:
            owner = _OWNERS.get(each.witness)
            reasons.append(f"{owner}: {each.reason}" if owner else each.reason)
    return "; ".join(dict.fromkeys(reasons))


def _add_comparison(result: Result, comparison: Comparison, stands_alone: bool) -> None:
    result.structure = comparison.structure
    result.passes, result.changed_by_onednn = comparison.passes, comparison.changed_by_onednn
    if difference := comparison.difference:
        result.first_divergence, result.diff = difference.where, difference.rows
        result.stages = comparison.stages
        result.reason = "; ".join(filter(None, (result.reason, difference.reason)))
    if comparison.structure is Structure.DIVERGED:
        result.failures.append(Failure(Witness.STRUCTURE, DIVERGED, comparison.fingerprint))
    if stands_alone:
        result.status = Status.FAILED if result.failures else Status.PASSED
