"""The syntax of oneDNN's `cfg` variable: the parameters of conv/jit/config.hpp and jit/ir/config.hpp."""

from __future__ import annotations

import re
from collections.abc import Callable
from enum import Enum
from typing import Any, Final, TypeVar

from gpujit.conv.config.fields import (
    MAX_SLM_BUFS,
    Blocks,
    BwdDOptimize,
    Fma,
    Overrides,
    Pipeline,
    Prefetch,
    Slm,
    Subtiles,
)
from gpujit.conv.problem import GEMM_DIMS
from gpujit.errors import BadConfig
from gpujit.hw import DEVICES
from gpujit.ir.layout import parse_sizes
from gpujit.kernel import WalkOrder

_E = TypeVar("_E", bound=Enum)
_TENSORS: Final = ("src", "wei", "dst", "bia")


def parse_overrides(text: str) -> Overrides:
    """Read `key=value` words. Of a repeated key the last counts."""
    values: dict[str, Any] = {}
    tags = {}
    for word in text.split():
        key, equals, value = word.partition("=")
        try:
            if not equals:
                raise ValueError("expected key=value")
            if key in _TENSORS:
                tags[key] = _tags(value)
            elif key in _KEYS:
                name, parse = _KEYS[key]
                values[name] = parse(value)
            elif key != "cuts":  # pooling's, and one batch may mix the two primitives
                raise ValueError(f"unknown key; the keys are {', '.join([*_KEYS, *_TENSORS])}")
        except ValueError as error:
            raise BadConfig(f"cfg '{word}': {error}") from None
    return Overrides(**values, tags=tags)


def _sizes(text: str) -> list[tuple[str, int]]:
    if not re.fullmatch(r"x|(?:[a-z]+[1-9][0-9]{0,8})*", text):
        raise ValueError("expected names with positive sizes, such as ic16oc32")
    return parse_sizes(text)


def _blocks(text: str) -> Blocks:
    sizes = _sizes(text)
    if unknown := [name for name, _ in sizes if name not in GEMM_DIMS]:
        raise ValueError(f"unknown dimension '{unknown[0]}'; the dimensions are {', '.join(GEMM_DIMS)}")
    return Blocks(sizes)


def _one_of(*allowed: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if text not in map(str, allowed):
            raise ValueError(f"expected one of {', '.join(map(str, allowed))}")
        return int(text)

    return parse


def _member(kind: type[_E]) -> Callable[[str], _E]:
    def parse(text: str) -> _E:
        if text not in (names := [member.value for member in kind]):
            raise ValueError(f"expected one of {', '.join(names)}")
        return kind(text)

    return parse


def _flag(text: str) -> bool:
    if text not in ("0", "1", "false", "true"):
        raise ValueError("expected 0 or 1")
    return text in ("1", "true")


def _pipeline(text: str) -> Pipeline:
    if set(text) - set("ur"):
        raise ValueError("expected u (unroll), r (reuse headers), both or neither")
    return Pipeline(unroll="u" in text, reuse_headers="r" in text)


def _buffering(text: str, letters: str, example: str) -> tuple[dict[str, int], bool, bool]:
    """Read `a.x2.g1` as its counts, and whether it applies to A and to B."""
    counts, operands = {}, ""
    for part in text.split("."):
        if part in ("a", "b", "ab", "ba"):
            operands = part
        elif re.fullmatch(rf"[{letters}][0-9]", part):
            counts[part[0]] = int(part[1])
        else:
            raise ValueError(f"expected a form such as {example}")
    if "x" not in counts:
        raise ValueError(f"the number of buffers is missing, as in {example}")
    operands = operands or ("ab" if counts["x"] else "")  # `a.x0` still routes A that way, unpipelined
    return counts, "a" in operands, "b" in operands


def _slm(text: str) -> Slm:
    counts, a, b = _buffering(text, "xgv", "x2.g1 or a.x1.g1")
    slm = Slm(counts["x"], counts.get("g", 0), a, b, counts.get("v", -1))
    if slm.bufs > MAX_SLM_BUFS:
        raise ValueError(f"there are at most {MAX_SLM_BUFS} SLM buffers")
    if slm.bufs and slm.gmem_bufs not in (1, 2):
        raise ValueError("SLM buffering needs g1 or g2, the number of register buffers that feed it")
    if slm.sync_version > 4:
        raise ValueError("the synchronisation versions are v0 to v4")
    return slm


def _prefetch(text: str) -> Prefetch:
    counts, a, b = _buffering(text, "x", "x3 or a.x2")
    return Prefetch(counts["x"], a, b)


def _subtiles(text: str) -> Subtiles:
    sizes = dict(_sizes(text))
    if set(sizes) - {"a", "b"} or min(subtiles := Subtiles(**sizes)) > 1:
        raise ValueError("expected a split of A or of B, such as a2 or b4")
    return subtiles


def _walk_order(text: str) -> WalkOrder:
    if len(axes := text.split(",")) > 3:
        raise ValueError("the grid has three axes")
    return tuple(tuple(_sizes(axis)) for axis in axes)


def _tags(text: str) -> tuple[str, str]:
    if not re.fullmatch(r"\w+(\.\w+)?", text):
        raise ValueError("expected TAG or COMPUTE_TAG.USER_TAG")
    compute, _, user = text.partition(".")
    return compute, user or compute


_KEYS: Final[dict[str, tuple[str, Callable[[str], object]]]] = {
    "l": ("loop", _blocks),
    "T": ("tg", _blocks),
    "i": ("iter", _blocks),
    "u": ("unroll", _blocks),
    "regs": ("regs", _one_of(*sorted({gpu.max_regs for gpu in DEVICES.values()}))),
    "simd": ("simd", _one_of(8, 16, 32)),
    "fma": ("fma", _member(Fma)),
    "P": ("pipeline", _pipeline),
    "s": ("slm", _slm),
    "p": ("prefetch", _prefetch),
    "S": ("subtiles", _subtiles),
    "bufs": ("bufs_hint", _one_of(0, 1, 2, 3)),
    "pad-slm": ("pad_slm", _flag),
    "global-reduction": ("global_reduction", _flag),
    "bwd-d-optimize": ("bwd_d_optimize", _member(BwdDOptimize)),
    "walk-order": ("walk_order", _walk_order),
}
