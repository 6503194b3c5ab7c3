"""Makes a stock log as good as an annotated one, by holding it against our build of the same kernel."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial
from typing import Final

from gpujit.compile import build_kernel
from gpujit.errors import BadConfig, Declined, PassError, Unimplemented
from gpujit.ir.printer import format_stmt
from gpujit.ir.stmt import Stmt
from gpujit.kernel import Kernel
from gpujit.problem import Primitive
from harness.logs.kernel_log import KernelLog, choices_of
from harness.logs.multiplies import multiplies_in_assembly
from harness.logs.pairing.alignment import match_stages
from harness.logs.pairing.annotate import Evidence, annotate

# The choices that oneDNN's `cfg` variable can force, but for the tiling and the layouts.
_FORCEABLE: Final = "regs simd fma P p s u S walk-order pad-slm bwd-d-optimize global-reduction".split()  # noqa: SIM905
_WHEN_ABSENT: Final = {"s": "x0", "p": "x0"}


def paired(log: KernelLog, model: Kernel | None = None) -> KernelLog:
    """A copy whose body and stages are annotated. What they say stays the log's, also where we differ.

    `model` is our build of this kernel, if the caller has one.
    """
    if log.is_annotated or not log.body or log.entry is None:
        return log
    model = model or _nearest_build(log)
    listed = multiplies_in_assembly(log.assembly.text) if log.assembly else {}
    unambiguous = {statement: min(facts) for statement, facts in listed.items() if len(facts) == 1}
    evidence = Evidence(log.entry.problem.attrs.post_ops, log.device, unambiguous)

    @cache  # most passes change nothing
    def annotated(body: Stmt | None, theirs: str) -> str:
        return annotate(theirs, format_stmt(body, annotate=True) if body else "", evidence)

    notes = list(log.notes)
    if model is None:
        notes.append("we cannot build this kernel, so its scopes were inferred from the uses of names")
    elif format_stmt(model.body) != log.body:
        notes.append("the kernel is not quite ours, and what the log omits was taken from like statements")
    ours = model.stages if model else ()
    partners = match_stages([stage.name for stage in log.stages], [stage.name for stage in ours])
    stages, nearest = [], 0
    for stage, partner in zip(log.stages, partners, strict=True):
        nearest = nearest if partner is None else partner
        stages.append(replace(stage, annotate=partial(annotated, ours[nearest].body if ours else None)))
    return replace(log, body=annotated(model.body if model else None, log.body), stages=stages, notes=notes)


def on_its_device(log: KernelLog) -> KernelLog:
    """Of the products that print the same, the first for which we derive the log's configuration."""
    if not log.other_gpus or log.flaw:
        return log
    names = (log.gpu, *log.other_gpus)
    for name in names:
        candidate = replace(log, gpu=name, other_gpus=())
        if (kernel := _try_build(candidate, log.cfg)) and kernel.config == log.config:
            note = f"the log does not tell {' from '.join(names)}, and was taken for {name}: see --gpu"
            return replace(candidate, notes=[*log.notes, note])
    return log


def differing_choices(ours: Kernel | None, log: KernelLog) -> str:
    """As `cfg` text, the choices of the log that our build did not make."""
    made = _WHEN_ABSENT | choices_of(ours.config) if ours else {}
    logged = _WHEN_ABSENT | choices_of(log.config)
    keys = [key for key in _FORCEABLE if key in logged]
    return " ".join(f"{key}={logged[key]}" for key in keys if made.get(key) != logged[key])


def _nearest_build(log: KernelLog) -> Kernel | None:
    """Only a source of annotations, so it may follow the log's choices. No structure verdict may."""
    cfg, model = log.cfg, _try_build(log, log.cfg)
    for _ in range(2):  # one forced choice can move another: `P=u` changes the number of SLM buffers
        if log.generator is Primitive.CONV and (forced := differing_choices(model, log)):
            cfg = f"{cfg} {forced}"
            model = _try_build(log, cfg) or model
    return model


def _try_build(log: KernelLog, cfg: str) -> Kernel | None:
    try:
        return build_kernel(log.entry.problem, log.device, cfg) if log.entry else None
    except (BadConfig, Declined, PassError, Unimplemented):
        return None
