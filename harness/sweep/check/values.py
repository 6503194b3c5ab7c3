"""`gpujit run` and `gpujit replay`: which witnesses a case calls, and in what order."""

from __future__ import annotations

from collections.abc import Generator, Iterator

from gpujit.hw import find_gpu
from gpujit.kernel import Kernel
from harness.compare.structure import Structure
from harness.logs.kernel_log import Flaw, KernelLog
from harness.status import Status
from harness.sweep.check import kernels, witnesses
from harness.sweep.check.digests import check_digest
from harness.sweep.check.errors import BUILD_ERRORS
from harness.sweep.check.naming import named_build_error, named_flaw
from harness.sweep.check.observations import Checking, Judgement, Observation, Tiling
from harness.sweep.check.structure import compare_with_log, comparison_of_failed_build
from harness.sweep.references import cfg_settings
from harness.sweep.result import UNRECORDED, Witness


def check_replay(checking: Checking) -> Iterator[Observation]:
    log = yield from kernels.read_log(checking)
    yield Tiling(log.cfg)
    if log.flaw:
        yield named_flaw(checking, log)
    else:
        yield from witnesses.run_logged(checking, log, describe=True)


def check_run(checking: Checking) -> Iterator[Observation]:
    case, settings = checking.case, checking.settings
    live = None
    if case.library:
        live = yield from witnesses.run_library(checking, case.library)
    log = (yield from kernels.read_log(checking)) if case.log else live
    tiling = Tiling(log.cfg, "log", is_live=not case.log) if log else None
    if tiling:
        yield tiling
    if log and log.flaw is Flaw.LEVEL_TOO_LOW and log.tiling:
        log = None  # it has no kernel, but its tiling is still worth checking
    elif log and log.flaw:
        yield named_flaw(checking, log)
        return

    structure = Structure.UNRECORDED
    if settings.runs(Witness.OURS) and case.digest:
        if built := (yield from check_digest(checking, case.digest.digest)):
            yield from witnesses.run_ours(checking, *built)
    elif settings.runs(Witness.OURS):
        structure = yield from _check_ours(checking, log, tiling)
    if settings.runs(Witness.ONEDNN) and log and case.log and structure is not Structure.IDENTICAL:
        # Our kernel's verdict holds for oneDNN's only if the two are the same.
        yield from witnesses.run_logged(checking, log)
    if settings.only is Witness.ONEDNN and not (log or case.library):
        yield Judgement(
            Witness.CASE, Status.SKIPPED, "no log holds oneDNN's kernel, and --onednn is not given"
        )
    if settings.require_refs and not (log or case.digest):
        reason = "no log records this case, and --require-refs is set"
        yield Judgement(Witness.CASE, Status.FAILED, reason, UNRECORDED)


def _check_ours(
    checking: Checking, log: KernelLog | None, logged_tiling: Tiling | None
) -> Generator[Observation, None, Structure]:
    cfg = logged_tiling.cfg if logged_tiling else checking.case.cfg
    try:
        kernel = kernels.build_ours(checking, cfg, log)
    except BUILD_ERRORS as error:
        yield named_build_error(checking, error, log.device if log else find_gpu(checking.case.gpu), cfg)
        if log is None:
            return Structure.UNRECORDED
        yield comparison_of_failed_build(log)
        return Structure.DIVERGED
    yield logged_tiling or _tiling_of(checking, kernel)
    yield (facts := kernels.kernel_facts(kernel))
    structure = Structure.UNRECORDED
    if log:
        structure = yield from compare_with_log(checking, kernel, facts.digest, log)
    yield from witnesses.run_ours(checking, kernel, facts)
    return structure


def _tiling_of(checking: Checking, kernel: Kernel) -> Tiling:
    """It is the user's only if `--cfg` left our tiler nothing to choose."""
    case = checking.case
    is_given = cfg_settings(kernel.cfg).keys() <= cfg_settings(case.cfg).keys() and not case.cfg_is_ours
    is_live = case.library is not None and case.library.is_developer_build  # it would obey our tiling
    return Tiling(kernel.cfg or case.cfg, "cfg" if is_given else "ours", is_live)
