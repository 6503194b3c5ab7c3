"""benchdnn's `--pool` driver. `--dtag` is ours: benchdnn cannot give dst a layout of its own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import ClassVar, Final

from gpujit.errors import Unimplemented
from gpujit.problem import Attributes, Direction, PoolProblem, PreluPostOp, SumPostOp
from harness.corpus import options as parsers
from harness.corpus.descriptor import Descriptor, Syntax
from harness.corpus.drivers.base import Driver, LoggedTensor, Values
from harness.corpus.tags import check_tag, layout_faults, normalize_tag, without_units
from harness.corpus.words import format_types, type_named

_ALIASES: Final = {
    "pooling_max": "max",
    "pooling_avg_include_padding": "avg_p",
    "pooling_avg_exclude_padding": "avg_np",
}
_DIRECTIONS: Final = {"FWD_I": Direction.FWD_I, "FWD_D": Direction.FWD_D, "FWD_B": Direction.FWD_D}


class PoolDriver(Driver[PoolProblem]):
    name = "pool"
    logged_as = ("pooling", "pooling_v2")
    logged_tensors = ("src", "dst")
    implementations = ("jit:ir",)
    syntax = Syntax(has_weights=False)
    options: ClassVar = {
        "dir": partial(parsers.direction, "FWD_D"),
        "dt": partial(parsers.types, ("SRC", "DST")),
        "tag": partial(parsers.tag, "abx"),
        "dtag": partial(parsers.tag, "any"),
        "alg": parsers.one_of("algorithm", "max", "avg_p", "avg_np", **_ALIASES),
        "mb": parsers.minibatch,
        **parsers.ATTRIBUTES,
    }

    def make(self, descriptor: Descriptor, values: Values, attrs: Attributes, v2: bool) -> PoolProblem:
        src_type, dst_type = map(type_named, values["dt"])
        tag, dst_tag = (normalize_tag(values[name], len(descriptor.axes) + 2) for name in ("tag", "dtag"))
        return PoolProblem(
            mb=descriptor.mb,
            ic=descriptor.ic,
            axes=descriptor.axes,
            direction=_DIRECTIONS.get(values["dir"], Direction.BWD_D),
            src_type=src_type,
            dst_type=dst_type,
            tag=tag,
            alg=values["alg"],
            attrs=attrs,
            dst_tag="any" if dst_tag == tag else dst_tag,
        )

    def spell(self, problem: PoolProblem) -> tuple[dict[str, str], Descriptor]:
        texts = {
            "dir": problem.direction.name,
            "dt": format_types(problem.types),
            "tag": problem.tag,
            "dtag": problem.dst_tag,
            "alg": problem.alg,
        }
        return texts, Descriptor(problem.mb, problem.ic, 0, problem.axes)

    def logged_options(
        self, tensors: Mapping[str, LoggedTensor], descriptor: Descriptor, foreign_blocks: bool
    ) -> dict[str, str]:
        src, dst = tensors["src"], tensors["dst"]
        if src.strides or dst.strides:
            raise Unimplemented("pooling with strides")
        if src.tag == "any":  # in the backward direction, src follows dst
            return {"tag": dst.tag}
        shape = (descriptor.mb, descriptor.ic, *(axis.output for axis in descriptor.axes))
        is_alike = without_units(check_tag(src.tag), shape) == without_units(check_tag(dst.tag), shape)
        return {"tag": src.tag, "dtag": "any" if is_alike else dst.tag}

    def with_tags(self, problem: PoolProblem, tags: Mapping[str, str]) -> PoolProblem:
        follows_src = tags["dst"] == without_units(problem.tag, problem.dst_shape)
        return replace(problem, tag=tags["src"], dst_tag="any" if follows_src else tags["dst"])

    def invalid(self, problem: PoolProblem) -> Iterator[str]:
        """`pooling_desc_init` in common/pooling.cpp."""
        for axis in problem.axes:
            if axis.padding < 0 or axis.right_padding < -axis.stride:
                yield "the output is too small for the input"
            if problem.alg == "avg_np" and axis.dilation >= axis.input:
                yield "a dilated window can miss the input, leaving nothing to average"
        for name, tensor in problem.tensors.items():
            yield from layout_faults(name, tensor.shape, tensor.tag, tensor.strides)
        if problem.tag == "any" and problem.direction.is_forward:
            yield "the source of a pooling cannot have the tag any"

    def unsupported(self, problem: PoolProblem) -> Iterator[str]:
        """`pooling_attr_check` in common/pooling.cpp, and benchdnn's `skip_invalid_prb`."""
        attrs = problem.attrs
        if attrs.quantization or any(isinstance(op, SumPostOp | PreluPostOp) for op in attrs.post_ops):
            yield "oneDNN takes only eltwise and binary post-ops in pooling"
        if attrs.stochastic:
            yield "oneDNN rounds stochastically only in forward convolution"
        if attrs.post_ops and not problem.direction.is_forward:
            yield "oneDNN takes no post-ops in backward pooling"
        if problem.alg == "avg_np" and any(max(a.padding, a.right_padding) >= a.kernel for a in problem.axes):
            yield "a window lies wholly in the padding, leaving nothing to average"
