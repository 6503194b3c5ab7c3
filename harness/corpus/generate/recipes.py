"""The kinds of convolution that the generator aims at."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Final

from gpujit.ir.types import BF8, BF16, F4_E2M1, F16, F32, F64, HF8, S8, S32, U8, Type
from gpujit.problem import BinaryPostOp, Direction, EltwisePostOp, PostOp, PreluPostOp, SumPostOp

_FORWARD: Final = (Direction.FWD_B, Direction.FWD_B, Direction.FWD_I, Direction.FWD_I, Direction.FWD_D)
_BACKWARD_WEIGHTS: Final = (Direction.BWD_W, Direction.BWD_WB)
_INT8: Final = (U8, U8, S8)
HALVES: Final = (F16, BF16)


@dataclass(frozen=True, slots=True)
class Recipe:
    """What to draw a convolution from. Repeats are weights."""

    directions: Sequence[Direction] = (*_FORWARD, Direction.BWD_D, Direction.BWD_D, *_BACKWARD_WEIGHTS)
    types: Sequence[Type] = (F32, F32, F16, F16, BF16, BF16, U8, U8, S8) * 4 + (F64, BF8, HF8, F4_E2M1)
    tags: Sequence[str] = ("any", "any", "any", "axb", "axb", "axb", "abx", "aBx16b")
    wei_tags: Sequence[str] = ("any",) * 12 + ("abx", "xba")
    aligned: float = 0.5  # the chance that channels fill whole blocks
    grouped: float = 0.25
    minibatches: Sequence[int] = (1, 1, 2, 3, 4, 7, 8, 16, 17, 32, 64)
    most_channels: int = 256
    channels: Sequence[int] = ()  # if only these will do
    ranks: Sequence[int] = (1, 2, 2, 2, 2, 3)
    sizes: Sequence[int] = ()  # of the input along an axis, if only these will do
    strides: Sequence[int] = (1, 1, 1, 1, 2, 2, 3)
    dilated: float = 0.15
    pointwise: float = 0.25
    padded: float = 0.7
    src_zero_points: Sequence[int | None] = (None, None, None, 0, 0, 2)  # masks
    src_zero_point_types: Sequence[Type] = (S32, S32, S32, S8)
    wei_zero_point: float = 0.1
    dst_zero_points: Sequence[int | None] = (None, None, None, 0, 2)
    post_ops: Sequence[tuple[PostOp, ...]] = ()  # if only these chains will do
    v2: bool = False


_SYSTOLIC: Final = Recipe(types=(*HALVES, U8), wei_tags=("any",), aligned=0.9, grouped=0)
_TWO_D: Final = replace(_SYSTOLIC, types=(F32, *HALVES), tags=("axb",), aligned=1)
_ZERO_POINTS: Final = Recipe(_FORWARD, _INT8, src_zero_points=(0, 0, 2))
_PRECOMPUTED: Final = replace(
    _ZERO_POINTS,
    tags=("any", "axb"),
    grouped=0,
    pointwise=0,
    padded=1,
    src_zero_points=(0,),
    wei_zero_point=0,
)
_LONG_SUM: Final = Recipe(aligned=0.8, grouped=0, minibatches=(1, 2), most_channels=1024)
# By the name of a kernel feature or a pass. Any other name is one that ordinary problems reach.
BY_FEATURE: Final = {
    name: recipe
    for names, recipe in {
        "mad": Recipe(types=(F32,)),
        "dpas dpasw unrolling inject_unrolling loop_strength_reduce update_loops_for_unrolling": _SYSTOLIC,
        "slm merge_slm_buffers prefetch inject_bank_conflict_attribute": _SYSTOLIC,
        "dp4a inject_dp4a": Recipe(_FORWARD, _INT8, grouped=0),
        "load_2d store_2d prefetch_2d lift_send_2d_header_store": _TWO_D,
        "prefetch_pipeline inject_prefetch_pipeline": replace(_SYSTOLIC, directions=(Direction.BWD_D,)),
        "simple_slm_buffering inject_simple_slm_buffering optimize_barrier barrier": replace(
            _SYSTOLIC, types=(F32,), minibatches=(16, 32, 64)
        ),
        "reduce": replace(_LONG_SUM, directions=(Direction.FWD_I, Direction.BWD_WB)),
        "slm_reorder inject_slm_reorder": replace(
            _TWO_D, directions=_BACKWARD_WEIGHTS, types=(BF16,), minibatches=(16, 32)
        ),
        "atomic_fadd multi_kernel": Recipe(_BACKWARD_WEIGHTS, (F32, BF16), minibatches=(16, 32, 64)),
        "atomic_add": Recipe((Direction.FWD_I,), (S8,), ("axb",), ("any",), aligned=1, grouped=0, v2=True),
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


# A deconvolution is nearly always there to upsample.
UPSAMPLING: Final = Recipe(
    directions=(*_FORWARD, Direction.BWD_D, *_BACKWARD_WEIGHTS),
    strides=(1, 2, 2, 2, 3, 4),
    pointwise=0.1,
    src_zero_points=(None, None, None, None, 0, 2),
)
_TAILS: Final = (1, 3, 7, 9, 15, 17, 31, 33, 65)
_ALONG_SOME_AXES: Final = (4, 6, 8, 10, 12, 13)  # masks
# Each is the kind of shape that several of oneDNN's past faults needed.
FAULT_PRONE: Final = (
    # Whole threads lie beyond the minibatch or the channels.
    Recipe(minibatches=_TAILS, channels=_TAILS, grouped=0.1),
    # Threads share a long sum through SLM, and some are spare. f16 sums in f16 show here too.
    replace(_LONG_SUM, types=(F32, F16, F16, BF16), aligned=0.3, most_channels=2048, pointwise=0.5),
    # Only some threads store the gradient of the bias.
    Recipe((Direction.BWD_WB,), minibatches=(1, 9, 17, 33, 64), aligned=0.3),
    # The masks of zero-point compensation change from one iteration to the next.
    replace(_ZERO_POINTS, pointwise=0, padded=1, strides=(1, 2, 3), dilated=0.5),
    # The spatial dimensions could be folded into one, but for an operand that varies along some of them.
    Recipe(
        _FORWARD,
        ranks=(2, 2, 3),
        strides=(1,),
        pointwise=1,
        padded=0,
        post_ops=[
            (op,) for mask in _ALONG_SOME_AXES for op in (BinaryPostOp("add", F32, mask), PreluPostOp(mask))
        ],
    ),
    # Rows that are barely wide enough for a 2D message, or aligned to 8 bytes and not to 16.
    replace(_TWO_D, channels=(16, 18, 20, 32, 34, 36, 40, 44, 64, 68, 72), wei_tags=("any", "xba")),
    # A post-op turns the padding of a blocked dst into something else than zero.
    Recipe(
        _FORWARD,
        tags=("any", "any", "aBx16b"),
        aligned=0,
        post_ops=[
            (SumPostOp(), EltwisePostOp("linear", 2, 1)),
            (EltwisePostOp("logistic"), SumPostOp(0.5)),
            (BinaryPostOp("add", F32, 0),),
            (PreluPostOp(2), EltwisePostOp("clip", 1, 5)),
        ],
    ),
    # PyTorch's default layouts, which bring in a reorder of every tensor.
    Recipe(tags=("abx",), wei_tags=("abx",), most_channels=512, grouped=0.1),
    # With very few channels, A and B trade places and plain layouts are read with no reorder.
    Recipe(
        tags=("abx", "abx", "axb", "any"),
        minibatches=(1, 2, 3, 8),
        channels=(1, 1, 2, 3, 32, 128),
        grouped=0.1,
    ),
    # Axes of size 1 are dropped or moved, though the kernel or the padding makes the output longer.
    Recipe(
        tags=("abx", "abx", "axb", "any"), grouped=0.6, sizes=(1, 1, 2), dilated=0.5, pointwise=0.1, padded=1
    ),
)
# Only with much work does a pooling thread take several vectors of channels, and their number may be odd.
LARGE_POOLING: Final = Recipe(
    minibatches=(1, 1, 2, 4),
    channels=range(48, 1040, 32),
    ranks=(2,),
    sizes=(14, 28, 40, 56, 75, 112, 150),
    dilated=0,
    pointwise=0.2,
)
