"""From a file or a text to its kernels, as the log has them. Reading builds nothing."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from gpujit.problem import Problem
from harness.corpus import format_problem
from harness.logs.header import Header
from harness.logs.identify import NOTHING_STATED, Stated, identify
from harness.logs.kernel_log import Flaw, KernelLog
from harness.logs.records import read_blocks
from harness.logs.scanner import scan


def scan_log(path: Path, stated: Stated = NOTHING_STATED) -> Iterator[KernelLog]:
    """Each primitive that was created. Where the file is damaged, a flawed one ends them."""
    return _identified(scan(read_blocks(path), str(path)), stated)


def read_log(path: Path) -> KernelLog:
    """The first kernel of a file."""
    return _first(scan_log(path), str(path))


def parse_log(text: str, header: Header | None = None, path: str = "") -> KernelLog:
    """The first kernel of a text. `header` states what a developer build was asked for."""
    return _first(_identified(scan([f"\n{header or ''}{text}"], path), NOTHING_STATED), path)


def live_log(text: str, problem: Problem, gpu: str, cfg: str = "") -> KernelLog:
    """The kernel that a developer build logged when it was asked for this problem, with `cfg` set."""
    return parse_log(text, header_of(problem, gpu, cfg))


def header_of(problem: Problem, gpu: str, cfg: str) -> Header:
    return Header(gpu, " ".join(cfg.split()), format_problem(problem))


def _identified(logs: Iterable[KernelLog], stated: Stated) -> Iterator[KernelLog]:
    gpu = ""
    for log in logs:
        log.gpu = gpu  # stands if a creation fails before it names its own
        gpu = identify(log, stated).gpu or gpu
        yield log


def _first(logs: Iterator[KernelLog], path: str) -> KernelLog:
    return next(logs, KernelLog(path, flaw=Flaw.UNREADABLE, flaw_reason="the log holds no kernel"))
