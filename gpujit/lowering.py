"""From a problem to the one that a generator builds a kernel for.

oneDNN has no kernel for deconvolution. It runs the convolution in which src and dst have traded
places (`conv_descr_create` in gpu/generic/convolution_deconvolution.hpp).
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Final

from gpujit.problem import (
    ConvProblem,
    DeconvProblem,
    Direction,
    PoolProblem,
    Primitive,
    Problem,
    WeightedProblem,
)
from gpujit.tensor.tags import abc_tag

_OPPOSITE: Final = {"FWD": Direction.BWD_D, "BWD_D": Direction.FWD_D, "BWD_W": Direction.BWD_W}


@dataclass(frozen=True, slots=True)
class Lowering:
    """A kernel's arguments and layouts are those of `problem`, which the user's tensors are passed as."""

    problem: ConvProblem | PoolProblem
    renamed: Mapping[str, str] = field(default_factory=dict)  # from the user's name to the kernel's
    transposed: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # dimensions that trade places
    elsewhere: tuple[str, ...] = ()  # outputs that a kernel in OpenCL C computes, and no generated one


def lower(problem: Problem) -> Lowering:
    return _LOWERINGS.get(problem.primitive, Lowering)(problem)


def deconvolution_of(conv: ConvProblem) -> DeconvProblem:
    """The forward deconvolution that oneDNN runs as this convolution, which is backward by data."""
    direction = Direction.FWD_B if conv.bia_type else Direction.FWD_D
    return DeconvProblem(direction=direction, bia_type=conv.bia_type, **_traded(conv))


def _lower_deconvolution(deconv: DeconvProblem) -> Lowering:
    conv = ConvProblem(
        direction=_OPPOSITE[deconv.direction.family],
        bia_type=deconv.bia_type if deconv.direction.is_forward else None,
        for_deconvolution=True,
        **_traded(deconv),
    )
    elsewhere = ("bia",) if "bia" in deconv.outputs else ()
    return Lowering(conv, {"src": "dst", "dst": "src"}, {"wei": _channel_dims(deconv)}, elsewhere)


def _traded(problem: WeightedProblem) -> dict[str, Any]:
    """The fields of the problem in which src and dst have traded places.

    Attributes pass unchanged: `src_scales` still scales the kernel's input, which is now its dst.
    """
    oc, ic = _channel_dims(problem)
    wei_tag, wei_strides = problem.wei_tag, list(problem.wei_strides)
    if wei_strides:
        wei_strides[oc], wei_strides[ic] = wei_strides[ic], wei_strides[oc]
    if wei_tag != "any":
        swap = str.maketrans("bcBC", "cbCB") if problem.has_groups else str.maketrans("abAB", "baBA")
        wei_tag = abc_tag(wei_tag, len(problem.wei_shape)).translate(swap)
    return {
        "mb": problem.mb,
        "ic": problem.oc,
        "oc": problem.ic,
        "axes": tuple(axis.transposed for axis in problem.axes),
        "groups": problem.groups,
        "has_groups": problem.has_groups,
        "src_type": problem.dst_type,
        "wei_type": problem.wei_type,
        "dst_type": problem.src_type,
        "src_tag": problem.dst_tag,
        "wei_tag": wei_tag,
        "dst_tag": problem.src_tag,
        "attrs": problem.attrs,
        "v2": problem.v2,
        "src_strides": problem.dst_strides,
        "wei_strides": tuple(wei_strides),
        "dst_strides": problem.src_strides,
    }


def _channel_dims(problem: WeightedProblem) -> tuple[int, int]:
    """Where the weights have `oc` and `ic`."""
    return (1, 2) if problem.has_groups else (0, 1)


_LOWERINGS: Final[dict[Primitive, Callable[[Any], Lowering]]] = {Primitive.DECONV: _lower_deconvolution}
