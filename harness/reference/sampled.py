"""The reference at chosen outputs only, in NumPy's f64, from inputs that need not exist whole."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Final

import numpy as np

from gpujit.problem import ConvProblem, DeconvProblem, PoolProblem, Problem
from harness.reference.arbiter import NumpyOperations
from harness.reference.attributes import apply_attributes
from harness.reference.patterns import Inputs, Values, values_at, whole
from harness.reference.tensors import Array, lowest_value

_CHUNK: Final = 2**20  # input elements gathered at a time


def outputs_at(problem: Problem, inputs: Inputs, coordinates: Array) -> Array:
    """Of `dst`, or of the gradient of `src`: one unrounded value for each row of coordinates."""
    with np.errstate(all="ignore"):
        if isinstance(problem, PoolProblem):
            values = _pooled(problem, inputs["src"], coordinates)
        else:
            values = _summed(problem, inputs, coordinates)
        if problem.direction.is_forward:
            operands = {
                name: _operand_at(inputs[name], coordinates) for name in inputs.keys() - {"src", "wei"}
            }
            apply_attributes(NumpyOperations(), problem, operands, values[np.newaxis])
    return values


def weight_gradients_of(
    problem: ConvProblem | DeconvProblem, inputs: Inputs, elements: Array
) -> dict[str, Array]:
    """If the gradient of dst is zero but at these elements, of which no two are in one channel."""
    channels = elements[:, 1]
    values = values_at(inputs["dst"], elements.T).astype(np.float64)
    per_group = problem.ic // problem.groups
    groups = channels // (problem.oc // problem.groups)
    sources = groups[:, np.newaxis] * per_group + np.arange(per_group)
    windows, inside = _windows(problem, inputs["src"], elements, sources, of_dst=True)
    wei, bia = np.zeros((problem.oc, *windows.shape[1:])), np.zeros(problem.oc)
    wei[channels], bia[channels] = windows * inside * values[:, np.newaxis, np.newaxis], values
    return {"wei": wei.reshape(problem.wei_shape), "bia": bia}


def _windows(
    problem: Problem, source: Values, outputs: Array, channels: Array, of_dst: bool
) -> tuple[Array, Array]:
    """What each tap meets, by output, channel and tap, and whether that lies within the tensor.

    `outputs` are coordinates in dst if `of_dst`, and else in src. `channels` has a row for each, or one.
    """
    taps = np.indices([axis.kernel for axis in problem.axes]).reshape(len(problem.axes), 1, 1, -1)
    slides_over_source = of_dst != problem.is_transposed
    places, inside = [], np.ones((len(outputs), 1, taps.shape[-1]), bool)
    for axis, index, tap, size in zip(problem.axes, outputs.T[2:], taps, source.shape[2:], strict=True):
        shift, index = tap * (axis.dilation + 1) - axis.padding, index.reshape(-1, 1, 1)
        if slides_over_source:
            place = index * axis.stride + shift
        else:
            place, between = np.divmod(index - shift, axis.stride)
            inside &= between == 0
        inside &= (place >= 0) & (place < size)
        places.append(place.clip(0, size - 1))
    images = outputs[:, 0].reshape(-1, 1, 1)
    return values_at(source, [images, channels[..., np.newaxis], *places]).astype(np.float64), inside


def _chunks(count: int, elements_each: int) -> Iterator[slice]:
    size = max(1, _CHUNK // elements_each)
    return (slice(start, start + size) for start in range(0, count, size))


def _pooled(problem: PoolProblem, src: Values, coordinates: Array) -> Array:
    values, taps = np.empty(len(coordinates)), math.prod(axis.kernel for axis in problem.axes)
    for part in _chunks(len(coordinates), taps):
        windows, inside = _windows(problem, src, coordinates[part], coordinates[part, 1:2], of_dst=True)
        if problem.alg == "max":
            values[part] = windows.max(axis=(1, 2), where=inside, initial=lowest_value(problem.dst_type))
        else:
            counts = inside.sum(axis=(1, 2)) if problem.alg == "avg_np" else taps
            values[part] = (windows * inside).sum(axis=(1, 2)) / counts
    return values


def _summed(problem: ConvProblem | DeconvProblem, inputs: Inputs, coordinates: Array) -> Array:
    """Group by group, as a product of the pixels and the channels that occur among the outputs."""
    (output,) = problem.outputs
    of_dst, shape = output == "dst", problem.tensors[output].shape
    source = inputs["src" if of_dst else "dst"]
    wei = whole(inputs["wei"]).reshape(
        problem.groups, problem.oc // problem.groups, problem.ic // problem.groups, -1
    )
    wei = wei if of_dst else wei.swapaxes(1, 2)
    source_zero = np.broadcast_to(whole(inputs.get("src_zero_points", np.zeros(1))), source.shape[1])
    wei_zero = whole(inputs.get("wei_zero_points", np.zeros(1))).item()

    values = np.empty(len(coordinates))
    groups, channels = np.divmod(coordinates[:, 1], wei.shape[1])
    pixels = np.asarray(np.ravel_multi_index(np.delete(coordinates, 1, axis=1).T, (shape[0], *shape[2:])))
    order = np.argsort(groups, kind="stable")
    rows_by_group: list[Array] = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
    for rows in rows_by_group:
        group = groups[rows[0]]
        _, firsts, pixel_of_row = np.unique(pixels[rows], return_index=True, return_inverse=True)
        wanted, channel_of_row = np.unique(channels[rows], return_inverse=True)
        outputs, sums = coordinates[rows[firsts]], np.zeros((len(firsts), len(wanted)))
        for summed in _chunks(wei.shape[2], wei.shape[3] * len(wanted)):
            weights = wei[group, wanted, summed].reshape(len(wanted), -1).astype(np.float64) - wei_zero
            sources = group * wei.shape[2] + np.arange(wei.shape[2])[summed]
            for part in _chunks(len(outputs), weights.shape[1]):
                windows, inside = _windows(problem, source, outputs[part], sources[np.newaxis], of_dst)
                windows = (windows - source_zero[sources, np.newaxis]) * inside
                sums[part] += windows.reshape(len(windows), -1) @ weights.T
        values[rows] = sums[pixel_of_row, channel_of_row]
    return values


def _operand_at(values: Values, coordinates: Array) -> Array:
    """As for one image that has a channel for each output."""
    if values.ndim == 1:
        vector = whole(values)
        return vector if len(vector) == 1 else vector.take(coordinates[:, 1], mode="clip")
    indices = [np.minimum(index, size - 1) for index, size in zip(coordinates.T, values.shape, strict=True)]
    return values_at(values, indices)[np.newaxis]
