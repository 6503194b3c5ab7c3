"""The structure verdict from a digest. With no text to examine, every difference is `diverged`."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache

from gpujit.ir.printer import stage_printer
from gpujit.ir.stmt import Stmt
from gpujit.kernel import Kernel
from gpujit.stages import FINAL_STAGE, stage_labels
from harness.compare.facts import Difference, launch_difference
from harness.compare.structure import Structure, unmatched_passes
from harness.logs.digest import Digest, hash_config, hash_ir, hash_plan, is_same_stage
from harness.logs.multiplies import multiplies_in_ir
from harness.logs.pairing.alignment import match_stages


def compare_digest(kernel: Kernel, digest: Digest) -> tuple[Structure, Difference | None]:
    """The verdict and, unless it is `identical`, the first place where the two part."""
    if difference := _first_difference(kernel, digest):
        return Structure.DIVERGED, difference.with_remark("a digest has no text to show, as a log would")
    return Structure.IDENTICAL, None


def _first_difference(kernel: Kernel, digest: Digest) -> Difference | None:
    if hash_config(kernel.config) != digest.config:
        return Difference("config", "the configurations differ")
    if digest.plan and hash_plan(kernel.plan) != digest.plan:
        return Difference("plan", "the plans differ")
    printed, hashed = stage_printer(), lru_cache(maxsize=1)(hash_ir)  # most passes change nothing
    if difference := _stage_difference(kernel, digest, lambda body: hashed(printed(body))):
        return difference
    annotated = printed(kernel.body)
    if hashed(annotated) != digest.body:
        return Difference(FINAL_STAGE, "the final kernels differ")
    if others := set(digest.operands).difference(*multiplies_in_ir(annotated).values()):
        return Difference(
            "assembly", f"oneDNN's assembly has a multiply with {min(others)}, and we have none"
        )
    return launch_difference(kernel, digest)


def _stage_difference(kernel: Kernel, digest: Digest, hashed: Callable[[Stmt], str]) -> Difference | None:
    """A pass that only another release has must leave the IR equal to one of our stages, as in a log."""
    names = [stage.name for stage in kernel.stages]
    partners = match_stages(digest.passes, names)
    for label, theirs, partner in zip(stage_labels(digest.passes), digest.stages, partners, strict=True):
        if partner is None and not digest.is_other_release:
            return Difference(label, "oneDNN ran this pass and we did not")
        ours = kernel.stages if partner is None else [kernel.stages[partner]]
        if not any(is_same_stage(theirs, hashed(stage.body)) for stage in ours):
            return Difference(label, f"the IR first differs after {label}")
    if digest.passes and not digest.is_other_release:
        for label in unmatched_passes(names, digest.passes):
            return Difference(label, "we ran this pass and oneDNN did not")
    return None
