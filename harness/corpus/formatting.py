"""From a problem back to benchdnn's arguments."""

from __future__ import annotations

from collections.abc import Iterator

from gpujit.ir.types import F32, F64, S32, Type
from gpujit.problem import (
    Attributes,
    BinaryPostOp,
    ConvProblem,
    EltwisePostOp,
    PoolProblem,
    PostOp,
    Problem,
    Quantization,
    SumPostOp,
)
from harness.corpus.attributes import without_defaults
from harness.corpus.descriptor import Descriptor, format_descriptor
from harness.corpus.words import format_float, type_name


def format_problem(problem: Problem) -> str:
    """A benchdnn line that `parse_problem` reads back as this problem. It needs no shell quoting."""
    if isinstance(problem, ConvProblem):
        driver, options = "conv", list(_conv_options(problem))
        groups = problem.groups if problem.has_groups or problem.groups > 1 else 0
        descriptor = Descriptor(problem.mb, problem.ic, problem.oc, problem.axes, groups)
    else:
        driver, options = "pool", list(_pool_options(problem))
        descriptor = Descriptor(problem.mb, problem.ic, 0, problem.axes)
    options += _attribute_options(problem.attrs, len(problem.axes) + 2)
    options.append(("impl", "v2" if isinstance(problem, ConvProblem) and problem.v2 else "", ""))
    given = [f"--{name}={value}" for name, value, default in options if value != default]
    if any(value.lower() != value for name, value, _ in options if name.endswith("tag")):
        given.insert(0, "--allow-enum-tags-only=false")  # benchdnn knows only some blocked tags by name
    return " ".join([f"--{driver}", *given, format_descriptor(descriptor)])


def _conv_options(problem: ConvProblem) -> Iterator[tuple[str, str, str]]:
    """(name, value, default) for each option."""
    direction, bias = problem.direction, problem.bia_type
    if direction is not direction.without_bias and bias is (F64 if problem.wei_type is F64 else F32):
        bias = None  # the direction implies it
    else:
        direction = direction.without_bias
    yield "dir", direction.name, "FWD_B"
    yield "dt", _format_types(problem.src_type, problem.wei_type, problem.dst_type), "f32"
    yield "bia-dt", type_name(bias) if bias else "", ""
    yield "stag", problem.src_tag, "any"
    yield "wtag", problem.wei_tag, "any"
    yield "dtag", problem.dst_tag, "any"
    strides = problem.src_strides, problem.wei_strides, problem.dst_strides
    yield "strides", ":".join("x".join(map(str, dims)) for dims in strides), "::"
    yield "alg", problem.alg, "direct"


def _pool_options(problem: PoolProblem) -> Iterator[tuple[str, str, str]]:
    yield "dir", problem.direction.name, "FWD_D"
    yield "dt", _format_types(problem.src_type, problem.dst_type), "f32"
    yield "tag", problem.tag, "abx"
    yield "alg", problem.alg, "max"


def _format_types(*types: Type) -> str:
    return type_name(types[0]) if len(set(types)) == 1 else ":".join(map(type_name, types))


def _attribute_options(attrs: Attributes, ndims: int) -> Iterator[tuple[str, str, str]]:
    for option, field, default in (("scales", "scales", F32), ("zero-points", "zero_points", S32)):
        given = {name: getattr(attrs, f"{name}_{field}") for name in ("src", "dst", "wei")}
        items = (_format_quantization(name, item, default) for name, item in given.items() if item)
        yield f"attr-{option}", "+".join(items), ""
    yield "attr-post-ops", "+".join(_format_post_op(op, ndims) for op in attrs.post_ops), ""
    yield "attr-fpmath", attrs.fpmath, "strict"
    yield "attr-acc-mode", attrs.acc_mode, "strict"
    yield "attr-rounding-mode", "dst:stochastic" * attrs.stochastic, ""
    yield "attr-deterministic", str(attrs.deterministic).lower(), "false"


def _format_quantization(argument: str, item: Quantization, default: Type) -> str:
    if item.mask:
        policy = "per_dim_1" if item.mask == 2 else str(item.mask)
    else:
        policy = f"{'host_scalar' if item.host_scalar else 'common'}:{format_float(item.value)}"
    return without_defaults(f"{argument}:{policy}", (type_name(item.type), type_name(default)))


def _format_post_op(op: PostOp, ndims: int) -> str:
    if isinstance(op, SumPostOp):
        kind = type_name(op.type) if op.type else ""
        return without_defaults("sum", (format_float(op.scale), "1"), (str(op.zero_point), "0"), (kind, ""))
    if isinstance(op, EltwisePostOp):
        return without_defaults(op.alg, (format_float(op.alpha), "0"), (format_float(op.beta), "0"))
    names = {0: "common", 2: "per_oc", 3: "per_dim_01", 2**ndims - 1: "per_tensor"}
    policy = names.get(op.mask, str(op.mask)), "common"
    if isinstance(op, BinaryPostOp):
        return without_defaults(f"{op.alg}:{type_name(op.type)}", policy, (op.tag, "any"))
    return without_defaults("prelu", policy)
