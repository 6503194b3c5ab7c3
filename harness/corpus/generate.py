"""Seeded new problems, small enough to simulate by the thousand and shaped to reach the IR generator."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import Final

from gpujit.hw import Arch, Gpu
from gpujit.ir.types import BF8, BF16, F16, F32, F64, HF8, S8, S32, U8, Type
from gpujit.problem import (
    Attributes,
    Axis,
    BinaryPostOp,
    ConvProblem,
    Direction,
    EltwisePostOp,
    PoolProblem,
    PostOp,
    PreluPostOp,
    Problem,
    Quantization,
    SumPostOp,
)
from harness.corpus.twists import TWISTS, for_v2
from harness.corpus.validity import find_refusal

MAX_MULTIPLIES: Final = 2**27
MAX_ELEMENTS: Final = 2**21
_FAVOURED_SHARE: Final = 0.7
_POOL_SHARE: Final = 0.2
_TWISTED_SHARE: Final = 0.35
_V2_SHARE: Final = 0.05

_FORWARD: Final = (Direction.FWD_B, Direction.FWD_B, Direction.FWD_I, Direction.FWD_I, Direction.FWD_D)
_BACKWARD_WEIGHTS: Final = (Direction.BWD_W, Direction.BWD_WB)
_INT8: Final = (U8, U8, S8)
_HALVES: Final = (F16, BF16)
_ELTWISE: Final = (
    *(EltwisePostOp(alg) for alg in ("relu", "relu", "relu", "abs", "square", "tanh", "logistic", "round")),
    *(EltwisePostOp(alg) for alg in ("gelu_erf", "gelu_tanh", "mish")),
    *(
        EltwisePostOp(alg, alpha)
        for alg, alpha in (("relu", 0.25), ("elu", 0.5), ("swish", 1), ("soft_relu", 1))
    ),
    *(EltwisePostOp(alg, 0.25, 0.5) for alg in ("hardswish", "hardsigmoid")),
    *(EltwisePostOp("linear", 0.5, 2), EltwisePostOp("clip", 0, 6), EltwisePostOp("clip_v2", -2, 6)),
)


@dataclass(frozen=True, slots=True)
class _Recipe:
    """What to draw a convolution from. Repeats are weights."""

    directions: Sequence[Direction] = (*_FORWARD, Direction.BWD_D, Direction.BWD_D, *_BACKWARD_WEIGHTS)
    types: Sequence[Type] = (F32, F32, F16, F16, BF16, BF16, U8, U8, S8) * 4 + (F64, BF8, HF8)
    tags: Sequence[str] = ("any", "any", "any", "axb", "axb", "axb", "abx", "aBx16b")
    wei_tags: Sequence[str] = ("any",) * 12 + ("abx", "xba")
    aligned: float = 0.5  # the chance that channels fill whole blocks
    grouped: float = 0.25
    minibatches: Sequence[int] = (1, 1, 2, 3, 4, 7, 8, 16, 17, 32, 64)
    most_channels: int = 256
    pointwise: float = 0.25
    padded: float = 0.7
    src_zero_points: Sequence[int | None] = (None, None, None, 0, 0, 2)  # masks
    src_zero_point_types: Sequence[Type] = (S32, S32, S32, S8)
    wei_zero_point: float = 0.1
    dst_zero_points: Sequence[int | None] = (None, None, None, 0, 2)
    v2: bool = False


_SYSTOLIC: Final = _Recipe(types=(*_HALVES, U8), wei_tags=("any",), aligned=0.9, grouped=0)
_TWO_D: Final = replace(_SYSTOLIC, types=(F32, *_HALVES), tags=("axb",), aligned=1)
_ZERO_POINTS: Final = _Recipe(_FORWARD, _INT8, src_zero_points=(0, 0, 2))
_PRECOMPUTED: Final = replace(
    _ZERO_POINTS,
    tags=("any", "axb"),
    grouped=0,
    pointwise=0,
    padded=1,
    src_zero_points=(0,),
    wei_zero_point=0,
)
_LONG_SUM: Final = _Recipe(aligned=0.8, grouped=0, minibatches=(1, 2), most_channels=1024)
# By the name of a kernel feature or a pass. Any other name is one that ordinary problems reach.
_RECIPES: Final = {
    name: recipe
    for names, recipe in {
        "mad": _Recipe(types=(F32,)),
        "dpas dpasw unrolling inject_unrolling loop_strength_reduce update_loops_for_unrolling": _SYSTOLIC,
        "slm merge_slm_buffers prefetch inject_bank_conflict_attribute": _SYSTOLIC,
        "dp4a inject_dp4a": _Recipe(_FORWARD, _INT8, grouped=0),
        "load_2d store_2d prefetch_2d lift_send_2d_header_store": _TWO_D,
        "prefetch_pipeline inject_prefetch_pipeline": replace(_SYSTOLIC, directions=(Direction.BWD_D,)),
        "simple_slm_buffering inject_simple_slm_buffering optimize_barrier barrier": replace(
            _SYSTOLIC, types=(F32,), minibatches=(16, 32, 64)
        ),
        "reduce": replace(_LONG_SUM, directions=(Direction.FWD_I, Direction.BWD_WB)),
        "slm_reorder inject_slm_reorder": replace(
            _TWO_D, directions=_BACKWARD_WEIGHTS, types=(BF16,), minibatches=(16, 32)
        ),
        "atomic_fadd multi_kernel": _Recipe(_BACKWARD_WEIGHTS, (F32, BF16), minibatches=(16, 32, 64)),
        "atomic_add": _Recipe((Direction.FWD_I,), (S8,), ("axb",), ("any",), aligned=1, grouped=0, v2=True),
        "zp_comp": _ZERO_POINTS,
        "zp_mask": replace(_ZERO_POINTS, pointwise=0, padded=1),
        "zp_wei": replace(_ZERO_POINTS, grouped=0, src_zero_points=(None, 0), wei_zero_point=1),
        "zp_in_weights": _PRECOMPUTED,
        "zp_src_buf": replace(_PRECOMPUTED, wei_tags=("abx", "xba"), src_zero_point_types=(S8,)),
        "zp_nested_conv": replace(_PRECOMPUTED, wei_tags=("xba",), minibatches=(64,)),
        "zp_dst": replace(_ZERO_POINTS, dst_zero_points=(0, 2)),
    }.items()
    for name in names.split()
}


def generate(
    seed: int, count: int, wanted: Collection[str] = (), gpu: Gpu | None = None
) -> Iterator[Problem]:
    """`count` distinct problems. A smaller count gives the first of the same ones.

    Most are drawn to have one of the `wanted` kernel features or passes. With a `gpu`, none has a
    type that it lacks.
    """
    drawer = _Drawer(Random(seed), gpu)
    favoured = [_RECIPES[name] for name in sorted(wanted) if name in _RECIPES]
    seen: set[Problem] = set()
    while len(seen) < count:
        recipe = drawer.pick(favoured) if favoured and drawer.chance(_FAVOURED_SHARE) else None
        is_pool = recipe is None and drawer.chance(_POOL_SHARE)
        # Draw the same kind again, or the kinds that are often too large would be rare.
        while True:
            problem = drawer.pool() if is_pool else drawer.conv(recipe) if recipe else drawer.any_conv()
            if problem not in seen and _is_small(problem) and not find_refusal(problem):
                break
        seen.add(problem)
        yield problem


def _is_small(problem: Problem) -> bool:
    outputs = math.prod(problem.dst_shape)
    terms = math.prod(axis.kernel for axis in problem.axes)
    if isinstance(problem, ConvProblem):
        terms *= problem.ic // problem.groups
        if math.prod(problem.wei_shape) > MAX_ELEMENTS:
            return False
    return outputs * terms <= MAX_MULTIPLIES and outputs + math.prod(problem.src_shape) <= MAX_ELEMENTS


class _Drawer:
    def __init__(self, rng: Random, gpu: Gpu | None) -> None:
        self.rng, self.pick = rng, rng.choice
        self.is_recent = gpu is None or gpu.arch >= Arch.XEHPC
        self.has_f64 = gpu is None or gpu.has_f64

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def axes(self, ranks: Sequence[int], pointwise: float, padded: float, dilated: float) -> tuple[Axis, ...]:
        kernels = (1,) if self.chance(pointwise) else (1, 2, 3, 3, 3, 3, 5, 7)
        padded, dilated = self.chance(padded), self.chance(dilated)
        rank = self.pick(ranks)
        if self.chance(0.5):
            return (self.axis(kernels, padded, dilated),) * rank
        return tuple(self.axis(kernels, padded, dilated) for _ in range(rank))

    def axis(self, kernels: Sequence[int], padded: float, dilated: float) -> Axis:
        axis = Axis(
            kernel=self.pick(kernels),
            stride=self.pick((1, 1, 1, 1, 2, 2, 3)),
            dilation=self.pick((0, 1, 2)) if dilated else 0,
        )
        padding = self.pick((axis.extent // 2, axis.extent // 2, axis.extent - 1)) if padded else 0
        size = self.pick((1, 2, 3, 4, 5, 7, 7, 8, 9, 13, 14, 16, 17, 28, 32, 56, self.rng.randint(1, 70)))
        size = max(size, axis.extent - 2 * padding)
        span = size + 2 * padding - axis.extent
        # Rounding up, as pooling's ceil mode does, makes the right padding the larger.
        rounds_up = span % axis.stride and padding + axis.stride <= axis.extent and self.chance(0.25)
        return replace(axis, input=size, output=span // axis.stride + 1 + bool(rounds_up), padding=padding)

    def channels(self, aligned: bool, most: int) -> int:
        if aligned:
            return self.pick(
                [size for size in (16, 32, 48, 64, 96, 128, 192, 256, 512, 1024) if size <= most]
            )
        return self.pick((1, 3, 4, 8)) if self.chance(0.2) else self.rng.randint(2, min(most, 100))

    def any_conv(self) -> ConvProblem:
        problem = self.conv(_Recipe())
        if self.chance(_TWISTED_SHARE):
            problem = self.pick(TWISTS)(problem, self.rng)
        return for_v2(problem) if self.is_recent and self.chance(_V2_SHARE) else problem

    def conv(self, recipe: _Recipe) -> ConvProblem:
        direction = self.pick(recipe.directions)
        aligned, groups = self.chance(recipe.aligned), 1
        if not self.chance(recipe.grouped):
            ic, oc = (self.channels(aligned, recipe.most_channels) for _ in range(2))
        elif self.chance(0.5):
            ic = oc = groups = self.channels(aligned, recipe.most_channels)
        else:
            groups = self.pick((2, 3, 4, 8))
            ic, oc = (groups * self.channels(aligned, 32) for _ in range(2))
        axes = self.axes((1, 2, 2, 2, 2, 3), recipe.pointwise, recipe.padded, dilated=0.15)
        src, wei, dst = self.conv_types(recipe, direction)
        tag = self.pick(recipe.tags)
        if tag == "aBx16b" and (groups > 1 or src.size == 1):
            tag = "any"
        has_bias = direction in (Direction.FWD_B, Direction.BWD_WB)
        problem = ConvProblem(
            *(self.pick(recipe.minibatches), ic, oc, axes, groups, groups > 1, direction, src, wei, dst),
            bia_type=(F64 if wei is F64 else F32) if has_bias else None,
            src_tag=tag,
            wei_tag=self.pick(recipe.wei_tags),
            dst_tag=tag if self.chance(0.9) else "any",
            v2=recipe.v2,
        )
        return problem if recipe.v2 else replace(problem, attrs=self.conv_attributes(problem, recipe))

    def conv_types(self, recipe: _Recipe, direction: Direction) -> tuple[Type, Type, Type]:
        kind = self.pick(recipe.types)
        if (kind is F64 and not self.has_f64) or (kind in (BF8, HF8) and not self.is_recent):
            kind = F32
        if kind.is_int and direction.is_forward:
            return kind, U8 if self.chance(0.1) else S8, self.pick((U8, S8, S32, F32, F16, BF16))
        if kind.is_int:
            kind = self.pick(_HALVES)
        result = F32 if kind is not F64 and self.chance(0.2) else kind
        if direction.is_forward:
            return kind, kind, result
        return (result, kind, kind) if direction.is_backward_data else (kind, result, kind)

    def conv_attributes(self, problem: ConvProblem, recipe: _Recipe) -> Attributes:
        attrs = Attributes(fpmath="tf32" if problem.src_type is F32 and self.chance(0.1) else "strict")
        if not problem.direction.is_forward or problem.src_type is F64:
            return attrs
        attrs = replace(attrs, post_ops=self.post_ops(problem))
        if not problem.src_type.is_int:
            return attrs
        src_mask = self.pick(recipe.src_zero_points)
        has_wei_zero_point = not problem.has_groups and not src_mask and self.chance(recipe.wei_zero_point)
        src_type = S32 if src_mask else self.pick(recipe.src_zero_point_types)
        return replace(
            attrs,
            src_scales=self.quantization((None, 0), F32, 0.25),
            wei_scales=self.quantization((None, 0, 3 if problem.has_groups else 1), F32, 0.5),
            dst_scales=self.quantization((None, None, 0, 0, 2), F32, 2),
            src_zero_points=self.quantization((src_mask,), src_type, self.pick((1, 2, 3))),
            wei_zero_points=self.quantization((0 if has_wei_zero_point else None,), S8, self.pick((1, 3))),
            dst_zero_points=self.quantization(recipe.dst_zero_points, S32, self.pick((1, 2))),
        )

    def quantization(self, masks: Sequence[int | None], kind: Type, value: float) -> Quantization | None:
        if (mask := self.pick(masks)) is None:
            return None
        return Quantization(mask, kind) if mask else Quantization(0, kind, value, self.chance(0.1))

    def post_ops(self, problem: Problem) -> tuple[PostOp, ...]:
        """At most one of each kind: chains of activations magnify rounding past benchdnn's thresholds."""
        full = 2 ** (len(problem.axes) + 2) - 1
        alg = self.pick(("add", "add", "mul", "mul", "sub", "max", "min", "div"))
        kinds: list[PostOp] = [
            self.pick(_ELTWISE),
            BinaryPostOp(alg, self.pick((F32, F32, F16, S8)), self.pick((0, 2, 2, 3, full))),
        ]
        if isinstance(problem, ConvProblem):
            kinds.append(SumPostOp(self.pick((1.0, 0.5))))
            if self.chance(0.3):
                kinds.append(PreluPostOp(self.pick((0, 2))))
        return tuple(self.rng.sample(kinds, min(len(kinds), self.pick((0, 0, 0, 1, 1, 2, 3)))))

    def pool(self) -> PoolProblem:
        kind = self.pick((F32, F32, F16, F16, S8, U8, BF16 if self.is_recent else F16))
        tag = self.pick(("axb", "axb", "aBx16b", "aBx32b", "ABx16a16b", "ABx32a16b", "ABx32a32b"))
        channels = self.channels(tag == "axb" or self.chance(0.85), 256)
        ranks = (1, 2, 2, 2, 2, 2, 2, 2, 3) if self.is_recent else (1, 2, 2, 2, 3)
        axes = self.axes(ranks, pointwise=0.02, padded=0.6, dilated=0)
        while all(axis.output == 1 for axis in axes):  # the generator has no global pooling
            axes = self.axes(ranks, pointwise=0.02, padded=0.6, dilated=0)
        minibatch, alg = self.pick(_Recipe().minibatches), self.pick(("max", "max", "avg_p", "avg_np"))
        problem = PoolProblem(minibatch, channels, axes, Direction.FWD_I, kind, kind, tag, alg)
        return replace(problem, attrs=Attributes(post_ops=self.post_ops(problem)))
