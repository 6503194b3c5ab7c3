"""Primitives of the CPU engine, on NumPy's f32 arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from ctypes import c_void_p
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from harness.onednn.binding import Engine, Scope
from harness.onednn.enums import CPU, Arg
from harness.onednn.loading import enter_thread


def cpu_engine(path: Path) -> Engine:
    return Engine(path, CPU, cached_primitives=32)  # a sweep seldom meets one shape twice


class CpuScope(Scope):
    def __init__(self, engine: Engine) -> None:
        enter_thread(engine.api)
        # A sweep has a process for each core. OpenMP keeps this setting for the calling thread only.
        if hasattr(engine.api, "omp_set_num_threads"):
            engine.api.omp_set_num_threads(1)
        super().__init__(engine)

    def any_layout(self, array: NDArray[Any], type_: str = "f32") -> c_void_p:
        return self.describe(array.shape, type_)

    def layout_of(self, array: NDArray[Any]) -> c_void_p:
        assert array.dtype == "float32", f"the CPU engine is used for f32, not {array.dtype}"
        strides = [max(stride // array.itemsize, 1) for stride in array.strides]
        return self.describe(array.shape, "f32", strides=strides)

    def run(
        self,
        name: str,
        parameters: Sequence[object],
        inputs: Mapping[Arg, NDArray[Any]],
        outputs: Mapping[Arg, NDArray[Any]],
    ) -> None:
        """Run one primitive, reordering each tensor for which it chose another layout."""
        descriptor = self.describe_primitive(name, parameters)
        memories: dict[int, c_void_p] = {}
        pending = []
        for arg, array in {**inputs, **outputs}.items():
            ours, chosen = self.layout_of(array), self.chosen_layout(descriptor, arg)
            memories[arg] = memory = self.memory(ours, array.ctypes.data)
            if not self.engine.ask("memory_desc_equal", ours, chosen):
                memories[arg] = self.memory(chosen)
                if arg in inputs:
                    self.reorder((ours, memory), (chosen, memories[arg]))
                else:
                    pending.append(((chosen, memories[arg]), (ours, memory)))
        self.execute(descriptor, memories)
        for source, target in pending:
            self.reorder(source, target)
