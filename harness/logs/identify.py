"""Which problem, device and override a logged kernel is for."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Final, NamedTuple

from gpujit.hw import GPUS, Gpu, find_gpu, gpu_of_device_name, gpus_of_exec_config
from gpujit.problem import Primitive, Problem
from harness.corpus import Entry, parse_entry
from harness.corpus.verbose import kernel_identity, parse_verbose_line
from harness.errors import InputError, Span
from harness.logs.header import HEADER_FORMAT, Header
from harness.logs.kernel_log import Flaw, KernelLog


class Stated(NamedTuple):
    """What the user says of logs that cannot tell it. A log with a header tells."""

    cfg: str = ""  # oneDNN's variable, which only its first convolution generator reads
    gpus: tuple[str, ...] = ()
    is_exact: bool = True  # false where `gpus` only selects logs, and a kernel may show another product


NOTHING_STATED: Final = Stated()


def identify(log: KernelLog, stated: Stated) -> KernelLog:
    """Fills in `gpu`, `override` and `entry`, or else `fault`."""
    span = Span(Path(log.path), log.line)
    try:
        if log.header:
            entry = _apply_header(log, log.header)
        else:
            log.gpu, *others = _device_names(log, stated)
            log.other_gpus = tuple(others)
            state_override(log, stated.cfg)
            entry = _entry(log)
    except InputError as error:
        log.fault = log.flaw_reason or f"the log does not name its problem: {error.cause}"
        return log
    if log.gpu:
        log.entry = replace(entry, span=span)
    elif generation := _generation(log):
        unknown = f"the log is of the GPU '{generation}', which is none of {', '.join(GPUS)}"
        log.fault = f"{log.flaw_reason or unknown}: {entry.repro}"
    else:
        log.fault = f"{log.flaw_reason or 'the log does not name its GPU'}: {entry.repro}"
    return log


def state_override(log: KernelLog, cfg: str) -> None:
    if log.header is None and log.generator is Primitive.CONV:
        log.override = cfg


def _apply_header(log: KernelLog, header: Header) -> Entry:
    if header.format != HEADER_FORMAT:
        reason = f"the log has format {header.format[:20]}, and this release reads {HEADER_FORMAT}"
        log.flaw = None
        log.reject(Flaw.UNREADABLE, reason)
    with suppress(ValueError):
        gpu = find_gpu(header.gpu)
        log.gpu = gpu.name
        if _generation(log) not in ("", gpu.arch.label.lower()):
            log.reject(
                Flaw.UNREADABLE, f"the header names {gpu.name}, and the kernel is for {_generation(log)}"
            )
    log.override, log.args = header.cfg, header.args
    entry = parse_entry(_benchdnn_args(log))
    created = parse_verbose_line(log.create_line) if log.body else None
    if created and _outline(created.problem) != _outline(entry.problem):
        log.reject(Flaw.UNREADABLE, f"the header names another problem than oneDNN created: {created.repro}")
    return entry


def _outline(problem: Problem) -> tuple[object, ...]:
    """What a verbose line always gives back as it was asked for."""
    tensors = [(tensor.shape, tensor.type) for tensor in problem.tensors.values()]
    return problem.driver, problem.direction.family, problem.axes, tensors, len(problem.attrs.post_ops)


def _benchdnn_args(log: KernelLog) -> str:
    if "--batch" in log.args:
        return ""
    if log.is_v2 and "--impl" not in log.args:
        return log.args.replace("conv ", "conv --impl=v2 ", 1)
    return log.args


def _entry(log: KernelLog) -> Entry:
    """benchdnn's line has the values of scales and zero points, but may be about another primitive."""
    entries, failure = [], None
    for parse, text in ((parse_verbose_line, log.create_line), (parse_entry, _benchdnn_args(log))):
        try:
            if text and (entry := parse(text)):
                entries.append(entry)
        except InputError as error:
            failure = failure or error
    if not entries:
        raise failure or InputError(Span(Path(log.path), log.line), "no `create` line follows the kernel")
    agree = kernel_identity(entries[0].problem) == kernel_identity(entries[-1].problem)
    return entries[-1] if agree else entries[0]


def _generation(log: KernelLog) -> str:
    return (log.execution.generation if log.execution else log.config.get("HW", "")).lower()[:20]


def _device_names(log: KernelLog, stated: Stated) -> list[str]:
    """Likeliest first. A log gives a generation and a size, which Meteor Lake and Arrow Lake H share."""
    execution = log.execution
    if execution is None:  # v2 names only a generation, and a creation can fail before it names any
        with suppress(ValueError):
            generation = find_gpu(_generation(log) or log.gpu)
            known = [*map(find_gpu, stated.gpus), *_named_devices(log), generation]
            return [next(gpu.name for gpu in known if gpu.arch is generation.arch)]
        return [""]

    def could_be(gpu: Gpu) -> bool:
        return gpu.arch.label.lower() == _generation(log) and execution.eus <= gpu.eus

    def could_run(gpu: Gpu) -> bool:
        uses_systolic = log.config.get("FMA kind", "").startswith("dpas")
        return execution.regs <= gpu.max_regs and (gpu.has_systolic or not uses_systolic)

    alike = gpus_of_exec_config(execution.generation, execution.stepping, execution.eus)
    able = list(filter(could_run, [*filter(could_be, _named_devices(log)), *alike])) or alike
    likely = list(dict.fromkeys(gpu.name for gpu in able)) or [""]
    given = sorted(filter(could_be, map(find_gpu, stated.gpus)), key=lambda gpu: gpu.eus)
    if likely[0] in stated.gpus:
        return likely[:1] if stated.is_exact else likely
    if given:
        return [next(filter(could_run, given), given[0]).name]
    return likely


def _named_devices(log: KernelLog) -> list[Gpu]:
    return list(filter(None, map(gpu_of_device_name, log.device_names)))
