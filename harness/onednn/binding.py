"""A small typed binding to the C API of oneDNN 3.x, for f32 primitives on the CPU."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_int64, c_void_p
from enum import IntEnum
from pathlib import Path
from typing import Any, Final, NewType

from numpy.typing import NDArray

MemoryDesc = NewType("MemoryDesc", c_void_p)
Memory = NewType("Memory", c_void_p)

_CPU: Final = 1
_F32: Final = 3
_TAG_ANY: Final = 1
_IN_ORDER: Final = 1
_STRICT: Final = 0
_QUERY_ARGUMENT_DESC: Final = 255
_MAX_DIMS: Final = 12
_STATUSES: Final = {1: "out of memory", 2: "invalid arguments", 3: "unimplemented", 5: "runtime error"}


class Arg(IntEnum):
    SRC = 1
    SRC_1 = 2
    DST = 17
    WEIGHTS = 33
    DIFF_SRC = 129
    DIFF_DST = 145
    DIFF_WEIGHTS = 161
    DIFF_BIAS = 169


class LibraryError(Exception):
    """oneDNN could not be loaded, or refused a call."""


class _Version(ctypes.Structure):
    _fields_ = (("major", c_int), ("minor", c_int), ("patch", c_int), ("hash", c_char_p))


class _ExecArg(ctypes.Structure):
    _fields_ = (("arg", c_int), ("memory", c_void_p))


_Handle: Final = c_void_p
_Out: Final = POINTER(c_void_p)
_Dims: Final = POINTER(c_int64)
# Of the functions that return a status, without their `dnnl_`.
_SIGNATURES: Final[dict[str, Sequence[type]]] = {
    "engine_create": (_Out, c_int, ctypes.c_size_t),
    "stream_create": (_Out, _Handle, ctypes.c_uint),
    "stream_wait": (_Handle,),
    "set_primitive_cache_capacity": (c_int,),
    "set_default_fpmath_mode": (c_int,),
    "memory_desc_create_with_tag": (_Out, c_int, _Dims, c_int, c_int),
    "memory_desc_create_with_strides": (_Out, c_int, _Dims, c_int, _Dims),
    "memory_create": (_Out, _Handle, _Handle, c_void_p),
    "primitive_create": (_Out, _Handle),
    "primitive_execute": (_Handle, _Handle, c_int, POINTER(_ExecArg)),
    **{
        f"{kind}_destroy": (_Handle,)
        for kind in ("stream", "memory_desc", "memory", "primitive_desc", "primitive")
    },
}
# What each `dnnl_NAME_primitive_desc_create` takes between the engine and the attributes.
_PRIMITIVES: Final[dict[str, Sequence[type]]] = {
    "convolution_forward": (c_int, c_int, *[_Handle] * 4, *[_Dims] * 4),
    "convolution_backward_data": (c_int, *[_Handle] * 3, *[_Dims] * 4, _Handle),
    "convolution_backward_weights": (c_int, *[_Handle] * 4, *[_Dims] * 4, _Handle),
    "pooling_forward": (c_int, c_int, _Handle, _Handle, *[_Dims] * 5),
    "eltwise_forward": (c_int, c_int, _Handle, _Handle, c_float, c_float),
    "binary": (c_int, _Handle, _Handle, _Handle),
}


def dims(values: Sequence[int]) -> ctypes.Array[c_int64]:
    return (c_int64 * _MAX_DIMS)(*values)


class Library:
    def __init__(self, path: Path) -> None:
        try:
            self.api = api = ctypes.CDLL(str(path))
            api.dnnl_version.restype = POINTER(_Version)
            version = api.dnnl_version().contents
            self.version = f"{version.major}.{version.minor}.{version.patch}"
            if version.major != 3:
                raise LibraryError(f"this is oneDNN {self.version}, and only 3.x will do")
            self._declare()
        except (OSError, AttributeError) as error:
            raise LibraryError(str(error)) from None
        self.call("set_default_fpmath_mode", _STRICT)
        self.call("set_primitive_cache_capacity", 32)  # a sweep seldom meets one shape twice
        self.engine = self.create("engine_create", _CPU, 0)

    def _declare(self) -> None:
        api = self.api
        for name, types in _SIGNATURES.items():
            getattr(api, f"dnnl_{name}").argtypes = types
        for name, types in _PRIMITIVES.items():
            getattr(api, f"dnnl_{name}_primitive_desc_create").argtypes = (_Out, _Handle, *types, _Handle)
        api.dnnl_reorder_primitive_desc_create.argtypes = (_Out, *[_Handle] * 5)
        api.dnnl_memory_desc_equal.argtypes = (_Handle, _Handle)
        api.dnnl_primitive_desc_query_md.argtypes = (_Handle, c_int, c_int)
        api.dnnl_primitive_desc_query_md.restype = _Handle

    def use_one_thread(self) -> None:
        """A sweep has a process for each core. OpenMP keeps this setting for the calling thread only."""
        if hasattr(self.api, "omp_set_num_threads"):
            self.api.omp_set_num_threads(1)

    def call(self, name: str, *args: object) -> None:
        if status := getattr(self.api, f"dnnl_{name}")(*args):
            raise LibraryError(f"dnnl_{name}: {_STATUSES.get(status, f'status {status}')}")

    def create(self, name: str, *args: object) -> c_void_p:
        handle = c_void_p()
        self.call(name, byref(handle), *args)
        return handle


class Scope(ExitStack):
    """Owns the library's objects for one operation."""

    def __init__(self, library: Library) -> None:
        super().__init__()
        self.library = library
        library.use_one_thread()
        self.stream = self._own("stream", "stream_create", library.engine, _IN_ORDER)

    def _own(self, kind: str, creator: str, *args: object) -> c_void_p:
        handle = self.library.create(creator, *args)
        self.callback(self.library.call, f"{kind}_destroy", handle)
        return handle

    def any_layout(self, array: NDArray[Any]) -> MemoryDesc:
        shape = array.ndim, dims(array.shape), _F32
        return MemoryDesc(self._own("memory_desc", "memory_desc_create_with_tag", *shape, _TAG_ANY))

    def layout_of(self, array: NDArray[Any]) -> MemoryDesc:
        assert array.dtype == "float32", f"the binding is for f32, not {array.dtype}"
        strides = dims([max(stride // array.itemsize, 1) for stride in array.strides])
        shape = array.ndim, dims(array.shape), _F32
        return MemoryDesc(self._own("memory_desc", "memory_desc_create_with_strides", *shape, strides))

    def run(
        self,
        name: str,
        parameters: Sequence[object],
        inputs: Mapping[Arg, NDArray[Any]],
        outputs: Mapping[Arg, NDArray[Any]],
    ) -> None:
        """Run one primitive, reordering each tensor for which it chose another layout."""
        library = self.library
        creator = f"{name}_primitive_desc_create"
        descriptor = self._own("primitive_desc", creator, library.engine, *parameters, None)
        memories, pending = {}, []
        for arg, array in {**inputs, **outputs}.items():
            ours = self.layout_of(array)
            chosen = library.api.dnnl_primitive_desc_query_md(descriptor, _QUERY_ARGUMENT_DESC, arg)
            memories[arg] = memory = self._memory(ours, array.ctypes.data)
            if not library.api.dnnl_memory_desc_equal(ours, chosen):
                memories[arg] = self._memory(chosen, -1)  # -1: the library allocates
                if arg in inputs:
                    self._reorder((ours, memory), (chosen, memories[arg]))
                else:
                    pending.append(((chosen, memories[arg]), (ours, memory)))
        self._execute(descriptor, memories)
        for source, target in pending:
            self._reorder(source, target)

    def _memory(self, layout: MemoryDesc, address: int) -> Memory:
        return Memory(self._own("memory", "memory_create", layout, self.library.engine, address))

    def _reorder(self, source: tuple[MemoryDesc, Memory], target: tuple[MemoryDesc, Memory]) -> None:
        engine, creator = self.library.engine, "reorder_primitive_desc_create"
        descriptor = self._own("primitive_desc", creator, source[0], engine, target[0], engine, None)
        self._execute(descriptor, {Arg.SRC: source[1], Arg.DST: target[1]})

    def _execute(self, descriptor: c_void_p, memories: Mapping[Arg, Memory]) -> None:
        primitive = self._own("primitive", "primitive_create", descriptor)
        args = (_ExecArg * len(memories))(*(_ExecArg(arg, memory) for arg, memory in memories.items()))
        self.library.call("primitive_execute", primitive, self.stream, len(args), args)
        self.library.call("stream_wait", self.stream)
