"""What a log says of one primitive's main kernel."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Final, NamedTuple

from gpujit import ONEDNN_VERSION
from gpujit.hw import Gpu, find_gpu
from gpujit.problem import Primitive
from harness.corpus import Entry
from harness.logs.header import Header
from harness.logs.records import Record

FIRST_PASSES: Final = ("fixup_idiv", "inject_external_var_let")
_EXEC_CONFIG: Final = re.compile(
    r"(\w{1,20}), stepping: (\d{1,3}), EUs: ([1-9]\d{1,4}), SIMD: ([1-9]\d?), regs: ([1-9]\d{1,3})\b"
)


class Flaw(StrEnum):
    """Why a primitive's part of a log holds no kernel to check."""

    CREATION_FAILED = "creation failed"
    CUT_OFF = "cut-off log"
    LEVEL_TOO_LOW = "no kernel in log"
    OTHER_IMPLEMENTATION = "other implementation"
    UNREADABLE = "unreadable log"


class ExecConfig(NamedTuple):
    """The configuration's first line, from `kernel::options_t::str`. The v2 generator prints none."""

    generation: str
    stepping: int
    eus: int
    simd: int
    regs: int


@dataclass(slots=True)
class LoggedStage:
    name: str
    record: Record
    ranges: str = ""  # the `relations:` known after the pass
    annotate: Callable[[str], str] = str  # run on demand, as most commands need few stages

    @property
    def text(self) -> str:
        return self.annotate(self.record.below_title)


@dataclass(slots=True)
class KernelLog:
    """See `flaw` before relying on `body`."""

    path: str
    line: int = 1  # where it starts in the file
    version: str = ""
    device_names: tuple[str, ...] = ()  # of the machine's GPUs
    header: Header | None = None
    create_line: str = ""  # the verbose line that describes the primitive
    nested_line: str = ""  # and the convolution that a deconvolution runs as
    args: str = ""  # benchdnn's

    generator: Primitive | None = None
    tiling: str = ""  # `l= T= i=`, `cuts=N` for pooling, or the v2 descriptor
    config: dict[str, str] = field(default_factory=dict)
    nested_configs: list[dict[str, str]] = field(default_factory=list)
    plan: str = ""
    stages: list[LoggedStage] = field(default_factory=list)
    body: str = ""  # the final kernel; empty if none was made
    assembly: Record | None = None
    global_range: tuple[int, ...] = ()
    local_range: tuple[int, ...] = ()
    zero_outs: int | None = None  # how many buffers are cleared before the launch, if the log tells

    flaw: Flaw | None = None
    flaw_reason: str = ""
    notes: list[str] = field(default_factory=list)  # what had to be assumed in reading it

    # What `identify` makes of the above, and of what the user states.
    entry: Entry | None = None
    fault: str = ""  # why there is no entry
    gpu: str = ""
    other_gpus: tuple[str, ...] = ()  # that print the same, so that only their kernels tell them apart
    override: str = ""  # oneDNN's `cfg` variable

    @property
    def cfg(self) -> str:
        """All that a builder may take from this log, as `--cfg` text."""
        if self.is_v2:
            return self.tiling
        # An override often repeats the tiling. Of equal words the last stays, as the last of a key counts.
        words = f"{self.tiling} {self.override}".split()
        return " ".join(word for at, word in enumerate(words) if word not in words[at + 1 :])

    @property
    def execution(self) -> ExecConfig | None:
        if match := _EXEC_CONFIG.match(self.config.get("Exec config", "")):
            generation, *numbers = match.groups()
            return ExecConfig(generation, *map(int, numbers))
        return None

    @property
    def device(self) -> Gpu:
        """Our GPU of that name, with the stepping and EUs of the one that the log was made on."""
        gpu, execution = find_gpu(self.gpu), self.execution
        return replace(gpu, stepping=execution.stepping, eus=execution.eus) if execution else gpu

    @property
    def is_v2(self) -> bool:
        return self.generator is Primitive.CONV_V2

    @property
    def is_annotated(self) -> bool:
        """Whether the IR has the facts that oneDNN's printer omits. See `pairing`."""
        return "@{" in self.body

    @property
    def is_other_release(self) -> bool:
        return self.version not in ("", ONEDNN_VERSION)

    def reject(self, flaw: Flaw, reason: str) -> None:
        if self.flaw is None:
            self.flaw, self.flaw_reason, self.body, self.stages = flaw, reason, "", []


def choices_of(config: Mapping[str, str]) -> dict[str, str]:
    """The `key=value` words in which a configuration repeats itself as a value for `cfg`."""
    words = (word.partition("=") for word in config.get("Configuration line", "").split())
    return {key: value for key, _, value in words}
