"""The layouts of a primitive's tensors, from its verbose line (`md2fmt_str` in common/verbose.cpp)."""

from __future__ import annotations

import re
from typing import Final, NamedTuple

from harness.logs.kernel_log import KernelLog

_MEMORY: Final = re.compile(r"[, ](?:diff_)?(src|wei|dst)[:_]\w+:\w*:blocked:(\w+):([\dx]*)([^ ,]*)")


class Memory(NamedTuple):
    tag: str  # never `any`: this is what oneDNN chose
    is_strided: bool
    has_table: bool  # zero-point compensation follows the weights


def memories_of(log: KernelLog) -> dict[str, Memory]:
    """By the names of the kernel's arguments, which for a deconvolution are those of its convolution."""
    found = _MEMORY.findall(log.nested_line or log.create_line)
    return {name: Memory(tag, bool(strides), ":zs" in extra) for name, tag, strides, extra in found}
