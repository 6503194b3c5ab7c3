"""The values of `--attr-*` options: how benchdnn prints each, and what it means for a problem."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Final

from gpujit.problem import BinaryPostOp, EltwisePostOp, PostOp, PreluPostOp, Quantization, SumPostOp
from harness.corpus.tags import check_tag, normalize_tag
from harness.corpus.words import (
    BadWord,
    parse_bool,
    parse_choice,
    parse_dims,
    parse_float,
    parse_int,
    parse_type_name,
    type_named,
)

MAX_POST_OPS: Final = 32  # oneDNN's own limit
ELTWISE_ALGS: Final = (
    *("abs", "clip", "clip_v2", "elu", "exp", "gelu_erf", "gelu_tanh", "hardsigmoid", "hardswish"),
    *("linear", "log", "logistic", "mish", "pow", "relu", "round", "soft_relu", "sqrt", "square"),
    *("swish", "tanh", "clip_v2_dst", "elu_dst", "exp_dst", "logistic_dst", "relu_dst", "sqrt_dst"),
    "tanh_dst",
)
BINARY_ALGS: Final = ("add", "sub", "mul", "div", "min", "max", "eq", "ne", "ge", "gt", "le", "lt")
_KINDS: Final = ("sum", "prelu", "dw", "select", *ELTWISE_ALGS, *BINARY_ALGS)
_ALL_DIMS: Final = -1
_POLICIES: Final = {
    **{"common": 0, "host_scalar": 0, "per_oc": 2, "per_ocic": 3},
    **{"per_dim_0": 1, "per_dim_1": 2, "per_dim_01": 3, "per_dim_2": 4, "per_dim_3": 8},
    **dict.fromkeys(("per_tensor", "mx", "dynamic_fp"), _ALL_DIMS),
}
# In the order in which benchdnn prints them.
_ARGUMENTS: Final = ("src", "src1", "dst", "wei", "attr_post_op_dw_dst", "attr_post_op_dw_wei")
_PLUS: Final = re.compile(r"(?<![0-9.]e)\+")  # but not that of 1e+06


@dataclass(frozen=True, slots=True)
class QuantizationItem:
    argument: str
    policy: str  # a name, or a mask in digits
    value: float
    type: str
    groups: str

    def resolve(self, ndims: int, has_groups: bool) -> Quantization:
        mask = mask_of(self.policy, ndims)
        if self.argument == "wei" and self.policy == "per_oc":
            mask = 3 if has_groups else 1
        value = 0.0 if mask else self.value
        return Quantization(mask, type_named(self.type), value, self.policy == "host_scalar")


@dataclass(frozen=True, slots=True)
class PostOpItem:
    kind: str
    text: str
    op: PostOp | None = None  # None if the GPU has no such post-op
    policy: str = "common"

    def resolve(self, ndims: int) -> PostOp | None:
        mask = mask_of(self.policy, ndims)
        if isinstance(self.op, BinaryPostOp):
            return replace(self.op, mask=mask, tag=normalize_tag(self.op.tag, ndims))
        return PreluPostOp(mask) if isinstance(self.op, PreluPostOp) else self.op


def mask_of(policy: str, ndims: int) -> int:
    return (int(policy) if policy.isdigit() else _POLICIES[policy]) & ((1 << ndims) - 1)


def split_items(text: str) -> list[str]:
    return _PLUS.split(text) if text else []


def _parse_policy(text: str) -> str:
    if text.isdigit():
        return str(parse_int(text, 0, 4095))
    return parse_choice(text, _POLICIES, "policy")


def _fields(text: str, most: int, separator: str = ":") -> list[str]:
    """Exactly `most` fields, the absent ones empty."""
    fields = text.split(separator)
    if not all(fields):
        raise BadWord(f"empty field in '{text}'")
    if len(fields) > most:
        raise BadWord(f"too many fields in '{text}'")
    return fields + [""] * (most - len(fields))


def parse_scales(text: str) -> tuple[str, tuple[QuantizationItem, ...]]:
    return _parse_quantization(text, "f32")


def parse_zero_points(text: str) -> tuple[str, tuple[QuantizationItem, ...]]:
    return _parse_quantization(text, "s32")


def _parse_quantization(text: str, default_type: str) -> tuple[str, tuple[QuantizationItem, ...]]:
    items: dict[str, tuple[str, QuantizationItem]] = {}
    is_scale = default_type == "f32"
    for part in split_items(text):
        argument, policy, *rest = _fields(part, 5)
        argument = parse_choice("src" if argument == "src0" else argument, _ARGUMENTS, "argument")
        if not policy:
            raise BadWord(f"'{part}' has no policy", f"for example {argument}:common:2")
        policy = _parse_policy(policy)
        printed, value = [argument, policy], float(is_scale)
        if policy in ("0", "common", "host_scalar"):
            if given := rest.pop(0):
                value = parse_float(given)
            if is_scale and value < 0:
                raise BadWord(f"the scale {given} is negative")
            if not is_scale and not (value.is_integer() and abs(value) < 2**31):
                raise BadWord(f"the zero point {given} is not a 32-bit integer")
            printed.append(f"{value:g}" if is_scale else str(int(value)))
        elif rest[2]:
            raise BadWord(f"too many fields in '{part}'")
        kind, groups = parse_type_name(rest[0] or default_type), rest[1]
        if groups and len(parse_dims(groups)) != 2:
            raise BadWord(f"expected two group sizes, not '{groups}'")
        whole = without_defaults(":".join(printed), (kind, default_type), (groups, ""))
        items[argument] = whole, QuantizationItem(argument, policy, value, kind, groups)
    ordered = [items[argument] for argument in _ARGUMENTS if argument in items]
    return "+".join(printed for printed, _ in ordered), tuple(item for _, item in ordered)


def parse_post_ops(text: str) -> tuple[str, tuple[PostOpItem, ...]]:
    parts = split_items(text)
    if len(parts) > MAX_POST_OPS:
        raise BadWord(f"{len(parts)} post-ops; the limit is {MAX_POST_OPS}")
    items = tuple(map(_parse_post_op, parts))
    return "+".join(item.text for item in items), items


def _parse_post_op(text: str) -> PostOpItem:
    name = re.sub(r"^(eltwise|binary)_", "", text.partition(":")[0].lower())
    name = "soft_relu" if name == "srelu" else name.replace("_use_dst_for_bwd", "_dst")
    kind = parse_choice(name, _KINDS, "post-op")
    if kind == "sum":
        _, scale, zero_point, sum_type = _fields(text, 4)
        sum_type = sum_type and parse_type_name(sum_type)
        total = SumPostOp(
            parse_float(scale or "1"),
            parse_int(zero_point or "0", -(2**31), 2**31 - 1),
            type_named(sum_type) if sum_type else None,
        )
        fields = (f"{total.scale:g}", "1"), (str(total.zero_point), "0"), (sum_type, "")
        return PostOpItem(kind, without_defaults(kind, *fields), total)
    if kind in ELTWISE_ALGS:
        # A third number was a scale before oneDNN 3. benchdnn still accepts it and does not apply it.
        _, alpha, beta, _ = _fields(text, 4)
        eltwise = EltwisePostOp(kind, parse_float(alpha or "0") + 0.0, parse_float(beta or "0") + 0.0)
        printed = without_defaults(kind, (f"{eltwise.alpha:g}", "0"), (f"{eltwise.beta:g}", "0"))
        return PostOpItem(kind, printed, eltwise)
    if kind == "prelu":
        policy = _parse_policy(_fields(text, 2)[1] or "common")
        return PostOpItem(
            kind, kind if policy in ("common", "0") else f"{kind}:{policy}", PreluPostOp(), policy
        )
    if kind == "dw":
        _, window, dw_type = _fields(text, 3)
        if not re.fullmatch(r"k[1-9][0-9]*s[1-9][0-9]*p[0-9]+", window):
            raise BadWord(f"expected a window such as dw:k3s1p1, not '{text}'")
        return PostOpItem(kind, without_defaults(f"dw:{window}", (parse_type_name(dw_type or "f32"), "f32")))
    if kind == "select":
        return PostOpItem(kind, ":".join([kind, *filter(None, _fields(text, 3)[1:])]))
    return _parse_binary(kind, text)


def _parse_binary(kind: str, text: str) -> PostOpItem:
    _, rhs_type, policy, tag, strides = _fields(text, 5)
    if not rhs_type:
        raise BadWord(f"'{kind}' needs the type of its operand", f"for example {kind}:f32:per_oc")
    rhs_type, policy = parse_type_name(rhs_type), policy and _parse_policy(policy)
    tag = check_tag(tag or "any")
    printed = without_defaults(f"{kind}:{rhs_type}", (policy, ""), (tag, "any"), (strides, ""))
    # As in benchdnn, strides override the tag.
    op = BinaryPostOp(kind, type_named(rhs_type), 0, "any" if strides else tag, parse_dims(strides))
    return PostOpItem(kind, printed, op, policy or "common")


def without_defaults(head: str, *fields: tuple[str, str]) -> str:
    """Join (value, default) fields with colons, leaving off the defaults at the end."""
    count = max((index + 1 for index, (value, default) in enumerate(fields) if value != default), default=0)
    return ":".join([head, *(value for value, _ in fields[:count])])


def parse_fpmath(text: str) -> tuple[str, str]:
    mode, apply_to_int = _fields(text or "strict", 2)
    mode = parse_choice(mode, ("strict", "bf16", "f16", "tf32", "any"), "fpmath mode")
    printed = f"{mode}:true" if apply_to_int and parse_bool(apply_to_int) else mode
    return ("" if printed == "strict" else printed), mode


def parse_rounding_mode(text: str) -> tuple[str, tuple[str, ...]]:
    """The value is the arguments that are rounded stochastically."""
    modes, seed = {}, ""
    for part in text.split("+") if text else ():
        argument, mode, given_seed = _fields(part, 3)
        argument = parse_choice(argument, _ARGUMENTS, "argument")
        if mode:
            modes[argument] = parse_choice(mode, ("environment", "stochastic"), "rounding mode")
        if given_seed:
            seed = f":{parse_int(given_seed) % 2**32}"
    printed = "+".join(f"{name}:{modes[name]}{seed}" for name in _ARGUMENTS if name in modes)
    return printed, tuple(name for name, mode in modes.items() if mode == "stochastic")


def parse_dropout(text: str) -> tuple[str, bool]:
    probability = parse_float(_fields(text or "0", 5)[0])
    if not 0 <= probability <= 1:
        raise BadWord(f"the probability {probability:g} is outside 0 to 1")
    return (text if probability else ""), probability > 0
