"""Picks the main kernel out of what oneDNN logs while it creates and runs one primitive."""

from __future__ import annotations

import gzip
import lzma
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Final, TextIO

_HEAD: Final = re.compile(r"\n\[[ A-Z]{5}\]\[[^\]\n]*\] ?([^\n]*)")
_BODY_END: Final = re.compile(r"\n(?!\[[ A-Z]{5}\] )")
_PREFIX_WIDTH: Final = len("[TRACE]  ")
_LAUNCH: Final = re.compile(r"\nlaunch,gen_(?:conv|conv_v2|pooling_fwd),global:([\dx]+),local:([\dx]+)")


@dataclass(frozen=True, slots=True)
class Record:
    """A `[LEVEL][file:line] message` line and the `[LEVEL]  text` lines under it."""

    message: str
    raw: str

    @property
    def title(self) -> str:
        return self.raw[_PREFIX_WIDTH : _PREFIX_WIDTH + 200].partition("\n")[0].strip()

    @property
    def text(self) -> str:
        return self.raw[_PREFIX_WIDTH:].replace("\n" + self.raw[:_PREFIX_WIDTH], "\n").rstrip()

    @property
    def below_title(self) -> str:
        return self.text.partition("\n")[2]

    def fields(self) -> dict[str, str]:
        pairs = (line.partition(":") for line in self.text.split("\n"))
        return {key.strip(): value.strip() for key, _, value in pairs if value}


@dataclass(slots=True)
class LoggedStage:
    name: str
    record: Record
    ranges: str = ""  # the `relations:` known after the pass

    @property
    def text(self) -> str:
        return self.record.below_title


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
    exec_line: str = ""

    @property
    def cfg(self) -> str:
        """All that a builder may take from this log, as `--cfg` text."""
        return f"{self.tiling} {self.override}".strip()


def open_log(path: Path) -> TextIO:
    opener: Any = {".xz": lzma.open, ".gz": gzip.open}.get(path.suffix, open)
    stream: TextIO = opener(path, "rt", encoding="utf-8-sig", errors="replace")
    return stream


def read_log(path: Path) -> KernelLog:
    with open_log(path) as stream:
        return parse_log(stream.read(), str(path))


def records(text: str) -> Iterator[Record]:
    position = 0
    while head := _HEAD.search(text, position):
        end = _BODY_END.search(text, head.end())
        position = end.start() if end else len(text)
        yield Record(head[1], text[head.end() + 1 : position])


def parse_log(text: str, path: str = "") -> KernelLog:
    def first(pattern: str) -> str:
        return match[1].strip() if (match := re.search(pattern, text[:4096], re.MULTILINE)) else ""

    log = KernelLog(path, first(r"^# gpu:(.*)"), first(r"^# cfg:(.*)"), first(r"^# benchdnn:(.*)"))
    log.version = first(r",info,oneDNN v(\S+)")
    _read_records(log, text)
    tail = "\n" + text[text.rfind("\n[") + 1 :]
    for global_range, local_range in _LAUNCH.findall(tail):
        log.global_range = tuple(map(int, global_range.split("x")))
        log.local_range = tuple(map(int, local_range.split("x")))
    log.zero_outs = tail.count("\nlaunch,zero_out")
    log.exec_line = next((line for line in tail.split("\n") if ",primitive,exec," in line), "")
    return log


def _read_records(log: KernelLog, text: str) -> None:
    """Later attempts replace earlier ones; nested kernels have another title or another problem."""
    stages: list[LoggedStage] = []
    tiling, plan, cuts = "", "", 0
    for record in records(text):
        title = record.title
        if record.message.startswith("set params"):
            tiling = " ".join(re.findall(r"\b[lTi]=\w*", record.message))
        elif record.message.startswith("loop too large"):
            cuts += 1
        elif title.startswith("=== After "):
            name = title.removeprefix("=== After ")
            if name in ("fixup_idiv", "inject_external_var_let") and [s.name for s in stages[-1:]] != [
                "fixup_idiv"
            ]:
                stages = []
            stages.append(LoggedStage(name, record))
        elif title.startswith("relations:") and stages:
            stages[-1].ranges = record.text
        elif title in ("Convolution kernel body:", "Pooling kernel body:"):
            log.stages, log.body, stages = stages, record.below_title, []
            if title.startswith("Pooling"):
                log.tiling = f"cuts={cuts}"
        elif title in ("conv_plan:", "Plan:"):
            plan = record.text
            if title == "Plan:":
                log.plan = plan
        elif title.startswith("Propagation:"):
            log.config = record.fields()
            log.tiling = log.config.get("Command", "")
        elif title.startswith(("Exec config:", "Pooling cfg")):
            config = record.fields()
            if config.get("Problem") != (log.config or config).get("Problem"):
                log.nested_configs.append(config)
            else:
                log.config, log.plan, log.tiling = config, plan, tiling or log.tiling
