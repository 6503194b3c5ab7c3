"""The problem of one `exec`, `create` or `error` line."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any, Final, NamedTuple

from gpujit.errors import Unimplemented
from gpujit.lowering import deconvolution_of
from gpujit.problem import ConvProblem, Problem
from harness.corpus.descriptor import parse_descriptor
from harness.corpus.drivers import DRIVERS
from harness.corpus.drivers.base import Driver, LoggedTensor
from harness.corpus.making import make_problem
from harness.corpus.options import ImplFilter
from harness.corpus.tags import is_blocked, normalize_tag
from harness.corpus.validity import Refusal, find_refusal
from harness.corpus.verbose.attributes import attribute_options
from harness.corpus.words import BadWord, parse_type_name, type_named
from harness.status import Status

# `create:dispatch` lines repeat a problem for each implementation that declined it, and
# `create_nested` ones are a primitive's own helpers. Neither is taken.
_HEAD: Final = re.compile(
    r"(exec|create(?::\w*(?:hit|miss|blob))?|error,\w+),(cpu|gpu)(?::(\d{1,4}))?,(\w+),"
)
_DRIVERS: Final = {name: driver for driver in DRIVERS.values() for name in driver.logged_as}
_DIRECTIONS: Final = {
    "forward_training": "FWD_D",
    "forward_inference": "FWD_I",
    "backward_data": "BWD_D",
    "backward_weights": "BWD_W",
}
# Wrapping a line can swallow the space between two tensors.
_BETWEEN: Final = re.compile(r"\s+|diff_|(?=(?:src|wei|bia|dst|ws)[:_])")
# Before 3.6 an underscore follows the name, and before 3.2 there is no field for strides.
_TENSOR: Final = re.compile(
    r"(?P<name>src|wei|bia|dst)[:_](?!fused)(?P<type>\w+):(?P<flags>[apo0]*):(?P<kind>\w+):(?P<tag>[\w*]*)"
    r"(?::(?P<strides>[0-9x]*))?:(?:f\d.*)?"
)
_FIELDS: Final = 6  # from the implementation to the descriptor


class Line(NamedTuple):
    """A line about a primitive, cut into its parts."""

    operation: str  # `exec`, `create:cache_miss`, `error,gpu`
    engine: str
    device: int  # the engine's index
    primitive: str
    fields: tuple[str, ...]  # from the implementation to the descriptor
    rest: str | None  # the time or the message; None if the line ends before it

    @property
    def driver(self) -> Driver[Any] | None:
        return _DRIVERS.get(self.primitive)

    @property
    def implementation(self) -> str:
        return self.fields[0]

    @property
    def is_error(self) -> bool:
        return self.operation.startswith("error")

    def __str__(self) -> str:
        """As oneDNN printed it, but for the time, which differs on every run."""
        rest = (self.rest or "").strip() if self.is_error else "0"
        return ",".join([self.operation, self.engine, self.primitive, *self.fields, rest])


def cut_line(text: str) -> Line | None:
    """None if a record's text is not about a primitive."""
    if (head := _HEAD.match(text)) is None:
        return None
    operation, engine, device, primitive = head.groups()
    parts = text[head.end() :].split(",", _FIELDS)
    rest = parts.pop() if len(parts) > _FIELDS else None
    return Line(operation, engine, int(device or 0), primitive, tuple(parts), rest)


def read_problem(line: Line, driver: Driver[Any], release: str = "") -> tuple[Problem, Refusal | None]:
    """Raises `BadWord` if the line is cut off or garbled."""
    if line.rest is None:
        raise BadWord("the line is cut off")
    implementation, direction, memories, attributes, auxiliary, text = line.fields
    if direction not in _DIRECTIONS:
        raise BadWord(f"unknown propagation kind '{direction}'")
    descriptor = parse_descriptor(text.strip(), driver.syntax)
    matches = [match for word in _BETWEEN.split(memories) if (match := _TENSOR.fullmatch(word))]
    tensors = {match["name"]: _read_tensor(match, line.engine) for match in matches}
    if missing := [name for name in driver.logged_tensors if name not in tensors]:
        raise BadWord(f"there is no readable memory descriptor for {missing[0]}")
    if "bia" in memories and "bia" not in tensors:
        raise BadWord("there is no readable memory descriptor for bia")
    # Until 3.2 a line did not tell the application's layouts from those that the library had chosen.
    is_before_3_2 = matches[0]["strides"] is None
    is_old = None if is_before_3_2 and not release else is_before_3(release)
    options, unknown = attribute_options(attributes, is_old)
    lacking = [f"{name} of oneDNN {release or 'in an unknown release'}" for name in unknown]
    lacking += [f"{name} with {tensor.lacking}" for name, tensor in tensors.items() if tensor.lacking]
    try:
        options |= driver.logged_options(tensors, descriptor, line.engine == "cpu" or is_before_3_2)
    except Unimplemented as error:
        lacking.append(str(error))
    options["dir"], options["alg"] = _DIRECTIONS[direction], auxiliary.strip().removeprefix("alg:")
    options["dt"] = ":".join(tensors[name].type for name in driver.logged_tensors)
    choices = driver.defaults | {name: driver.choices(name, value) for name, value in options.items()}
    values = {name: choice.value for name, (choice,) in choices.items()}
    impl = ImplFilter("impl", ("v2",) if implementation.endswith("jit:ir_v2") else ())
    problem, refusal = make_problem(driver, descriptor, values, impl)
    if deconvolution := _outer_deconvolution(problem, tensors.get("bia")):
        problem, refusal = deconvolution, find_refusal(deconvolution)
    return problem, Refusal(Status.UNIMPLEMENTED, lacking[0]) if lacking else refusal


def is_before_3(release: str) -> bool:
    return release.startswith(("0.", "1.", "2."))


def _read_tensor(match: re.Match[str], engine: str) -> LoggedTensor:
    type_, flags, kind, tag, strides = match.group("type", "flags", "kind", "tag", "strides")
    if "a" in flags or kind in ("any", "undef") or (kind != "blocked" and engine == "cpu"):
        return LoggedTensor(type_)
    if kind != "blocked" or tag == "*":
        return LoggedTensor(type_, lacking=f"the format {kind}:{tag}")
    lacking = "an offset into a larger tensor" if "o" in flags or "0" in flags else ""
    if not strides:
        return LoggedTensor(type_, tag, lacking=lacking)
    if is_blocked(tag):
        return LoggedTensor(type_, tag, lacking="both blocks and strides")
    return LoggedTensor(type_, strides=strides, lacking=lacking)


def _outer_deconvolution(problem: Problem, bias: LoggedTensor | None) -> Problem | None:
    """A deconvolution that fails is logged as its convolution. No other backward one has these."""
    if not isinstance(problem, ConvProblem) or not problem.direction.is_backward_data:
        return None
    if bias and bias.type != "undef":
        problem = replace(problem, bia_type=type_named(parse_type_name(bias.type)))
    if not (problem.bia_type or problem.attrs.post_ops or problem.attrs.quantization):
        return None
    outer = deconvolution_of(problem)
    return replace(outer, wei_tag=normalize_tag(outer.wei_tag, len(outer.wei_shape)))
