"""Takes one case to its result. The command line and the pytest plugin both come through here."""

from __future__ import annotations

import shlex
import time
import traceback
from collections.abc import Sequence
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
from gpujit.stages import FINAL_STAGE, find_stage, stage_labels
from harness.compare.structure import Difference, Structure, compare_structure, unmatched_passes
from harness.corpus import format_problem
from harness.logs.catalog import BUNDLED_REFERENCES, LogRef
from harness.logs.kernel_log import Flaw, KernelLog
from harness.status import Status
from harness.sweep.cases import Case, Mode
from harness.sweep.coverage import kernel_features
from harness.sweep.result import Result
from harness.sweep.workers import Lost
from harness.timing import timed


@dataclass(frozen=True, slots=True)
class Settings:
    libdnnl: Path | None = None
    seed: int = 0
    require_refs: bool = False

    def as_options(self) -> str:
        """What a reproducer has to say to come to the same verdict."""
        words = ["--libdnnl", str(self.libdnnl)] * bool(self.libdnnl) + ["--seed", str(self.seed)] * bool(
            self.seed
        )
        return shlex.join(words + ["--require-refs"] * self.require_refs)


class _Stop(Exception):
    """Ends a case early, with its status, kind and reason."""


def check_case(case: Case, settings: Settings = Settings(), threads: int = 1) -> Result:
    """Never raises: whatever goes wrong is this case's result."""
    start = time.perf_counter()
    result = blank_result(case)
    try:
        _check(case, result, settings, threads)
    except Exception as error:
        result.status, result.kind, reason = explain_error(error)
        result.reason = "; ".join(filter(None, (reason, result.reason)))
        if case.mode is Mode.DIFF and result.failed and not result.status.is_failure:
            result.status = Status.FAILED  # our builder declines what oneDNN's built
    return _finished(result, case, settings, time.perf_counter() - start)


def lost_result(case: Case, settings: Settings, lost: Lost) -> Result:
    """For a case whose worker never answered."""
    result = blank_result(case)
    result.kind, result.reason = lost.kind, lost.reason
    return _finished(result, case, settings, lost.seconds)


def _finished(result: Result, case: Case, settings: Settings, seconds: float) -> Result:
    if case.mode in (Mode.RUN, Mode.REPLAY) and (options := settings.as_options()):
        command = f"gpujit {case.mode} "
        result.command = result.command.replace(command, f"{command}{options} ", 1)
    result.timings = {part: round(spent, 5) for part, spent in result.timings.items()}
    result.seconds = round(seconds, 4)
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
    if case.mode is Mode.AGAINST:
        operands = [_as_operand(case.log or case.against)]
        operands += ["--against", _as_operand(case.against)] if case.log and case.against else []
        result.command = f"gpujit diff {shlex.join(operands)}"
    elif case.mode is not Mode.RUN:
        stage = ["--stage", case.stage] if case.stage else []
        result.command = f"gpujit {case.mode} {shlex.join([*stage, _as_operand(case.log)])}"
    elif case.log and BUNDLED_REFERENCES not in case.log.path.parents:
        result.command = f"gpujit run --refs {shlex.quote(str(case.log))} {result.repro}".rstrip()
    else:
        result.command = f"gpujit run {result.repro}"


def _as_operand(log: LogRef | None) -> str:
    return f"./{log}" if str(log).startswith("-") else str(log)


def _check(case: Case, result: Result, settings: Settings, threads: int) -> None:
    if case.entry is None:
        ref = case.log or case.against or LogRef(Path())
        result.structure = result.structure and Structure.UNRECORDED
        raise _Stop(Status.FAILED, ref.flaw or Flaw.UNREADABLE, ref.fault)
    if case.entry.listed or case.entry.status:
        status = Status.LISTED if case.entry.listed else case.entry.status
        raise _Stop(status, case.entry.reason, "" if case.entry.listed else case.entry.reason)
    problem = case.entry.problem
    if case.mode is Mode.AGAINST:
        _compare_builds(case, problem, result)
        return
    log = _read(case.log, result) if case.log else None
    if log:
        _set_cfg(result, case, log.cfg)
        if log.flaw is Flaw.LEVEL_TOO_LOW and log.tiling and case.mode is Mode.RUN:
            result.structure, log = Structure.UNRECORDED, None  # its tiling is still worth checking
        else:
            _require_kernel(log, problem, result)
    if log and case.mode is Mode.REPLAY:
        _replay(problem, log, case.stage, result, settings, threads)
    elif log and case.mode is Mode.PER_PASS:
        _compare_passes(log, result)
    else:
        kernel = _build(problem, case, result, log)
        if log:
            _compare(kernel, log, result)
        if case.mode is Mode.DIFF:
            _status_from_structure(result)
            return
        _simulate(problem, kernel, None, result, settings, threads)
        if settings.require_refs and not log and not result.status.is_failure:
            raise _Stop(Status.FAILED, "unrecorded", "no log records this case, and --require-refs is set")


def _status_from_structure(result: Result) -> None:
    result.status = Status.FAILED if result.structure is Structure.DIVERGED else Status.PASSED


def _read(ref: LogRef, result: Result, recovered: bool = True) -> KernelLog:
    with timed(result.timings, "reading"):
        log = ref.read() if recovered else ref.read_as_logged()
    result.log_version, result.notes = log.version, list(log.notes)
    return log


def _require_kernel(log: KernelLog, problem: Problem, result: Result) -> None:
    if log.flaw is None:
        return
    result.structure = result.structure and Structure.UNRECORDED
    reason = log.flaw_reason
    if log.flaw is Flaw.CREATION_FAILED and log.tiling:
        try:
            build_kernel(problem, log.device, log.cfg)
        except (BadConfig, Declined, PassError, Unimplemented) as error:
            reason += f"; our build of its last tiling fails too: {error}"
    raise _Stop(Status.SKIPPED if log.flaw is Flaw.LEVEL_TOO_LOW else Status.FAILED, log.flaw, reason)


def _build(problem: Problem, case: Case, result: Result, log: KernelLog | None) -> Kernel:
    result.first_divergence = "build" if log else None  # stands if the builder gives up
    with timed(result.timings, "building"):
        is_built = log and case.log and case.log.entry and case.log.entry.problem == problem
        kernel = (log.rebuilt if log and is_built else None) or build_kernel(
            problem, log.device if log else GPUS[case.gpu], result.cfg
        )
        verify(kernel.body)
    _set_cfg(result, case, result.cfg if log else kernel.cfg or result.cfg)
    result.features = kernel_features(kernel)
    result.kernel_digest = _digest(format_stmt(kernel.body, annotate=True))
    return kernel


def _digest(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:12]


def _compare(kernel: Kernel, log: KernelLog, result: Result) -> None:
    with timed(result.timings, "structure"):
        result.structure, difference = compare_structure(kernel, log)
    _report(difference, log, [stage.name for stage in kernel.stages], "gpujit", result)


def _report(
    difference: Difference | None, log: KernelLog, other_passes: list[str], other: str, result: Result
) -> None:
    passes = [stage.name for stage in log.stages]
    result.first_divergence = difference.where if difference else None
    if difference:
        result.reason, result.diff, result.stages = difference.reason, difference.rows, stage_labels(passes)
    if passes and other_passes and passes != other_passes:
        for owner, sides in (("this log", (passes, other_passes)), (other, (other_passes, passes))):
            if labels := unmatched_passes(*sides):
                result.notes.append(f"only {owner} has {', '.join(labels)}")


def _compare_builds(case: Case, problem: Problem, result: Result) -> None:
    from harness.compare.releases import compare_logs, is_unchanged

    if case.log:
        new = _read(case.log, result, recovered=False)
        _set_cfg(result, case, new.cfg)
        _require_kernel(new, problem, result)
    result.structure = Structure.UNRECORDED
    if not (case.log and case.against):
        raise _Stop(Status.SKIPPED, "", f"only the {'new' if case.log else 'old'} logs have this problem")
    if (old := case.against.read_as_logged()).flaw:
        raise _Stop(Status.SKIPPED, "", f"the old log has no kernel: {old.flaw_reason}")
    if is_unchanged(new, old):
        result.status, result.structure = Status.PASSED, Structure.IDENTICAL
        return
    new, old = case.log.read(), case.against.read()
    with timed(result.timings, "structure"):
        result.structure, difference = compare_logs(new, old, problem)
    _report(difference, new, [stage.name for stage in old.stages], "the old log", result)
    _status_from_structure(result)


def _compare_passes(log: KernelLog, result: Result) -> None:
    from harness.compare.per_pass import check_passes

    if not (checks := check_passes(log) if log.stages else []):
        result.structure = Structure.UNRECORDED
        raise _Stop(Status.SKIPPED, "", "the log holds no stages, which take level 200")
    if log.is_other_release:
        lacking = unmatched_passes([stage.name for stage in log.stages], [check.name for check in checks])
        result.notes += [f"only this log has {', '.join(lacking)}"] * bool(lacking)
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

    with timed(result.timings, "parsing"):
        try:
            kernel = kernel_from_log(log, problem)
        except ValueError as error:  # in the IR or in the configuration
            raise _Stop(Status.FAILED, "garbled log", str(error)) from None
        stages = None
        if stage == "all":
            stages = [*stages_from_log(log), Stage(FINAL_STAGE, kernel.body)]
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
    result.status, result.kind = verdict.status, verdict.kind
    result.notes += verdict.notes
    result.reason = "; ".join(filter(None, (verdict.reason, result.reason)))
    result.mismatch, result.reference = verdict.mismatch, verdict.reference
    result.timings |= verdict.seconds
    if stages and verdict.first_wrong_stage is not None:
        result.first_wrong_stage = stage_labels(stage.name for stage in stages)[verdict.first_wrong_stage]


def explain_error(error: Exception) -> tuple[Status, str, str]:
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
