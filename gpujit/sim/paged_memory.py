"""Global memory that holds, of its large buffers, only the pages that a sample of thread groups uses."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Final

import numpy as np

from gpujit.ir.dtypes import convert_into, numpy_type
from gpujit.sim.buffers import Buffer
from gpujit.sim.machine import bytecode as bc
from gpujit.sim.memory import HollowMemory, Memory, new_tags
from gpujit.sim.program import MemoryBuffer, Program
from gpujit.sim.tensors import Array, Bytes, Tensor, aligned_zeros

_PAGES_AT_A_TIME: Final = 1024


class PageTable:
    """The machine gives each page a number when it is first used, up to `limit` of them."""

    def __init__(self, limit: int) -> None:
        self.limit, self.used = limit, 0
        self.entries = np.zeros((2 << limit.bit_length(), 2), np.int64)

    def attach(self, m: Array) -> None:
        m[bc.PAGE_TABLE], m[bc.PAGE_TABLE_MASK] = self.entries.ctypes.data, len(self.entries) - 1
        m[bc.PAGES_USED], m[bc.PAGE_LIMIT] = self.used, self.limit

    def pages(self, program: Program, buffers: Mapping[str, Buffer]) -> dict[str, tuple[Array, Array]]:
        """For each buffer that has pages: their byte offsets, in order, and their numbers."""
        taken = self.entries[self.entries[:, 0] != 0]
        taken = taken[np.argsort(taken[:, 0])]
        addresses, found = taken[:, 0] << bc.PAGE_SHIFT, {}
        for used in program.buffers:
            if used.slm_size is None and used.name in buffers:
                bounds = used.base - bc.PAGE_BYTES + 1, used.base + buffers[used.name].size
                first, end = np.searchsorted(addresses, bounds)
                if first < end:
                    found[used.name] = addresses[first:end] - used.base, taken[first:end, 1]
        return found


class TracingMemory(HollowMemory):
    """Has no contents, and notes in `table` the pages that are used of the buffers in `paged`."""

    def __init__(
        self,
        buffers: Mapping[str, Buffer],
        granules: Mapping[str, int],
        paged: Collection[str],
        table: PageTable,
    ) -> None:
        super().__init__(buffers, granules, poison=0)
        self.paged, self.table = paged, table

    def bind(self, row: Array, used: MemoryBuffer) -> None:
        super().bind(row, used)
        row[bc.HAS_PAGES] = used.name in self.paged

    def attach(self, m: Array) -> None:
        self.table.attach(m)


class PagePool:
    """The first contents of the pages in a table, which is closed to new ones."""

    def __init__(self, table: PageTable, program: Program, paged: Mapping[str, Buffer]) -> None:
        table.limit = table.used
        self.table, self.paged, self.pages = table, paged, table.pages(program, paged)
        self.contents = np.zeros((table.used, bc.PAGE_BYTES), np.uint8)
        for name, (starts, numbers) in self.pages.items():
            if not paged[name].starts_undefined:
                for at in range(0, len(starts), _PAGES_AT_A_TIME):
                    part = slice(at, at + _PAGES_AT_A_TIME)
                    self.contents[numbers[part]] = _page_contents(paged[name], starts[part])


class PagedMemory(Memory):
    """Holds the small buffers whole."""

    def __init__(
        self, buffers: Mapping[str, Buffer], granules: Mapping[str, int], poison: int, pool: PagePool
    ) -> None:
        small = {name: buffer for name, buffer in buffers.items() if name not in pool.paged}
        super().__init__(small, granules, poison, read=set(small))
        self.buffers, self.pool = buffers, pool
        pages = aligned_zeros(pool.contents.size).reshape(pool.contents.shape)
        pages[:] = pool.contents
        for name, buffer in pool.paged.items():
            self.data[name] = pages.ravel()
            if buffer.is_writable:
                self.writers[name] = new_tags(pages.size // granules[name])
            if buffer.starts_undefined and name in pool.pages:
                pages[pool.pages[name][1]] = poison

    def bind(self, row: Array, used: MemoryBuffer) -> None:
        super().bind(row, used)
        if used.name in self.pool.paged:
            row[bc.HAS_PAGES] = True
            if row[bc.KIND] == bc.INPUT:
                row[bc.KIND] = bc.PAGED_INPUT

    def attach(self, m: Array) -> None:
        self.pool.table.attach(m)

    def written(self, name: str) -> tuple[Array, Array, Array]:
        """For each element that a step wrote: its byte offset, its bits and its writer's tag."""
        size, granule = self.buffers[name].tensor.layout.type.size, self.granules[name]
        if name not in self.pool.paged:
            offsets = held_at = np.arange(0, self.buffers[name].tensor.size, size)
        else:
            starts, numbers = self.pool.pages.get(name, (np.zeros(0, np.int64), np.zeros(0, np.int64)))
            offsets, held_at = element_offsets(starts, size), element_offsets(numbers << bc.PAGE_SHIFT, size)
        tags = self.writers[name][held_at // granule]
        is_written = tags != 0
        elements = self.data[name][: self.data[name].size // size * size].view(f"u{size}")
        return offsets[is_written], elements[held_at[is_written] // size], tags[is_written]


def element_offsets(page_starts: Array, element_bytes: int) -> Array:
    return np.add.outer(page_starts, np.arange(0, bc.PAGE_BYTES, element_bytes)).ravel()


def elements_at(tensor: Tensor, offsets: Array) -> tuple[Array, Array]:
    """The coordinates of these byte offsets, and which of them hold elements and not padding or gaps."""
    coordinates = tensor.coordinates(offsets)
    is_element = np.ones(len(offsets), bool)
    for index, size in zip(coordinates.T, tensor.shape, strict=True):
        is_element &= (index >= 0) & (index < size)
    return coordinates, is_element


def _page_contents(buffer: Buffer, starts: Array) -> Bytes:
    if buffer.data is not None:
        return buffer.data.take(element_offsets(starts, 1), mode="clip").reshape(len(starts), -1)
    assert buffer.values_at, "a buffer that is defined has data or values"
    type_ = buffer.tensor.layout.type
    coordinates, is_element = elements_at(buffer.tensor, element_offsets(starts, type_.size))
    coordinates[~is_element] = 0
    contents = np.empty(len(coordinates), numpy_type(type_))
    convert_into(contents, buffer.values_at(coordinates))
    contents[~is_element] = 0
    return contents.view(np.uint8).reshape(len(starts), -1)
