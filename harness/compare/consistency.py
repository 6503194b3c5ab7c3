"""A log says some things twice. Where the two disagree, neither verdict on it can be trusted."""

from __future__ import annotations

from gpujit.ir.layout import DIMS, Layout
from gpujit.kernel import Kernel
from gpujit.lowering import lower
from gpujit.tensor.reshape import rename_dims
from gpujit.tensor.tags import tag_layout
from harness.compare.facts import Difference
from harness.logs.kernel_log import KernelLog, choices_of
from harness.logs.memories import memories_of
from harness.logs.multiplies import multiplies_in_assembly, multiplies_in_ir


def find_contradiction(log: KernelLog, kernel: Kernel) -> Difference | None:
    """`kernel` has the log's launch and arguments. Operand types are checked only in an annotated log."""
    return _in_config(log, kernel) or _in_layouts(log, kernel) or _in_operands(log)


def _in_config(log: KernelLog, kernel: Kernel) -> Difference | None:
    launch, choices = kernel.launch, choices_of(log.config)
    for key, value in (("simd", launch.simd), ("regs", launch.regs)):
        if choices.get(key, str(value)) != str(value):
            return Difference("config: Exec config", f"the log has {key}={choices[key]}, and also {value}")
    local = (launch.threads[0] * launch.simd, *launch.threads[1:])
    if log.local_range and log.local_range != local:
        return Difference(
            "launch", f"the local range is {log.local_range}, and the configuration gives {local}"
        )
    return None


def _in_layouts(log: KernelLog, kernel: Kernel) -> Difference | None:
    """The application lays its tensors out as the `create` line says, whatever the kernel expects."""
    tensors = lower(log.entry.problem).problem.tensors if log.entry else {}
    memories = memories_of(log)
    if log.create_line and (missing := tensors.keys() - memories.keys() - {"bia"}):
        return Difference("layouts", f"the `create` line has no layout of {min(missing)}")
    for name, memory in memories.items():
        argument, tensor = kernel.arguments.get(name), tensors.get(name)
        if argument is None or tensor is None or memory.is_strided:
            continue
        expected = argument.user_layout or argument.layout
        if not _is_laid_out_as(expected, memory.tag, tensor.shape, is_5d="wei" not in tensors):
            reason = f"the `create` line has {name} as {memory.tag}, and the kernel takes it as {expected}"
            return Difference("layouts", reason)
    return None


def _is_laid_out_as(layout: Layout, tag: str, shape: tuple[int, ...], is_5d: bool) -> bool:
    if {letter.lower() for letter in tag if not letter.isdigit()} != set(DIMS[: len(shape)]):
        return False
    tagged = tag_layout(layout.type, shape, tag)
    if is_5d:  # pooling's kernel sees missing spatial dimensions as 1
        tagged = rename_dims(tagged, dict(zip(DIMS, "ab" + "cde"[2 - len(shape) :], strict=False)), 5)
    return tagged.is_equal_normalized(layout)


def _in_operands(log: KernelLog) -> Difference | None:
    if log.assembly is None or not (in_ir := multiplies_in_ir(log.body)):
        return None
    for statement, listed in sorted(multiplies_in_assembly(log.assembly.text).items()):
        if statement not in in_ir:
            return Difference("assembly", f"the assembly lists `{statement}`, which the IR does not have")
        if other := listed - in_ir[statement]:
            expected = min(in_ir[statement])
            return Difference(
                "assembly", f"`{statement}` has {expected} in the IR, and {min(other)} in the assembly"
            )
    return None
