"""The stand-in GPU: an OpenCL driver that runs nothing and records what it is asked to do.

Each method named `cl...` is that function of OpenCL, less the trailing parameters that it has no use for.
"""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from typing import Final, TypeAlias

from gpujit.hw import Gpu
from harness.onednn.properties import (
    GPU_TYPE,
    MEMORY_BYTES,
    device_properties,
    platform_properties,
    text,
    u32,
    u64,
)
from harness.onednn.recording import Address, Copy, Fill, Launch, Step

U32: TypeAlias = int
U64: TypeAlias = int  # also a handle, a pointer or a size

SUCCESS, _DEVICE_NOT_FOUND, _NO_ARGUMENT_INFO, _INVALID_VALUE = 0, -1, -19, -30
_PLATFORM, _DEVICE, _CONTEXT, _QUEUE, _EVENT = range(0x1000, 0x1050, 0x10)  # there is one of each
# No host has such an address, and no scalar argument is mistaken for one.
_FIRST_ADDRESS: Final = 0xF5 << 56
# Stands for the binary of any program in OpenCL C. As that of nGEN's probe, it selects Xe3p's 64-bit mode.
_NOT_COMPILED: Final = bytes(64)


@dataclass(slots=True)
class _Allocation:
    size: int
    name: str = ""  # it gets one when it is first used


@dataclass(slots=True)
class _Object:
    """A program, a kernel or a buffer, with what that kind has."""

    references: int = 1
    binary: bytes = b""
    name: str = ""
    program: int = 0
    arguments: dict[int, bytes | Address | None] = field(default_factory=dict)
    address: int = 0
    size: int = 0
    owns_memory: bool = False


class Device:
    def __init__(self, gpu: Gpu) -> None:
        self.steps: list[Step] = []
        self.sizes: dict[str, int] = {}
        self._platform, self._device = platform_properties(gpu), device_properties(gpu, _PLATFORM)
        self._allocations: dict[int, _Allocation] = {}  # by their place in the address space
        self._objects: dict[int, _Object] = {}
        self._handles = count(0xF4 << 56, 0x10)

    def start_recording(self) -> None:
        self.steps, self.sizes = [], {}
        for allocation in self._allocations.values():
            allocation.name = ""

    def name_memory(self, name: str, handle: int) -> None:
        """`handle` is a pointer or a buffer."""
        address = self._objects[handle].address if handle in self._objects else handle
        allocation = self._allocations[(address - _FIRST_ADDRESS) // MEMORY_BYTES]
        allocation.name, self.sizes[name] = name, allocation.size

    def _allocate(self, size: int) -> int:
        place = next(place for place in count() if place not in self._allocations)
        self._allocations[place] = _Allocation(size)
        return _FIRST_ADDRESS + place * MEMORY_BYTES

    def _locate(self, address: int) -> Address:
        place, offset = divmod(address - _FIRST_ADDRESS, MEMORY_BYTES)
        if (allocation := self._allocations.get(place)) is None:
            raise LookupError("the memory is not the device's")
        if not allocation.name:
            earlier = sum(name.startswith("scratchpad") for name in self.sizes)
            self.name_memory(f"scratchpad_{earlier}" if earlier else "scratchpad", address)
        return Address(allocation.name, offset)

    def _create(self, created: _Object, status: int) -> int:
        self._objects[handle := next(self._handles)] = created
        _put(status, u32(SUCCESS))
        return handle

    def _enqueue(self, step: Step, event: int) -> int:
        self.steps.append(step)
        return _put(event, u64(_EVENT))

    # The platform, the device, and the one context and queue.

    def clGetPlatformIDs(self, room: U32, platforms: U64, found: U64) -> int:
        _put(platforms, u64(_PLATFORM))
        return _put(found, u32(1))

    def clGetPlatformInfo(self, platform: U64, key: U32, room: U64, value: U64, size: U64) -> int:
        return _answer(self._platform, key, room, value, size)

    def clGetDeviceIDs(self, platform: U64, types: U64, room: U32, devices: U64, found: U64) -> int:
        if not types & GPU_TYPE:
            _put(found, u32(0))
            return _DEVICE_NOT_FOUND
        _put(devices, u64(_DEVICE))
        return _put(found, u32(1))

    def clGetDeviceInfo(self, device: U64, key: U32, room: U64, value: U64, size: U64) -> int:
        return _answer(self._device, key, room, value, size)

    def clCreateContext(self, options: U64, n: U32, devices: U64, notify: U64, data: U64, status: U64) -> int:
        _put(status, u32(SUCCESS))
        return _CONTEXT

    def clGetContextInfo(self, context: U64, key: U32, room: U64, value: U64, size: U64) -> int:
        # REFERENCE_COUNT, DEVICES, NUM_DEVICES
        return _answer({0x1080: u32(1), 0x1081: u64(_DEVICE), 0x1083: u32(1)}, key, room, value, size)

    def clCreateCommandQueue(self, context: U64, device: U64, options: U64, status: U64) -> int:
        _put(status, u32(SUCCESS))
        return _QUEUE

    clCreateCommandQueueWithProperties = clCreateCommandQueue

    def clGetCommandQueueInfo(self, queue: U64, key: U32, room: U64, value: U64, size: U64) -> int:
        # CONTEXT, DEVICE, PROPERTIES
        return _answer({0x1090: u64(_CONTEXT), 0x1091: u64(_DEVICE), 0x1093: u64(0)}, key, room, value, size)

    # Events. All work is complete as soon as it is recorded.

    def clFinish(self) -> int:
        return SUCCESS

    clFlush = clWaitForEvents = clSetKernelExecInfo = clBuildProgram = clFinish
    clRetainDevice = clRetainContext = clRetainCommandQueue = clRetainEvent = clFinish
    clReleaseDevice = clReleaseContext = clReleaseCommandQueue = clReleaseEvent = clFinish

    def clEnqueueMarkerWithWaitList(self, queue: U64, n: U32, waits: U64, event: U64) -> int:
        return _put(event, u64(_EVENT))

    clEnqueueBarrierWithWaitList = clEnqueueMarkerWithWaitList

    def clGetEventInfo(self, event: U64, key: U32, room: U64, value: U64, size: U64) -> int:
        # COMMAND_QUEUE, COMMAND_EXECUTION_STATUS, CONTEXT
        return _answer({0x11D0: u64(_QUEUE), 0x11D3: u32(0), 0x11D4: u64(_CONTEXT)}, key, room, value, size)

    def clGetEventProfilingInfo(self, event: U64, key: U32, room: U64, value: U64, size: U64) -> int:
        return _answer({key: u64(0)}, key, room, value, size)

    def clGetHostTimer(self, device: U64, host_time: U64) -> int:
        return _put(host_time, u64(0))

    def clGetDeviceAndHostTimer(self, device: U64, device_time: U64, host_time: U64) -> int:
        _put(device_time, u64(0))
        return _put(host_time, u64(0))

    # Programs and kernels.

    def clRetainProgram(self, handle: U64) -> int:
        self._objects[handle].references += 1
        return SUCCESS

    def clReleaseProgram(self, handle: U64) -> int:
        released = self._objects[handle]
        released.references -= 1
        if not released.references:
            del self._objects[handle]
            if released.program:
                self.clReleaseProgram(released.program)
            if released.owns_memory:
                self.clMemFreeINTEL(_CONTEXT, released.address)
        return SUCCESS

    clRetainKernel = clRetainMemObject = clRetainProgram
    clReleaseKernel = clReleaseMemObject = clReleaseProgram

    def clCreateProgramWithSource(self, context: U64, n: U32, texts: U64, sizes: U64, status: U64) -> int:
        return self._create(_Object(binary=_NOT_COMPILED), status)

    def clCreateProgramWithBinary(
        self, context: U64, n: U32, devices: U64, sizes: U64, binaries: U64, statuses: U64, status: U64
    ) -> int:
        _put(statuses, u32(SUCCESS))
        return self._create(_Object(binary=ctypes.string_at(*_read(binaries), *_read(sizes))), status)

    def clGetProgramInfo(self, program: U64, key: U32, room: U64, value: U64, size: U64) -> int:
        binary = self._objects[program].binary
        if key == 0x1166:  # BINARIES, for which the caller lends a buffer for each device
            return _put(_read(value)[0], binary)
        # CONTEXT, NUM_DEVICES, DEVICES, BINARY_SIZES
        known = {0x1161: u64(_CONTEXT), 0x1162: u32(1), 0x1163: u64(_DEVICE), 0x1165: u64(len(binary))}
        return _answer(known, key, room, value, size)

    def clGetProgramBuildInfo(
        self, program: U64, device: U64, key: U32, room: U64, value: U64, size: U64
    ) -> int:
        # LOG, and BINARY_TYPE: executable
        return _answer({0x1183: text(""), 0x1184: u32(4)}, key, room, value, size)

    def clCreateKernel(self, program: U64, name: U64, status: U64) -> int:
        self.clRetainProgram(program)
        return self._create(_Object(name=ctypes.string_at(name).decode(), program=program), status)

    def clCloneKernel(self, kernel: U64, status: U64) -> int:
        model = self._objects[kernel]
        self.clRetainProgram(model.program)
        return self._create(_Object(name=model.name, program=model.program), status)

    def clGetKernelInfo(self, kernel: U64, key: U32, room: U64, value: U64, size: U64) -> int:
        asked = self._objects[kernel]
        # FUNCTION_NAME, NUM_ARGS, CONTEXT, PROGRAM. The count serves only to ask for types, which we lack.
        known = {0x1190: text(asked.name), 0x1191: u32(0), 0x1193: u64(_CONTEXT), 0x1194: u64(asked.program)}
        known[0x407D] = self._objects[asked.program].binary  # BINARY_PROGRAM_INTEL
        return _answer(known, key, room, value, size)

    def clGetKernelWorkGroupInfo(
        self, kernel: U64, device: U64, key: U32, room: U64, value: U64, size: U64
    ) -> int:
        # WORK_GROUP_SIZE, which is the device's, and COMPILE_WORK_GROUP_SIZE
        return _answer({0x11B0: self._device[0x1004], 0x11B1: u64(0, 0, 0)}, key, room, value, size)

    def clGetKernelArgInfo(self) -> int:
        return _NO_ARGUMENT_INFO

    def clSetKernelArg(self, kernel: U64, index: U32, size: U64, value: U64) -> int:
        data = ctypes.string_at(value, size) if value else None
        if data and (buffer := self._objects.get(int.from_bytes(data, "little"))):
            return self.clSetKernelArgMemPointerINTEL(kernel, index, buffer.address)
        self._objects[kernel].arguments[index] = data
        return SUCCESS

    def clSetKernelArgMemPointerINTEL(self, kernel: U64, index: U32, address: U64) -> int:
        self._objects[kernel].arguments[index] = self._locate(address) if address else None
        return SUCCESS

    def clEnqueueNDRangeKernel(
        self,
        queue: U64,
        kernel: U64,
        rank: U32,
        start: U64,
        whole: U64,
        group: U64,
        n: U32,
        _: U64,
        event: U64,
    ) -> int:
        launched = self._objects[kernel]
        binary = self._objects[launched.program].binary
        launch = Launch(
            launched.name,
            b"" if binary == _NOT_COMPILED else binary,
            _read(whole, rank),
            _read(group, rank) if group else (),
            tuple(launched.arguments.get(i) for i in range(max(launched.arguments, default=-1) + 1)),
        )
        return self._enqueue(launch, event)

    # Memory: buffers, and Intel's unified shared memory.

    def clCreateBuffer(self, context: U64, flags: U64, size: U64, host: U64, status: U64) -> int:
        return self._create(_Object(address=self._allocate(size), size=size, owns_memory=True), status)

    def clCreateSubBuffer(self, buffer: U64, flags: U64, kind: U32, region: U64, status: U64) -> int:
        offset, size = _read(region, 2)
        return self._create(_Object(address=self._objects[buffer].address + offset, size=size), status)

    def clGetMemObjectInfo(self, buffer: U64, key: U32, room: U64, value: U64, size: U64) -> int:
        # FLAGS: read and write; SIZE, CONTEXT
        known = {0x1101: u64(1), 0x1102: u64(self._objects[buffer].size), 0x1106: u64(_CONTEXT)}
        return _answer(known, key, room, value, size)

    def clEnqueueFillBuffer(
        self,
        queue: U64,
        buffer: U64,
        pattern: U64,
        width: U64,
        at: U64,
        size: U64,
        n: U32,
        _: U64,
        event: U64,
    ) -> int:
        address = self._objects[buffer].address + at
        return self.clEnqueueMemFillINTEL(queue, address, pattern, width, size, n, _, event)

    def clEnqueueCopyBuffer(
        self, queue: U64, source: U64, target: U64, start: U64, at: U64, size: U64, n: U32, _: U64, event: U64
    ) -> int:
        addresses = self._objects[target].address + at, self._objects[source].address + start
        return self.clEnqueueMemcpyINTEL(queue, False, *addresses, size, n, _, event)

    def clDeviceMemAllocINTEL(
        self, context: U64, device: U64, options: U64, size: U64, alignment: U32, status: U64
    ) -> int:
        _put(status, u32(SUCCESS))
        return self._allocate(size)

    clSharedMemAllocINTEL = clDeviceMemAllocINTEL

    def clMemFreeINTEL(self, context: U64, address: U64) -> int:
        del self._allocations[(address - _FIRST_ADDRESS) // MEMORY_BYTES]
        return SUCCESS

    clMemBlockingFreeINTEL = clMemFreeINTEL

    def clGetMemAllocInfoINTEL(
        self, context: U64, address: U64, key: U32, room: U64, value: U64, size: U64
    ) -> int:
        # TYPE: shared, or unknown; DEVICE
        known = {0x419A: u32(0x4199 if address >= _FIRST_ADDRESS else 0x4196), 0x419D: u64(_DEVICE)}
        return _answer(known, key, room, value, size)

    def clEnqueueMemFillINTEL(
        self, queue: U64, target: U64, pattern: U64, width: U64, size: U64, n: U32, _: U64, event: U64
    ) -> int:
        return self._enqueue(Fill(self._locate(target), ctypes.string_at(pattern, width), size), event)

    def clEnqueueMemcpyINTEL(
        self, queue: U64, blocks: U32, target: U64, source: U64, size: U64, n: U32, _: U64, event: U64
    ) -> int:
        return self._enqueue(Copy(self._locate(target), self._locate(source), size), event)


def _read(address: int, words: int = 1) -> tuple[int, ...]:
    return tuple((ctypes.c_uint64 * words).from_address(address))


def _put(address: int, data: bytes) -> int:
    """Callers pass null for a result that they do not want."""
    if address:
        ctypes.memmove(address, data, len(data))
    return SUCCESS


def _answer(known: Mapping[int, bytes], key: int, room: int, value: int, size: int) -> int:
    if key not in known:
        return _INVALID_VALUE
    _put(size, u64(len(known[key])))
    return _put(value, known[key][:room])
