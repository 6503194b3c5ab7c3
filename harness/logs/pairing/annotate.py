"""Puts back into stock IR the `@{...}` facts that oneDNN's printer omits. The IR itself is never changed.

A fact comes from the assembly, else from the matching statement of our own build, else from like statements
that all agree, else from the attributes or the GPU. What none of these tells is marked `@{unknown=WHAT}`.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Final

from gpujit.hw import Arch, Gpu
from gpujit.ir.funcs import STOCHASTIC_ROUND, Builtin, Eltwise, SendOp
from gpujit.ir.printer import format_func, strip_annotations
from gpujit.problem import EltwisePostOp, PostOp
from harness.logs.multiplies import multiplies_in_ir
from harness.logs.pairing.alignment import NUMBERING, align
from harness.logs.pairing.extents import bound_name, infer_ends, last_lines, statement_counts

_FACTS: Final = re.compile(r"@\{([^{}]*)\}$")
_USAGE: Final = re.compile(r"\(mem_usage: \d+\)")
_ATOM: Final = re.compile(r"(?<![\w.])(-?(?:\d[\d.]*(?:e[+-]\d+)?|inf|nan)\b|[A-Za-z_]\w*)(@\{[^}]*\})?")
_NUMBER: Final = re.compile(r"-?(?:\d+(?:\.\d+)?(?:e[+-]\d+)?|inf|nan)")
_FLOAT_SPLAT: Final = re.compile(r"[\w\[\]]+\.(f\d+)\S* = (?:bcast\d+\()?-?\d+(?=\)|,|$)")
_NAME: Final = re.compile(r"(?<![\w.$])[A-Za-z_]\w*")
_MULTIPLY: Final = re.compile(r"mad(?=x)|dp4a|dpas")
_SEND: Final = re.compile(rf"(?:{'|'.join(op.value for op in SendOp)})(_2d)?\.(\w*)")
_SLM: Final = re.compile(r"(?:\w+_)?slm(?:_\d+)*")
_BUILTINS: Final = frozenset(builtin.value for builtin in Builtin)


@dataclass(frozen=True, slots=True)
class Evidence:
    """What holds for every stage of one kernel."""

    post_ops: Sequence[PostOp]
    gpu: Gpu
    multiplies: Mapping[str, str]  # the assembly's annotation for each statement


def annotate(theirs: str, ours: str, evidence: Evidence) -> str:
    """`ours` is annotated, and empty if we could not build the kernel."""
    if theirs == strip_annotations(ours) and _agrees(ours, evidence.multiplies):
        return ours
    return _Annotator(theirs, ours, evidence).text()


def _agrees(ours: str, multiplies: Mapping[str, str]) -> bool:
    calls = multiplies_in_ir(ours) if multiplies else {}
    return all(facts == {multiplies[call]} for call, facts in calls.items() if call in multiplies)


def _is_call(line: str) -> bool:
    return " = " not in line and "(" in line and not line.endswith("{") and not line.startswith("alloc ")


def _signature(line: str) -> str:
    """What like statements have in common."""
    head, _, operands = line.partition("(")
    if not _is_call(line):
        return re.split(r" = |\[|\(", line, maxsplit=1)[0]
    if multiply := _MULTIPLY.match(head):
        names = _NAME.findall(operands.rpartition(")")[0])
        return " ".join([multiply[0], *names[:1], *names[-2:]])
    return " ".join([head, *_NAME.findall(operands)[:1]]) if _SEND.match(head) else head


def _keys(line: str) -> tuple[str, str, str]:
    plain = NUMBERING.sub("", _USAGE.sub("", line))
    return plain, re.sub(r"-?\b\d+\b", "", plain), _signature(plain)


def _split(line: str) -> tuple[str, str]:
    """A statement of ours, and the annotation that is about the whole of it."""
    match = _FACTS.search(line) if bound_name(line) or _is_call(line) else None
    return (line[: match.start()], match[1]) if match else (line, "")


def _unknown(what: str) -> str:
    return f"unknown={what.replace('}', '')}"


class _Annotator:
    def __init__(self, theirs: str, ours: str, evidence: Evidence) -> None:
        self.evidence = evidence
        self.indented = theirs.split("\n")
        self.lines = [line.strip() for line in self.indented]
        self.our_lines = [line.strip() for line in ours.split("\n")] if ours else []
        self.ours = [_split(line) for line in self.our_lines]
        self.keys = [_keys(line) for line in self.lines]
        our_keys = [_keys(strip_annotations(line)) for line in self.our_lines]
        self.partners = align(self.keys, our_keys)
        self.like: dict[str, set[str]] = {}
        for keys, (_, facts) in zip(our_keys, self.ours, strict=True):
            self.like.setdefault(keys[-1], set()).add(facts)
        self.floats = dict(re.findall(r"(?<![\w.])(-?[\d.]+(?:e[+-]\d+)?)(@\{f[^}]*\})", ours))
        self.shadowed = set(re.findall(r"\b(\w+)@\{outer", ours))
        self.slot_masked = set(re.findall(r"^ *[\w.:]+\((\w+).*slot_mask", ours, re.MULTILINE))

    def text(self) -> str:
        partners = [self.ours[j] if j is not None else None for j in self.partners]
        lines = [self.with_inline_facts(*pair) for pair in zip(self.lines, partners, strict=True)]
        ends, shared = infer_ends(lines, self.expected_ends())
        counts = statement_counts(lines, ends)
        result = []
        for at, (line, partner) in enumerate(zip(self.lines, partners, strict=True)):
            if at in shared and not (partner and shared[at] in _NAME.findall(partner[0])):
                facts = _unknown(f"which variable '{shared[at]}' means in `{line[:80]}`")
            elif at in counts:
                facts = self.scope_facts(line, counts[at], partner)
            else:
                facts = self.call_facts(line, self.keys[at][-1], partner) if _is_call(line) else ""
            indent = self.indented[at][: -len(self.indented[at].lstrip()) or None]
            annotation = f"@{{{facts}}}" if facts else ""
            result.append(f"{indent}{lines[at]}{annotation}")
        return "\n".join(result)

    def expected_ends(self) -> dict[int, int]:
        """Where their scopes would end if they ended as ours do."""
        theirs_at = {j: i for i, j in enumerate(self.partners) if j is not None}
        latest = [0]
        for j in range(len(self.ours)):
            latest.append(theirs_at.get(j, latest[-1]))
        scopes = last_lines(self.our_lines).items()
        return {theirs_at[start]: latest[end + 1] for start, end in scopes if start in theirs_at}

    def with_inline_facts(self, line: str, partner: tuple[str, str] | None) -> str:
        """The exact values of floats, and which of two variables with one name is meant."""
        same_form = partner is not None and _ATOM.sub("", partner[0]) == _ATOM.sub("", line)
        counterparts = _ATOM.findall(partner[0])[::-1] if partner and same_form else []
        splat = _FLOAT_SPLAT.match(line)

        def complete(atom: re.Match[str]) -> str:
            text, (our_text, our_facts) = atom[1], counterparts.pop() if counterparts else ("", "")
            if text == our_text:
                return text + our_facts
            if text in self.shadowed:
                return f"{text}@{{{_unknown(f'which variable {text!r} means in `{line[:80]}`')}}}"
            if not _NUMBER.fullmatch(text):
                return text
            stored = splat[1] if splat and splat.end() == atom.end() else ""
            if stored or our_facts.startswith("@{f") or not text.lstrip("-").isdecimal():
                return text + self.floats.get(text, f"@{{{stored or 'f32'} {text}}}")
            return text

        return line if line.startswith(("alloc ", "re")) and " = " not in line else _ATOM.sub(complete, line)

    def scope_facts(self, line: str, count: int, partner: tuple[str, str] | None) -> str:
        if not line.startswith("alloc "):
            return f"n={count}"
        name, _, size = line.removeprefix("alloc ").partition("]")[0].partition("[")
        memory = "global" if size == "0" else "grf"
        if _SLM.fullmatch(name):  # which is empty until the buffers are merged into it
            memory = "slm"
        attributes = partner[1].split()[2:] if partner else []
        like = self.like.get(_keys(line)[-1], ()) if partner is None else [partner[1]]
        if any("permute" in facts for facts in like) and not (partner and f"[{size}]" in partner[0]):
            return _unknown(f"the order of the registers of '{name}', which dpasw depends on")
        return " ".join([f"{memory} n={count}", *attributes])

    def call_facts(self, line: str, signature: str, partner: tuple[str, str] | None) -> str:
        name = line.partition("(")[0]
        if name.startswith("dpasw") and not (partner and partner[0].startswith("dpasw")):
            return _unknown(f"the order of the registers of `{line[:80]}`")
        if line in self.evidence.multiplies:
            return self.evidence.multiplies[line]
        if partner:
            return partner[1]
        if len(like := self.like.get(signature, set())) == 1:
            return min(like)
        if send := _SEND.match(name):
            return self.send_facts(line, signature.rpartition(" ")[2], send)
        if _MULTIPLY.match(name):
            return _unknown(f"the operand types of `{line[:80]}`")
        if name.startswith(("reorder[", "reduce[")):
            return _unknown(f"the strides of `{name[:120]}`") if "*" in name else ""
        return "" if name in _BUILTINS or not name.isidentifier() else self.eltwise_facts(name)

    def send_facts(self, line: str, buffer: str, send: re.Match[str]) -> str:
        is_block = send[2].startswith(("oword", "hword"))
        if send[1] and "(nil), (nil), " not in line:
            return _unknown(f"the surface of `{line[:80]}`")
        if not send[1] and not is_block and (not self.ours or buffer in self.slot_masked):
            return _unknown(f"which slots of `{line[:80]}` are enabled")
        masks_each_dword = is_block and re.search(r"boolx|bcast", line)
        lsc = self.evidence.gpu.arch >= Arch.XEHPG and not masks_each_dword
        space = "slm" if _SLM.fullmatch(buffer) else "a64"
        return f"{space} lsc" if lsc else space

    def eltwise_facts(self, name: str) -> str:
        if name == STOCHASTIC_ROUND.alg:
            return format_func(STOCHASTIC_ROUND)[1][2:-1]
        alg = name.replace("_use_dst_for_bwd", "_dst")
        ops = {op for op in self.evidence.post_ops if isinstance(op, EltwisePostOp) and op.alg == alg}
        if len(ops) != 1:
            return _unknown(f"the parameters of '{name[:80]}'")
        (op,) = ops
        return format_func(Eltwise(name, 1.0, op.alpha, op.beta))[1][2:-1]
