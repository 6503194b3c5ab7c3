"""Picks the main kernel of each primitive out of all that oneDNN logs while it creates them.

The order of the records is that of `gen_t::init` in gpu/intel/conv/jit.cpp and of `gen_fwd_t::init` in
gpu/intel/pool/jit.cpp.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Final

from gpujit.problem import Primitive
from harness.logs.header import Header, HeaderReader
from harness.logs.kernel_log import FIRST_PASSES, Flaw, KernelLog, LoggedStage, choices_of
from harness.logs.records import DEBUG_LEVEL, TRACE_LEVEL, UNREADABLE, Record, read_events

MAX_STAGES: Final = 500
MAX_KERNEL_TEXT: Final = 512 << 20  # all stages of one attempt

_RANGE: Final = r"(\d{1,12}(?:x\d{1,12})*)"
_MAIN_KERNEL: Final = "gen_(?:conv|conv_v2|pooling_fwd)"
_LAUNCH: Final = re.compile(rf"launch,{_MAIN_KERNEL},global:{_RANGE},local:{_RANGE}")
_KERNEL_MADE: Final = re.compile(r"kernel creation \[\w+\] (gen_conv|zero_out) ")
_OUTCOME: Final = re.compile(r",(create|create_nested|error)[:,](\w+),gpu(?::\d+)?,(\w+),([^,]*),")
_EXECUTION: Final = re.compile(r",exec,gpu(?::\d+)?,(?:convolution|deconvolution|pooling),")
_VERSION: Final = re.compile(r",info,oneDNN v(\S{1,40})")
_DEVICE_NAME: Final = re.compile(r",info,gpu,engine,\d+,(?:backend:[^,]*,)?name:([^,]{1,200})")
_GENERATED: Final = re.compile(r"(?:^|\+)jit:ir")  # a deconvolution's is `conv:any+jit:ir`
_KINDS: Final = ("convolution", "deconvolution", "pooling")
# One-line messages that only a builder prints. Others may come from an implementation that is passed over.
_BUILDING: Final = ("Cannot use 2D send", "Creating epilogue")


def scan(blocks: Iterable[str], path: str) -> Iterator[KernelLog]:
    """Each kernel, not yet identified. Where the file is damaged, a flawed one ends them."""
    ready: list[KernelLog] = []
    scanners: dict[str, _Scanner] = {}
    scanner = scanners[""] = _Scanner(path, ready)
    try:
        for event in read_events(blocks):
            if event.process not in scanners:
                scanners[event.process] = _Scanner(path, ready)
            scanner = scanners[event.process]
            scanner.read(event.line, event.content)
            while ready:
                yield ready.pop(0)
    except UNREADABLE as error:
        scanner.outermost().reject(
            Flaw.UNREADABLE, f"cannot read the log beyond line {scanner.line}: {error}"
        )
    for scanner in scanners.values():
        scanner.end_run()
    yield from ready


def _tiling_in(text: str) -> str:
    return " ".join(re.findall(r"(?<![\w-])[lTi]=\w*", text))


def _missing_part(log: KernelLog) -> str:
    """What shows that this kernel's part of the log is not whole."""
    if not log.body or not (log.is_v2 or log.body.endswith("\n}")):  # a v2 body has no braces around it
        return "is cut off"
    if "Command" not in log.config and not (log.execution and choices_of(log.config)):
        return "has no whole configuration"
    if not (log.create_line or log.args):
        return "has no `create` line after it: the log is cut off, or ONEDNN_VERBOSE lacks `profile`"
    return ""


class _Scanner:
    """Reads the output of one process.

    A creation is `open` from its first record to the line that tells its outcome. It then waits as
    `finished` for the launches and benchdnn's line, which follow.
    """

    def __init__(self, path: str, ready: list[KernelLog]) -> None:
        self.path, self.ready, self.line = path, ready, 1
        self.headers = HeaderReader()
        self.header: Header | None = None  # until a kernel takes it
        self.open: list[KernelLog] = []  # the main creation, then a convolution nested in it
        self.finished: KernelLog | None = None
        self.version = ""
        self.device_names: tuple[str, ...] = ()
        self.begin_run()

    def begin_run(self) -> None:
        self.level = 0
        # A second banner has been seen. It comes with the first verbose line, which may end a creation.
        self.is_next_process = False
        self.helper: KernelLog | None = None  # a nested convolution whose owner is not known yet
        self.helper_was_cached = self.has_executed = self.listing_failed = False
        self.plan = self.looked_up = ""
        self.cuts = self.zero_outs_launched = 0
        self.forget_unclaimed()

    def forget_unclaimed(self) -> None:
        """Pooling prints its passes before anything that names it, and so does a reorder."""
        self.stages: list[LoggedStage] = []
        self.unclaimed_line = 0  # where a builder started whose kernel is not known yet
        self.has_lost_kernel = False  # such a builder stopped short, and another started

    def read(self, line: int, content: Record | str) -> None:
        self.line = line
        if isinstance(content, Record):
            self.read_record(content)
        elif header := self.headers.read(content):
            if not content.startswith("# format"):
                self.end_run()
                self.version = ""
            self.header = header
        else:
            self.read_line(content)

    def read_record(self, record: Record) -> None:
        message, title = record.message, record.title
        if self.is_next_process:
            self.end_run()
        self.level = max(self.level, record.level)
        if not self.open and (not message or message.startswith(_BUILDING)):
            self.unclaimed_line = self.unclaimed_line or self.line
        if message.startswith("Convolution tiler:"):
            self.begin_convolution()
        elif message.startswith("Using lookup table config"):
            self.looked_up = message
        elif message.startswith("loop too large"):
            self.read_cut()
        elif message.startswith("IR to nGEN Exception") or title.startswith("IR to nGEN Exception"):
            self.listing_failed = True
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
            log = self.begin(Primitive.CONV_V2)
            log.config = record.fields()
            log.tiling = log.config.get("Command", "")
        elif self.open:
            log = self.open[-1]
            if title == "Plan:":
                log.plan = record.text
            elif title.startswith("Pooling cfg"):
                log.config = record.fields()
            elif title == "// Prologue" and log.body and not (log.assembly or self.listing_failed):
                log.assembly = record  # a later one is of a kernel that clears a buffer

    def begin_convolution(self) -> None:
        outer = self.open[0] if len(self.open) == 1 else None
        if outer and outer.generator is Primitive.CONV and outer.config and not outer.body:
            self.open.append(self.new_log(Primitive.CONV))
        else:
            self.has_lost_kernel |= bool(self.stages and not self.open)
            self.begin(Primitive.CONV)

    def read_cut(self) -> None:
        """Pooling makes its loop smaller and tries again."""
        log = self.innermost(Primitive.POOL) or self.begin(Primitive.POOL)
        self.cuts += 1
        log.tiling, log.body, self.stages = f"cuts={self.cuts}", "", []

    def read_stage(self, stage: LoggedStage) -> None:
        follows_first = bool(self.stages) and self.stages[-1].name == FIRST_PASSES[0]
        if stage.name in FIRST_PASSES and not follows_first:
            self.has_lost_kernel |= bool(self.stages and not self.open)
            self.stages = []
        self.stages.append(stage)
        if len(self.stages) > MAX_STAGES or sum(len(s.record.raw) for s in self.stages) > MAX_KERNEL_TEXT:
            limits = f"{MAX_STAGES} stages or {MAX_KERNEL_TEXT >> 20} MiB of IR"
            self.outermost().reject(Flaw.UNREADABLE, f"a kernel has more than {limits}")
            self.stages = []

    def read_conv_config(self, config: dict[str, str]) -> None:
        problems = [log.config.get("Problem") for log in self.open]
        if len(problems) > 1 and problems[0] == config.get("Problem") and self.open[-1].body:
            self.leave_nested()
        elif not self.innermost(Primitive.CONV) or problems[-1] not in (None, config.get("Problem")):
            self.begin(Primitive.CONV)
        log = self.open[-1]
        words = config.get("Configuration line", "")
        log.config, log.plan, log.tiling = config, self.plan, _tiling_in(words)
        log.body, log.zero_outs = "", None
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
            log = self.innermost(Primitive.POOL)
            if log is None or log.body:
                log = self.begin(Primitive.POOL)
        elif kind == "Convolution":
            if len(self.open) > 1 and self.open[-1].body:  # a retry would have come with a configuration
                self.leave_nested()
            log = self.innermost(Primitive.CONV) or self.innermost(Primitive.CONV_V2)
            if log is None or log.body:
                log = self.begin(Primitive.CONV)
        else:
            self.has_lost_kernel = False  # a reorder starts its passes again when registers run out
            return
        self.listing_failed = False
        if log.flaw is None:
            log.stages, log.body, log.assembly = stages, record.below_title, None
            if record.interrupted or any(stage.record.interrupted for stage in stages):
                log.notes = ["lines that are not oneDNN's stand within the IR, and were left out"]

    def read_line(self, line: str) -> None:
        if line.startswith("launch,"):
            self.read_launch(line)
        elif match := _KERNEL_MADE.match(line):
            self.read_kernel_made(match[1])
        elif "__REPRO:" in line:
            self.read_benchdnn_line(line)
        elif match := _OUTCOME.search(line):
            self.read_outcome(match, line)
        elif _EXECUTION.search(line):
            self.has_executed = bool(self.finished and self.finished.global_range)
        elif match := _VERSION.search(line):
            self.is_next_process, self.version, self.device_names = bool(self.version), match[1], ()
        elif match := _DEVICE_NAME.search(line):
            self.device_names = (*self.device_names[-15:], match[1])

    def read_kernel_made(self, name: str) -> None:
        """The first generator makes a clearing kernel for each buffer that it will clear."""
        if (log := self.innermost(Primitive.CONV)) and log.config:
            log.zero_outs = (log.zero_outs or 0) + (1 if name == "zero_out" else 0)

    def read_launch(self, line: str) -> None:
        """Of the first execution. The last main kernel counts, as a nested convolution runs before it."""
        log = self.open[0] if self.open else self.finished
        if log is None or self.has_executed:
            return
        if line.startswith("launch,zero_out"):
            self.zero_outs_launched += 1
        elif match := _LAUNCH.match(line):
            log.global_range, log.local_range = (tuple(map(int, x.split("x"))) for x in match.groups())
            log.zero_outs = self.zero_outs_launched

    def read_outcome(self, match: re.Match[str], line: str) -> None:
        outcome, cache, kind, implementation = match.groups()
        self.is_next_process = False
        is_generated = kind in _KINDS and _GENERATED.search(implementation)
        if outcome == "create_nested":
            if is_generated:
                self.read_nested_outcome(cache, line)
        elif is_generated and outcome == "error":
            self.read_error(line)
        elif is_generated:
            self.read_creation(kind, cache, line)
        elif outcome == "create" and cache == "cache_miss" and kind in _KINDS:
            self.begin().reject(Flaw.OTHER_IMPLEMENTATION, implementation[:40])
            self.finish(line)
        if cache != "dispatch" and not self.open:
            self.forget_unclaimed()  # they were that primitive's
        if outcome == "create" and cache != "dispatch":
            self.helper, self.helper_was_cached = None, False

    def read_nested_outcome(self, cache: str, line: str) -> None:
        if self.open and self.open[-1].body:
            self.open[-1].nested_line = line
            self.leave_nested()
        elif cache == "cache_miss" and len(self.open) == 1 and self.open[0].is_v2:
            self.leave_nested()  # level 160 has no body of it
        elif cache != "cache_miss":
            self.helper_was_cached = True

    def read_error(self, line: str) -> None:
        is_repeated = not self.open and self.finished and self.finished.flaw is Flaw.CREATION_FAILED
        if not is_repeated:
            del self.open[1:]
            said = ", ".join(line.split(",")[-2:])[:200]
            self.outermost().reject(Flaw.CREATION_FAILED, f"oneDNN failed to create this primitive ({said})")
            self.finish(line)

    def read_creation(self, kind: str, cache: str, line: str) -> None:
        is_new = cache == "cache_miss"
        if kind == "deconvolution" and not self.open:
            self.open = [self.helper] if self.helper else []
            is_new = is_new and not self.helper_was_cached
        if is_new or (self.open and self.open[-1].body):
            log = self.open[-1] if self.open else self.begin()
            self.check_level(log)
            self.finish(line)

    def check_level(self, log: KernelLog) -> None:
        """Where the level was high enough, a missing body is a cut instead."""
        needed = TRACE_LEVEL if log.is_v2 else DEBUG_LEVEL
        if not log.body and self.level < needed:
            reason = f"the log has no IR of this kernel, which takes a developer build at level {needed}"
            log.reject(Flaw.LEVEL_TOO_LOW, reason)

    def read_benchdnn_line(self, line: str) -> None:
        args = line.partition("__REPRO:")[2].strip()
        if self.open or self.stages:
            del self.open[1:]
            log = self.outermost()
            log.args = args
            if "UNTESTED_FAILED" in line:
                log.reject(Flaw.CREATION_FAILED, "oneDNN failed to create this primitive")
            elif log.is_v2:
                self.check_level(log)
            self.finish()
        if self.finished:
            self.finished.args = self.finished.args or args
            self.release()
        self.forget_unclaimed()

    def new_log(self, generator: Primitive | None) -> KernelLog:
        log = KernelLog(self.path, self.unclaimed_line or self.line, generator=generator)
        if generator is Primitive.POOL:
            log.tiling, self.cuts = "cuts=0", 0
        return log

    def innermost(self, generator: Primitive) -> KernelLog | None:
        return self.open[-1] if self.open and self.open[-1].generator is generator else None

    def outermost(self) -> KernelLog:
        return self.open[0] if self.open else self.begin()

    def begin(self, generator: Primitive | None = None) -> KernelLog:
        if self.has_lost_kernel and not self.open:
            self.open = [self.new_log(None)]
        self.finish()
        self.open = [self.new_log(generator)]
        self.unclaimed_line, self.has_lost_kernel = 0, False
        return self.open[0]

    def leave_nested(self) -> None:
        """A convolution that another made for itself is no case of its own."""
        nested = self.open.pop()
        if self.open:
            self.open[0].nested_configs = [nested.config]
        else:
            self.helper = nested

    def finish(self, create_line: str = "") -> None:
        """Close the open creations. The line, if any, is about the innermost."""
        if not self.open:
            return
        self.open[-1].create_line = create_line
        if create_line:
            self.looked_up = ""
        else:
            del self.open[1:]
        for log in self.open:
            self.release()
            self.finished = log
            if missing := _missing_part(log):
                log.reject(Flaw.CUT_OFF, f"the kernel that starts at line {log.line} {missing}")
            log.version, log.device_names = self.version, self.device_names
            log.header, self.header = self.header, None
        self.open, self.has_executed, self.zero_outs_launched = [], False, 0

    def release(self) -> None:
        if self.finished:
            self.ready.append(self.finished)
            self.finished = None

    def end_run(self) -> None:
        """The process's output ends: at the end of the file, or where another's was appended."""
        if not self.open and self.helper:
            self.open = [self.helper]
        elif not self.open and (self.header or self.unclaimed_line):
            self.begin()
        self.finish()
        self.release()
        self.begin_run()
