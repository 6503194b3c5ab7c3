"""Picks the main kernel of each primitive out of all that oneDNN logs while it creates them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import Final

from gpujit import ONEDNN_VERSION
from gpujit.hw import GPUS, Gpu
from gpujit.kernel import Kernel
from harness.logs.records import UNREADABLE, Record, read_blocks, read_events

HEADER_FORMAT: Final = "1"
MAX_STAGES: Final = 500
MAX_KERNEL_TEXT: Final = 512 << 20  # all stages of one attempt
VERBOSE_SETTING: Final = "profile,debuginfo=200"

_LAUNCH: Final = re.compile(
    r"launch,gen_(?:conv|conv_v2|pooling_fwd),global:(\d{1,12}(?:x\d{1,12})*),local:(\d{1,12}(?:x\d{1,12})*)"
)
_OUTCOME: Final = re.compile(
    r",(create|create_nested|error)[:,](\w+),gpu(?::\d+)?,(?:convolution|pooling),([^,]*),"
)
FIRST_PASSES: Final = ("fixup_idiv", "inject_external_var_let")


class Flaw(StrEnum):
    """Why a primitive's part of a log holds no kernel to check."""

    CREATION_FAILED = "creation failed"
    CUT_OFF = "cut-off log"
    LEVEL_TOO_LOW = "no kernel in log"
    OTHER_IMPLEMENTATION = "other implementation"
    UNREADABLE = "unreadable log"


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
    path: str
    gpu: str = ""
    override: str = ""  # oneDNN's `cfg` variable
    args: str = ""  # benchdnn's
    version: str = ""
    tiling: str = ""  # `l= T= i=`, `cuts=N` for pooling, or the v2 descriptor
    config: dict[str, str] = field(default_factory=dict)
    nested_configs: list[dict[str, str]] = field(default_factory=list)
    plan: str = ""
    stages: list[LoggedStage] = field(default_factory=list)
    body: str = ""  # the final kernel; empty if none was made
    global_range: tuple[int, ...] = ()
    local_range: tuple[int, ...] = ()
    zero_outs: int = 0
    exec_line: str = ""  # the verbose line that describes the primitive
    line: int = 1  # where it starts in the file
    has_header: bool = False  # without one, the log does not say what `override` was
    assembly: Record | None = None
    flaw: Flaw | None = None
    flaw_reason: str = ""
    notes: list[str] = field(default_factory=list)  # what had to be assumed in reading it
    rebuilt: Kernel | None = None  # ours for `cfg`, if reading the log took building it

    @property
    def cfg(self) -> str:
        """All that a builder may take from this log, as `--cfg` text."""
        text = f"{self.tiling} {self.override}".strip()
        # An override often repeats the tiling. Of equal words the last stays, as the last of a key counts.
        return text if "--" in text else " ".join(reversed(dict.fromkeys(reversed(text.split()))))

    @property
    def device(self) -> Gpu:
        """Our GPU of that generation, with the stepping and EUs of the one that the log was made on."""
        execution = self.config.get("Exec config", "")
        if match := re.search(r"stepping: (\d{1,3}), EUs: ([1-9]\d{1,4}),", execution):
            return replace(GPUS[self.gpu], stepping=int(match[1]), eus=int(match[2]))
        return GPUS[self.gpu]

    @property
    def is_v2(self) -> bool:
        return "Propagation" in self.config

    @property
    def is_pooling(self) -> bool:
        return self.tiling.startswith("cuts=")

    @property
    def is_other_release(self) -> bool:
        return self.version not in ("", ONEDNN_VERSION)

    def reject(self, flaw: Flaw, reason: str) -> None:
        if self.flaw is None:
            self.flaw, self.flaw_reason, self.body, self.stages = flaw, reason, "", []


def scan_log(path: Path) -> Iterator[KernelLog]:
    """Each kernel as the log has it, annotated or not. Where the file is damaged, a flawed one ends them."""
    return _scan(read_blocks(path), str(path))


def read_log(path: Path) -> KernelLog:
    """The first kernel of a file."""
    return next(scan_log(path), KernelLog(str(path)))


def parse_log(text: str, path: str = "") -> KernelLog:
    return next(_scan(["\n" + text], path), KernelLog(path))


def _scan(blocks: Iterable[str], path: str) -> Iterator[KernelLog]:
    scanner = _Scanner(path)
    try:
        for scanner.line, event in read_events(blocks):
            if isinstance(event, Record):
                scanner.read_record(event)
            else:
                scanner.read_line(event)
            while scanner.ready:
                yield scanner.ready.pop(0)
    except UNREADABLE as error:
        damage = f"cannot read the log beyond line {scanner.line}: {error}"
        if not scanner.open:
            scanner.begin()
        scanner.open[0].reject(Flaw.UNREADABLE, damage)
    scanner.end_run()
    yield from scanner.ready


def _tiling_in(text: str) -> str:
    return " ".join(re.findall(r"(?<![\w-])[lTi]=\w*", text))


def _reject_for_level(log: KernelLog, level: int) -> None:
    reason = f"the log has no IR of this kernel, which takes a developer build at level {level}"
    log.reject(Flaw.LEVEL_TOO_LOW, reason)


class _Scanner:
    """A creation is open from its first record to the line that tells its outcome.

    It then waits as `finished` for benchdnn's line and the launches, which follow.
    """

    def __init__(self, path: str) -> None:
        self.path, self.line, self.version = path, 1, ""
        self.header: dict[str, str] = {}
        self.open: list[KernelLog] = []  # the main creation, then a convolution nested in it
        self.finished: KernelLog | None = None
        self.ready: list[KernelLog] = []
        self.stages: list[LoggedStage] = []
        self.plan = self.looked_up = ""

    def read_record(self, record: Record) -> None:
        message, title = record.message, record.title
        if message.startswith("Convolution tiler:"):
            self.begin(may_nest=True)
        elif message.startswith("Using lookup table config"):
            self.looked_up = message
        elif message.startswith("loop too large"):
            log = self.open[-1] if self.open and self.open[-1].is_pooling else self.begin("cuts=0")
            log.tiling, log.body = f"cuts={int(log.tiling.partition('=')[2]) + 1}", ""
        elif title.startswith("=== After "):
            self.read_stage(LoggedStage(title.removeprefix("=== After "), record))
        elif title.startswith("relations:") and self.stages:
            self.stages[-1].ranges = record.text
        elif title.endswith(" kernel body:"):
            self.read_body(title.partition(" ")[0], record)
        elif title == "conv_plan:":
            self.plan = record.text
        elif title.startswith("Exec config:"):
            self.read_conv_config(record.fields())
        elif title.startswith("Propagation:"):
            config = record.fields()
            self.begin(config.get("Command", "")).config = config
        elif self.open:
            log = self.open[-1]
            if title == "Plan:":
                log.plan = record.text
            elif title.startswith("Pooling cfg"):
                log.config = record.fields()
            elif title == "// Prologue" and log.body and log.assembly is None:
                log.assembly = record

    def read_stage(self, stage: LoggedStage) -> None:
        if stage.name in FIRST_PASSES and [s.name for s in self.stages[-1:]] != [FIRST_PASSES[0]]:
            self.stages = []
        self.stages.append(stage)
        if len(self.stages) > MAX_STAGES or sum(len(s.record.raw) for s in self.stages) > MAX_KERNEL_TEXT:
            limits = f"{MAX_STAGES} stages or {MAX_KERNEL_TEXT >> 20} MiB of IR"
            (self.open[-1] if self.open else self.begin()).reject(
                Flaw.UNREADABLE, f"a kernel has more than {limits}"
            )
            self.stages = []

    def read_conv_config(self, config: dict[str, str]) -> None:
        problems = [log.config.get("Problem") for log in self.open]
        if len(problems) > 1 and problems[0] == config.get("Problem") and self.open[-1].body:
            self.leave_nested()
        elif not self.open or problems[-1] not in (None, config.get("Problem")):
            self.begin()
        log = self.open[-1]
        words = config.get("Configuration line", "")
        log.config, log.plan, log.tiling, log.body = config, self.plan, _tiling_in(words), ""
        # A row of oneDNN's table fixes the number of buffers along with the tiling.
        if log.tiling and log.tiling == _tiling_in(self.looked_up):
            if "s=x0 p=x0" in self.looked_up:
                log.tiling += " bufs=0"
            elif bufs := re.search(r" [sp]=x([123])", words):
                log.tiling += f" bufs={bufs[1]}"
        self.stages, self.plan = [], ""

    def read_body(self, kind: str, record: Record) -> None:
        stages, self.stages = self.stages, []
        if kind == "Pooling":
            if not self.open or not self.open[-1].is_pooling or self.open[-1].body:
                self.begin("cuts=0")
        elif kind != "Convolution":
            return
        elif len(self.open) > 1 and self.open[-1].body:  # a retry would have come with a configuration
            self.leave_nested()
        elif not self.open or self.open[-1].body or self.open[-1].is_pooling:
            self.begin()
        log = self.open[-1]
        if log.flaw is None:
            log.stages, log.body, log.assembly = stages, record.below_title, None
            if any(part.interrupted for part in (record, *(stage.record for stage in stages))):
                log.notes = ["lines that are not oneDNN's stand within the IR, and were left out"]

    def read_line(self, line: str) -> None:
        if line.startswith("# "):
            key, _, value = line[2:].partition(":")
            if key == "gpu":
                self.end_run()
            self.header[key] = value.strip()
        elif line.startswith("launch,"):
            self.read_launch(line)
        elif "__REPRO:" in line:
            self.read_benchdnn_line(line)
        elif match := _OUTCOME.search(line):
            if match[3].startswith("jit:ir"):
                self.read_outcome(match[1], match[2], line)
            elif match.group(1, 2) == ("create", "cache_miss"):
                self.begin().reject(Flaw.OTHER_IMPLEMENTATION, match[3][:40])
                self.finish(line)
        elif match := re.search(r",info,oneDNN v(\S{1,40})", line):
            if self.version:
                self.end_run()
            self.version = match[1]

    def read_launch(self, line: str) -> None:
        if log := self.open[0] if self.open else self.finished:
            log.zero_outs += line.startswith("launch,zero_out")
            if match := _LAUNCH.match(line):
                log.global_range, log.local_range = (tuple(map(int, x.split("x"))) for x in match.groups())

    def read_outcome(self, outcome: str, cache: str, line: str) -> None:
        if outcome == "create_nested":
            if self.open and self.open[-1].body:
                self.leave_nested()
        elif outcome == "error":
            if self.open or not self.finished or self.finished.flaw is not Flaw.CREATION_FAILED:
                del self.open[1:]
                log = self.open[0] if self.open else self.begin()
                said = ", ".join(line.split(",")[-2:])[:200]
                log.reject(Flaw.CREATION_FAILED, f"oneDNN failed to create this primitive ({said})")
                self.finish(line)
        elif cache == "cache_miss" or (self.open and self.open[-1].body):
            log = self.open[-1] if self.open else self.begin()
            if not log.body:
                _reject_for_level(log, 200 if ",jit:ir_v2," in line else 160)
            self.finish(line)

    def read_benchdnn_line(self, line: str) -> None:
        if self.open:
            del self.open[1:]
            if "UNTESTED_FAILED" in line:
                self.open[0].reject(Flaw.CREATION_FAILED, "oneDNN failed to create this primitive")
            elif self.open[0].is_v2 and not self.open[0].body:
                _reject_for_level(self.open[0], 200)
            self.finish()
        if self.finished:
            self.finished.args = self.finished.args or line.partition("__REPRO:")[2].strip()
            self.release()

    def begin(self, tiling: str = "", may_nest: bool = False) -> KernelLog:
        if not (may_nest and len(self.open) == 1 and self.open[0].config and not self.open[0].body):
            self.finish()
        self.open.append(KernelLog(self.path, version=self.version, tiling=tiling, line=self.line))
        return self.open[-1]

    def leave_nested(self) -> None:
        """A convolution that another primitive made for itself is no case of its own."""
        nested = self.open.pop()
        if self.open:
            self.open[0].nested_configs = [nested.config]

    def finish(self, verbose_line: str = "") -> None:
        """Close the open creations. The line, if any, is about the innermost."""
        if self.open:
            self.open[-1].exec_line = verbose_line
            if not verbose_line:
                del self.open[1:]
        for log in self.open:
            self.release()
            self.finished = log
            # A v2 body has no braces around it, so only what follows shows that it is whole.
            if not (log.body and (log.exec_line or log.assembly) if log.is_v2 else log.body.endswith("\n}")):
                log.reject(Flaw.CUT_OFF, f"the kernel that starts at line {log.line} is cut off")
            elif not log.config or (not log.is_v2 and "Configuration line" not in log.config):
                log.reject(Flaw.CUT_OFF, f"the kernel at line {log.line} has no whole configuration")
            generation = log.config.get("Exec config", log.config.get("HW", ""))
            log.gpu = generation.partition(",")[0].lower()[:20]
            self.apply_header(log)
        if self.open:
            self.open, self.looked_up = [], self.looked_up * (not verbose_line)

    def apply_header(self, log: KernelLog) -> None:
        header, self.header = self.header, {}
        if header.get("format", HEADER_FORMAT) != HEADER_FORMAT:
            reason = f"the log has format {header['format'][:20]}, and this release reads {HEADER_FORMAT}"
            log.reject(Flaw.UNREADABLE, reason)
        log.gpu, log.args = header.get("gpu") or log.gpu, header.get("benchdnn", "")
        log.override, log.has_header = header.get("cfg", ""), "cfg" in header

    def release(self) -> None:
        if self.finished:
            self.ready.append(self.finished)
            self.finished = None

    def end_run(self) -> None:
        """One process's output ends: at the end of the file, or where another's was appended."""
        if "benchdnn" in self.header and not self.open:
            self.begin()
        self.finish()
        self.release()
        self.version, self.stages = "", []
