"""The kernel's arguments, and what the host must do to them before and after the launch.

From `get_tensor_config` (conv/jit/config.cpp) and `init_extra_tensors` (jit/ir/tensor_config.cpp).
"""

from __future__ import annotations

from dataclasses import replace
from math import prod
from typing import Final

from gpujit.arith import round_up_pow2
from gpujit.conv.config.fields import Config, Setup, Tensor
from gpujit.conv.problem import pad_states, tensor_dims
from gpujit.ir.expr import ZERO
from gpujit.ir.types import F32
from gpujit.kernel import Argument, ZeroPointTable
from gpujit.problem import BinaryPostOp, PreluPostOp, SumPostOp
from gpujit.repairs import Repair
from gpujit.tensor.operands import binary_layout

_TABLE_SLACK: Final = 4096  # bytes that oneDNN adds after the table, which the kernel reads with no mask


def argument_names(setup: Setup) -> list[str]:
    """Every argument in oneDNN's order, host scalars too."""
    attrs = setup.conv.attrs
    present = {
        "src": True,
        "wei_user": setup.zero_points.reorder_precalc and setup.wei.needs_reorder,
        "wei": True,
        "bia": setup.bia,
        "dst": True,
        "sround_seed": attrs.stochastic,
        "src_zero_points": attrs.src_zero_points,
        "wei_zero_points": attrs.wei_zero_points,
        "dst_zero_points": attrs.dst_zero_points,
        "src_scales": attrs.src_scales,
        "wei_scales": attrs.wei_scales,
        "dst_scales": attrs.dst_scales,
    }
    names = [name for name, is_present in present.items() if is_present]
    for index, op in enumerate(attrs.post_ops):
        if isinstance(op, BinaryPostOp | PreluPostOp):
            names.append(f"{'binary' if isinstance(op, BinaryPostOp) else 'prelu'}_rhs_{index}")
    return names


def arguments(cfg: Config) -> dict[str, Argument]:
    """The arguments whose layouts the kernel chooses. The problem alone fixes those of the others."""
    conv, output = cfg.conv, cfg.conv.operands[2]
    adds_up = conv.is_bwd_w and any(conv.gemm_dim(dim) == "k" for dim in cfg.grid)
    found = {"src": _argument(cfg.src), "wei": _argument(cfg.wei, adds_up), "dst": _argument(cfg.dst)}
    if cfg.bia:
        found["bia"] = _argument(cfg.bia, adds_up or (conv.is_bwd_w and cfg.slm.b))
    for index, op in enumerate(conv.attrs.post_ops):
        if isinstance(op, SumPostOp) and found[output].user_layout and not Repair.REORDER_OLD_DST.is_on:
            found[output] = replace(found[output], loses_old_values=True)  # oneDNN reorders only inputs in
        if isinstance(op, BinaryPostOp):
            layout = binary_layout(op, tensor_dims(conv.original, output), cfg.tensor(output).described)
            found[f"binary_rhs_{index}"] = Argument(layout)
    return found


def _argument(tensor: Tensor, zeroed: bool = False) -> Argument:
    return Argument(tensor.compute, tensor.user if tensor.needs_reorder else None, zeroed)


def zero_point_table(setup: Setup) -> ZeroPointTable | None:
    if (layout := setup.zero_points.precalc_layout) is None:
        return None
    if setup.zero_points.conv_precalc:
        return ZeroPointTable(layout)
    output = setup.tensor(setup.conv.operands[2]).layout
    channels = max(round_up_pow2(output.elems("b") * output.elems("c")), 16)
    states = prod(map(pad_states, setup.conv.original.axes))
    return ZeroPointTable(layout.with_offset(ZERO), F32.size * channels * states + _TABLE_SLACK)
