"""From a descriptor and one choice for each option to a problem."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import Any, Final

from gpujit.problem import Attributes, Problem
from harness.corpus.attributes import PostOpItem, QuantizationItem
from harness.corpus.descriptor import Descriptor
from harness.corpus.drivers.base import Driver, Values
from harness.corpus.options import ImplFilter
from harness.corpus.validity import Refusal, find_refusal
from harness.status import Status

_TENSORS: Final = ("src", "wei", "dst")


def make_problem(
    driver: Driver[Any], descriptor: Descriptor, values: Values, impl: ImplFilter
) -> tuple[Problem, Refusal | None]:
    attrs = _make_attributes(
        values["attr-scales"],
        values["attr-zero-points"],
        values["attr-post-ops"],
        Attributes(
            fpmath=values["attr-fpmath"],
            acc_mode=values["attr-acc-mode"],
            deterministic=values["attr-deterministic"],
            stochastic="dst" in values["attr-rounding-mode"],
        ),
        len(descriptor.axes) + 2,
        descriptor.groups > 0,
    )
    problem = driver.make(descriptor, values, attrs, v2=not impl.allows(driver.implementations[0]))
    if not any(map(impl.allows, driver.implementations)):
        return problem, Refusal(Status.SKIPPED, f"{impl.printed}excludes the IR generator")
    return problem, _refuse_options(driver, values) or find_refusal(problem) or _find_lacking(values)


@lru_cache(maxsize=1024)
def _make_attributes(
    scales: tuple[QuantizationItem, ...],
    zero_points: tuple[QuantizationItem, ...],
    post_ops: tuple[PostOpItem, ...],
    modes: Attributes,
    ndims: int,
    has_groups: bool,
) -> Attributes:
    quantization: dict[str, Any] = {
        f"{item.argument}_{kind}": item.resolve(ndims, has_groups)
        for kind, items in (("scales", scales), ("zero_points", zero_points))
        for item in items
        if item.argument in _TENSORS
    }
    resolved = (item.resolve(ndims) for item in post_ops)
    return replace(modes, post_ops=tuple(op for op in resolved if op is not None), **quantization)


def _refuse_options(driver: Driver[Any], values: Values) -> Refusal | None:
    """Options that oneDNN does not take for these primitives, and that a problem so has no field for."""
    if driver.syntax.has_weights and values["dir"] == "BWD_DW":
        return Refusal(Status.INVALID_ARGUMENTS, f"a {driver.logged_as[0]} has no direction BWD_DW")
    for post_op in values["attr-post-ops"]:
        if post_op.op is None:
            return Refusal(Status.SKIPPED, f"oneDNN has no '{post_op.kind}' post-op on the GPU")
    for option in ("attr-scales", "attr-zero-points"):
        for item in values[option]:
            if item.argument not in _TENSORS or item.groups or item.policy in ("mx", "dynamic_fp"):
                return Refusal(Status.SKIPPED, f"oneDNN does not take this --{option} for {item.argument}")
    for option in ("attr-dropout", "attr-precomputed-reductions"):
        if values[option]:
            return Refusal(Status.SKIPPED, f"oneDNN does not take --{option} for this primitive")
    if set(values["attr-rounding-mode"]) - {"dst"}:
        return Refusal(Status.INVALID_ARGUMENTS, "only dst can be rounded stochastically")
    return None


def _find_lacking(values: Values) -> Refusal | None:
    if values.get("buffer-prefix"):
        return Refusal(Status.UNIMPLEMENTED, "--buffer-prefix: inputs from files")
    return None
