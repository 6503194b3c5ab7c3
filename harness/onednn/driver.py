"""Puts the stand-in device in the place of this process's GPU drivers."""

from __future__ import annotations

import ctypes
import inspect
from collections.abc import Callable
from typing import Any, Final

from harness.onednn.device import Device
from harness.onednn.shim import load_shim

_VERSIONS: Final = [f"OPENCL_{number}" for number in ("1.0", "1.1", "1.2", "2.0", "2.1", "2.2", "3.0", "3.1")]
_PARAMETERS: Final = {"U32": ctypes.c_uint32, "U64": ctypes.c_uint64}
_INVALID_OPERATION: Final = -59
_LEVEL_ZERO_HAS_NO_DRIVER: Final = 0x78000001
# Runtimes refuse to load without these, though no generated kernel needs them.
_UNANSWERED: Final = """
    clCompileProgram clCreateBufferWithProperties clCreateContextFromType clCreateImage
    clCreateKernelsInProgram clCreateProgramWithIL clCreateSampler clCreateSubDevices clCreateUserEvent
    clEnqueueCopyBufferRect clEnqueueCopyBufferToImage clEnqueueCopyImage clEnqueueCopyImageToBuffer
    clEnqueueFillImage clEnqueueMapBuffer clEnqueueMigrateMemObjects clEnqueueReadBuffer
    clEnqueueReadBufferRect clEnqueueReadImage clEnqueueUnmapMemObject clEnqueueWriteBuffer
    clEnqueueWriteBufferRect clEnqueueWriteImage clGetExtensionFunctionAddress clGetImageInfo
    clGetKernelSubGroupInfo clGetSamplerInfo clGetSupportedImageFormats clHostMemAllocINTEL clLinkProgram
    clReleaseSampler clRetainSampler clSVMAlloc clSVMFree clSetContextDestructorCallback clSetEventCallback
    clSetKernelArgSVMPointer clSetMemObjectDestructorCallback clSetProgramSpecializationConstant
    clSetUserEventStatus
"""


class Driver:
    """Must be made before oneDNN is loaded, and live as long as the process.

    `report` is told at once of a call that the device cannot answer, since the caller may abort for it.
    """

    def __init__(self, device: Device, report: Callable[[str], None]) -> None:
        self._report = report
        self._callbacks: list[Any] = []  # ctypes frees one that nothing refers to
        answers: dict[str, Callable[..., int]] = dict.fromkeys(_UNANSWERED.split(), _unanswered)
        answers |= {name: getattr(device, name) for name in dir(device) if name.startswith("cl")}
        answers["clGetExtensionFunctionAddressForPlatform"] = self._find_extension
        self._addresses = {name: self._export(name, answer) for name, answer in answers.items()}
        load_shim("libOpenCL.so.1", self._addresses, _VERSIONS)
        # A SYCL runtime can reach a real GPU through Level Zero, too.
        no_driver = self._export("zeInit", lambda: _LEVEL_ZERO_HAS_NO_DRIVER)
        load_shim("libze_loader.so.1", {"zeInit": no_driver, "zeInitDrivers": no_driver})

    def _find_extension(self, platform: int, name: int) -> int:
        return self._addresses.get(ctypes.string_at(name).decode(), 0)

    def _export(self, name: str, answer: Callable[..., int]) -> int:
        """The address of a C function. An exception cannot pass through its caller, so it is reported."""

        def guarded(*arguments: int) -> int:
            try:
                return answer(*arguments)
            except Exception as error:
                self._report(f"the stand-in device cannot answer {name} ({error})")
                return _INVALID_OPERATION

        parameters = inspect.signature(answer).parameters.values()
        types = [_PARAMETERS.get(parameter.annotation, ctypes.c_uint64) for parameter in parameters]
        self._callbacks.append(ctypes.CFUNCTYPE(ctypes.c_uint64, *types)(guarded))
        return ctypes.cast(self._callbacks[-1], ctypes.c_void_p).value or 0


def _unanswered() -> int:
    raise NotImplementedError("no such function")
