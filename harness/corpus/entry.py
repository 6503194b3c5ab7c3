"""One problem of a corpus, made from a descriptor and one choice for each option."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Final

from gpujit.ir.types import F32, F64
from gpujit.problem import Attributes, ConvProblem, Direction, PoolProblem, Problem
from harness.corpus.attributes import PostOpItem, QuantizationItem
from harness.corpus.descriptor import Descriptor
from harness.corpus.options import ImplFilter
from harness.corpus.tags import normalize_tag
from harness.corpus.validity import Refusal, find_refusal
from harness.corpus.words import BadWord, type_named
from harness.errors import Span
from harness.status import Status

_WITH_BIAS: Final = {"FWD_D": "FWD_B", "BWD_W": "BWD_WB"}
_TENSORS: Final = ("src", "wei", "dst")


@dataclass(frozen=True, slots=True)
class Entry:
    problem: Problem  # equal for equal problems, however they were spelled
    repro: str  # benchdnn's canonical line
    span: Span
    listed: bool = False  # `--mode=L` was in force
    status: Status | None = None  # set if the problem is not to be built
    reason: str = ""
    # Only a pasted `gpujit run` line brings these, and they then replace the command's own.
    gpu: str = ""
    cfg: str = ""
    refs: tuple[Path, ...] = ()


def make_problem(
    driver: str, descriptor: Descriptor, values: Mapping[str, Any], impl: ImplFilter
) -> tuple[Problem, Refusal | None]:
    """`values` has the meaning of one item of each option."""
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
    problem: Problem
    if driver == "conv":
        problem = _make_conv(descriptor, values, attrs, v2=not impl.allows("jit:ir"))
    else:
        problem = _make_pool(descriptor, values, attrs)
    if not impl.allows("jit:ir") and not (driver == "conv" and impl.allows("jit:ir_v2")):
        return problem, Refusal(Status.SKIPPED, f"{impl.printed}excludes the IR generator")
    return problem, _refuse_options(driver, values) or find_refusal(problem) or _find_lacking(values)


def _make_conv(descriptor: Descriptor, values: Mapping[str, Any], attrs: Attributes, v2: bool) -> ConvProblem:
    src_type, wei_type, dst_type = map(type_named, values["dt"])
    direction = values["dir"].replace("BWD_DW", "BWD_D")
    bia_type = type_named(values["bia-dt"]) if values["bia-dt"] and direction != "BWD_D" else None
    if direction in _WITH_BIAS.values():
        bia_type = F64 if wei_type is F64 else F32
    elif bia_type is not None:
        direction = _WITH_BIAS.get(direction, direction)
    ndims, has_groups = len(descriptor.axes) + 2, descriptor.groups > 0
    src_strides, wei_strides, dst_strides = values["strides"]
    for name, strides in zip(_TENSORS, values["strides"], strict=True):
        if strides and values[f"{name[0]}tag"] != "any":
            raise BadWord(f"{name} has both a tag and --strides")
    return ConvProblem(
        mb=descriptor.mb,
        ic=descriptor.ic,
        oc=descriptor.oc,
        axes=descriptor.axes,
        groups=descriptor.groups or 1,
        has_groups=has_groups,
        direction=Direction(direction),
        src_type=src_type,
        wei_type=wei_type,
        dst_type=dst_type,
        bia_type=bia_type,
        src_tag=normalize_tag(values["stag"], ndims),
        wei_tag=normalize_tag(values["wtag"], ndims + has_groups),
        dst_tag=normalize_tag(values["dtag"], ndims),
        alg="wino" if values["alg"] == "wino" else "direct",  # the generator takes `auto` as direct
        attrs=attrs,
        v2=v2,
        src_strides=src_strides,
        wei_strides=wei_strides,
        dst_strides=dst_strides,
    )


def _make_pool(descriptor: Descriptor, values: Mapping[str, Any], attrs: Attributes) -> PoolProblem:
    src_type, dst_type = map(type_named, values["dt"])
    name = values["dir"]
    direction = Direction("BWD_D" if name.startswith("BWD") else "FWD_I" if name == "FWD_I" else "FWD_D")
    tag = normalize_tag(values["tag"], len(descriptor.axes) + 2)
    return PoolProblem(
        descriptor.mb,
        descriptor.ic,
        descriptor.axes,
        direction,
        src_type,
        dst_type,
        tag,
        values["alg"],
        attrs,
    )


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


def _refuse_options(driver: str, values: Mapping[str, Any]) -> Refusal | None:
    """Options that oneDNN does not take for these primitives, and that a problem so has no field for."""
    if driver == "conv" and values["dir"] == "BWD_DW":
        return Refusal(Status.INVALID_ARGUMENTS, "a convolution has no direction BWD_DW")
    for post_op in values["attr-post-ops"]:
        if post_op.op is None:
            return Refusal(Status.SKIPPED, f"oneDNN has no '{post_op.text.split(':')[0]}' post-op on the GPU")
    for option in ("attr-scales", "attr-zero-points"):
        for item in values[option]:
            if item.argument not in _TENSORS or item.groups or item.policy in ("mx", "dynamic_fp"):
                return Refusal(Status.SKIPPED, f"oneDNN does not take this --{option} for {item.argument}")
    for option in ("attr-dropout", "attr-precomputed-reductions"):
        if values[option]:
            return Refusal(Status.SKIPPED, f"oneDNN does not take --{option} for this primitive")
    if values["attr-rounding-mode"] and (driver == "pool" or values["dir"].startswith("BWD")):
        return Refusal(Status.SKIPPED, "oneDNN rounds stochastically only in forward convolution")
    if set(values["attr-rounding-mode"]) - {"dst"}:
        return Refusal(Status.INVALID_ARGUMENTS, "only dst can be rounded stochastically")
    return None


def _find_lacking(values: Mapping[str, Any]) -> Refusal | None:
    if values.get("buffer-prefix"):
        return Refusal(Status.UNIMPLEMENTED, "--buffer-prefix: inputs from files")
    lacking = next((item.lacking for item in values["attr-post-ops"] if item.lacking), "")
    return Refusal(Status.UNIMPLEMENTED, f"--attr-post-ops: {lacking}") if lacking else None
