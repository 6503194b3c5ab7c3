"""Draws one problem at a time. It may be too large, or one that oneDNN turns away."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields, replace
from random import Random
from typing import Final

from gpujit.hw import Arch, Gpu
from gpujit.ir.types import BF16, F16, F32, F64, S8, S32, U8, Type
from gpujit.problem import (
    Attributes,
    Axis,
    BinaryPostOp,
    ConvProblem,
    DeconvProblem,
    Direction,
    EltwisePostOp,
    PoolProblem,
    PostOp,
    PreluPostOp,
    Quantization,
    SumPostOp,
    WeightedProblem,
)
from harness.corpus.drivers.weighted import implied_bias
from harness.corpus.generate.recipes import FAULT_PRONE, HALVES, LARGE_POOLING, UPSAMPLING, Recipe
from harness.corpus.generate.twists import TWISTS, rare_post_op, with_odd_axis

_FAULT_PRONE_SHARE: Final = 0.25
_TWISTED_SHARE: Final = 0.3
_ODD_AXIS_SHARE: Final = 0.1
_LARGE_POOLING_SHARE: Final = 0.3  # most of these are too large, and are drawn again
_POOL_TAGS: Final = ("axb", "axb", "aBx16b", "aBx32b", "ABx16a16b", "ABx32a16b", "ABx32a32b")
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


class Drawer:
    def __init__(self, rng: Random, gpu: Gpu | None) -> None:
        self.rng, self.pick = rng, rng.choice
        # Since XeHPC there are floats of 8 and 4 bits, bf16 pooling and the v2 generator, but no 3D pooling.
        self.is_recent = gpu is None or gpu.arch >= Arch.XEHPC
        self.has_f64 = gpu is None or gpu.has_f64

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def axes(self, recipe: Recipe) -> tuple[Axis, ...]:
        kernels = (1,) if self.chance(recipe.pointwise) else (1, 2, 3, 3, 3, 3, 4, 5, 7)
        padded, dilated = self.chance(recipe.padded), self.chance(recipe.dilated)
        rank = self.pick(recipe.ranks)
        if self.chance(0.5):
            return (self.axis(recipe, kernels, padded, dilated),) * rank
        return tuple(self.axis(recipe, kernels, padded, dilated) for _ in range(rank))

    def axis(self, recipe: Recipe, kernels: Sequence[int], padded: bool, dilated: bool) -> Axis:
        axis = Axis(
            kernel=self.pick(kernels),
            stride=self.pick(recipe.strides),
            dilation=self.pick((0, 1, 2)) if dilated else 0,
        )
        padding = self.pick((axis.extent // 2, axis.extent // 2, axis.extent - 1)) if padded else 0
        usual_sizes = (1, 2, 3, 4, 5, 7, 7, 8, 9, 13, 14, 16, 17, 28, 32, 56, self.rng.randint(1, 70))
        size = max(self.pick(recipe.sizes or usual_sizes), axis.extent - 2 * padding)
        span = size + 2 * padding - axis.extent
        # Rounding up, as pooling's ceil mode does, makes the right padding the larger.
        rounds_up = span % axis.stride and padding + axis.stride <= axis.extent and self.chance(0.25)
        return replace(axis, input=size, output=span // axis.stride + 1 + bool(rounds_up), padding=padding)

    def channels(self, aligned: bool, most: int) -> int:
        if aligned:
            return self.pick(
                [size for size in (16, 32, 48, 64, 96, 128, 192, 256, 512, 1024) if size <= most]
            )
        return (
            self.pick((1, 3, 4, 8))
            if self.chance(0.2)
            else self.rng.randint(2, max(min(most, 100), most // 2))
        )

    def any_conv(self) -> ConvProblem:
        recipe = self.pick(FAULT_PRONE) if self.chance(_FAULT_PRONE_SHARE) else Recipe()
        problem = self.conv(recipe)
        return self.pick(TWISTS)(problem, self.rng) if self.chance(_TWISTED_SHARE) else problem

    def conv_v2(self) -> ConvProblem:
        problem = self.any_conv()
        attrs = replace(problem.attrs, src_zero_points=None, wei_zero_points=None, dst_zero_points=None)
        return replace(problem, v2=True, attrs=attrs) if self.is_recent else problem

    def deconv(self) -> DeconvProblem:
        """Only its axes differ from those of a convolution with the same tensors."""
        conv = self.conv(UPSAMPLING)
        shared = {field.name: getattr(conv, field.name) for field in fields(WeightedProblem)}
        problem = replace(DeconvProblem(**shared), axes=tuple(axis.transposed for axis in conv.axes))
        return self.pick(TWISTS)(problem, self.rng) if self.chance(_TWISTED_SHARE) else problem

    def conv(self, recipe: Recipe) -> ConvProblem:
        direction = self.pick(recipe.directions)
        aligned, groups = self.chance(recipe.aligned), 1
        if recipe.channels:
            groups = self.pick((2, 3)) if self.chance(recipe.grouped) else 1
            ic, oc = (groups * self.pick(recipe.channels) for _ in range(2))
        elif not self.chance(recipe.grouped):
            ic, oc = (self.channels(aligned, recipe.most_channels) for _ in range(2))
        elif self.chance(0.5):
            ic = oc = groups = self.channels(aligned, recipe.most_channels)
        else:
            groups = self.pick((2, 3, 4, 8))
            ic, oc = (groups * self.channels(aligned, 32) for _ in range(2))
        axes = self.axes(recipe)
        if self.chance(_ODD_AXIS_SHARE):
            axes = with_odd_axis(axes, self.rng)
        src, wei, dst = self.conv_types(recipe, direction)
        tag = self.pick(recipe.tags)
        if tag == "aBx16b" and (groups > 1 or src.size == 1):
            tag = "any"
        has_bias = direction in (Direction.FWD_B, Direction.BWD_WB)
        problem = ConvProblem(
            *(self.pick(recipe.minibatches), ic, oc, axes, groups, groups > 1, direction, src, wei, dst),
            bia_type=implied_bias(wei) if has_bias else None,
            src_tag=tag,
            wei_tag=self.pick(recipe.wei_tags),
            dst_tag=tag if self.chance(0.9) else "any",
            v2=recipe.v2,
        )
        return problem if recipe.v2 else replace(problem, attrs=self.conv_attributes(problem, recipe))

    def conv_types(self, recipe: Recipe, direction: Direction) -> tuple[Type, Type, Type]:
        kind = self.pick(recipe.types)
        if (kind is F64 and not self.has_f64) or (kind.is_float and kind.bits <= 8 and not self.is_recent):
            kind = F32
        if kind.is_int and direction.is_forward:
            return kind, U8 if self.chance(0.1) else S8, self.pick((U8, S8, S32, F32, F16, BF16))
        if kind.is_int:
            kind = self.pick(HALVES)
        result = F32 if kind is not F64 and self.chance(0.2) else kind
        if direction.is_forward:
            return kind, kind, result
        return (result, kind, kind) if direction.is_backward_data else (kind, result, kind)

    def conv_attributes(self, problem: ConvProblem, recipe: Recipe) -> Attributes:
        attrs = Attributes(fpmath="tf32" if problem.src_type is F32 and self.chance(0.1) else "strict")
        if not problem.direction.is_forward or problem.src_type is F64:
            return attrs
        attrs = replace(
            attrs,
            post_ops=self.pick(recipe.post_ops)
            if recipe.post_ops
            else self.post_ops(problem.dst_shape, with_weights=True),
        )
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
            wei_zero_points=self.quantization(
                (0 if has_wei_zero_point else None,), S8, self.pick((1, 3, -2))
            ),
            dst_zero_points=self.quantization(recipe.dst_zero_points, S32, self.pick((1, 2))),
        )

    def quantization(self, masks: Sequence[int | None], kind: Type, value: float) -> Quantization | None:
        if (mask := self.pick(masks)) is None:
            return None
        return Quantization(mask, kind) if mask else Quantization(0, kind, value, self.chance(0.1))

    def post_ops(self, shape: tuple[int, ...], with_weights: bool) -> tuple[PostOp, ...]:
        """At most one of each kind: chains of activations magnify rounding past benchdnn's thresholds."""
        full = 2 ** len(shape) - 1
        alg = self.pick(("add", "add", "mul", "mul", "sub", "max", "min", "div"))
        kinds: list[PostOp] = [
            self.pick(_ELTWISE),
            BinaryPostOp(alg, self.pick((F32, F32, F16, S8)), self.pick((0, 2, 2, 3, full))),
        ]
        if with_weights:  # pooling takes neither of these
            kinds.append(SumPostOp(self.pick((1.0, 0.5))))
            if self.chance(0.3):
                kinds.append(PreluPostOp(self.pick((0, 2))))
        return tuple(self.rng.sample(kinds, min(len(kinds), self.pick((0, 0, 0, 1, 1, 2, 3)))))

    def pool(self) -> PoolProblem:
        kind = self.pick((F32, F32, F16, F16, S8, U8, BF16 if self.is_recent else F16))
        tag = self.pick(_POOL_TAGS)
        channels = self.channels(tag == "axb" or self.chance(0.8), 256)
        ranks = (1, 2, 2, 2, 2, 2, 2, 2, 3) if self.is_recent else (1, 2, 2, 2, 3)
        recipe = Recipe(ranks=ranks, pointwise=0.02, padded=0.6, dilated=0)
        if self.chance(_LARGE_POOLING_SHARE):
            recipe, channels = LARGE_POOLING, self.pick(LARGE_POOLING.channels)
        axes = self.axes(recipe)
        while all(axis.output == 1 for axis in axes):  # the generator has no global pooling
            axes = self.axes(recipe)
        if self.chance(_ODD_AXIS_SHARE):
            axes = with_odd_axis(axes, self.rng)
        minibatch, alg = self.pick(recipe.minibatches), self.pick(("max", "max", "avg_p", "avg_np"))
        problem = PoolProblem(minibatch, channels, axes, Direction.FWD_I, kind, kind, tag, alg)
        if self.chance(0.15):
            problem = replace(
                problem, dst_tag=self.pick([other for other in ("abx", *_POOL_TAGS) if other != tag])
            )
        post_ops = self.post_ops(problem.dst_shape, with_weights=False)
        if self.chance(0.15):
            post_ops = (rare_post_op(problem.dst_shape, self.rng),)
        return replace(problem, attrs=Attributes(post_ops=post_ops))
