"""From a problem to the one that a generator builds a kernel for.

oneDNN has no kernel for deconvolution. It runs the convolution in which src and dst have traded
places (`conv_descr_create` in gpu/generic/convolution_deconvolution.hpp).
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Final

from gpujit.problem import ConvProblem, DeconvProblem, Direction, PoolProblem, Primitive, Problem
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


def _lower_deconvolution(deconv: DeconvProblem) -> Lowering:
    """Attributes pass unchanged: `src_scales` still scales the kernel's input, which is now its dst."""
    oc, ic = (1, 2) if deconv.has_groups else (0, 1)
    wei_strides = list(deconv.wei_strides)
    if wei_strides:
        wei_strides[oc], wei_strides[ic] = wei_strides[ic], wei_strides[oc]
    is_forward = deconv.direction.is_forward
    conv = ConvProblem(
        mb=deconv.mb,
        ic=deconv.oc,
        oc=deconv.ic,
        axes=deconv.windows,
        groups=deconv.groups,
        has_groups=deconv.has_groups,
        direction=_OPPOSITE[deconv.direction.family],
        src_type=deconv.dst_type,
        wei_type=deconv.wei_type,
        dst_type=deconv.src_type,
        bia_type=deconv.bia_type if is_forward else None,
        src_tag=deconv.dst_tag,
        wei_tag=_transposed_tag(deconv),
        dst_tag=deconv.src_tag,
        attrs=deconv.attrs,
        v2=deconv.v2,
        src_strides=deconv.dst_strides,
        wei_strides=tuple(wei_strides),
        dst_strides=deconv.src_strides,
        for_deconvolution=True,
    )
    elsewhere = ("bia",) if "bia" in deconv.outputs else ()
    return Lowering(conv, {"src": "dst", "dst": "src"}, {"wei": (oc, ic)}, elsewhere)


def _transposed_tag(deconv: DeconvProblem) -> str:
    if deconv.wei_tag == "any":
        return "any"
    swap = str.maketrans("bcBC", "cbCB") if deconv.has_groups else str.maketrans("abAB", "baBA")
    return abc_tag(deconv.wei_tag, len(deconv.wei_shape)).translate(swap)


_LOWERINGS: Final[dict[Primitive, Callable[[Any], Lowering]]] = {Primitive.DECONV: _lower_deconvolution}
