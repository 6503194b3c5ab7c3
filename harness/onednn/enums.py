"""The numbers of oneDNN's C API, by benchdnn's names. They are the same in every 3.x release."""

from __future__ import annotations

from enum import IntEnum
from typing import Final


def _numbered(names: str, first: int = 0) -> dict[str, int]:
    return {name: number for number, name in enumerate(names.split(), first)}


CPU, GPU = 1, 2
TRAINING, INFERENCE = 64, 96
TYPES: Final = _numbered("f16 bf16 f32 s32 s8 u8 f64 bool bf8 hf8 s4 u4 e8m0 f4_e2m1 f4_e3m0", 1)
FPMATH_MODES: Final = _numbered("strict bf16 f16 any tf32")
ACCUMULATION_MODES: Final = _numbered("strict relaxed any s32 f32 f16")
STOCHASTIC_ROUNDING: Final = 1

CONVOLUTIONS: Final = _numbered("direct wino auto", 1)
DECONVOLUTIONS: Final = {"direct": 10, "auto": 10, "wino": 11}
POOLINGS: Final = {"max": 0x1FF, "avg_p": 0x2FF, "avg_np": 0x3FF}
BINARY: Final = _numbered("add mul max min div sub ge gt le lt eq ne", 0x1FFF0)
ELTWISE: Final = {
    **_numbered("relu tanh elu square abs sqrt linear soft_relu hardsigmoid logistic exp", 0x20),
    **_numbered("gelu_tanh swish log clip clip_v2 pow gelu_erf round mish hardswish", 0x2B),
    **_numbered("relu_dst tanh_dst elu_dst sqrt_dst logistic_dst exp_dst clip_v2_dst", 0x100),
}


class Arg(IntEnum):
    """The last three are added to another: post-op i has `POST_OP * (i + 1)`."""

    SRC = 1
    SRC_1 = 2
    DST = 17
    WEIGHTS = 33
    BIAS = 41
    WORKSPACE = 64
    DIFF_SRC = 129
    DIFF_DST = 145
    DIFF_WEIGHTS = 161
    DIFF_BIAS = 169
    ROUNDING_SEED = 508
    SCALES = 4096
    ZERO_POINTS = 8192
    POST_OP = 32768


class Query(IntEnum):
    IMPLEMENTATION = 8
    STRIDES = 14
    ARGUMENT_DESC = 255
    NDIMS = 256
    DIMS = 257
    TYPE = 258
    PADDED_DIMS = 260
    INNER_BLOCK_COUNT = 263
    INNER_BLOCK_SIZES = 264
    INNER_BLOCK_DIMS = 265


class Outcome(IntEnum):
    """What a function returns, `dnnl_status_t`."""

    SUCCESS = 0
    OUT_OF_MEMORY = 1
    INVALID_ARGUMENTS = 2
    UNIMPLEMENTED = 3
    LAST_IMPLEMENTATION_REACHED = 4
    RUNTIME_ERROR = 5
