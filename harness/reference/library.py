"""The operations of a problem, computed by the real oneDNN library.

Sums are always in f32, whatever the problem's types: those primitives exist on every x86 CPU, and
its int8 kernels saturate on some. On our inputs f32 is exact.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from ctypes import c_void_p
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Final

import numpy as np

from gpujit.ir.types import BF16, S8, U8
from gpujit.problem import Axis, ConvProblem, EltwisePostOp
from harness.onednn.binding import LibraryError, window
from harness.onednn.cpu import CpuScope, cpu_engine
from harness.onednn.enums import BINARY, CONVOLUTIONS, ELTWISE, INFERENCE, POOLINGS, Arg
from harness.reference.tensors import Array

_DISTRIBUTION: Final = "onednn-cpu-gomp"
_DIRECT: Final = CONVOLUTIONS["direct"]
_AVX512_BF16: Final = 0xE7  # of dnnl_cpu_isa_t. Lesser CPUs emulate bf16, and AMX kernels are untested
_EXACT_IN_BF16: Final = frozenset({BF16, S8, U8})
_FLOPS_WORTH_BF16: Final = 1e9


def installed_library() -> Path:
    """The wheel puts it in the environment's `lib`, outside site-packages."""
    try:
        files = metadata.files(_DISTRIBUTION) or []
    except metadata.PackageNotFoundError:
        files = []
    for file in files:
        if file.name.startswith("libdnnl.so.3."):
            return Path(str(file.locate())).resolve()
    raise LibraryError(f"the package {_DISTRIBUTION} is not installed")


def _is_ordinary(axis: Axis) -> bool:
    """On wider windows and narrower images, a few of oneDNN 3.2's bf16 kernels read undefined memory."""
    return not axis.dilation and axis.stride <= 2 and 0 <= 2 * axis.padding < axis.kernel <= 7 <= axis.input


class LibraryOperations:
    dtype = np.dtype(np.float32)
    factor_type = "f32"  # in which convolutions multiply

    def __init__(self, path: Path) -> None:
        self.engine = cpu_engine(path)
        self.name = f"oneDNN {self.engine.version}"

    def fastest_for(self, problem: ConvProblem) -> LibraryOperations:
        """Multiplying in bf16 takes half the time. It is kept to large, ordinary layers where it is exact."""
        factors = {
            problem.tensors[name].type for name in ("src", "wei", "dst") if name not in problem.outputs
        }
        is_shifted = problem.attrs.src_zero_points or problem.attrs.wei_zero_points
        is_exact = factors <= _EXACT_IN_BF16 and not is_shifted
        is_ordinary = problem.groups == 1 and len(problem.axes) <= 2 and all(map(_is_ordinary, problem.axes))
        if not (is_exact and is_ordinary and problem.flops >= _FLOPS_WORTH_BF16):
            return self
        if self.engine.ask("get_effective_cpu_isa") != _AVX512_BF16:
            return self
        faster = copy(self)
        faster.factor_type = "bf16"
        return faster

    def _factors(self, scope: CpuScope, *arrays: Array) -> list[c_void_p]:
        return [scope.any_layout(array, self.factor_type) for array in arrays]

    # Convolutions leave the layouts to the library: with plain ones it is slow, or on AVX2 can crash.

    def forward(self, axes: Sequence[Axis], src: Array, wei: Array, dst: Array) -> None:
        with CpuScope(self.engine) as scope:
            layouts = *self._factors(scope, src, wei), None, scope.any_layout(dst)
            parameters = INFERENCE, _DIRECT, *layouts, *window(axes)
            scope.run("convolution_forward", parameters, {Arg.SRC: src, Arg.WEIGHTS: wei}, {Arg.DST: dst})

    def backward_data(self, axes: Sequence[Axis], src: Array, wei: Array, dst: Array) -> None:
        with CpuScope(self.engine) as scope:
            layouts = scope.any_layout(src), *self._factors(scope, wei, dst)
            parameters = _DIRECT, *layouts, *window(axes), None
            inputs = {Arg.DIFF_DST: dst, Arg.WEIGHTS: wei}
            scope.run("convolution_backward_data", parameters, inputs, {Arg.DIFF_SRC: src})

    def backward_weights(self, axes: Sequence[Axis], src: Array, wei: Array, bia: Array, dst: Array) -> None:
        if len(axes) == 3 and axes[0].extent > axes[0].input:
            # oneDNN 3.2 writes outside its buffers if the kernel is deeper than the input.
            depth = axes[0]
            sides = depth.padding, max(depth.right_padding, 0)
            src = np.pad(src, [(0, 0), (0, 0), sides, (0, 0), (0, 0)])
            axes = [replace(depth, input=src.shape[2], padding=0), *axes[1:]]
        with CpuScope(self.engine) as scope:
            src_layout, dst_layout = self._factors(scope, src, dst)
            layouts = src_layout, scope.any_layout(wei), scope.any_layout(bia), dst_layout
            parameters = _DIRECT, *layouts, *window(axes), None
            outputs = {Arg.DIFF_WEIGHTS: wei, Arg.DIFF_BIAS: bia}
            scope.run("convolution_backward_weights", parameters, {Arg.SRC: src, Arg.DIFF_DST: dst}, outputs)

    def pool(self, alg: str, axes: Sequence[Axis], src: Array, dst: Array) -> None:
        with CpuScope(self.engine) as scope:
            layouts = scope.layout_of(src), scope.layout_of(dst)
            parameters = INFERENCE, POOLINGS[alg], *layouts, *window(axes, with_kernel=True)
            scope.run("pooling_forward", parameters, {Arg.SRC: src}, {Arg.DST: dst})

    def eltwise(self, op: EltwisePostOp, values: Array) -> None:
        alg = ELTWISE[op.alg.removesuffix("_dst")]
        with CpuScope(self.engine) as scope:
            layout = scope.layout_of(values)
            parameters = INFERENCE, alg, layout, layout, op.alpha, op.beta
            scope.run("eltwise_forward", parameters, {Arg.SRC: values}, {Arg.DST: values})

    def binary(self, alg: str, values: Array, operand: Array) -> None:
        # Broadcast here, as the library has fast code for only some patterns.
        whole = np.empty_like(values)
        whole[...] = operand
        with CpuScope(self.engine) as scope:
            parameters = BINARY[alg], *[scope.layout_of(values)] * 3
            scope.run("binary", parameters, {Arg.SRC: values, Arg.SRC_1: whole}, {Arg.DST: values})
