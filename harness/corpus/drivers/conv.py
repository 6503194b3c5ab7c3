"""benchdnn's `--conv` driver."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar, Final

from gpujit.ir.types import BF8, F32, HF8, S8, S32, U8
from gpujit.problem import ConvProblem, SumPostOp
from harness.corpus.descriptor import Syntax
from harness.corpus.drivers.weighted import WeightedDriver, unsupported_masks, weighted_options
from harness.corpus.options import one_of

_ALIASES: Final = {f"convolution_{name}": name for name in ("direct", "auto", "wino")}
_QUANTIZED: Final = (S8, U8, BF8, HF8)


class ConvDriver(WeightedDriver[ConvProblem]):
    name = "conv"
    problem_type = ConvProblem
    logged_as = ("convolution",)
    implementations = ("jit:ir", "jit:ir_v2")
    syntax = Syntax(has_weights=True)
    options: ClassVar = weighted_options(
        one_of("algorithm", "direct", "auto", "wino", convolution_winograd="wino", **_ALIASES)
    )

    def invalid(self, problem: ConvProblem) -> Iterator[str]:
        yield from super().invalid(problem)
        is_u8_backward = problem.direction.is_backward_data and problem.wei_type is U8
        if is_u8_backward and {problem.src_type, problem.dst_type} <= {F32, S32, S8, U8}:
            yield f"backward by data has no accumulator for u8 weights and {problem.src_type} src"

    def unsupported(self, problem: ConvProblem) -> Iterator[str]:
        """`conv_attr_check` in common/convolution.cpp."""
        attrs = problem.attrs
        if problem.alg == "wino":
            yield "the IR generator has no Winograd convolution"
        if not problem.direction.is_forward:
            if attrs.post_ops or attrs.quantization:
                yield "oneDNN takes no post-ops, scales or zero points in backward convolution"
            if attrs.stochastic:
                yield "oneDNN rounds stochastically only in forward convolution"
            return
        if attrs.acc_mode not in ("strict", "relaxed", "any"):
            yield f"oneDNN does not take the accumulation mode {attrs.acc_mode} in forward convolution"
        is_quantized = problem.src_type in _QUANTIZED or problem.dst_type in (*_QUANTIZED, S32)
        if attrs.quantization and not is_quantized:
            yield "oneDNN takes scales and zero points only with an integer or f8 src or dst"
        masks = {
            "src_scales": (0,),
            "wei_scales": (0, 3 if problem.has_groups else 1),
            "dst_scales": (0, 2),
            "src_zero_points": (0, 2),
            "wei_zero_points": (0,),
            "dst_zero_points": (0, 2),
        }
        yield from unsupported_masks(problem, masks)
        for op in attrs.post_ops:
            if isinstance(op, SumPostOp) and op.type and op.type.bits != problem.dst_type.bits:
                yield "the type of a sum post-op must be as wide as that of dst"
