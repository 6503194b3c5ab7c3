"""Makes a stock log as good as an annotated one, by holding it against our build of the same kernel."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cache, partial
from itertools import combinations
from typing import Final

from gpujit.compile import build_kernel
from gpujit.errors import BadConfig, Declined, PassError, Unimplemented
from gpujit.hw import GPUS
from gpujit.ir.printer import format_stmt, strip_annotations
from gpujit.ir.stmt import Stmt
from gpujit.kernel import Kernel
from gpujit.problem import Problem
from harness.logs.alignment import match_stages
from harness.logs.annotate import Evidence, annotate
from harness.logs.assembly import multiply_facts
from harness.logs.kernel_log import KernelLog

# What may be read as set through oneDNN's `cfg` variable, each with what its absence from the log means.
_BUFFERING: Final = {"s": "x0", "p": "x0", "P": "", "u": ""}
# These follow from the size of the L3 cache and the systolic array, neither of which is logged.
_BY_DEVICE: Final = ("fma", "simd", "regs", "walk-order")
_OTHER_CHOICES: Final = ("S", "pad-slm", "bwd-d-optimize", "global-reduction")


def recover(log: KernelLog, problem: Problem) -> None:
    """Annotate the body and the stages, and work out `override` if no header gave it."""
    if not log.body or "@{" in log.body:
        return
    log.rebuilt = _try_build(log, problem, log.override)
    is_v1_conv = not (log.is_pooling or log.is_v2)
    if is_v1_conv and not log.has_header and not _has_same_choices(log.rebuilt, log):
        _infer_override(log, problem)
    model = log.rebuilt
    if is_v1_conv and not _has_same_choices(model, log):
        # Only a model for the annotations: the comparison still gets the kernel that we derive.
        everything = _words(_choices(log.config), [*_BUFFERING, *_BY_DEVICE, *_OTHER_CHOICES])
        model = _try_build(log, problem, everything) or model
    _annotate_all(
        log, Evidence(problem, log.device, multiply_facts(log.assembly.text if log.assembly else "")), model
    )


def _annotate_all(log: KernelLog, evidence: Evidence, model: Kernel | None) -> None:
    @cache  # most passes change nothing
    def annotated(body: Stmt | None, theirs: str) -> str:
        return annotate(theirs, format_stmt(body, annotate=True) if body else "", evidence)

    if model is None:
        log.notes.append("we cannot build this kernel, so its scopes were inferred from the uses of names")
    elif format_stmt(model.body) != log.body:
        log.notes.append(
            "the kernel is not quite ours, and what the log omits was taken from like statements"
        )
    log.body = annotated(model.body if model else None, log.body)
    ours = model.stages if model else ()
    nearest = 0
    partners = match_stages([stage.name for stage in log.stages], [stage.name for stage in ours])
    for stage, partner in zip(log.stages, partners, strict=True):
        nearest = nearest if partner is None else partner
        stage.annotate = partial(annotated, ours[nearest].body if ours else None)


def _try_build(log: KernelLog, problem: Problem, override: str) -> Kernel | None:
    try:
        return build_kernel(problem, log.device, f"{log.tiling} {override}".strip())
    except (BadConfig, Declined, PassError, Unimplemented):
        return None


def _choices(config: Mapping[str, str]) -> dict[str, str]:
    words = config.get("Configuration line", "").split()
    return _BUFFERING | dict(word.partition("=")[::2] for word in words)


def _words(choices: Mapping[str, str], keys: list[str]) -> str:
    return " ".join(
        f"{key}={choices[key]}" for key in keys if key in choices and (key != "u" or choices[key])
    )


def _has_same_choices(kernel: Kernel | None, log: KernelLog) -> bool:
    return kernel is not None and _choices(kernel.config) == _choices(log.config)


def _candidate_overrides(log: KernelLog) -> Iterator[str]:
    """The shortest first, but none that leaves out a choice in which we differ."""
    theirs = _choices(log.config)
    ours = _choices(log.rebuilt.config) if log.rebuilt else theirs
    by_device = [] if log.device == GPUS[log.gpu] else list(_BY_DEVICE)
    if needed := [key for key in by_device if ours.get(key) != theirs.get(key)]:
        yield _words(theirs, needed)
    differing = {key for key in _BUFFERING if ours[key] != theirs[key]}
    for size in range(1, len(_BUFFERING) + 1):
        for keys in combinations(_BUFFERING, size):
            # One forced key can move another: `P=u` changes the number of SLM buffers.
            if ("u" in keys) == bool(theirs["u"]) and (differing & set(keys) or not log.rebuilt):
                yield _words(theirs, [*needed, *keys])


def _infer_override(log: KernelLog, problem: Problem) -> None:
    """A stock log shows what the `cfg` variable did, but not that it was set."""
    found = None
    for override in _candidate_overrides(log):
        if (kernel := _try_build(log, problem, override)) and _has_same_choices(kernel, log):
            if is_exact := format_stmt(kernel.body) == strip_annotations(log.body):
                found = None
            found = found or (override, kernel)
            if is_exact:
                break
    if found:
        log.override, log.rebuilt = found
        log.notes.append(
            f"we do not derive '{log.override}', and took it for a cfg override that was not logged"
        )
