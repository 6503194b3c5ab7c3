"""The operand types and strides of multiplies, from the assembly that a level-200 log lists."""

from __future__ import annotations

import re
from typing import Final

_MULTIPLY: Final = re.compile(
    r"^// ((?:madx|dp4a|dpas)\S*\(.*)\n(?:.*\tsync\..*\n)*\S*\t(?:mad|mul|dp4a|dpasw?\.\w+)\t(.*)",
    re.MULTILINE,
)
_OPERAND: Final = re.compile(r"\t(?:r[\d.]+|null)(?:<([\d;,]+)>)?:(\w+)")
# Not f64, whose sources the code generator may exchange.
_TYPES: Final = {"f": "f32", "hf": "f16", "bf": "bf16", "tf32": "tf32"}
_TYPES.update(d="s32", ud="u32", w="s16", uw="u16", b="s8", ub="u8")


def multiply_facts(assembly: str) -> dict[str, str]:
    """The annotation of each multiply, by its statement, unless that stands twice with different ones."""
    found: dict[str, set[str]] = {}
    for statement, instruction in set(_MULTIPLY.findall(assembly)):
        found.setdefault(statement.rstrip(), set()).add(_annotation(statement, instruction))
    return {statement: min(facts) for statement, facts in found.items() if len(facts) == 1 and min(facts)}


def _annotation(statement: str, instruction: str) -> str:
    operands = _OPERAND.findall(instruction)
    if len(operands) < 3 or any(type_ not in _TYPES for _, type_ in operands):
        return ""
    (_, dst), *_, (region1, src1), (region2, src2) = operands
    facts = f"dst={_TYPES[dst]} src1={_TYPES[src1]} src2={_TYPES[src2]}"
    if not statement.startswith("mad"):
        return facts
    strides = [re.split("[;,]", region)[-1] for region in (region1, region2)]
    return f"{facts} strides={','.join(strides)}" if all(strides) else ""
