"""Runs one kernel of a case against the reference: ours, a log's, or that of a real library."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from gpujit.errors import Unimplemented
from gpujit.hw import find_gpu
from gpujit.ir.parser import parse_stmt
from gpujit.kernel import Kernel, Stage
from gpujit.stages import FINAL_STAGE, find_stage, stage_labels
from harness.compare.consistency import find_contradiction
from harness.execute import Judge, Verdict, check_primitive, check_results
from harness.execute.listing import check_listing
from harness.logs.kernel_log import KernelLog
from harness.logs.pairing.recovery import paired
from harness.logs.reader import live_log
from harness.logs.recorded_kernel import host_side, stages_from_log
from harness.onednn import Library, PrimitiveError, create_primitive
from harness.status import Status
from harness.sweep.check import kernels
from harness.sweep.check.errors import BUILD_ERRORS, judgement_of_error
from harness.sweep.check.naming import named
from harness.sweep.check.observations import Checking, Judgement, KernelFacts, LibraryFacts, Note, Observation
from harness.sweep.identity import digest
from harness.sweep.result import Witness
from harness.trials.makers import (
    logged_ir_trial,
    logged_trial,
    trial_of_kernel,
    trial_of_primitive,
    trial_of_refusal,
)


def run_ours(checking: Checking, kernel: Kernel, facts: KernelFacts) -> Iterator[Observation]:
    verdict = check_results(checking.problem, kernel, **_options(checking))
    judgement = yield from _judgement(
        checking, Witness.OURS, verdict, kernels.digest_of_launch(kernel, facts)
    )
    yield named(checking, judgement, partial(trial_of_kernel, kernel=kernel), verdict)


def run_logged(checking: Checking, log: KernelLog, describe: bool = False) -> Iterator[Observation]:
    """Its IR and its assembly must both be right. With `describe`, the result has its features."""
    wanted = checking.case.stage
    assembly = log.assembly if wanted in ("", "all") else None
    try:
        with checking.timed("parsing"):
            log = paired(log)
            yield from map(Note, log.notes)
            host = host_side(log, checking.problem)
            kernel = yield from _parsed(log, host, is_needed=assembly is None)
            stages = _stages(log, kernel, wanted) if kernel else None
    except LookupError:
        yield Judgement(Witness.CASE, Status.SKIPPED, f"this kernel has no stage '{wanted}'")
        return
    except BUILD_ERRORS as error:
        yield judgement_of_error(Witness.ONEDNN, error)
        return
    except ValueError as error:  # in the IR or in the configuration
        yield Judgement(Witness.CASE, Status.FAILED, str(error), "garbled log")
        return
    if found := find_contradiction(log, host):
        yield Judgement(Witness.CASE, Status.FAILED, found.reason, "contradictory log", found.where)
    facts = kernels.kernel_facts(kernel or host, log.body)
    if describe:
        yield facts
    identity, options, of_ir = kernels.digest_of_launch(host, facts), _options(checking), None
    if kernel:
        verdict = check_results(
            checking.problem, kernel, stages=stages, codegen_faults=not assembly, **options
        )
        of_ir = yield from _judgement(checking, Witness.ONEDNN, verdict, identity, stages)
        if not stages:  # the findings are about final kernels
            of_ir = named(
                checking, of_ir, partial(logged_ir_trial, log=log, has_code=bool(assembly)), verdict
            )
        yield of_ir
    if assembly:
        verdict = check_listing(Judge(checking.problem, **options), host, assembly.text, log.body)
        of_code = yield from _judgement(checking, Witness.ONEDNN, verdict, identity)
        if verdict.kind != "garbled log" and not stages:
            of_code = named(checking, of_code, partial(logged_trial, log=log), verdict)
        is_alike = of_ir and (of_ir.fingerprint, of_ir.finding) == (of_code.fingerprint, of_code.finding)
        if is_alike and verdict.status.is_failure:
            yield Note("the assembly fails as the IR does")  # one fault is one failure
        else:
            yield of_code
    elif log.stages and not wanted:
        yield Note("the log lists no assembly, so only its IR was run")


def _parsed(log: KernelLog, host: Kernel, is_needed: bool) -> Generator[Observation, None, Kernel | None]:
    """None where the log omits a fact of its IR, and the assembly can give the verdict."""
    try:
        return replace(host, body=parse_stmt(log.body))
    except Unimplemented as lack:
        if is_needed:
            raise
        yield Note(f"only the assembly was run, since {lack}")
        return None


def _stages(log: KernelLog, kernel: Kernel, wanted: str) -> list[Stage] | None:
    if wanted == "all":
        return [*stages_from_log(log), Stage(FINAL_STAGE, kernel.body)]
    if wanted:
        return stages_from_log(log, [find_stage([stage.name for stage in log.stages], wanted)])
    return None


def run_library(checking: Checking, library: Library) -> Generator[Observation, None, KernelLog | None]:
    """Returns the log of the primitive's kernel, if the library writes one."""
    case, runs_it = checking.case, checking.settings.runs(Witness.ONEDNN)
    if not (runs_it or library.is_developer_build):
        return None
    try:
        with checking.timed("creating"):
            primitive = create_primitive(library, checking.problem, find_gpu(case.gpu), case.cfg)
    except PrimitiveError as error:
        yield LibraryFacts(error.version, error.implementation)
        judgement = Judgement(Witness.ONEDNN, error.status, error.reason, error.kind)
        yield named(checking, judgement, partial(trial_of_refusal, library=library, error=error))
        return None
    yield LibraryFacts(primitive.version, primitive.implementation)
    yield from map(Note, primitive.notes)
    if runs_it:
        verdict = check_primitive(checking.problem, primitive, **_options(checking))
        judgement = yield from _judgement(checking, Witness.ONEDNN, verdict, primitive.digest)
        yield named(
            checking, judgement, partial(trial_of_primitive, library=library, primitive=primitive), verdict
        )
    if not library.is_developer_build:
        return None
    with checking.timed("reading"):
        log = live_log(primitive.log, checking.problem, case.gpu, case.cfg)
    yield from kernels.log_facts(log)
    return log


def _options(checking: Checking) -> dict[str, Any]:
    settings = checking.settings
    return {
        "threads": checking.threads,
        "seed": settings.seed,
        "libdnnl": settings.libdnnl,
        "memory": settings.memory,
    }


def _judgement(
    checking: Checking, witness: Witness, verdict: Verdict, kernel: str, stages: Sequence[Stage] | None = None
) -> Generator[Observation, None, Judgement]:
    for part, seconds in verdict.seconds.items():
        checking.timings[part] = checking.timings.get(part, 0.0) + seconds
    first_wrong_stage = None
    if stages and verdict.first_wrong_stage is not None:
        first_wrong_stage = stage_labels(stage.name for stage in stages)[verdict.first_wrong_stage]
    yield from map(Note, verdict.notes)
    return Judgement(
        witness,
        verdict.status,
        verdict.reason,
        verdict.kind,
        digest(verdict.fingerprint, length=8),
        kernel,
        mismatch=verdict.mismatch,
        reference=verdict.reference,
        share_checked=verdict.checked_share if 0 < verdict.checked_share < 1 else None,
        first_wrong_stage=first_wrong_stage,
    )
