"""What happens to a result before it is stored: a list of steps, and the tensors that they read.

From `post_op_context_t` in jit/ir/post_ops.cpp.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Final, TypeAlias

from gpujit.ir.expr import Binary, Expr, Float, Var
from gpujit.ir.funcs import STOCHASTIC_ROUND, Eltwise
from gpujit.ir.layout import DIMS, Layout, tile_of
from gpujit.ir.ops import Op
from gpujit.ir.types import F32, S32, U8, U64, Type
from gpujit.problem import Attributes, BinaryPostOp, EltwisePostOp, PreluPostOp, Quantization, SumPostOp
from gpujit.repairs import Repair
from gpujit.simplify import simplify_rewrite
from gpujit.tensor.operands import binary_layout, masked_sizes
from gpujit.tensor.view import View

RESULT: Final = Var("c", F32)  # in a step, the value so far
_PER_CHANNEL: Final = 1 << 1

_KEEPS_ZERO: Final = frozenset(
    {"relu", "tanh", "elu", "square", "abs", "sqrt", "swish", "gelu_tanh", "gelu_erf", "round", "hardswish"}
    | {"relu_dst", "tanh_dst", "elu_dst", "sqrt_dst"}
)
_ZERO_FROM_ZEROS: Final = frozenset({"add", "sub", "mul", "min", "max", "gt", "lt", "ne"})

Step: TypeAlias = Expr | Eltwise  # the next value, or a function to apply in place


def _same_dims(mask: int) -> list[str]:
    return [dim for axis, dim in enumerate(DIMS) if mask >> axis & 1]


@dataclass(frozen=True, slots=True)
class Output:
    """The tensor that a kernel writes, as the kernel and as the problem see it."""

    view: View  # whole
    buf: Var
    sizes: Sequence[int]  # along the problem's own dimensions
    layout: Layout  # the user's, over those
    normalize: Callable[[Layout], Layout]  # from those dimensions to the view's
    mask_dims: Callable[[int], Collection[str]] = _same_dims  # those of the view that a oneDNN mask selects

    def is_padded(self, axis: int) -> bool:
        return self.layout.elems(DIMS[axis]) != self.sizes[axis]


@dataclass(frozen=True, slots=True)
class Compensation:
    """The precomputed effect of the source's zero points."""

    view: View
    weights: Var | None = None  # the buffer, if it lies behind the weights and is yet to be scaled


@dataclass(frozen=True, slots=True)
class Operand:
    """A tensor that steps read: from memory, from a scalar argument, or computed from other scalars."""

    var: Var  # stands for one element
    view: View  # of size 1 where it is broadcast
    source: Expr


@dataclass(slots=True)
class PostOps:
    output: Output
    operands: list[Operand] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    restores_padding: bool = False

    def reads(self, step: Step, operand: Operand) -> bool:
        if isinstance(step, Eltwise):
            return step == STOCHASTIC_ROUND and operand is self.operands[-1]
        return operand.var in step.variables

    def _operand(self, view: View, source: Expr, name: str = "") -> Var:
        var = Var(name or str(source), F32)
        self.operands.append(Operand(var, view, source))
        return var

    def _then(self, value: Expr) -> None:
        self.steps.append(simplify_rewrite(value))

    def _plain_view(self, type_: Type, mask: int) -> View:
        """A row-major tensor that has the output's sizes where `mask` is set."""
        whole = self.output.view
        dims = self.output.mask_dims(mask) if mask else ()
        sizes = [(dim, size if dim in dims else 1) for dim, size in whole.vdims.items()]
        checked = [dim for dim in whole.vdims if dim in dims and whole.is_masked(dim)]
        return View.of(Layout.dense(type_, sizes[::-1], len(sizes)), whole.vvars, checked=checked)

    def _binary_view(self, op: BinaryPostOp) -> View:
        output, whole = self.output, self.output.view
        layout = output.normalize(binary_layout(op, output.sizes, output.layout))
        sizes = tile_of(masked_sizes(output.sizes, op.mask))
        tile = output.normalize(Layout.dense(U8, reversed(sizes.items()), len(sizes))).tile
        checked = [
            dim
            for dim, tdim in zip(whole.vdims, whole.tdims, strict=True)
            if tile.get(dim, 1) != 1
            and (tdim.mask is not None or layout.elems(dim) != whole.tlayout.elems(dim))
        ]
        return View.of(layout, whole.vvars, tile, checked)


def plan_post_ops(
    attrs: Attributes,
    output: Output,
    arguments: Mapping[str, Var],
    *,
    bias: Type | None = None,
    compensation: Compensation | None = None,
    dirties_padding: bool = False,
    is_dst: bool = True,
) -> PostOps:
    """`arguments` has the kernel's buffers and host scalars by name.

    `dirties_padding` says that the padding may be non-zero whatever the attributes are. `is_dst` is false
    for backward by data, whose padded batch oneDNN overlooks, as it looks for one in dst alone.
    """
    ops = PostOps(output)

    def read(name: str, type_: Type, mask: int) -> Var:
        return ops._operand(ops._plain_view(type_, mask), arguments[name])

    def scale(name: str, given: Quantization | None) -> Var | None:
        if given is None:
            return None
        return read(name, given.type, _PER_CHANNEL if given.mask else 0)

    def scalar(name: str, value: Expr) -> Var:
        return ops._operand(ops._plain_view(F32, 0), value, name)

    src_scale, wei_scale = scale("src_scales", attrs.src_scales), scale("wei_scales", attrs.wei_scales)
    dst_scale = scale("dst_scales", attrs.dst_scales)
    factors: list[Expr] = [Float(1.0) if var is None else var for var in (src_scale, wei_scale)]
    is_scaled = src_scale is not None or wei_scale is not None
    # Scales that are one number are combined or inverted once, not for each element.
    if is_scaled and not (attrs.wei_scales and attrs.wei_scales.mask):
        scaled = RESULT * scalar("src_wei_scales", factors[0] * factors[1])
    else:
        scaled = RESULT * factors[0] * factors[1]
    unscaled = None
    if dst_scale is not None and attrs.dst_scales:
        is_common = not attrs.dst_scales.mask
        unscaled = RESULT * scalar("inv_dst_scales", 1.0 // dst_scale) if is_common else RESULT // dst_scale

    if compensation and attrs.src_zero_points:
        if compensation.weights is None:
            ops._then(RESULT - ops._operand(compensation.view, arguments["src_zero_points"]))
        else:
            zero_point = read("src_zero_points", attrs.src_zero_points.type, 0)
            ops._then(RESULT - ops._operand(compensation.view, compensation.weights) * zero_point)
    if is_scaled:
        ops._then(scaled)
    if bias:
        ops._then(RESULT + read("bia", bias, _PER_CHANNEL))
    for i, op in enumerate(attrs.post_ops):
        match op:
            case EltwisePostOp(alg, alpha, beta):
                ops.steps.append(Eltwise(alg.replace("_dst", "_use_dst_for_bwd"), 1.0, alpha, beta))
            case SumPostOp(factor, offset, type_):
                old = ops._operand(output.view.retype(type_ or output.view.type), output.buf)
                ops._then(RESULT + Float(factor) * (old - offset))
            case PreluPostOp(mask) if Repair.READ_PRELU_CHANNELS_LAST.is_on:
                view = ops._binary_view(BinaryPostOp("mul", F32, mask, "axb"))
                ops._then(Binary(Op.PRELU, RESULT, ops._operand(view, arguments[f"prelu_rhs_{i}"])))
            case PreluPostOp(mask):  # a reproduced fault: the weights are channels-last, not row-major
                ops._then(Binary(Op.PRELU, RESULT, read(f"prelu_rhs_{i}", F32, mask)))
            case BinaryPostOp(alg):
                other = ops._operand(ops._binary_view(op), arguments[f"binary_rhs_{i}"])
                ops._then(Binary(Op[alg.upper()], RESULT, other))
    if unscaled is not None:
        ops._then(unscaled)
    if attrs.dst_zero_points:
        ops._then(RESULT + read("dst_zero_points", S32, _PER_CHANNEL if attrs.dst_zero_points.mask else 0))
    if attrs.stochastic:
        read("sround_seed", U64, 0)
        ops.steps.append(STOCHASTIC_ROUND)

    is_padded = any(map(output.is_padded, range(len(output.sizes))))
    ops.restores_padding = is_padded and (dirties_padding or _attributes_dirty_padding(attrs, output, is_dst))
    return ops


def _attributes_dirty_padding(attrs: Attributes, output: Output, is_dst: bool) -> bool:
    """Whether a zero in the padding may not stay zero (`init_need_to_restore_zero_padding`)."""
    view = output.view
    padded = [(axis, size) for axis, (dim, size) in enumerate(view.vdims.items()) if view.is_masked(dim)]
    for op in attrs.post_ops:
        match op:
            case EltwisePostOp() if not _keeps_zero(op):
                return True
            case SumPostOp(_, zero_point) if zero_point or any(size == 1 for _, size in padded):
                return True
            case BinaryPostOp(alg) if padded and alg != "mul":
                # oneDNN pairs the operand's dimensions with the view's by position, groups or not.
                sizes = dict(enumerate(masked_sizes(output.sizes, op.mask)))
                if alg not in _ZERO_FROM_ZEROS or any(sizes.get(axis) != size for axis, size in padded):
                    return True
            case PreluPostOp() if not Repair.LOOK_PAST_PRELU.is_on:
                return False  # a reproduced fault: what follows a prelu is not looked at
    if attrs.dst_zero_points and Repair.CLEAR_AFTER_DST_ZERO_POINT.is_on:
        return True
    sees_batch = is_dst or Repair.CLEAR_BATCH_OF_ANY_OUTPUT.is_on
    return bool(
        (attrs.src_zero_points and sees_batch and output.is_padded(0))
        or (attrs.dst_zero_points and not attrs.dst_zero_points.mask and output.is_padded(1))
        or (attrs.dst_scales and attrs.dst_scales.mask)
    )


def _keeps_zero(op: EltwisePostOp) -> bool:
    match op.alg:
        case "clip" | "clip_v2":
            return op.alpha <= 0 <= op.beta
        case "linear":
            return op.beta == 0
        case "pow":
            return op.beta > 0
    return op.alg in _KEEPS_ZERO
