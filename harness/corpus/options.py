"""benchdnn's options: a parser for each kind of value, and tables of those that all drivers share."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, Final, NamedTuple, TypeAlias

from harness.corpus import attributes
from harness.corpus.tags import check_tag
from harness.corpus.words import (
    BadWord,
    format_dims,
    parse_bool,
    parse_choice,
    parse_dims,
    parse_int,
    parse_type_name,
)

# From one item of a comma list to its canonical text, empty for the default, and its meaning.
Parser: TypeAlias = Callable[[str], tuple[str, Any]]


class Choice(NamedTuple):
    """One item of an option's comma list."""

    printed: str  # as it appears in a reproducer, with a space after it; empty for the default
    value: Any


def one_of(what: str, default: str, *others: str, **aliases: str) -> Parser:
    def parse(text: str) -> tuple[str, str]:
        word = parse_choice(aliases.get(text.lower(), text or default), (default, *others), what)
        return ("" if word == default else word), word

    return parse


def _flag(default: bool, text: str) -> tuple[str, bool]:
    value = parse_bool(text) if text else default
    return ("" if value == default else str(value).lower()), value


def direction(default: str, text: str) -> tuple[str, str]:
    known = ("fwd_b", "fwd_d", "fwd_i", "bwd_d", "bwd_w", "bwd_wb", "bwd_dw")
    name = parse_choice(text or default, known, "direction").upper()
    return ("" if name == default else name), name


def types(roles: tuple[str, ...], text: str) -> tuple[str, tuple[str, ...]]:
    names = tuple(parse_type_name(name) for name in (text or "f32").split(":"))
    if len(names) not in (1, len(roles)):
        raise BadWord(f"--dt takes one type, or {':'.join(roles)}")
    names *= len(roles) // len(names)
    return ("" if set(names) == {"f32"} else ":".join(names)), names


def bias_type(text: str) -> tuple[str, str]:
    name = "" if text.lower() in ("", "undef") else parse_type_name(text)
    return name, name


def tag(default: str, text: str) -> tuple[str, str]:
    checked = check_tag(text or default)
    return ("" if checked == default else checked), checked


def strides(text: str) -> tuple[str, tuple[tuple[int, ...], ...]]:
    of_each = tuple(map(parse_dims, (text or "::").split(":")))
    if len(of_each) != 3:
        raise BadWord("--strides takes SRC:WEI:DST, with both colons")
    return (":".join(map(format_dims, of_each)) if any(of_each) else ""), of_each


def minibatch(text: str) -> tuple[str, int]:
    return "", parse_int(text or "0", 0)  # printed as part of the descriptor


def _thread_context(text: str) -> tuple[str, None]:
    fields = [field if field in ("auto", "") else str(parse_int(field)) for field in text.split(":")]
    return re.sub(r"(^|:)auto(:auto)*$", "", ":".join(fields)), None


def _verbatim(text: str) -> tuple[str, str]:
    return text, text


ATTRIBUTES: Final[dict[str, Parser]] = {
    "attr-scales": attributes.parse_scales,
    "attr-zero-points": attributes.parse_zero_points,
    "attr-precomputed-reductions": _verbatim,
    "attr-post-ops": attributes.parse_post_ops,
    "attr-scratchpad": one_of("scratchpad mode", "library", "user"),
    "attr-fpmath": attributes.parse_fpmath,
    "attr-acc-mode": one_of("accumulation mode", "strict", "relaxed", "any", "f32", "f16", "s32"),
    "attr-deterministic": partial(_flag, False),
    "attr-dropout": attributes.parse_dropout,
    "attr-rounding-mode": attributes.parse_rounding_mode,
    "ctx-init": _thread_context,
    "ctx-exe": _thread_context,
}


def _engine(text: str) -> tuple[str, None]:
    kind, _, index = text.partition(":")
    printed = parse_choice(kind or "cpu", ("cpu", "gpu"), "engine")
    if parse_int(index or "0", 0):
        printed += f":{index}"
    return ("" if printed == "cpu" else printed), None


# Options that outlive `--reset` and appear in reproducers, in that order. None changes what gpujit does.
PRINTED_GLOBALS: Final[dict[str, Parser]] = {
    "engine": _engine,
    "fast-ref": partial(_flag, True),
    "mem-check": partial(_flag, True),
    "allow-enum-tags-only": partial(_flag, True),
    "cpu-isa-hints": one_of("ISA hint", "none", "no_hints", "prefer_ymm"),
    "attr-same-pd-check": partial(_flag, False),
    "check-ref-impl": partial(_flag, False),
    "memory-kind": one_of("memory kind", "usm", "buffer", "usm_device", "usm_shared"),
    "stream-kind": one_of("stream kind", "def", "in_order", "out_of_order"),
    "buffer-prefix": _verbatim,
}
# These steer only benchdnn's timing and printing.
IGNORED_OPTIONS: Final = frozenset(
    (
        *("canonical", "cold-cache", "execution-mode", "fix-times-per-prb", "max-ms-per-prb"),
        *("mode-modifier", "num-streams", "perf-template", "repeats-per-prb", "summary", "verbose"),
    )
)
OTHER_DRIVERS: Final = frozenset(
    (
        *("binary", "bnorm", "brgemm", "concat", "eltwise", "gnorm", "graph", "ip", "lnorm"),
        *("lrn", "matmul", "prelu", "reduction", "reorder", "resampling", "rnn", "sdpa", "self"),
        *("shuffle", "softmax", "sum", "zeropad"),
    )
)


def parse_item(name: str, parser: Parser, text: str) -> Choice:
    printed, value = parser(text)
    return Choice(f"--{name}={printed} " if printed else "", value)


@lru_cache(maxsize=4096)
def parse_choices(name: str, parser: Parser, text: str) -> tuple[Choice, ...]:
    return tuple(parse_item(name, parser, item) for item in text.split(","))


class ImplFilter(NamedTuple):
    """`--impl` or `--skip-impl`: parts of implementation names."""

    option: str = "impl"
    parts: tuple[str, ...] = ()

    @classmethod
    def parse(cls, option: str, text: str) -> ImplFilter:
        return cls(option, tuple(filter(None, re.sub("['\"]", "", text).split(","))))

    @property
    def printed(self) -> str:
        return f"--{self.option}={','.join(self.parts)} " if self.parts else ""

    def allows(self, implementation: str) -> bool:
        return not self.parts or any(part in implementation for part in self.parts) == (self.option == "impl")


def compile_match(pattern: str) -> re.Pattern[str]:
    """`--match` is a POSIX basic expression, in which `+?(){}|` are operators only after a backslash."""

    def translate(token: re.Match[str]) -> str:
        text = token[0]
        if text[0] == "[":
            for name, members in (("digit", "0-9"), ("alpha", "A-Za-z"), ("alnum", "0-9A-Za-z")):
                text = text.replace(f"[:{name}:]", members)
            return "[" + re.sub(r"[\\\[&~|]", r"\\\g<0>", text[1:])
        if text[0] == "*":
            return r"\*" if token.start() == 0 else "*"
        if text[-1] not in "+?(){}|":
            return text
        return text[1:] if len(text) == 2 else f"\\{text}"  # Python has the two the other way round

    # The search is unanchored, so a leading `.*` would only make it quadratic.
    pattern = re.sub(r"^(\.\*+)+", "", pattern)
    try:
        return re.compile(re.sub(r"\[\^?\]?(?:\[:\w+:\]|[^\]])*\]|\\.|\*+|[+?(){}|]", translate, pattern))
    except (re.error, OverflowError, RecursionError) as error:
        raise BadWord(f"invalid pattern: {getattr(error, 'msg', error)}") from None
