"""The stand-in device, called as oneDNN calls it: through libOpenCL.so.1."""

import ctypes
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p

import pytest

from gpujit.hw import GPUS
from harness.onednn.device import Device
from harness.onednn.driver import Driver
from harness.onednn.recording import Address, Copy, Fill, Launch


class Application:
    """A process has one driver."""

    def __init__(self):
        self.device, self.reports = Device(GPUS["xe2"]), []
        self.driver = Driver(self.device, self.reports.append)
        self.api = ctypes.CDLL("libOpenCL.so.1")

    def __getattr__(self, name):
        function = getattr(self.api, name)
        function.restype = c_uint64 if name.startswith("clCreate") or "Alloc" in name else c_int
        return lambda *args: function(*[c_uint64(arg) if isinstance(arg, int) else arg for arg in args])


@pytest.fixture(scope="module")
def application():
    return Application()


@pytest.fixture
def cl(application):
    application.device.start_recording()
    application.reports.clear()
    return application


def test_buffers_and_pointers_are_recorded_by_name_and_offset(cl):
    pointer = cl.clDeviceMemAllocINTEL(0, 0, 0, 256, 0, 0)
    cl.device.name_memory("dst", pointer)
    buffer = cl.clCreateBuffer(0, 0, 1 << 40, 0, 0)
    part = cl.clCreateSubBuffer(buffer, 0, 0, (c_size_t * 2)(128, 64), 0)
    binary = ctypes.c_char_p(b"\x7fELF")
    program = cl.clCreateProgramWithBinary(0, 1, 0, byref(c_size_t(4)), byref(binary), 0, 0)
    kernel = cl.clCreateKernel(program, b"gen_conv", 0)
    cl.clReleaseProgram(program)

    cl.clSetKernelArg(kernel, 0, 8, byref(c_void_p(part)))
    cl.clSetKernelArgMemPointerINTEL(kernel, 1, pointer + 16)
    cl.clSetKernelArgMemPointerINTEL(kernel, 2, 0)
    cl.clSetKernelArg(kernel, 3, 4, byref(c_int(7)))
    cl.clEnqueueFillBuffer(0, part, b"\1\2", 2, 4, 32, 0, 0, 0)
    cl.clEnqueueNDRangeKernel(0, kernel, 2, 0, (c_size_t * 2)(64, 3), (c_size_t * 2)(16, 1), 0, 0, 0)
    cl.clEnqueueCopyBuffer(0, part, buffer, 8, 512, 24, 0, 0, 0)

    arguments = Address("scratchpad", 128), Address("dst", 16), None, b"\7\0\0\0"
    assert cl.device.steps == [
        Fill(Address("scratchpad", 132), b"\1\2", 32),
        Launch("gen_conv", b"\x7fELF", (64, 3), (16, 1), arguments),
        Copy(Address("scratchpad", 512), Address("scratchpad", 136), 24),
    ]
    assert (cl.device.sizes, cl.reports) == ({"dst": 256, "scratchpad": 1 << 40}, [])


def test_what_cannot_be_recorded_fails_and_is_reported(cl):
    pointer, host = cl.clDeviceMemAllocINTEL(0, 0, 0, 4, 0, 0), ctypes.create_string_buffer(4)
    assert cl.clEnqueueMemcpyINTEL(0, 1, pointer, host, 4, 0, 0, 0) < 0
    assert cl.clEnqueueWriteImage() < 0
    assert cl.device.steps == []
    assert [report.split(" answer ")[1] for report in cl.reports] == [
        "clEnqueueMemcpyINTEL (the memory is not the device's)",
        "clEnqueueWriteImage (no such function)",
    ]
