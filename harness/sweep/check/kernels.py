"""Getting a case's two kernels: reading oneDNN's from a log, and building ours."""

from __future__ import annotations

from collections.abc import Generator, Iterator

from gpujit.compile import build_kernel
from gpujit.hw import find_gpu
from gpujit.ir.printer import format_stmt
from gpujit.ir.verifier import verify
from gpujit.kernel import Kernel
from gpujit.repairs import Repair, repairing
from harness.logs.digest import Digest
from harness.logs.kernel_log import Flaw, KernelLog
from harness.logs.pairing.recovery import on_its_device
from harness.status import Status
from harness.sweep.check.errors import BUILD_ERRORS
from harness.sweep.check.observations import Checking, Judgement, KernelFacts, LogFacts, Note, Observation
from harness.sweep.coverage import kernel_features
from harness.sweep.identity import digest
from harness.sweep.result import Witness


def read_log(checking: Checking) -> Generator[Observation, None, KernelLog]:
    assert checking.case.log is not None, "the caller has seen a log"
    with checking.timed("reading"):
        log = on_its_device(checking.case.log.read())
    yield from log_facts(log)
    return log


def log_facts(log: KernelLog) -> Iterator[Observation]:
    yield LogFacts(log.version)
    yield from map(Note, log.notes)


def judgement_of_flaw(checking: Checking, log: KernelLog) -> Judgement:
    """For a log that holds no kernel."""
    assert log.flaw is not None, "the caller has seen a flaw"
    reason = log.flaw_reason
    if log.flaw is Flaw.CREATION_FAILED and log.tiling:
        try:
            build_kernel(checking.problem, log.device, log.cfg)
        except BUILD_ERRORS as error:
            reason += f"; our build of its last tiling fails too: {error}"
    # Only v2 prints its configuration and no kernel at the level that the manual offers.
    status = Status.SKIPPED if log.flaw is Flaw.LEVEL_TOO_LOW and log.is_v2 else Status.FAILED
    return Judgement(Witness.CASE, status, reason, log.flaw)


def build_ours(checking: Checking, cfg: str, reference: KernelLog | Digest | None) -> Kernel:
    """With a reference, for its device. Raises any of `BUILD_ERRORS`."""
    # oneDNN has found registers for a reference's kernel, so our guess at its allocator has no say.
    with checking.timed("building"), repairing([Repair.SPLIT_SUM_BUFFER] if reference else []):
        kernel = build_kernel(
            checking.problem, reference.device if reference else find_gpu(checking.case.gpu), cfg
        )
        verify(kernel.body)
    return kernel


def kernel_facts(kernel: Kernel, text: str = "") -> KernelFacts:
    """`text` is that of the body, if it is at hand."""
    text = text or format_stmt(kernel.body, annotate=True)
    return KernelFacts(digest(text, length=12), kernel_features(kernel))


def digest_of_launch(kernel: Kernel, facts: KernelFacts) -> str:
    """The same body can fail in another way if it is launched or fed differently."""
    launch = kernel.launch
    layouts = [(name, str(each.layout), each.zeroed) for name, each in sorted(kernel.arguments.items())]
    return digest(facts.digest, launch.simd, launch.groups, launch.threads, launch.walk_order, layouts)


def digest_of_log(log: KernelLog) -> str:
    """Of its kernel, without the times and paths that differ from night to night."""
    return digest(log.body, sorted(log.config.items()), log.global_range, log.local_range, log.zero_outs)
