"""The operand types and strides of multiplies, from the assembly that a level-200 log lists."""

from __future__ import annotations

import re
from typing import Final, TypeAlias

# The annotations of each statement's text, which can stand more than once.
Multiplies: TypeAlias = dict[str, set[str]]

_STATEMENT: Final = re.compile(r"^// ((?:madx|dp4a|dpas)\S*\(.*)\n((?:[^/\n].*\n?)*)", re.MULTILINE)
_INSTRUCTION: Final = re.compile(r"\t(?:mad|mul|dp4a|dpasw?\.\w+)\t(.*)")
_ANNOTATED: Final = re.compile(r"((?:madx|dp4a|dpas).*)@\{(.*)\}")
_OPERAND: Final = re.compile(r"\t(?:r[\d.]+|null)(?:<([\d;,]+)>)?:(\w+)")
_WIDENING: Final = re.compile(r"\tshl\t\S+\t(r[\d.]+)<1>:ud\t(r[\d.]+<[\d;,]+>):uw\t0x10:")
# Not f64, whose sources the code generator may exchange.
_TYPES: Final = {"f": "f32", "hf": "f16", "bf": "bf16", "tf32": "tf32"}
_TYPES.update(d="s32", ud="u32", w="s16", uw="u16", b="s8", ub="u8")


def multiplies_in_assembly(assembly: str) -> Multiplies:
    """Each statement stands as a comment above its instructions."""
    found: Multiplies = {}
    for statement, lines in set(_STATEMENT.findall(assembly)):
        for instruction in _INSTRUCTION.findall(lines):
            if facts := _annotation(statement, _before_widening(instruction, lines)):
                found.setdefault(statement.rstrip(), set()).add(facts)
    return found


def multiplies_in_ir(annotated: str) -> Multiplies:
    found: Multiplies = {}
    for statement, facts in _ANNOTATED.findall(annotated):
        found.setdefault(statement, set()).add(facts)
    return found


def _before_widening(instruction: str, lines: str) -> str:
    """Xe3p's mad takes no bf16, so the code generator shifts such an operand into an f32 temporary first."""
    for temporary, source in _WIDENING.findall(lines):
        instruction = re.sub(rf"\t{re.escape(temporary)}<[\d;,]+>:f\b", f"\t{source}:bf", instruction)
    return instruction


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
