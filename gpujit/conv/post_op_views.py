"""How the tensors of post-ops and of precomputed zero points line up with a convolution's output.

From `post_op_view_mapper_t` in conv/jit/normalization.cpp.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial, reduce
from operator import add

from gpujit.arith import div_up
from gpujit.conv.config.fields import Config
from gpujit.conv.config.normalization import normalize_activations, normalize_mask
from gpujit.conv.problem import pad_states, tensor_dims
from gpujit.emit.gemm import GemmSchedule
from gpujit.emit.post_ops import Compensation, Output, PostOps, plan_post_ops
from gpujit.errors import Declined
from gpujit.ir.expr import Expr, Var, binary
from gpujit.ir.ops import Op
from gpujit.problem import Axis
from gpujit.repairs import Repair
from gpujit.tensor.view import PLACEHOLDER, View


def conv_post_ops(cfg: Config, schedule: GemmSchedule, arguments: Mapping[str, Var]) -> PostOps:
    conv, problem = cfg.conv, cfg.conv.original
    name = conv.operands[2]
    output = Output(
        view=schedule.views["c"],
        buf=arguments[name],
        sizes=tensor_dims(problem, name),
        layout=cfg.tensor(name).described,
        normalize=partial(normalize_activations, conv=conv, groups=conv.g),
        mask_dims=partial(normalize_mask, conv=conv),
    )
    return plan_post_ops(
        conv.attrs,
        output,
        arguments,
        bias=None if conv.is_bwd_w else problem.bia_type,
        compensation=_compensation(cfg, schedule, arguments),
        dirties_padding=conv.with_bias or cfg.zero_points.wei is not None,
        is_dst=conv.is_fwd,
    )


def _compensation(cfg: Config, schedule: GemmSchedule, arguments: Mapping[str, Var]) -> Compensation | None:
    """The table has an entry for each channel and each way in which a window can overlap the padding.

    `create_src_zp_view` finds the entry by the forward formula in backward by data too, and so do we.
    """
    conv = cfg.conv
    if cfg.zero_points.precalc_layout is None:
        return None
    if cfg.zero_points.conv_precalc and cfg.zero_points.src and cfg.zero_points.src.host_scalar:
        # The table takes the zero point's place among the arguments, and oneDNN leaves that a scalar.
        raise Declined("oneDNN cannot precompute a host-scalar zero point with a nested convolution")
    table = normalize_activations(cfg.zero_points.precalc_layout, conv, conv.g)
    weights = None
    if cfg.zero_points.reorder_precalc:
        weights = arguments["wei_user" if "wei_user" in arguments else "wei"]
        table = table.with_offset(div_up(schedule.views["b"].tlayout.size_bytes(), table.type.size))
    kept = [b for b in table.blocks if b.size > 1 or b.dim not in "def" or table.elems(b.dim) == 1]

    mb, g, oc, *positions = schedule.views["c"].vvars
    sizes = {mb: 1, g: conv.g, oc: conv.oc}
    tdims: list[Expr | tuple[Expr, Expr | None]] = [mb, g, oc]
    for var, axis in zip(positions, conv.axes.values(), strict=True):
        if axis.kernel == 1 and Repair.MASK_POINTWISE_PADDING.is_on:
            sizes[var] = axis.output
            tdims.append((_distance_from_input(axis, var), binary(Op.LT, PLACEHOLDER, 1)))
            continue
        # A reproduced fault: with left padding alone, every output takes the first entry.
        varies = _reaches_right_edge(axis) or (axis.padding > 0 and Repair.INDEX_LEFT_PADDING.is_on)
        sizes[var] = axis.output if varies else 1
        states = pad_states(axis)
        mask = binary(Op.LT, PLACEHOLDER, states) if states < pad_states(axis, limited=False) else None
        tdims.append((_pad_state(axis, var, schedule.bound(var) > axis.output), mask))
    return Compensation(View.create(sizes, tdims, table.with_blocks(kept, normalize=False)), weights)


def _distance_from_input(axis: Axis, output: Var) -> Expr:
    """How far into the padding a window of one tap lies."""
    position = output * axis.stride - axis.padding
    return binary(Op.MAX, position - (axis.input - 1), 0) - binary(Op.MIN, position, 0)


def _first_window_end(axis: Axis) -> int:
    return axis.extent - axis.padding if axis.extent > 1 else 0


def _reaches_right_edge(axis: Axis) -> bool:
    return (axis.output - 1) * axis.stride + _first_window_end(axis) >= axis.input


def _pad_state(axis: Axis, output: Var, overshoots: bool) -> Expr:
    """The entry for an output position. All the windows that lie within the input share one."""
    start = output * axis.stride
    if axis.extent >= axis.input:
        return start
    # The entry counts how far the window overhangs the input on the left, and then on the right.
    overhangs, shift = [], axis.padding
    if axis.padding > 0:
        overhangs.append(binary(Op.MIN, start - axis.padding, 0))
    if _reaches_right_edge(axis):
        end = start + _first_window_end(axis)
        if overshoots:
            end = binary(Op.MIN, end, (axis.output - 1) * axis.stride + _first_window_end(axis))
        overhangs.append(binary(Op.MAX, end, axis.input))
        shift -= axis.input
    state = reduce(add, overhangs) if overhangs else output
    return state + shift if shift else state
