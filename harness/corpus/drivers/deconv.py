"""benchdnn's `--deconv` driver. `--strides` is ours, for the verbose lines that have them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar, Final

from gpujit.ir.types import BF16, F16, F32, F64, S8, S32, U8
from gpujit.problem import DeconvProblem, SumPostOp
from harness.corpus.descriptor import Syntax
from harness.corpus.drivers.weighted import WeightedDriver, unsupported_masks, weighted_options
from harness.corpus.options import one_of

_ALIASES: Final = {f"deconvolution_{name}": name for name in ("direct", "wino")}
_HALVES: Final = (F16, BF16)


class DeconvDriver(WeightedDriver[DeconvProblem]):
    name = "deconv"
    problem_type = DeconvProblem
    logged_as = ("deconvolution",)
    implementations = ("conv:any+jit:ir", "conv:any+jit:ir_v2")
    syntax = Syntax(has_weights=True, is_transposed=True)
    options: ClassVar = weighted_options(
        one_of("algorithm", "direct", "wino", deconvolution_winograd="wino", **_ALIASES)
    )

    def unsupported(self, problem: DeconvProblem) -> Iterator[str]:
        """`deconv_attr_check` in common/deconvolution.cpp, and the `init` of each implementation.

        Those are in gpu/generic/convolution_deconvolution.hpp and gpu/intel/conv/deconvolution.hpp.
        """
        attrs = problem.attrs
        if problem.alg == "wino":
            yield "oneDNN has no Winograd deconvolution on the GPU"
        if not _takes_types(problem):
            yield f"oneDNN has no deconvolution of {':'.join(map(str, problem.types))} in this direction"
        if attrs.acc_mode not in ("strict", "relaxed", "any"):
            yield f"oneDNN does not take the accumulation mode {attrs.acc_mode} in deconvolution"
        if attrs.stochastic:
            yield "oneDNN rounds stochastically only in forward convolution"
        if not problem.direction.is_forward and (attrs.post_ops or attrs.quantization):
            yield "oneDNN takes no post-ops, scales or zero points in backward deconvolution"
        yield from _unsupported_quantization(problem)
        if any(isinstance(op, SumPostOp) and op.type for op in attrs.post_ops):
            yield "the sum post-op of a deconvolution cannot have a type of its own"


def _takes_types(problem: DeconvProblem) -> bool:
    src, wei, dst = problem.types
    if src is wei is dst and src in (F32, F64):
        return True
    if problem.direction.is_backward_data:
        return wei is dst and dst in _HALVES and src in (*_HALVES, F32, F64)
    if problem.direction.is_backward_weights:
        return src is dst and dst in _HALVES and wei in (*_HALVES, F32, F64)
    if src in (S8, U8):
        return wei is S8 and dst is not F64
    return src is wei and src in (*_HALVES, F32) and dst in (src, F32, F16, S8, U8)


def _unsupported_quantization(problem: DeconvProblem) -> Iterator[str]:
    attrs = problem.attrs
    if attrs.quantization and problem.src_type not in (S8, U8) and problem.dst_type not in (S8, U8, S32):
        yield "oneDNN takes scales and zero points only with an integer src or dst"
    if attrs.wei_zero_points:
        yield "the weights of a deconvolution cannot have a zero point"
    masks = {
        "src_scales": (0,),
        "wei_scales": (0, 3 if problem.has_groups else 1),
        "dst_scales": (0,),
        "src_zero_points": (0, 2),
        "wei_zero_points": (),
        "dst_zero_points": (0, 2),
    }
    yield from unsupported_masks(problem, masks)
    for field, given in attrs.quantization.items():
        if given.type is not (F32 if field.endswith("scales") else S32):
            yield "a deconvolution takes only f32 scales and s32 zero points"
