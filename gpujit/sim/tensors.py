"""Tensors in global memory: between a logical array and the bytes of a blocked layout."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Final, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpujit.arith import div_up
from gpujit.ir.dtypes import convert_into, numpy_type
from gpujit.ir.expr import as_int
from gpujit.ir.layout import DIMS, Block, Layout

Array: TypeAlias = NDArray[Any]
Bytes: TypeAlias = NDArray[np.uint8]

_PLACES_AT_A_TIME: Final = 1 << 18
_SLAB_BYTES: Final = 1 << 17


def aligned_zeros(size: int) -> Bytes:
    """From the start of a cache line, so that a row of 64 bytes takes one."""
    block = np.zeros(size + 64, np.uint8)
    start = -block.ctypes.data % 64
    return block[start : start + size]


def _copy(target: Array, source: Array) -> None:
    """NumPy is slow over short rows, and over sides that lie in different orders and exceed the cache."""
    if target.size < _PLACES_AT_A_TIME:
        convert_into(target, source)
        return
    if target.dtype != source.dtype:
        convert_into(converted := np.empty_like(source, target.dtype), source)
        source = converted
    size, axes = target.itemsize, range(target.ndim)
    if together := [axis for axis in axes if target.strides[axis] == source.strides[axis] == size]:
        row = np.dtype((np.void, size * target.shape[together[0]]))  # an inner block moves as one item
        target, source = (np.moveaxis(array, together[0], -1).view(row) for array in (target, source))
    long_axes = [axis for axis in axes if target.shape[axis] > 1]
    outer = max(long_axes, key=lambda axis: min(target.strides[axis], source.strides[axis]), default=0)
    target, source = (np.moveaxis(array, outer, 0) for array in (target, source))
    step = max(1, _SLAB_BYTES * len(target) // target.nbytes)
    for start in range(0, len(target), step):
        target[start : start + step] = source[start : start + step]


@dataclass(frozen=True, slots=True)
class Tensor:
    layout: Layout
    shape: tuple[int, ...]  # logical: the size along `a`, `b`, ... without padding

    @property
    def padded_shape(self) -> tuple[int, ...]:
        return tuple([self.layout.elems(dim) for dim in DIMS[: len(self.shape)]])

    @property
    def fits(self) -> bool:
        """Whether the layout holds this shape and has no other dimension."""
        padded = self.padded_shape
        holds = all(room >= size for room, size in zip(padded, self.shape, strict=True))
        return holds and self.layout.elems() == np.prod(padded, dtype=object)

    @property
    def size(self) -> int:
        """In bytes."""
        last = as_int(self.layout.offset) + sum(
            [(size - 1) * stride for _, size, stride in self.layout.blocks]
        )
        return div_up((last + 1) * self.layout.type.size, self.layout.packing)

    def _blocks(self) -> list[Block]:
        """By dimension, outermost first within each."""
        return sorted([b for b in reversed(self.layout.blocks) if b.size > 1], key=lambda block: block.dim)

    def _by_block(self, data: Bytes, dtype: np.dtype[Any]) -> Array:
        blocks, size = self._blocks(), dtype.itemsize
        shape, strides = [block.size for block in blocks], [block.stride * size for block in blocks]
        return np.ndarray(shape, dtype, data, as_int(self.layout.offset) * size, strides)

    def _channels_last(self, dtype: np.dtype[Any]) -> Array:
        """Zeros of the padded shape, in the order that is nearest to most layouts."""
        padded = self.padded_shape
        if len(padded) < 3:
            return np.zeros(padded, dtype)
        return np.moveaxis(np.zeros((padded[0], *padded[2:], padded[1]), dtype), -1, 1)

    def pack(self, values: Array, size: int = 0) -> Bytes:
        """Converts to the layout's type, with padding zero. `size` asks for room after the tensor."""
        data = aligned_zeros(max(self.size, size))
        values = values.reshape(self.shape)
        if self.padded_shape != self.shape:
            padded = self._channels_last(values.dtype)
            padded[tuple(map(slice, self.shape))] = values
            values = padded
        places = data if self.layout.packing == 1 else np.zeros(2 * data.size, np.uint8)
        target = self._by_block(places, numpy_type(self.layout.type))
        _copy(target, values.reshape(target.shape))
        if places is not data:  # two to a byte, the first in the low half
            data[:] = places[::2] | places[1::2] << 4
        return data

    def unpack_padded(self, data: Bytes) -> Array:
        """The bits of each element as unsigned integers; a view, unless the layout has inner blocks."""
        if self.layout.packing > 1:
            data = np.stack([data & 15, data >> 4], axis=1).ravel()
        source = self._by_block(data, np.dtype(f"u{self.layout.type.size}"))
        if len({block.dim for block in self._blocks()}) == source.ndim:
            return source.reshape(self.padded_shape)
        padded = self._channels_last(source.dtype)
        _copy(padded.reshape(source.shape), source)
        return padded

    def magnitudes(self, bits: Array) -> Array:
        """The bits of elements without the sign of a float, since -0.0 is zero too."""
        type_ = self.layout.type
        return bits & (1 << type_.bits - 1) - 1 if type_.is_float else bits

    def coordinates(self, offsets: Array) -> Array:
        """A row for each byte offset. The outermost block runs on without end, in both directions."""
        return self._coordinates_at(offsets * self.layout.packing // self.layout.type.size)

    def _coordinates_at(self, places: Array) -> Array:
        rest = places - as_int(self.layout.offset)
        result = np.zeros((len(rest), len(self.shape)), np.int64)
        blocks = [block for block in self.layout.blocks if block.size > 1 and block.stride > 0]
        for block in sorted(blocks, key=lambda block: -block.stride):
            inner = [b.size for b in blocks if b.dim == block.dim and b.stride < block.stride]
            result[:, DIMS.index(block.dim)] += rest // block.stride * int(np.prod(inner))
            rest = rest % block.stride
        # What is left lies in a gap between strides, or past a tensor of one element.
        result[:, -1] += np.where(rest != 0, self.padded_shape[-1] - 1 + rest, 0)
        return result

    def find(self, flags: Array, with_padding: bool) -> tuple[int, int]:
        """Of the flagged places in memory, how many hold elements, and the byte offset of the first.

        A place has the size of an element, or is a byte that holds two.
        """
        if self.layout.packing > 1:
            flags = np.repeat(flags, self.layout.packing)
        count, first, limits = 0, 0, self.padded_shape if with_padding else self.shape
        for start in range(0, flags.size, _PLACES_AT_A_TIME):
            places = start + np.flatnonzero(flags[start : start + _PLACES_AT_A_TIME])
            offsets = places * self.layout.type.size // self.layout.packing
            coordinates = self._coordinates_at(places)
            offsets = offsets[((coordinates >= 0) & (coordinates < limits)).all(axis=1)]
            if offsets.size and not count:
                first = int(offsets[0])
            count += offsets.size
        return count, first

    def coordinate(self, offset: int) -> tuple[int, ...]:
        return tuple(self.coordinates(np.array([offset]))[0].tolist())

    def byte_offset(self, coordinate: tuple[int, ...]) -> int:
        return self.layout.byte_index(dict(zip(DIMS, coordinate, strict=False)))
