"""The convolutions and poolings in an application's `ONEDNN_VERBOSE` output."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, Final, NamedTuple

from gpujit.problem import Attributes, BinaryPostOp, PoolProblem, PostOp, PreluPostOp, Problem, Quantization
from gpujit.tensor.tags import abc_tag
from harness.corpus.batch import MAX_LINE
from harness.corpus.descriptor import parse_descriptor
from harness.corpus.entry import Entry, make_problem
from harness.corpus.formatting import format_problem
from harness.corpus.options import DEFAULTS, DRIVER_OPTIONS, ImplFilter, parse_choices
from harness.corpus.tags import check_tag
from harness.corpus.validity import Refusal
from harness.corpus.words import BadWord
from harness.errors import InputError, Span
from harness.status import Status

LOOKAHEAD: Final = 8 << 20  # a file is a log if oneDNN has spoken within this many characters
_MAX_WARNINGS: Final = 5
_MARKER: Final = re.compile(r"(?:one)?dnnl?_verbose,")
# `create:dispatch` lines repeat a problem for each implementation that declined it, and
# `create_nested` ones are a primitive's own helpers. Neither is taken.
_PRIMITIVE: Final = re.compile(
    _MARKER.pattern
    + r"(?:v\d+,)?(?:[0-9.]+,)?(?:primitive,)?(?:exec|create(?::\w*(?:hit|miss|blob))?|error,\w+),"
    r"(?:cpu|gpu)(?::\d+)?,(\w+),(.*)"
)
_DRIVERS: Final = {"convolution": "conv", "pooling": "pool", "pooling_v2": "pool"}
_DIRECTIONS: Final = {
    "forward_training": "FWD_D",
    "forward_inference": "FWD_I",
    "backward_data": "BWD_D",
    "backward_weights": "BWD_W",
}
# Before oneDNN 3.6 an underscore follows the name, and before 3.2 there is no field for strides.
_TENSOR: Final = re.compile(
    r"(?:diff_)?(src|wei|bia|dst)[:_](\w+):(\w*):(\w+):([\w*]*):([0-9x]*)(?::.*|f.*)?"
)
# A log has no values of scales and zero points. Neither 0 nor 1 would test them.
_STAND_INS: Final = {"attr-scales": ("0.5", "0.5", "2"), "attr-zero-points": ("2", "3", "2")}


class _Tensor(NamedTuple):
    type: str
    tag: str = "any"
    strides: str = ""
    lacking: str = ""  # what about it gpujit cannot describe


def recognize_verbose(lines: Iterator[tuple[int, str]]) -> tuple[bool, Iterator[tuple[int, str]]]:
    """Whether these are the lines of a log rather than of a batch file, and the same lines again."""
    seen, size = [], 0
    for number, line in lines:
        seen.append((number, line))
        if "_verbose," in line and _MARKER.search(line) and not line.lstrip().startswith("#"):
            return True, chain(seen, lines)
        size += len(line) + 32  # so that very many short lines also end the search
        if size > LOOKAHEAD or len(line) > MAX_LINE:
            break
    return False, chain(seen, lines)


def read_verbose(
    lines: Iterable[tuple[int, str]], path: Path, warn: Callable[[str], None]
) -> Iterator[Entry]:
    """Each distinct problem, in order of appearance. A garbled line costs only itself."""
    seen: set[object] = set()
    ignored: Counter[str] = Counter()
    garbled = 0
    for number, line in lines:
        if "_verbose," not in line or not (match := _PRIMITIVE.search(line)):
            continue
        if match[1] not in _DRIVERS:
            ignored[match[1]] += 1
            continue
        if (fields := tuple(match[2].split(",")[:6])) in seen:
            continue
        try:
            entry = parse_verbose_line(line, Span(path, number, line))
        except InputError as error:
            garbled += 1
            if garbled <= _MAX_WARNINGS:
                warn(f"{error.span}: skipped a {match[1]} line: {error.cause[:200]}")
            continue
        seen.add(fields)
        if entry and (entry.problem, entry.reason) not in seen:
            seen.add((entry.problem, entry.reason))
            yield entry
    if garbled > _MAX_WARNINGS:
        warn(f"{path}: skipped {garbled} unreadable lines in all")
    if ignored:
        counts = ", ".join(f"{kind} {count}" for kind, count in ignored.most_common(20))
        warn(f"{path}: ignored {ignored.total()} lines of other primitives ({counts})")


def parse_verbose_line(line: str, span: Span | None = None) -> Entry | None:
    """The problem of an `exec`, `create` or `error` line, or None if it is about anything else.

    Raises `InputError` if the line is cut off or garbled.
    """
    match = _PRIMITIVE.search(line)
    if match is None or match[1] not in _DRIVERS:
        return None
    span = span or Span(Path("<verbose>"), 1, line)
    try:
        problem, refusal = _read_fields(_DRIVERS[match[1]], match[2].split(","))
    except BadWord as error:
        raise InputError(span, error.cause, error.hint) from None
    status, reason = refusal or (None, "")
    return Entry(problem, format_problem(problem), span, status=status, reason=reason)


def _read_fields(driver: str, fields: list[str]) -> tuple[Problem, Refusal | None]:
    # A time or a message always follows the descriptor, and shows that it is whole.
    if len(fields) < 7:
        raise BadWord("the line is cut off")
    implementation, direction, memories, attributes, auxiliary, text = fields[:6]
    if direction not in _DIRECTIONS:
        raise BadWord(f"unknown propagation kind '{direction}'")
    descriptor = parse_descriptor(text, driver)
    tensors = dict(filter(None, map(_read_tensor, memories.split())))
    names = ("src", "wei", "dst") if driver == "conv" else ("src", "dst")
    if missing := [name for name in names if name not in tensors]:
        raise BadWord(f"there is no readable memory descriptor for {missing[0]}")
    options = {"dir": _DIRECTIONS[direction], "alg": auxiliary.removeprefix("alg:").strip()}
    options["dt"] = ":".join(tensors[name].type for name in names)
    lacking = [f"{name} with {tensors[name].lacking}" for name in names if tensors[name].lacking]
    if driver == "conv":
        options["bia-dt"] = tensors.get("bia", _Tensor("undef")).type
        options |= {f"{name[0]}tag": tensors[name].tag for name in names}
        options["strides"] = ":".join(tensors[name].strides for name in names)
    else:
        src, dst = tensors["src"], tensors["dst"]
        options["tag"] = dst.tag if src.tag == "any" else src.tag
        shape = (descriptor.mb, descriptor.ic, *(axis.output for axis in descriptor.axes))
        layouts = {_without_units(check_tag(tensor.tag), shape) for tensor in (src, dst)} - {"any"}
        if src.strides or dst.strides or len(layouts) > 1:
            lacking.append("pooling with strides, or from one layout to another")
    for attribute in attributes.split():
        name, _, value = attribute.partition(":")
        if name not in DRIVER_OPTIONS[driver] or not name.startswith("attr-"):
            lacking.append(name)
        elif name in _STAND_INS:
            options[name] = "+".join(_quantization(name, item) for item in value.split("+"))
        else:
            options[name] = "1" if name == "attr-dropout" else value
    choices = DEFAULTS[driver] | {name: parse_choices(driver, name, value) for name, value in options.items()}
    values = {name: choice.value for name, (choice,) in choices.items()}
    impl = ImplFilter("impl", ("v2",) if implementation == "jit:ir_v2" else ())
    problem, refusal = make_problem(driver, descriptor, values, impl)
    return problem, Refusal(Status.UNIMPLEMENTED, lacking[0]) if lacking else refusal


def _read_tensor(text: str) -> tuple[str, _Tensor] | None:
    if not (match := _TENSOR.fullmatch(text)):
        return None
    name, kind, flags, format_kind, tag, strides = match.groups()
    if "a" in flags or format_kind in ("any", "undef"):
        return name, _Tensor(kind)
    if format_kind != "blocked" or tag == "*":
        return name, _Tensor(kind, lacking=f"the format {format_kind}:{tag}")
    lacking = "an offset into a larger tensor" if "o" in flags or "0" in flags else ""
    if strides and not tag.islower():
        return name, _Tensor(kind, tag, lacking="both blocks and strides")
    return name, _Tensor(kind, "any" if strides else tag, strides, lacking)


def _without_units(tag: str, shape: tuple[int, ...]) -> str:
    """oneDNN prints dimensions of size 1 at any place in a tag."""
    units = {ord(letter): None for letter, size in zip("abcdef", shape, strict=False) if size == 1}
    return tag if tag == "any" else abc_tag(tag, len(shape)).translate(units)


def _quantization(option: str, item: str) -> str:
    """From `ARG:MASK[:TYPE][:GROUPS][:host_scalar]` to benchdnn's spelling."""
    argument, mask, *rest = item.split(":") if ":" in item else (item, "0")
    rest = [field for field in rest if not re.fullmatch(r"-?[0-9.]+(e.*)?|\*", field)]  # 2.x had values
    if modes := [field.removeprefix("dynamic_") for field in rest if field.startswith("dynamic_")]:
        return f"{argument}:{'mx' if modes[0] == 'mx' else 'dynamic_fp'}"
    if mask != "0":
        return ":".join([argument, mask, *rest])
    value = _STAND_INS[option][{"wei": 1, "dst": 2}.get(argument, 0)]
    policy = "host_scalar" if "host_scalar" in rest else "common"
    return ":".join([argument, policy, value, *(field for field in rest if field != policy)])


def kernel_identity(problem: Problem) -> Hashable:
    """Equal for a problem and for what its verbose line reads back as.

    It drops the values that a kernel reads at run time, and what is said of dimensions of size 1.
    """
    varying = sum(1 << dim for dim, size in enumerate(problem.dst_shape) if size > 1)

    def plain(op: PostOp) -> PostOp:
        if isinstance(op, BinaryPostOp):
            mask = op.mask & varying
            tag = _without_units(op.tag, problem.dst_shape) if mask.bit_count() > 1 else "any"
            return replace(op, mask=mask, tag=tag)
        return PreluPostOp(op.mask & varying) if isinstance(op, PreluPostOp) else op

    changes: dict[str, Any] = {
        name: replace(given, value=0.0)
        for name in Attributes.__slots__
        if isinstance(given := getattr(problem.attrs, name), Quantization)
    }
    attrs = replace(problem.attrs, post_ops=tuple(map(plain, problem.attrs.post_ops)), **changes)
    if isinstance(problem, PoolProblem):
        return replace(problem, attrs=attrs, tag=_without_units(problem.tag, problem.src_shape))
    return replace(
        problem,
        attrs=attrs,
        src_tag=_without_units(problem.src_tag, problem.src_shape),
        wei_tag=_without_units(problem.wei_tag, problem.wei_shape),
        dst_tag=_without_units(problem.dst_tag, problem.dst_shape),
    )
