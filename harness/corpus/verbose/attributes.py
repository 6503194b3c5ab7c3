"""From the attributes of a verbose line, as any release prints them, to benchdnn's options."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Final

from harness.corpus.attributes import split_items
from harness.corpus.options import ATTRIBUTES

# Wrapping a line can swallow the space between two attributes.
_BETWEEN: Final = re.compile(r"\s+|(?=attr-)")
_RENAMED: Final = {"attr-acc": "attr-acc-mode"}  # in 3.7
# A log has no values of scales and zero points. Neither 0 nor 1 would test them.
_STAND_INS: Final = {
    "attr-scales": {"src": "0.5", "wei": "0.5", "dst": "2"},
    "attr-zero-points": {"src": "2", "wei": "3", "dst": "2"},
}
_DYNAMIC_MODES: Final = {"dynamic_mx": "mx", "dynamic_fp": "dynamic_fp"}
# The functions of 2.x that 3.0 removed or gave parameters, in today's terms. `{}` is their alpha.
_OLD_ELTWISE: Final = {
    "eltwise_bounded_relu": "clip:0:{}",
    "eltwise_gelu": "gelu_tanh",
    "eltwise_hardswish": "hardswish:0.16666667:0.5",
    "eltwise_logsigmoid": "soft_relu:-1",
    "eltwise_soft_relu": "soft_relu:1",
    "eltwise_soft_relu_v2": "soft_relu:{}",
}
# How many parameters those that are left need to be of any use.
_PARAMETERS: Final = {"eltwise_hardswish": 2, "eltwise_soft_relu": 1}


def attribute_options(text: str, is_old: bool | None) -> tuple[dict[str, str], list[str]]:
    """The options, and the names of the attributes that have none.

    `is_old` is whether the release is before 3.0, or None if that is not known.
    """
    options, unknown = {}, []
    for attribute in filter(None, _BETWEEN.split(text)):
        name, _, value = attribute.partition(":")
        name = _RENAMED.get(name, name)
        if name not in ATTRIBUTES:
            unknown.append(name)
        elif name in _STAND_INS:
            options[name] = "+".join(_quantization(name, item) for item in split_items(value))
        elif name == "attr-post-ops":
            options[name] = "+".join(op for item in split_items(value) for op in _post_ops(item, is_old))
        else:
            options[name] = "1" if name == "attr-dropout" else value
    return options, unknown


def _quantization(option: str, item: str) -> str:
    """From `ARG:MASK[:TYPE][:GROUPS][:host_scalar][:MODE]`. 2.x printed a value after the mask."""
    argument, mask, *rest = item.split(":") if ":" in item else (item, "0")
    rest = [field for field in rest if not re.fullmatch(r"-?[0-9.]+(e.*)?|\*", field)]
    if rest and rest[-1] in _DYNAMIC_MODES:
        return f"{argument}:{_DYNAMIC_MODES[rest[-1]]}"
    if mask != "0":
        return ":".join([argument, mask, *rest])
    stand_ins = _STAND_INS[option]
    policy = "host_scalar" if "host_scalar" in rest else "common"
    others = [field for field in rest if field != policy]
    return ":".join([argument, policy, stand_ins.get(argument, stand_ins["src"]), *others])


def _post_ops(item: str, is_old: bool | None) -> Iterator[str]:
    name, *numbers = item.split(":")
    if not name.startswith("eltwise_"):
        yield item
        return
    if name in _PARAMETERS:
        has_old_meaning = len(numbers) < _PARAMETERS[name] if is_old is None else is_old
    else:
        has_old_meaning = name in _OLD_ELTWISE
    if has_old_meaning:
        yield _OLD_ELTWISE[name].format(numbers[0] if numbers else "0")
    else:
        yield ":".join([name, *numbers[:2]])
    for scale in numbers[2:]:  # 2.x multiplied the result by it
        yield f"linear:{scale}"
