"""The operations of a problem, computed by the real oneDNN library.

Only its f32 primitives are used, whatever the problem's types: they exist on every x86 CPU, and
its int8 kernels saturate on some. On our inputs f32 is exact.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Final

import numpy as np

from gpujit.problem import Axis, EltwisePostOp
from harness.onednn.binding import LibraryError, window
from harness.onednn.cpu import CpuScope, cpu_engine
from harness.onednn.enums import BINARY, CONVOLUTIONS, ELTWISE, INFERENCE, POOLINGS, Arg
from harness.reference.tensors import Array

_DISTRIBUTION: Final = "onednn-cpu-gomp"
_DIRECT: Final = CONVOLUTIONS["direct"]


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


class LibraryOperations:
    dtype = np.dtype(np.float32)

    def __init__(self, path: Path) -> None:
        self.engine = cpu_engine(path)
        self.name = f"oneDNN {self.engine.version}"

    # Convolutions leave the layouts to the library: with plain ones it is slow, or on AVX2 can crash.

    def forward(self, axes: Sequence[Axis], src: Array, wei: Array, dst: Array) -> None:
        with CpuScope(self.engine) as scope:
            layouts = scope.any_layout(src), scope.any_layout(wei), None, scope.any_layout(dst)
            parameters = INFERENCE, _DIRECT, *layouts, *window(axes)
            scope.run("convolution_forward", parameters, {Arg.SRC: src, Arg.WEIGHTS: wei}, {Arg.DST: dst})

    def backward_data(self, axes: Sequence[Axis], src: Array, wei: Array, dst: Array) -> None:
        with CpuScope(self.engine) as scope:
            parameters = _DIRECT, *map(scope.any_layout, (src, wei, dst)), *window(axes), None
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
            parameters = _DIRECT, *map(scope.any_layout, (src, wei, bia, dst)), *window(axes), None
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
