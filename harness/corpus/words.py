"""The smallest pieces of benchdnn's syntax: numbers, names out of a set, and types."""

from __future__ import annotations

import re
import struct
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from typing import Final

from gpujit.ir.types import Type, find_type

MAX_VALUE: Final = 2**40
_FLOAT: Final = re.compile(r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?|[-+]?inf", re.ASCII)
_TYPE_SPELLINGS: Final = {"bf8": "f8_e5m2", "hf8": "f8_e4m3"}
COMPUTED_TYPES: Final = ("f32", "f16", "bf16", "f64", "s32", "s8", "u8", "f8_e5m2", "f8_e4m3")
_TYPES: Final = (*COMPUTED_TYPES, "f4_e2m1", "f4_e3m0", "s4", "u4", "s64", "e8m0")


class BadWord(Exception):
    """A mistake inside one word. The reader, which knows where the word is, makes it an `InputError`."""

    def __init__(self, cause: str, hint: str = "", columns: range | None = None) -> None:
        super().__init__(cause)
        self.cause, self.hint, self.columns = cause, hint, columns


def suggest(word: str, known: Collection[str]) -> str:
    if close := get_close_matches(word[:40], known, cutoff=0.7 if word.startswith("--") else 0.6):
        return "did you mean " + " or ".join(f"'{name}'" for name in close) + "?"
    return f"expected one of {', '.join(known)}" if len(known) < 20 else ""


def parse_choice(text: str, known: Collection[str], what: str) -> str:
    if (word := text.lower()) not in known:
        raise BadWord(f"unknown {what} '{text}'", suggest(word, known))
    return word


def parse_bool(text: str) -> bool:
    return parse_choice(text, ("true", "false", "1", "0"), "truth value") in ("true", "1")


def parse_int(text: str, minimum: int = -MAX_VALUE, maximum: int = MAX_VALUE) -> int:
    if not re.fullmatch(r"-?[0-9]+", text):
        raise BadWord(f"expected an integer, not '{text}'")
    if len(text) > 20 or not minimum <= int(text) <= maximum:
        raise BadWord(f"{text[:40]} is outside the limits of {minimum} to {maximum}")
    return int(text)


def parse_dims(text: str) -> tuple[int, ...]:
    return tuple(parse_int(part, 0) for part in text.split("x")) if text else ()


def format_dims(dims: Sequence[int]) -> str:
    return "x".join(map(str, dims))


def parse_float(text: str) -> float:
    """The nearest f32, which is what oneDNN receives."""
    if not _FLOAT.fullmatch(text.removesuffix("f") if text[-2:-1] != "n" else text):
        raise BadWord(f"expected a number, not '{text}'")
    try:
        return to_f32(float(text if text.endswith("inf") else text.removesuffix("f")))
    except OverflowError:
        raise BadWord(f"{text} does not fit in f32") from None


def to_f32(value: float) -> float:
    return float(struct.unpack("<f", struct.pack("<f", value))[0])


def format_float(value: float) -> str:
    """benchdnn's six digits, or as many more as it takes to read the same f32 back."""
    texts = (f"{value:.{digits}g}" for digits in range(6, 10))
    exact = (text for text in texts if abs(float(text)) < 3.4028235e38 and to_f32(float(text)) == value)
    return next(exact, f"{value:.9g}").replace("e+", "e")


def parse_type_name(text: str) -> str:
    return parse_choice(text.lower().removeprefix("dnnl_"), _TYPES, "data type")


def type_named(name: str) -> Type:
    # e8m0 has no IR type; a problem that uses it is never built.
    return find_type(name) or Type("byte")


def type_name(kind: Type) -> str:
    return _TYPE_SPELLINGS.get(kind.kind, "e8m0" if kind.kind == "byte" else kind.kind)


def format_types(types: Sequence[Type]) -> str:
    """The value of `--dt`."""
    return type_name(types[0]) if len(set(types)) == 1 else ":".join(map(type_name, types))
