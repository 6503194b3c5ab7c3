"""Problem descriptors, such as `mb2ic16ih7oc16kh3ph1n"name"`."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Final, NamedTuple

from gpujit.problem import Axis
from harness.corpus.words import MAX_VALUE, BadWord, suggest

_SPATIAL: Final = tuple(kind + axis for kind in "iokspd" for axis in "dhw")
_KEYS: Final = ("mb", "ic", *_SPATIAL)
_KEYS_OF_WEIGHTS: Final = ("g", "oc")
_PAIR: Final = re.compile(r"([A-Za-z]*)([-+]?[0-9]+)?_?")
DEFAULT_MB: Final = 2


class Syntax(NamedTuple):
    """How one driver's descriptors differ from the others'."""

    has_weights: bool  # and so `g` and `oc`
    is_transposed: bool = False  # the kernel slides over the output


@dataclass(frozen=True, slots=True)
class Descriptor:
    mb: int
    ic: int
    oc: int  # 0 for pooling
    axes: tuple[Axis, ...]
    groups: int = 0  # 0 if the weights have no group dimension
    name: str = ""


@lru_cache(maxsize=4096)
def parse_descriptor(text: str, syntax: Syntax) -> Descriptor:
    values, name = _read_pairs(text, syntax)
    for key in ("ic", "oc") if syntax.has_weights else ("ic",):
        if not values.get(key):
            raise BadWord(f"'{key}' is missing or 0")
    for key in ("g", "sd", "sh", "sw"):
        if values.get(key) == 0:
            raise BadWord(f"'{key}' must be at least 1")
    axes = _complete(*(_read_axis(values, axis, syntax) for axis in "dhw"))
    mb = values.get("mb", DEFAULT_MB)
    return Descriptor(mb, values["ic"], values.get("oc", 0), axes, values.get("g", 0), name)


def _read_pairs(text: str, syntax: Syntax) -> tuple[dict[str, int], str]:
    values: dict[str, int] = {}
    known = (*_KEYS_OF_WEIGHTS, *_KEYS) if syntax.has_weights else _KEYS
    for pair in _PAIR.finditer(text):
        start = pair.start()
        if start == len(text) or text[start] == "n":
            return values, text[start + 1 :]
        key, digits = pair.groups()
        if not key:
            raise BadWord(f"expected a dimension, not {text[start]!r}", columns=range(start, start + 1))
        if key[:2] in known and key[2:] in known:
            raise BadWord(f"'{key[:2]}' has no value", columns=range(start, start + 2))
        if key not in known:
            hint = suggest(key, [other for other in known if other[0] == key[0]] or known)
            if key in _KEYS_OF_WEIGHTS:
                hint = "pooling has no 'g' or 'oc'; a convolution needs --conv"
            raise BadWord(f"unknown dimension '{key}'", hint, range(*pair.span(1)))
        if digits is None:
            raise BadWord(f"'{key}' has no value", columns=range(*pair.span(1)))
        if len(digits) > 20 or not 0 <= int(digits) <= MAX_VALUE:
            raise BadWord(f"'{key}' is outside the limits of 0 to {MAX_VALUE}", columns=range(*pair.span(2)))
        values[key] = int(digits)
    raise AssertionError("the pattern matches the empty end of any text")


def _read_axis(values: dict[str, int], axis: str, syntax: Syntax) -> Axis | None:
    size, output, kernel, dilation = (values.get(kind + axis, 0) for kind in "iokd")
    stride, padding = values.get(f"s{axis}", 1), values.get(f"p{axis}")
    if not (size or output or kernel or padding or stride != 1 or (dilation and syntax.has_weights)):
        return None
    for key, value in ((f"i{axis}", size), (f"k{axis}", kernel)):
        if not value:
            raise BadWord(f"'{key}' is missing or 0")
    extent = Axis(kernel=kernel, dilation=dilation).extent
    if not output:
        padding = padding or 0
        if syntax.is_transposed:
            output = (size - 1) * stride + extent - 2 * padding
        else:
            output = _truncating_div(size - extent + 2 * padding, stride) + 1
        if output <= 0:
            cause = (
                "the padding crops it all"
                if syntax.is_transposed
                else "the kernel is larger than the padded input"
            )
            raise BadWord(f"'o{axis}' comes out as {output}: {cause}")
    elif padding is None:
        covered, windows = (output, size) if syntax.is_transposed else (size, output)
        padding = _truncating_div((windows - 1) * stride - covered + extent, 2)
    return Axis(size, output, kernel, stride, padding, dilation)


def _truncating_div(a: int, b: int) -> int:
    return a // b if a >= 0 else -(-a // b)


def _complete(d: Axis | None, h: Axis | None, w: Axis | None) -> tuple[Axis, ...]:
    """`h` alone means a square and `d` alone a cube."""
    if d and bool(h) != bool(w):
        raise BadWord("a 3D problem needs both 'h' and 'w', or neither")
    if d:
        return d, h or d, w or d
    if h:
        return h, w or h
    if w:
        return (w,)
    raise BadWord("no spatial dimension", "give at least an input and a kernel, as in 'iw7kw3'")


def format_descriptor(descriptor: Descriptor) -> str:
    """benchdnn's canonical spelling."""
    axes = list(zip("dhw"[-len(descriptor.axes) :], descriptor.axes, strict=True))
    if len(set(descriptor.axes)) == 1:
        del axes[1:]

    def spatial(key: str, field: str, default: int | None = None) -> str:
        if all(getattr(axis, field) == default for _, axis in axes):
            return ""
        return "".join(f"{key}{letter}{getattr(axis, field)}" for letter, axis in axes)

    return "".join(
        (
            f"g{descriptor.groups}" if descriptor.groups else "",
            f"mb{descriptor.mb}" if descriptor.mb != DEFAULT_MB else "",
            f"ic{descriptor.ic}{spatial('i', 'input')}",
            f"oc{descriptor.oc}" if descriptor.oc else "",
            spatial("o", "output") + spatial("k", "kernel") + spatial("s", "stride", 1),
            spatial("p", "padding") + spatial("d", "dilation", 0),
            f"n{descriptor.name}" if descriptor.name else "",
        )
    )
