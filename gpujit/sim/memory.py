"""Global memory during one pass over a simulation's steps, with the writer of each part of it."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from gpujit.arith import div_up
from gpujit.sim.buffers import Buffer, Copy, Fill, Pointer
from gpujit.sim.faults import Fault, Kind, Site
from gpujit.sim.machine import bytecode as bc
from gpujit.sim.program import MemoryBuffer
from gpujit.sim.tensors import Array, Bytes, aligned_zeros


def new_tags(count: int) -> NDArray[np.uint16]:
    """With room after them, since the machine reads tags 16 at a time."""
    return np.zeros(count + 16, np.uint16)[:count]


def _written_prefix(tags: NDArray[np.uint16]) -> int:
    if not tags[:1].any():
        return 0
    least = int(tags.argmin())
    return tags.size if tags[least] else least


class HollowMemory:
    """Buffers that have bounds and no contents. The other kinds of memory build on it."""

    def __init__(self, buffers: Mapping[str, Buffer], granules: Mapping[str, int], poison: int) -> None:
        self.buffers, self.granules, self.poison = buffers, granules, poison

    def bind(self, row: Array, used: MemoryBuffer) -> None:
        """Fill in the machine's record of a buffer, before each launch."""
        buffer = self.buffers[used.name]
        row[bc.KIND], row[bc.SIZE], row[bc.STARTS_UNDEFINED] = bc.HOLLOW, buffer.size, buffer.starts_undefined
        row[bc.GRANULE_SHIFT] = self.granules[used.name].bit_length() - 1

    def attach(self, m: Array) -> None:
        """Fill in the machine's own record."""


class Memory(HollowMemory):
    """Holds every buffer whole. Those in `read` are the ones that some step may read."""

    def __init__(
        self, buffers: Mapping[str, Buffer], granules: Mapping[str, int], poison: int, read: set[str]
    ) -> None:
        super().__init__(buffers, granules, poison)
        self.data: dict[str, Bytes] = {}
        self.writers: dict[str, NDArray[np.uint16]] = {}  # a tag for each granule that can be written
        self.undefined_copies: list[Site] = []
        for name, buffer in buffers.items():
            if buffer.data is not None and not buffer.is_writable:
                self.data[name] = np.ascontiguousarray(buffer.data)
                continue
            data = self.data[name] = aligned_zeros(buffer.size)
            if buffer.data is not None:
                data[:] = buffer.data
            elif name in read:
                data[:] = poison
            self.writers[name] = new_tags(div_up(data.size, granules[name]))

    def bind(self, row: Array, used: MemoryBuffer) -> None:
        super().bind(row, used)
        row[bc.KIND], row[bc.ADDRESS] = bc.INPUT, self.data[used.name].ctypes.data
        row[bc.FREE_BYTES] = row[bc.SIZE]
        if (tags := self.writers.get(used.name)) is not None:
            row[bc.KIND], row[bc.SHADOW] = bc.OUTPUT, tags.ctypes.data
            if row[bc.STARTS_UNDEFINED]:
                row[bc.FREE_BYTES] = min(row[bc.SIZE], _written_prefix(tags) * self.granules[used.name])

    def end_launch(self) -> None:
        """What one launch has written, the next may read or write from any thread."""
        for tags in self.writers.values():
            np.minimum(tags, bc.EARLIER_TAG, out=tags)

    def fill(self, step: Fill) -> None:
        target = self._write(step.target, step.size)
        pattern = np.frombuffer(step.pattern, np.uint8)
        target[:] = np.tile(pattern, div_up(step.size, pattern.size))[: step.size] if pattern.any() else 0

    def copy(self, step: Copy) -> None:
        name, offset = step.source
        source = self._bytes(step.source, step.size, "read")
        if self.buffers[name].starts_undefined and not self._tags(step.source, step.size).all():
            self.undefined_copies.append(Site(buffer=name, offset=offset))
        self._write(step.target, step.size)[:] = source

    def _bytes(self, start: Pointer, size: int, verb: str) -> Bytes:
        data = self.data[start.buffer]
        if not 0 <= start.offset <= data.size - size:
            cause = f"the host has a {verb} of {size} bytes outside a buffer of {data.size} bytes"
            raise Fault(Kind.GLOBAL_BOUNDS, cause, Site(buffer=start.buffer, offset=start.offset))
        return data[start.offset : start.offset + size]

    def _tags(self, start: Pointer, size: int) -> NDArray[np.uint16]:
        granule = self.granules[start.buffer]
        return self.writers[start.buffer][start.offset // granule : div_up(start.offset + size, granule)]

    def _write(self, start: Pointer, size: int) -> Bytes:
        target = self._bytes(start, size, "write")
        if start.buffer not in self.writers:
            raise Fault(
                Kind.READ_ONLY, "the host writes to an input", Site(buffer=start.buffer, offset=start.offset)
            )
        self._tags(start, size)[:] = bc.EARLIER_TAG
        return target
