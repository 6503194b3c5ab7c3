"""The ways to make a problem simpler that are one primitive's own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Final, NamedTuple

from gpujit.problem import Direction, PoolProblem, Primitive, Problem, WeightedProblem


class Count(NamedTuple):
    """A number of channels or groups, which can fall to 1."""

    name: str
    value: int
    changed: Callable[[int], Any]  # gives the problem with another


class Steps(NamedTuple):
    simpler: Callable[[Any], Iterator[tuple[str, Any]]]  # each trait, and the problem without it
    counts: Callable[[Any], Iterator[Count]]


def steps_of(problem: Problem) -> Steps:
    return _STEPS[problem.primitive]


def _simpler_pooling(problem: PoolProblem) -> Iterator[tuple[str, PoolProblem]]:
    if problem.alg != "max":
        yield "averaging", replace(problem, alg="max")
    if problem.tag != "axb":
        yield "a layout other than axb", replace(problem, tag="axb")
    if problem.dst_tag != "any":
        yield "a change of layout", replace(problem, dst_tag="any")


def _pooling_counts(problem: PoolProblem) -> Iterator[Count]:
    yield Count("ic", problem.ic, lambda ic: replace(problem, ic=ic))


def _simpler_weighted(problem: WeightedProblem) -> Iterator[tuple[str, WeightedProblem]]:
    def having(**fields: Any) -> WeightedProblem:
        return replace(problem, **fields)

    if problem.bia_type:
        yield "bias", having(bia_type=None, direction=problem.direction.without_bias)
    if not problem.direction.is_forward:
        forward = Direction.FWD_B if problem.bia_type else Direction.FWD_D
        yield problem.direction.family, having(direction=forward)
    for name, tensor in problem.tensors.items():
        if tensor.strides:
            yield f"gaps in {name}", having(**{f"{name}_strides": ()})
        if tensor.tag != "any":
            yield "given layouts", having(**{f"{name}_tag": "any"})
    if problem.has_groups:
        attrs = problem.attrs
        if attrs.wei_scales and attrs.wei_scales.mask:
            attrs = replace(attrs, wei_scales=replace(attrs.wei_scales, mask=1))
        one = _with_groups(problem, 1)
        yield "groups", replace(one, has_groups=False, wei_tag="any", wei_strides=(), attrs=attrs)


def _weighted_counts(problem: WeightedProblem) -> Iterator[Count]:
    groups = problem.groups
    suffix = " in a group" if groups > 1 else ""
    yield Count("g", groups, partial(_with_groups, problem))
    yield Count(f"oc{suffix}", problem.oc // groups, lambda oc: replace(problem, oc=oc * groups))
    yield Count(f"ic{suffix}", problem.ic // groups, lambda ic: replace(problem, ic=ic * groups))


def _with_groups(problem: WeightedProblem, groups: int) -> WeightedProblem:
    """With as many channels in each group as before."""
    ic, oc = (channels // problem.groups * groups for channels in (problem.ic, problem.oc))
    return replace(problem, groups=groups, ic=ic, oc=oc)


_STEPS: Final = {
    Primitive.CONV: Steps(_simpler_weighted, _weighted_counts),
    Primitive.CONV_V2: Steps(_simpler_weighted, _weighted_counts),
    Primitive.DECONV: Steps(_simpler_weighted, _weighted_counts),
    Primitive.POOL: Steps(_simpler_pooling, _pooling_counts),
}
