"""Takes one case to its result. The command line and the pytest plugin both come through here."""

from __future__ import annotations

import shlex
import time
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from gpujit.compile import build_kernel
from gpujit.errors import BadConfig, Declined, OverBudget, PassError, Unimplemented
from gpujit.hw import GPUS
from gpujit.ir.parser import ParseError
from gpujit.ir.printer import format_stmt
from gpujit.ir.verifier import verify
from gpujit.kernel import Kernel, Stage
from gpujit.problem import ConvProblem, Problem
from gpujit.stages import find_stage, stage_labels
from harness.compare.structure import Structure, compare_structure
from harness.corpus import format_problem
from harness.logs.catalog import BUNDLED_REFERENCES, UNREADABLE, LogRef
from harness.logs.kernel_log import KernelLog
from harness.status import Status
from harness.sweep.cases import Case, Mode
from harness.sweep.coverage import kernel_features
from harness.sweep.result import Result


@dataclass(frozen=True, slots=True)
class Settings:
    libdnnl: Path | None = None
    seed: int = 0
    require_refs: bool = False


class _Stop(Exception):
    """Ends a case early, with its status, kind and reason."""


def check_case(case: Case, settings: Settings = Settings(), threads: int = 1) -> Result:
    """Never raises: whatever goes wrong is this case's result."""
    start = time.perf_counter()
    result = blank_result(case)
    try:
        _check(case, result, settings, threads)
    except Exception as error:
        result.status, result.kind, reason = _explain(error)
        result.reason = "; ".join(filter(None, (reason, result.reason)))
    result.seconds = round(time.perf_counter() - start, 4)
    return result


def blank_result(case: Case) -> Result:
    """A failure, until something shows otherwise."""
    result = Result(case.id, case.index, "", "", case.gpu, Status.FAILED, flops=case.flops)
    result.log = str(case.log) if case.log else None
    if case.mode is not Mode.REPLAY:
        result.structure = Structure.DIVERGED if case.log else Structure.UNRECORDED
    if case.entry:
        problem = case.entry.problem
        result.problem = format_problem(problem)
        primitive = "pool" if not isinstance(problem, ConvProblem) else "conv-v2" if problem.v2 else "conv"
        result.family = f"{primitive} {'FWD' if problem.direction.is_forward else problem.direction.name[:5]}"
        weights = [problem.wei_type] if isinstance(problem, ConvProblem) else []
        result.types = ":".join(map(str, [problem.src_type, *weights, problem.dst_type]))
    _set_cfg(result, case, case.cfg)
    return result


def _set_cfg(result: Result, case: Case, cfg: str) -> None:
    result.cfg = cfg
    if case.entry:
        options = ["--gpu", case.gpu, *(["--cfg", cfg] if cfg else [])]
        result.repro = shlex.join([*options, *case.entry.repro.split()])
    if case.mode is not Mode.RUN:
        stage = ["--stage", case.stage] if case.stage else []
        result.command = f"gpujit {case.mode} {shlex.join([*stage, _as_operand(case.log)])}"
    elif case.log and BUNDLED_REFERENCES not in case.log.path.parents:
        result.command = f"gpujit run --refs {shlex.quote(str(case.log))} {result.repro}"
    else:
        result.command = f"gpujit run {result.repro}"


def _as_operand(log: LogRef | None) -> str:
    return f"./{log}" if str(log).startswith("-") else str(log)


def _check(case: Case, result: Result, settings: Settings, threads: int) -> None:
    if case.entry is None:
        raise _Stop(Status.FAILED, "unreadable log", case.log.fault if case.log else "")
    if case.entry.listed or case.entry.status:
        status = Status.LISTED if case.entry.listed else case.entry.status
        raise _Stop(status, case.entry.reason, "" if case.entry.listed else case.entry.reason)
    problem = case.entry.problem
    log = _read(case.log, result) if case.log else None
    if log:
        _set_cfg(result, case, log.cfg)
    if log and case.mode is Mode.REPLAY:
        _replay(problem, log, case.stage, result, settings, threads)
    elif log and case.mode is Mode.PER_PASS:
        _compare_passes(log, result)
    else:
        kernel = _build(problem, case, result, log)
        if log:
            _compare(kernel, log, result)
        if case.mode is Mode.DIFF:
            result.status = Status.FAILED if result.structure is Structure.DIVERGED else Status.PASSED
            return
        _simulate(problem, kernel, None, result, settings, threads)
        if settings.require_refs and not log and not result.status.is_failure:
            raise _Stop(Status.FAILED, "unrecorded", "no log records this case, and --require-refs is set")


@contextmanager
def _timed(result: Result, part: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    result.timings[part] = round(time.perf_counter() - start, 5)


def _read(ref: LogRef, result: Result) -> KernelLog:
    with _timed(result, "reading"):
        try:
            log = ref.read()
        except UNREADABLE as error:
            raise _Stop(Status.FAILED, "unreadable log", f"cannot read the log: {error}") from None
    result.log_version = log.version
    if not log.body:
        raise _Stop(Status.FAILED, "no kernel in log", "the log holds no finished kernel")
    return log


def _build(problem: Problem, case: Case, result: Result, log: KernelLog | None) -> Kernel:
    result.first_divergence = "build" if log else None  # stands if the builder gives up
    with _timed(result, "building"):
        kernel = build_kernel(problem, GPUS[case.gpu], result.cfg)
        verify(kernel.body)
    _set_cfg(result, case, result.cfg if log else kernel.cfg or result.cfg)
    result.features = kernel_features(kernel)
    result.kernel_digest = _digest(format_stmt(kernel.body, annotate=True))
    return kernel


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:12]


def _compare(kernel: Kernel, log: KernelLog, result: Result) -> None:
    with _timed(result, "structure"):
        result.structure, difference = compare_structure(kernel, log)
    result.first_divergence = difference.where if difference else None
    if difference:
        result.reason, result.diff = difference.reason, difference.rows
        result.stages = stage_labels(stage.name for stage in log.stages)


def _compare_passes(log: KernelLog, result: Result) -> None:
    from harness.compare.per_pass import check_passes

    checks = check_passes(log)
    if not checks:
        raise _Stop(Status.SKIPPED, "", "the log holds no stages")
    result.passes = [(check.name, check.matched) for check in checks]
    result.changed_by_onednn = [check.changed for check in checks]
    result.status, result.structure = Status.PASSED, Structure.IDENTICAL
    labels = stage_labels(check.name for check in checks)
    for label, check in zip(labels, checks, strict=True):
        if not check.matched:
            result.status, result.structure = Status.FAILED, Structure.DIVERGED
            result.first_divergence, result.diff, result.stages = label, check.diff, labels
            result.reason = check.error or f"given oneDNN's input, our {label} gives other IR"
            break


def _replay(
    problem: Problem, log: KernelLog, stage: str, result: Result, settings: Settings, threads: int
) -> None:
    from harness.logs.recorded_kernel import kernel_from_log, stages_from_log

    with _timed(result, "parsing"):
        kernel = kernel_from_log(log, problem)
        stages = None
        if stage == "all":
            stages = [*stages_from_log(log), Stage("kernel", kernel.body)]
        elif stage:
            try:
                stages = stages_from_log(log, [find_stage([logged.name for logged in log.stages], stage)])
            except LookupError as error:
                raise _Stop(Status.SKIPPED, "", str(error).partition(";")[0]) from None
    result.features = kernel_features(kernel)
    result.kernel_digest = _digest(log.body)
    _simulate(problem, kernel, stages, result, settings, threads)


def _simulate(
    problem: Problem,
    kernel: Kernel,
    stages: Sequence[Stage] | None,
    result: Result,
    settings: Settings,
    threads: int,
) -> None:
    from harness.execute import check_results

    verdict = check_results(
        problem, kernel, stages=stages, threads=threads, seed=settings.seed, libdnnl=settings.libdnnl
    )
    result.status, result.kind, result.notes = verdict.status, verdict.kind, list(verdict.notes)
    result.reason = "; ".join(filter(None, (verdict.reason, result.reason)))
    result.mismatch, result.reference = verdict.mismatch, verdict.reference
    result.timings |= {part: round(seconds, 5) for part, seconds in verdict.seconds.items()}
    if stages and verdict.first_wrong_stage is not None:
        result.first_wrong_stage = stage_labels(stage.name for stage in stages)[verdict.first_wrong_stage]


def _explain(error: Exception) -> tuple[Status, str, str]:
    match error:
        case _Stop():
            status, kind, reason = error.args
            return status, kind, reason
        case Declined():
            return Status.SKIPPED, "", str(error)
        case Unimplemented():
            return Status.UNIMPLEMENTED, str(error), str(error)
        case OverBudget():
            return Status.FAILED, "over budget", str(error)
        case BadConfig():
            return Status.INVALID_ARGUMENTS, "bad cfg", str(error)
        case PassError():
            return Status.FAILED, f"error in {str(error).partition(':')[0]}", str(error)
        case ParseError():
            return Status.FAILED, "garbled log", str(error)
        case MemoryError():
            return Status.FAILED, "out of memory", "the worker ran out of memory"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{'/'.join(Path(frame.filename).parts[-2:])}:{frame.lineno}"
    return Status.FAILED, f"internal error at {place}", f"internal error at {place}: {error!r}"
