"""A small typed binding to the C API of oneDNN 3.x, for its CPU and GPU engines alike."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from ctypes import POINTER, byref, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any, Final

from gpujit.problem import Axis
from harness.onednn.enums import FPMATH_MODES, TYPES, Arg, Outcome, Query
from harness.onednn.loading import load_library

_TAG_ANY: Final = 1
_IN_ORDER: Final = 1
_MAX_DIMS: Final = 12
_LIBRARY_ALLOCATES: Final = -1
_FAILURES: Final = {outcome.value: outcome.name.lower().replace("_", " ") for outcome in Outcome}


class LibraryError(Exception):
    """oneDNN could not be loaded, or refused a call, for which it gave `outcome`."""

    def __init__(self, message: str, outcome: int = Outcome.RUNTIME_ERROR) -> None:
        super().__init__(message)
        self.outcome = outcome


class _Version(ctypes.Structure):
    _fields_ = (("major", c_int), ("minor", c_int), ("patch", c_int), ("hash", c_char_p))


class _ExecArg(ctypes.Structure):
    _fields_ = (("arg", c_int), ("memory", c_void_p))


_Handle: Final = c_void_p
_Out: Final = POINTER(c_void_p)
_Dims: Final = POINTER(c_int64)
_QUANTIZATION: Final = (_Handle, c_int, c_int, c_int, _Dims, c_int)
# What each `dnnl_NAME_primitive_desc_create` takes between the engine and the attributes.
_PRIMITIVES: Final[dict[str, Sequence[type]]] = {
    "convolution_forward": (c_int, c_int, *[_Handle] * 4, *[_Dims] * 4),
    "convolution_backward_data": (c_int, *[_Handle] * 3, *[_Dims] * 4, _Handle),
    "convolution_backward_weights": (c_int, *[_Handle] * 4, *[_Dims] * 4, _Handle),
    "pooling_forward": (c_int, c_int, _Handle, _Handle, *[_Dims] * 5),
    "eltwise_forward": (c_int, c_int, _Handle, _Handle, c_float, c_float),
    "binary": (c_int, _Handle, _Handle, _Handle),
}
_PRIMITIVES.update({f"de{name}": types for name, types in _PRIMITIVES.items() if name.startswith("conv")})
_OWNED: Final = (
    "stream",
    "memory_desc",
    "memory",
    "primitive_attr",
    "post_ops",
    "primitive_desc",
    "primitive",
)
# Without their `dnnl_`. Older releases lack some.
_SIGNATURES: Final[dict[str, Sequence[type]]] = {
    "engine_create": (_Out, c_int, c_size_t),
    "stream_create": (_Out, _Handle, ctypes.c_uint),
    "get_effective_cpu_isa": (),
    "stream_wait": (_Handle,),
    "set_primitive_cache_capacity": (c_int,),
    "set_default_fpmath_mode": (c_int,),
    "memory_desc_create_with_tag": (_Out, c_int, _Dims, c_int, c_int),
    "memory_desc_create_with_string_tag": (_Out, c_int, _Dims, c_int, c_char_p),
    "memory_desc_create_with_strides": (_Out, c_int, _Dims, c_int, _Dims),
    "memory_desc_create_host_scalar": (_Out, c_int),
    "memory_desc_equal": (_Handle, _Handle),
    "memory_desc_get_size": (_Handle,),
    "memory_desc_query": (_Handle, c_int, c_void_p),
    "memory_create": (_Out, _Handle, _Handle, c_void_p),
    "memory_create_host_scalar": (_Out, _Handle, c_char_p),
    "memory_get_data_handle": (_Handle, _Out),
    "primitive_attr_create": (_Out,),
    "primitive_attr_set_fpmath_mode": (_Handle, c_int),
    "primitive_attr_set_accumulation_mode": (_Handle, c_int),
    "primitive_attr_set_deterministic": (_Handle, c_int),
    "primitive_attr_set_rounding": (_Handle, c_int, c_int),
    "primitive_attr_set_scales": _QUANTIZATION,
    "primitive_attr_set_scales_v2": (*_QUANTIZATION, c_int),
    "primitive_attr_set_zero_points": _QUANTIZATION,
    "primitive_attr_set_zero_points_v2": (*_QUANTIZATION, c_int),
    "primitive_attr_set_post_ops": (_Handle, _Handle),
    "post_ops_create": (_Out,),
    "post_ops_append_sum": (_Handle, c_float, c_int, c_int),
    "post_ops_append_eltwise": (_Handle, c_int, c_float, c_float),
    "post_ops_append_binary": (_Handle, c_int, _Handle),
    "post_ops_append_prelu": (_Handle, c_int),
    "reorder_primitive_desc_create": (_Out, *[_Handle] * 5),
    "primitive_desc_next_impl": (_Handle,),
    "primitive_desc_query": (_Handle, c_int, c_int, c_void_p),
    "primitive_desc_query_md": (_Handle, c_int, c_int),
    "primitive_create": (_Out, _Handle),
    "primitive_execute": (_Handle, _Handle, c_int, POINTER(_ExecArg)),
    **{
        f"{name}_primitive_desc_create": (_Out, _Handle, *rest, _Handle) for name, rest in _PRIMITIVES.items()
    },
    **{f"{kind}_destroy": (_Handle,) for kind in _OWNED},
}
_RESULTS: Final = {"primitive_desc_query_md": _Handle, "memory_desc_get_size": c_size_t}  # others are int


def dims(values: Sequence[int]) -> ctypes.Array[c_int64]:
    return (c_int64 * _MAX_DIMS)(*values)


def window(axes: Sequence[Axis], with_kernel: bool = False) -> list[ctypes.Array[c_int64]]:
    """The vectors that follow the tensors in a descriptor. Only pooling has no weights to tell the kernel."""
    fields = ["stride", "kernel"] if with_kernel else ["stride"]
    fields += ["dilation", "padding", "right_padding"]
    return [dims([getattr(axis, field) for axis in axes]) for field in fields]


class Engine:
    """One library, and its first device of one kind."""

    def __init__(self, path: Path, kind: int, cached_primitives: int = 0) -> None:
        try:
            self.api = api = load_library(path)
            api.dnnl_version.restype = POINTER(_Version)
        except (OSError, AttributeError) as error:
            raise LibraryError(str(error)) from None
        version = api.dnnl_version().contents
        self.version = f"{version.major}.{version.minor}.{version.patch}"
        if version.major != 3:
            raise LibraryError(f"this is oneDNN {self.version}, and only 3.x will do")
        self._functions: dict[str, Any] = {}
        for name, types in _SIGNATURES.items():
            if function := getattr(api, f"dnnl_{name}", None):
                function.argtypes, function.restype = types, _RESULTS.get(name, c_int)
                self._functions[name] = function
        self.call("set_default_fpmath_mode", FPMATH_MODES["strict"])
        self.call("set_primitive_cache_capacity", cached_primitives)
        self.handle = self.create("engine_create", kind, 0)

    def ask(self, name: str, *args: object) -> Any:
        """What the function returns, whatever that means."""
        if name not in self._functions:
            raise LibraryError(f"oneDNN {self.version} has no dnnl_{name}", Outcome.UNIMPLEMENTED)
        return self._functions[name](*args)

    def call(self, name: str, *args: object) -> None:
        if outcome := self.ask(name, *args):
            raise LibraryError(f"dnnl_{name}: {_FAILURES.get(outcome, f'status {outcome}')}", outcome)

    def create(self, name: str, *args: object) -> c_void_p:
        handle = c_void_p()
        self.call(name, byref(handle), *args)
        return handle


class Scope(ExitStack):
    """Owns the library's objects for one operation."""

    def __init__(self, engine: Engine) -> None:
        super().__init__()
        self.engine = engine
        self.stream = self.own("stream", "stream_create", engine.handle, _IN_ORDER)

    def own(self, kind: str, creator: str, *args: object) -> c_void_p:
        handle = self.engine.create(creator, *args)
        self.callback(self.engine.call, f"{kind}_destroy", handle)
        return handle

    def describe(
        self, shape: Sequence[int], type_: str, tag: str = "any", strides: Sequence[int] = ()
    ) -> c_void_p:
        """A memory descriptor. A tag has a letter for each dimension; strides overrule it."""
        tensor = len(shape), dims(shape), TYPES[type_]
        if strides:
            return self.own("memory_desc", "memory_desc_create_with_strides", *tensor, dims(strides))
        if tag == "any":
            return self.own("memory_desc", "memory_desc_create_with_tag", *tensor, _TAG_ANY)
        return self.own("memory_desc", "memory_desc_create_with_string_tag", *tensor, tag.encode())

    def describe_primitive(
        self, name: str, parameters: Sequence[object], attributes: c_void_p | None = None
    ) -> c_void_p:
        creator = f"{name}_primitive_desc_create"
        return self.own("primitive_desc", creator, self.engine.handle, *parameters, attributes)

    def chosen_layout(self, descriptor: c_void_p, arg: int) -> c_void_p:
        """The memory descriptor that a primitive wants for an argument."""
        return c_void_p(self.engine.ask("primitive_desc_query_md", descriptor, Query.ARGUMENT_DESC, arg))

    def memory(self, layout: c_void_p, address: int = _LIBRARY_ALLOCATES) -> c_void_p:
        return self.own("memory", "memory_create", layout, self.engine.handle, address)

    def reorder(self, source: tuple[c_void_p, c_void_p], target: tuple[c_void_p, c_void_p]) -> None:
        """Each is a memory descriptor and its memory."""
        engine, creator = self.engine.handle, "reorder_primitive_desc_create"
        descriptor = self.own("primitive_desc", creator, source[0], engine, target[0], engine, None)
        self.execute(descriptor, {Arg.SRC: source[1], Arg.DST: target[1]})

    def execute(self, descriptor: c_void_p, memories: Mapping[int, c_void_p]) -> None:
        primitive = self.own("primitive", "primitive_create", descriptor)
        args = (_ExecArg * len(memories))(*(_ExecArg(arg, memory) for arg, memory in memories.items()))
        self.engine.call("primitive_execute", primitive, self.stream, len(args), args)
        self.engine.call("stream_wait", self.stream)
