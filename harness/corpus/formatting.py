"""From a problem back to benchdnn's arguments."""

from __future__ import annotations

from gpujit.ir.types import F32, S32, Type
from gpujit.problem import Attributes, BinaryPostOp, EltwisePostOp, PostOp, Problem, Quantization, SumPostOp
from harness.corpus.attributes import without_defaults
from harness.corpus.descriptor import format_descriptor
from harness.corpus.drivers import driver_of
from harness.corpus.tags import is_blocked
from harness.corpus.words import format_dims, format_float, type_name


def format_problem(problem: Problem) -> str:
    """A benchdnn line that `parse_problem` reads back as this problem. It needs no shell quoting."""
    driver = driver_of(problem)
    texts, descriptor = driver.spell(problem)
    impl = texts.pop("impl", "")
    words = [f"--{driver.name}"]
    if any(is_blocked(tensor.tag) for tensor in problem.tensors.values()):
        words.append("--allow-enum-tags-only=false")  # benchdnn knows only some blocked tags by name
    words += [f"--{name}={text}" for name, text in texts.items() if driver.choices(name, text)[0].printed]
    others = _attribute_options(problem.attrs, len(problem.axes) + 2) | {"impl": impl}
    words += [f"--{name}={text}" for name, text in others.items() if text]
    return " ".join([*words, format_descriptor(descriptor)])


def _attribute_options(attrs: Attributes, ndims: int) -> dict[str, str]:
    """The text of each, which is empty for the default."""

    def quantization(field: str, default: Type) -> str:
        given = {name: getattr(attrs, f"{name}_{field}") for name in ("src", "dst", "wei")}
        return "+".join(_format_quantization(name, item, default) for name, item in given.items() if item)

    return {
        "attr-scales": quantization("scales", F32),
        "attr-zero-points": quantization("zero_points", S32),
        "attr-post-ops": "+".join(_format_post_op(op, ndims) for op in attrs.post_ops),
        "attr-fpmath": "" if attrs.fpmath == "strict" else attrs.fpmath,
        "attr-acc-mode": "" if attrs.acc_mode == "strict" else attrs.acc_mode,
        "attr-rounding-mode": "dst:stochastic" if attrs.stochastic else "",
        "attr-deterministic": "true" if attrs.deterministic else "",
    }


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
        layout = (op.tag, "any"), (format_dims(op.strides), "")
        return without_defaults(f"{op.alg}:{type_name(op.type)}", policy, *layout)
    return without_defaults("prelu", policy)
