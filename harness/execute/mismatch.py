"""Where in a tensor the wrong elements lie."""

from __future__ import annotations

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Final, NamedTuple

import numpy as np

from gpujit.problem import Problem
from harness.reference.tensors import Array, round_to

_EXAMPLES: Final = 5
_MAP_CELLS: Final = 32  # at most, along each side
_BLOCKS: Final = (64, 32, 16, 8)


class WrongElement(NamedTuple):
    coordinate: tuple[int, ...]
    expected: float
    got: float


@dataclass(frozen=True, slots=True)
class ErrorMap:
    """The errors seen along two dimensions, in a grid of cells that each cover a range of indices."""

    row_dim: str
    column_dim: str
    row_size: int
    column_size: int
    shares: list[list[float]]  # of each cell's elements that are wrong; above 0 if any is


@dataclass(frozen=True, slots=True)
class Mismatch:
    tensor: str
    dims: tuple[str, ...]
    count: int
    total: int
    first: tuple[WrongElement, ...]
    pattern: str  # empty if the errors are scattered
    error_map: tuple[ErrorMap, ...]
    places_hash: str  # of which elements are wrong

    def __str__(self) -> str:
        element = self.first[0]
        where = " ".join(f"{dim}={index}" for dim, index in zip(self.dims, element.coordinate, strict=True))
        return (
            f"{self.count} of {self.total} elements of {self.tensor} are wrong"
            f"{f' ({self.pattern})' if self.pattern else ''}, first at {where}: "
            f"expected {element.expected:.9g}, got {element.got:.9g}"
        )


def describe_mismatch(problem: Problem, tensor: str, wrong: Array, expected: Array, got: Array) -> Mismatch:
    dims = problem.tensors[tensor].dims
    first = tuple(
        _wrong_element(problem, tensor, at, expected[at], got[at]) for at in _first_coordinates(wrong)
    )
    count = int(np.count_nonzero(wrong))
    places = ["every element"] if count == wrong.size else list(_places(dims, wrong, tensor == "wei"))
    pattern = ", ".join([*places, *_kinds_of_value(got[wrong].astype(np.float32))])
    maps = tuple(_error_map(dims, wrong, pair) for pair in sorted({(0, 1), (wrong.ndim - 2, wrong.ndim - 1)}))
    return Mismatch(
        tensor, dims, count, wrong.size, first, pattern, maps[-wrong.ndim :], _hash(np.packbits(wrong))
    )


def describe_sampled_mismatch(
    problem: Problem, tensor: str, coordinates: Array, wrong: Array, expected: Array, got: Array
) -> Mismatch:
    """Each array has one entry for each element that was checked."""
    spec, rows = problem.tensors[tensor], np.flatnonzero(wrong)
    places = np.ravel_multi_index(tuple(coordinates[rows].T), spec.shape)
    first = tuple(
        _wrong_element(problem, tensor, tuple(coordinates[row].tolist()), expected[row], got[row])
        for row in rows[np.argsort(places)[:_EXAMPLES]]
    )
    pattern = ", ".join(["in a sample", *_kinds_of_value(got[wrong].astype(np.float32))])
    return Mismatch(tensor, spec.dims, len(rows), len(wrong), first, pattern, (), _hash(np.sort(places)))


def _wrong_element(
    problem: Problem, tensor: str, coordinate: tuple[int, ...], expected: float, got: float
) -> WrongElement:
    rounded = round_to(np.array([expected]), problem.outputs[tensor])
    return WrongElement(coordinate, float(rounded[0]), float(got))


def _hash(places: Array) -> str:
    return f"{zlib.crc32(places.tobytes()):08x}"


def _first_coordinates(wrong: Array) -> list[tuple[int, ...]]:
    found: list[tuple[int, ...]] = []
    for outer in np.flatnonzero(wrong.reshape(len(wrong), -1).any(axis=1))[:_EXAMPLES]:
        for flat in np.flatnonzero(wrong[outer])[: _EXAMPLES - len(found)]:
            found.append((int(outer), *map(int, np.unravel_index(flat, wrong.shape[1:]))))
    return found


def _places(dims: Sequence[str], wrong: Array, is_weights: bool) -> Iterator[str]:
    spatial_is_named = False
    for axis, dim in enumerate(dims):
        hit = np.asarray(wrong.any(axis=tuple(other for other in range(wrong.ndim) if other != axis)))
        if place := _place_along(dim, hit):
            spatial_is_named |= axis >= 2
            yield place
    if wrong.ndim > 2 and not is_weights and not spatial_is_named:
        pixels = np.asarray(wrong.any(axis=(0, 1)))
        for width in (1, 2, 3):
            inside = pixels[tuple(slice(width, -width) if size > 1 else slice(None) for size in pixels.shape)]
            if inside.size > 1 and not inside.any():
                yield "the border" if width == 1 else f"the border, {width} deep"
                break


def _place_along(dim: str, hit: Array) -> str:
    indices, size = np.flatnonzero(hit), len(hit)
    low, high = int(indices[0]), int(indices[-1])
    if len(indices) == size:
        return ""
    if dim in ("mb", "ic", "oc", "g") and low > 0:
        for block in _BLOCKS:
            if low == (size - 1) // block * block and high > low:
                return f"the last block of {block} in {dim}"
    if low == high:
        return f"only {dim}={low}"
    if high - low + 1 == len(indices):
        return f"only {dim}={low}..{high}"
    step = int(np.gcd.reduce(np.diff(indices)))
    return f"only {dim} % {step} = {low % step}" if step > 1 and len(indices) > 2 else ""


def _kinds_of_value(values: Array) -> Iterator[str]:
    if not values.any():
        yield "all zero"
    elif np.isnan(values).all():
        yield "all NaN"


def _error_map(dims: Sequence[str], wrong: Array, pair: tuple[int, int]) -> ErrorMap:
    if wrong.ndim == 1:
        dims, wrong, pair = ("", *dims), wrong[np.newaxis], (0, 1)
    shares = wrong.mean(axis=tuple(axis for axis in range(wrong.ndim) if axis not in pair))
    rows, columns = shares.shape
    for axis, size in enumerate(shares.shape):
        cells = min(size, _MAP_CELLS)
        edges = np.arange(cells + 1) * size // cells
        shares = np.add.reduceat(shares, edges[:-1], axis) / np.expand_dims(np.diff(edges), 1 - axis)
    return ErrorMap(dims[pair[0]], dims[pair[1]], rows, columns, (np.ceil(shares * 100) / 100).tolist())
