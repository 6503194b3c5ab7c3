"""What oneDNN asks of a GPU for one primitive. It names memory but holds none, so any size is cheap."""

from __future__ import annotations

from dataclasses import dataclass, field
from hashlib import sha256
from typing import NamedTuple, TypeAlias

from gpujit.hw import Gpu
from gpujit.ir.layout import Block, Layout
from gpujit.ir.types import Type


class Address(NamedTuple):
    memory: str  # a key of `RecordedPrimitive.sizes`
    offset: int = 0


@dataclass(frozen=True, slots=True)
class Launch:
    name: str
    elf: bytes = field(repr=False)  # empty for a kernel in OpenCL C
    global_range: tuple[int, ...]  # in work items
    local_range: tuple[int, ...]  # empty if oneDNN leaves it to the driver
    arguments: tuple[bytes | Address | None, ...]  # None is a null pointer


class Fill(NamedTuple):
    target: Address
    pattern: bytes
    size: int


class Copy(NamedTuple):
    target: Address
    source: Address
    size: int


Step: TypeAlias = Launch | Fill | Copy


class DeviceTensor(NamedTuple):
    """A tensor of the problem, laid out as oneDNN asked."""

    type: Type
    shape: tuple[int, ...]
    blocks: tuple[Block, ...]

    @property
    def layout(self) -> Layout:
        return Layout(self.type, self.blocks, ndims=len(self.shape))


@dataclass(frozen=True, slots=True)
class RecordedPrimitive:
    """A primitive that oneDNN has created, and all that one execution of it does on the GPU."""

    gpu: Gpu
    implementation: str
    version: str
    tensors: dict[str, DeviceTensor]  # by the names of a problem's inputs and outputs
    sizes: dict[str, int]  # in bytes, of the tensors' memory and of oneDNN's own
    steps: tuple[Step, ...]
    log: str = field(default="", repr=False)  # only a developer build prints one
    notes: tuple[str, ...] = ()

    @property
    def launches(self) -> list[Launch]:
        return [step for step in self.steps if isinstance(step, Launch)]

    @property
    def digest(self) -> str:
        """Changes whenever a kernel's binary does."""
        return sha256(b"".join(launch.elf for launch in self.launches)).hexdigest()[:12]
