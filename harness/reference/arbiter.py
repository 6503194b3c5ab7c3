"""The operations of a problem, stated plainly in NumPy and computed in f64."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Final, TypeAlias

import numpy as np

from gpujit.problem import Axis, EltwisePostOp
from harness.reference.tensors import Array

_Index: TypeAlias = tuple[slice | int, ...]
_ALL: Final = slice(None)


def _logistic(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def _erfc(x: Array) -> Array:
    distinct, places = np.unique(x, return_inverse=True)  # NumPy has no erfc, and our data has few values
    return np.array([math.erfc(value) for value in distinct])[places].reshape(x.shape)


_ELTWISE: Final[dict[str, Callable[[Array, float, float], Array]]] = {
    "abs": lambda x, a, b: np.abs(x),
    "clip": np.clip,
    "clip_v2": np.clip,
    "elu": lambda x, a, b: np.where(x > 0, x, a * np.expm1(x)),
    "exp": lambda x, a, b: np.exp(x),
    "gelu_erf": lambda x, a, b: x / 2 * _erfc(-x / math.sqrt(2)),
    "gelu_tanh": lambda x, a, b: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "hardsigmoid": lambda x, a, b: np.clip(a * x + b, 0, 1),
    "hardswish": lambda x, a, b: x * np.clip(a * x + b, 0, 1),
    "linear": lambda x, a, b: a * x + b,
    "log": lambda x, a, b: np.log(x),
    "logistic": lambda x, a, b: _logistic(x),
    "mish": lambda x, a, b: x * np.tanh(np.logaddexp(0, x)),
    "pow": lambda x, a, b: a * x**b,
    "relu": lambda x, a, b: np.where(x > 0, x, a * x),
    "round": lambda x, a, b: np.rint(x),
    "soft_relu": lambda x, a, b: np.logaddexp(0, a * x) / a,
    "sqrt": lambda x, a, b: np.sqrt(x),
    "square": lambda x, a, b: x * x,
    "swish": lambda x, a, b: x * _logistic(a * x),
    "tanh": lambda x, a, b: np.tanh(x),
}
_BINARY: Final[dict[str, np.ufunc]] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide},
    **{"min": np.minimum, "max": np.maximum, "eq": np.equal, "ne": np.not_equal},
    **{"ge": np.greater_equal, "gt": np.greater, "le": np.less_equal, "lt": np.less},
}


class NumpyOperations:
    dtype = np.dtype(np.float64)
    name = f"NumPy {np.__version__} (f64)"

    def forward(self, axes: Sequence[Axis], src: Array, wei: Array, dst: Array) -> None:
        dst[...] = 0
        wei = _grouped(wei, axes)
        for tap, inputs, outputs in _taps(axes):
            products = _matrices(src[inputs], len(wei)) @ wei[tap].swapaxes(1, 2)
            dst[outputs] += _activations(products, dst[outputs].shape)

    def backward_data(self, axes: Sequence[Axis], src: Array, wei: Array, dst: Array) -> None:
        src[...] = 0
        wei = _grouped(wei, axes)
        for tap, inputs, outputs in _taps(axes):
            products = _matrices(dst[outputs], len(wei)) @ wei[tap]
            src[inputs] += _activations(products, src[inputs].shape)

    def backward_weights(self, axes: Sequence[Axis], src: Array, wei: Array, bia: Array, dst: Array) -> None:
        wei[...] = 0
        wei = _grouped(wei, axes)
        for tap, inputs, outputs in _taps(axes):
            wei[tap] = _matrices(dst[outputs], len(wei)).swapaxes(1, 2) @ _matrices(src[inputs], len(wei))
        bia[...] = dst.sum(axis=(0, *range(2, dst.ndim)))

    def pool(self, alg: str, axes: Sequence[Axis], src: Array, dst: Array) -> None:
        dst[...] = -np.inf if alg == "max" else 0
        counts = np.zeros((1, 1, *dst.shape[2:]))
        for _, inputs, outputs in _taps(axes):
            (np.maximum if alg == "max" else np.add)(dst[outputs], src[inputs], out=dst[outputs])
            counts[outputs] += 1
        if alg != "max":
            dst /= counts if alg == "avg_np" else math.prod(axis.kernel for axis in axes)

    def eltwise(self, op: EltwisePostOp, values: Array) -> None:
        values[...] = _within_f32(_ELTWISE[op.alg.removesuffix("_dst")](values, op.alpha, op.beta))

    def binary(self, alg: str, values: Array, operand: Array) -> None:
        values[...] = _within_f32(_BINARY[alg](values, operand))


def _within_f32(values: Array) -> Array:
    """oneDNN defines post-ops in f32, so what overflows there stays infinite through the later ones."""
    return np.where(np.abs(values) > np.finfo(np.float32).max, values * np.inf, values)


def _taps(axes: Sequence[Axis]) -> Iterator[tuple[_Index, _Index, _Index]]:
    """For each position in the kernel: its grouped weights, the inputs that it reads and their outputs."""
    for combination in product(*map(_axis_taps, axes)):
        tap, inputs, outputs = zip(*combination, strict=True)
        yield (_ALL, _ALL, _ALL, *tap), (_ALL, _ALL, *inputs), (_ALL, _ALL, *outputs)


def _axis_taps(axis: Axis) -> Iterator[tuple[int, slice, slice]]:
    for tap in range(axis.kernel):
        shift = tap * (axis.dilation + 1) - axis.padding
        first = max(0, -(shift // axis.stride))
        last = min(axis.output - 1, (axis.input - 1 - shift) // axis.stride)
        if first <= last:
            inputs = slice(first * axis.stride + shift, last * axis.stride + shift + 1, axis.stride)
            yield tap, inputs, slice(first, last + 1)


def _grouped(wei: Array, axes: Sequence[Axis]) -> Array:
    return wei if wei.ndim == len(axes) + 3 else wei[np.newaxis]


def _matrices(activations: Array, groups: int) -> Array:
    """Indexed by group, then pixel of any image, then channel within the group."""
    return np.moveaxis(activations, 1, -1).reshape(-1, groups, activations.shape[1] // groups).swapaxes(0, 1)


def _activations(matrices: Array, shape: tuple[int, ...]) -> Array:
    return np.moveaxis(matrices.swapaxes(0, 1).reshape(shape[0], *shape[2:], shape[1]), -1, 1)
