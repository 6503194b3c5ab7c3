"""A digest: the tiling of one logged kernel, and a hash of each thing that the structure verdict compares."""

from __future__ import annotations

import re
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from hashlib import sha256
from typing import Final

from gpujit import ONEDNN_VERSION
from gpujit.hw import Gpu, find_gpu
from gpujit.ir.printer import strip_annotations
from gpujit.problem import Problem
from harness.corpus import format_problem
from harness.logs.kernel_log import KernelLog
from harness.logs.multiplies import multiplies_in_assembly

# In characters of 6 bits. The final kernel, which is what runs, gets a hash that nobody can forge.
_KEY_LENGTH: Final = 14
_PART_LENGTH: Final = 6
_BODY_LENGTH: Final = 22
_TEMPORARY: Final = re.compile(r"(t(?<!\wt)mp(?:_\d+)*\b|h(?<!\wh)(?:_\d+)*\b)")  # a leading \b is slow


@dataclass(frozen=True, slots=True)
class Digest:
    key: str  # of the problem
    gpu: str
    stepping: int
    eus: int
    version: str  # of oneDNN
    cfg: str  # the tiling, and then `override`
    override: str
    config: str
    plan: str  # empty at level 160, like the stages and the operands
    passes: tuple[str, ...]
    stages: tuple[str, ...]  # beside `passes`
    body: str
    operands: tuple[str, ...]  # each set of types and strides that the assembly's multiplies have
    global_range: tuple[int, ...]
    local_range: tuple[int, ...]
    zero_outs: int | None
    args: str  # benchdnn's; empty where the file is not to reveal its problems

    @property
    def device(self) -> Gpu:
        return replace(find_gpu(self.gpu), stepping=self.stepping, eus=self.eus)

    @property
    def is_other_release(self) -> bool:
        return self.version not in ("", ONEDNN_VERSION)


def digest_of(log: KernelLog) -> Digest:
    """Of a log that has an entry and no flaw."""
    assert log.entry is not None, "the caller has seen an entry"
    hashed = cache(hash_ir)  # most passes change nothing
    multiplies = multiplies_in_assembly(log.assembly.text) if log.assembly else {}
    return Digest(
        key=problem_key(log.entry.problem),
        gpu=log.gpu,
        stepping=log.device.stepping,
        eus=log.device.eus,
        version=log.version,
        cfg=log.cfg,
        override=" ".join(log.override.split()),
        config=hash_config(log.config),
        plan=hash_plan(log.plan),
        passes=tuple(stage.name for stage in log.stages),
        stages=tuple(hashed(stage.text)[:_PART_LENGTH] for stage in log.stages),
        body=hashed(log.body),
        operands=tuple(sorted(set().union(*multiplies.values()))),
        global_range=log.global_range,
        local_range=log.local_range,
        zero_outs=log.zero_outs,
        args=format_problem(log.entry.problem),
    )


def problem_key(problem: Problem) -> str:
    return short_hash(format_problem(problem), _KEY_LENGTH)


def hash_ir(text: str) -> str:
    """Of the text that a stock log has, however its temporaries are numbered. A stage keeps its start."""
    parts = _TEMPORARY.split(strip_annotations(text))
    temporaries = parts[1::2]
    numbers = {name: f"<{name[0]}{number}>" for number, name in enumerate(dict.fromkeys(temporaries))}
    parts[1::2] = map(numbers.__getitem__, temporaries)
    return short_hash("".join(parts), _BODY_LENGTH)


def is_same_stage(stage_hash: str, ir_hash: str) -> bool:
    return stage_hash == ir_hash[:_PART_LENGTH]


def hash_config(config: Mapping[str, str]) -> str:
    return short_hash("\n".join(f"{name}: {value}" for name, value in sorted(config.items())))


def hash_plan(plan: str) -> str:
    return short_hash(" ".join(strip_annotations(plan).split())) if plan else ""


def short_hash(text: str, length: int = _PART_LENGTH) -> str:
    return urlsafe_b64encode(sha256(text.encode(errors="replace")).digest()).decode()[:length]
