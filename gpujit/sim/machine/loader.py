"""Keeps the machine's object code in the user's cache folder, and loads it.

numba's own cache would do, but importing numba takes longer than all the rest of a small run.
"""

from __future__ import annotations

import ctypes
import os
import warnings
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Final

import llvmlite.binding as llvm

from gpujit.cache import cache_folder
from gpujit.ir import types
from gpujit.sim.machine.features import Features

_ENTRY: Final = "gpujit_machine"
_DIGEST_BYTES: Final = 32
# numba returns a status, and takes places for the result and for an exception before the arguments.
_PROTOTYPE: Final = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)


class Machine:
    """`machine(address of its record)` runs a launch, returns a `Stop` and holds no GIL."""

    def __init__(self, compiled: bytes) -> None:
        features, _, code = compiled.partition(b"\n")
        self.features = Features.of(llvm.get_process_triple(), features.decode())
        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _target())  # owns the code
        self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        self._entry = _PROTOTYPE(self._engine.get_function_address(_ENTRY))

    def __call__(self, address: int) -> int:
        stop, exception = ctypes.c_int64(), ctypes.c_void_p()
        status = self._entry(ctypes.byref(stop), ctypes.byref(exception), address)
        assert status == 0, "the machine raises nothing"
        return stop.value


@cache
def compiled_machine() -> Machine:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return Machine(cached_code(cache_path(), _compile))


def cache_path() -> Path:
    """One file for each version of the machine and each kind of CPU, so that hosts can share a home."""
    host = [llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()]
    settings = sorted(item for item in os.environ.items() if item[0].startswith("NUMBA_"))
    key = sha256(repr((host, settings, llvm.llvm_version_info)).encode())
    for source in sources():
        key.update(source.read_bytes())
    return cache_folder() / f"machine-{key.hexdigest()[:16]}"


def sources() -> list[Path]:
    """The files that decide what is compiled. Reading numba's version from one saves importing it."""
    numba = find_spec("numba")
    assert numba is not None and numba.origin is not None, "numba is a dependency"
    ours = sorted(Path(__file__).parent.glob("*.py"))
    return [*ours, Path(types.__file__), Path(numba.origin).with_name("_version.py")]


def cached_code(path: Path, make: Callable[[], bytes]) -> bytes:
    """The file starts with a digest of the rest, so one that is damaged or half written is made again."""
    try:
        stored = path.read_bytes()
    except OSError:
        stored = b""
    if sha256(code := stored[_DIGEST_BYTES:]).digest() == stored[:_DIGEST_BYTES]:
        return code
    code = make()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(sha256(code).digest() + code)
    except OSError as error:
        hint = "every run compiles it again unless XDG_CACHE_HOME names a folder that can be written"
        warnings.warn(f"cannot keep the simulator in {path.parent} ({error.strerror}): {hint}", stacklevel=1)
    return code


def _target(cpu: str = "", features: str = "") -> Any:
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu, features, opt=3, jit=True)


def _compile() -> bytes:
    """The CPU's features on a line, then the object code."""
    from gpujit.sim.machine.dispatch import straight_run_module
    from gpujit.sim.machine.interpreter import run_launch
    from gpujit.sim.machine.intrinsics import compile_to_llvm

    text, symbol, cpu, features = compile_to_llvm(run_launch)
    target, module = _target(cpu, features), llvm.parse_assembly(text)
    module.get_function(symbol).name = _ENTRY
    vector_code = llvm.parse_assembly(str(straight_run_module(Features.of(module.triple, features))))
    vector_code.triple, vector_code.data_layout = module.triple, module.data_layout
    builder = llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options(speed_level=2))
    builder.getModulePassManager().run(vector_code, builder)
    module.link_in(vector_code)
    code: bytes = target.emit_object(module)
    return features.encode() + b"\n" + code
