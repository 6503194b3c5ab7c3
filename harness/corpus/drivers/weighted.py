"""What the drivers for convolution and deconvolution share."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import ClassVar, Final, TypeVar

from gpujit.ir.types import F32, F64, S32, Type
from gpujit.problem import Attributes, ConvProblem, DeconvProblem, Direction
from harness.corpus import options
from harness.corpus.descriptor import Descriptor
from harness.corpus.drivers.base import Driver, LoggedTensor, Values
from harness.corpus.tags import is_blocked, layout_faults, normalize_tag
from harness.corpus.words import BadWord, format_dims, format_types, type_name, type_named

W = TypeVar("W", bound=ConvProblem | DeconvProblem)

_WITH_BIAS: Final = {"FWD_D": "FWD_B", "BWD_W": "BWD_WB"}
_TENSORS: Final = ("src", "wei", "dst")


def weighted_options(algorithm: options.Parser) -> dict[str, options.Parser]:
    return {
        "dir": partial(options.direction, "FWD_B"),
        "dt": partial(options.types, ("SRC", "WEI", "DST")),
        "bia-dt": options.bias_type,
        **dict.fromkeys(("stag", "wtag", "dtag"), partial(options.tag, "any")),
        "strides": options.strides,
        "alg": algorithm,
        **options.ATTRIBUTES,
        "mb": options.minibatch,
    }


class WeightedDriver(Driver[W]):
    problem_type: type[W]
    logged_tensors: ClassVar = _TENSORS

    def overridden(self, values: Values) -> tuple[str, ...]:
        return ("bia-dt",) if values["dir"] in _WITH_BIAS.values() else ()

    def make(self, descriptor: Descriptor, values: Values, attrs: Attributes, v2: bool) -> W:
        src_type, wei_type, dst_type = map(type_named, values["dt"])
        direction = values["dir"].replace("BWD_DW", "BWD_D")
        bia_type = None
        if direction in _WITH_BIAS.values():
            bia_type = implied_bias(wei_type)
        elif values["bia-dt"] and direction != "BWD_D":
            bia_type, direction = type_named(values["bia-dt"]), _WITH_BIAS.get(direction, direction)
        ndims, has_groups = len(descriptor.axes) + 2, descriptor.groups > 0
        src_strides, wei_strides, dst_strides = values["strides"]
        for name, strides in zip(_TENSORS, values["strides"], strict=True):
            if strides and values[f"{name[0]}tag"] != "any":
                raise BadWord(f"{name} has both a tag and --strides")
        return self.problem_type(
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

    def spell(self, problem: W) -> tuple[dict[str, str], Descriptor]:
        direction, bias = problem.direction, problem.bia_type
        if direction is not direction.without_bias and bias is implied_bias(problem.wei_type):
            bias = None
        else:
            direction = direction.without_bias
        strides = problem.src_strides, problem.wei_strides, problem.dst_strides
        texts = {
            "dir": direction.name,
            "dt": format_types(problem.types),
            "bia-dt": type_name(bias) if bias else "",
            "stag": problem.src_tag,
            "wtag": problem.wei_tag,
            "dtag": problem.dst_tag,
            "strides": ":".join(map(format_dims, strides)),
            "alg": problem.alg,
            "impl": "v2" if problem.v2 else "",
        }
        groups = problem.groups if problem.has_groups or problem.groups > 1 else 0
        return texts, Descriptor(problem.mb, problem.ic, problem.oc, problem.axes, groups)

    def logged_options(
        self, tensors: Mapping[str, LoggedTensor], descriptor: Descriptor, foreign_blocks: bool
    ) -> dict[str, str]:
        texts = {"strides": ":".join(tensors[name].strides for name in _TENSORS)}
        texts["bia-dt"] = tensors["bia"].type if "bia" in tensors else ""
        for name in _TENSORS:
            tag = tensors[name].tag
            # An application gets a blocked layout by asking the library, which would ask our generator.
            texts[f"{name[0]}tag"] = "any" if foreign_blocks and is_blocked(tag) else tag
        return texts

    def with_tags(self, problem: W, tags: Mapping[str, str]) -> W:
        return replace(problem, src_tag=tags["src"], wei_tag=tags["wei"], dst_tag=tags["dst"])

    def invalid(self, problem: W) -> Iterator[str]:
        """`conv_desc_init` in common/convolution.cpp, and `deconv_desc_init` beside it."""
        if problem.ic % problem.groups or problem.oc % problem.groups:
            yield f"the channels do not divide into {problem.groups} groups"
        for axis in problem.windows:
            if axis.padding < 0 or axis.right_padding <= -axis.stride:
                yield f"the output is too {'large' if self.syntax.is_transposed else 'small'} for the input"
        if (points := problem.attrs.dst_zero_points) and points.type is not S32:
            yield "the zero points of dst must be s32"
        for name, tensor in problem.tensors.items():
            yield from layout_faults(name, tensor.shape, tensor.tag, tensor.strides)


def implied_bias(wei_type: Type) -> Type:
    """The type that `FWD_B` and `BWD_WB` give the bias."""
    return F64 if wei_type is F64 else F32


def unsupported_masks(problem: W, taken: Mapping[str, tuple[int, ...]]) -> Iterator[str]:
    """`taken` has the masks that oneDNN takes for each field of `Attributes`."""
    for field, given in problem.attrs.quantization.items():
        if given.mask not in taken[field]:
            yield f"oneDNN does not take {field.replace('_', ' ')} with mask {given.mask}"
