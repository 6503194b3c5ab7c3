"""The process in which one oneDNN library drives one stand-in GPU. Its standard input carries `messages`."""

from __future__ import annotations

import ctypes
import os
import resource
import signal
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from ctypes import byref, c_char_p, c_void_p
from multiprocessing.connection import Connection
from typing import Final

from gpujit.ir.layout import DIMS
from gpujit.problem import Primitive, Problem
from harness.onednn.binding import Engine, LibraryError, Scope
from harness.onednn.descriptors import Description, read_tensor
from harness.onednn.device import Device
from harness.onednn.driver import Driver
from harness.onednn.enums import GPU, Arg, Outcome, Query
from harness.onednn.errors import CreationFailed, OpenClC, PrimitiveError, Refused, UnknownCall
from harness.onednn.messages import Answer, Request, Setup
from harness.onednn.recording import DeviceTensor, Launch, RecordedPrimitive, Step

_GENERATED: Final = "jit:ir"  # in the name of every implementation that generates its kernel
_V2: Final = "jit:ir_v2"
_SET_PARENT_DEATH_SIGNAL: Final = 1
# A generator that runs away is stopped before it fills the machine's memory or disk.
_LIMITS: Final = {resource.RLIMIT_DATA: 4 << 30, resource.RLIMIT_FSIZE: 1 << 30, resource.RLIMIT_CORE: 0}
_LIBC: Final = ctypes.CDLL(None)


def main() -> None:
    _LIBC.prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)  # even in the middle of a hang
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for limit, wanted in _LIMITS.items():
        soft, hard = resource.getrlimit(limit)
        resource.setrlimit(limit, (wanted if soft == resource.RLIM_INFINITY else min(soft, wanted), hard))
    with suppress(EOFError, ConnectionError):
        _serve(Connection(0))
    os._exit(0)  # the runtime's destructors would call into an interpreter that is gone


def _serve(parent: Connection) -> None:
    try:
        host = _Host(parent.send, parent.recv())
    except (LibraryError, OSError) as error:
        parent.send(error)
        return
    parent.send(host.engine.version)
    while True:
        answer = host.answer(parent.recv())
        _LIBC.fflush(None)
        parent.send(answer)


class _Host:
    """Plays the application."""

    def __init__(self, tell: Callable[[object], None], setup: Setup) -> None:
        self.tell, self.gpu, self.device = tell, setup.gpu, Device(setup.gpu)
        self.driver = Driver(self.device, lambda reason: tell(UnknownCall(reason)))
        for dependency in setup.runtime:
            ctypes.CDLL(str(dependency))
        self.engine = Engine(setup.library, GPU)

    def answer(self, request: Request) -> Answer:
        if request.has_descriptor:  # oneDNN requires `--hw`, which a user of ours may leave out
            hardware = "" if "--hw" in request.cfg else f"--hw {self.gpu.arch.name.lower()} "
            os.putenv("desc", hardware + request.cfg)
        else:
            os.putenv("cfg", request.cfg)
        self.device.start_recording()
        try:
            with Scope(self.engine) as scope:
                description = self._describe(scope, request.problem)
                self.tell(implementation := self._implementation(description))
                if _GENERATED not in implementation:
                    raise OpenClC(f"oneDNN picks {implementation}, which is OpenCL C")
                return self._record(scope, description, request)
        except LibraryError as error:
            return Answer(CreationFailed(str(error)))
        except PrimitiveError as error:
            return Answer(error)
        except Exception:
            return Answer(RuntimeError(traceback.format_exc(-1)))  # our own fault must not pass for a crash

    def _describe(self, scope: Scope, problem: Problem) -> Description:
        try:
            description = Description(scope, problem)
        except LibraryError as error:
            if error.outcome in (Outcome.UNIMPLEMENTED, Outcome.INVALID_ARGUMENTS):
                raise Refused(f"oneDNN does not take this problem ({error})") from None
            raise
        # v2 comes last, if the library was built with it. benchdnn's `--impl` walks the list too.
        while problem.primitive is Primitive.CONV_V2 and _V2 not in self._implementation(description):
            if self.engine.ask("primitive_desc_next_impl", description.descriptor):
                raise Refused(f"oneDNN offers no {_V2} for this problem")
        return description

    def _implementation(self, description: Description) -> str:
        name = c_char_p()
        self.engine.call("primitive_desc_query", description.descriptor, Query.IMPLEMENTATION, 0, byref(name))
        return (name.value or b"").decode()

    def _record(self, scope: Scope, description: Description, request: Request) -> Answer:
        device, descriptor = self.device, description.descriptor
        tensors: dict[str, DeviceTensor] = {}
        memories: dict[int, c_void_p] = {}
        for name, (arg, layout) in description.operands.items():
            layout = layout or scope.chosen_layout(descriptor, arg)
            if scalar := request.host_scalars.get(name):
                memories[arg] = scope.own("memory", "memory_create_host_scalar", layout, scalar)
            else:
                tensors[name], memories[arg] = (
                    read_tensor(self.engine, layout),
                    self._memory(scope, name, layout),
                )
        workspace = scope.chosen_layout(descriptor, Arg.WORKSPACE)
        if self.engine.ask("memory_desc_get_size", workspace):
            memories[Arg.WORKSPACE] = self._memory(scope, "workspace", workspace)
        is_packed = Arg.WEIGHTS in memories and device.sizes["wei"] > _span(tensors["wei"])
        if is_packed:
            del device.sizes["wei"]
            self._name(memories[Arg.WEIGHTS], "packed_wei")

        scope.execute(descriptor, memories)
        steps, device.steps = device.steps, []
        log_bytes = _end_log(steps)

        # The application packs its weights first. We record that last, to keep it out of the log.
        if is_packed:
            packed = scope.chosen_layout(descriptor, Arg.WEIGHTS), memories[Arg.WEIGHTS]
            tensors["wei"] = self._pack_weights(scope, tensors["wei"], packed)
        implementation, version = self._implementation(description), self.engine.version
        recorded = RecordedPrimitive(
            self.gpu, implementation, version, tensors, device.sizes, (*device.steps, *steps)
        )
        return Answer(recorded, log_bytes)

    def _pack_weights(
        self, scope: Scope, wei: DeviceTensor, packed: tuple[c_void_p, c_void_p]
    ) -> DeviceTensor:
        """Sums for the zero points follow these weights, and only oneDNN's reorder knows them."""
        os.putenv("cfg", "")  # it is meant for another convolution than the one that makes the sums
        plain = scope.describe(wei.shape, wei.type.kind, DIMS[: len(wei.shape)])
        scope.reorder((plain, self._memory(scope, "wei", plain)), packed)
        return read_tensor(self.engine, plain)

    def _memory(self, scope: Scope, name: str, layout: c_void_p) -> c_void_p:
        self._name(memory := scope.memory(layout), name)
        return memory

    def _name(self, memory: c_void_p, name: str) -> None:
        self.engine.call("memory_get_data_handle", memory, byref(handle := c_void_p()))
        if handle.value:  # an empty tensor has no memory
            self.device.name_memory(name, handle.value)


def _end_log(steps: Sequence[Step]) -> int:
    """Adds the launches, which oneDNN does not print. Returns the log's size."""
    _LIBC.fflush(None)
    for launch in steps:
        if isinstance(launch, Launch):
            whole, group = ("x".join(map(str, sizes)) for sizes in (launch.global_range, launch.local_range))
            os.write(1, f"launch,{launch.name},global:{whole},local:{group}\n".encode())
    return os.lseek(1, 0, os.SEEK_CUR)


def _span(tensor: DeviceTensor) -> int:
    """The bytes that oneDNN allocates for a layout with nothing after it (`memory_desc_wrapper::size`)."""
    elements = max((block.size * block.stride for block in tensor.blocks), default=1)
    return -(-elements * tensor.type.bits // 8)
