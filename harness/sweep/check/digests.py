"""Builds our kernel with the tiling of a digest, and holds it against that digest."""

from __future__ import annotations

from collections.abc import Generator

from gpujit.kernel import Kernel
from gpujit.stages import stage_labels
from harness.compare.digests import compare_digest
from harness.compare.structure import Difference, Structure
from harness.logs.digest import Digest
from harness.sweep.check import kernels
from harness.sweep.check.errors import BUILD_ERRORS, judgement_of_error
from harness.sweep.check.observations import Checking, Comparison, KernelFacts, LogFacts, Observation, Tiling
from harness.sweep.identity import digest as hash_of
from harness.sweep.result import Witness


def check_digest(
    checking: Checking, digest: Digest
) -> Generator[Observation, None, tuple[Kernel, KernelFacts] | None]:
    """Returns our kernel, if we could build one."""
    yield LogFacts(digest.version)
    yield Tiling(digest.cfg, "digest")
    try:
        kernel = kernels.build_ours(checking, digest.cfg, digest)
    except BUILD_ERRORS as error:
        judgement = judgement_of_error(Witness.OURS, error)
        if checking.case.mode.simulates:
            yield judgement
        reason = "" if checking.case.mode.simulates else judgement.reason
        yield Comparison(Structure.DIVERGED, Difference("build", reason), fingerprint=hash_of(digest))
        return None
    yield (facts := kernels.kernel_facts(kernel))
    with checking.timed("structure"):
        structure, difference = compare_digest(kernel, digest)
    if difference:
        fingerprint = hash_of(difference.where, digest, facts.digest)
        yield Comparison(structure, difference, stage_labels(digest.passes), fingerprint)
    else:
        yield Comparison(structure)
    return kernel, facts
