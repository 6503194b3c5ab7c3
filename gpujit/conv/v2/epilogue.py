"""From a thread's sums to memory: the reduction through SLM, post-ops, and the stores.

In oneDNN: `epilogue_builder_t`, `post_op_builder_t` (conv/jit/v2/builder.cpp).
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import reduce
from math import gcd
from operator import and_
from typing import Final, NamedTuple

from gpujit.conv.problem import LAYOUT_DIMS
from gpujit.conv.v2.descriptor import Tag
from gpujit.conv.v2.dims import FWD, tile_starts
from gpujit.conv.v2.emitter import Emitter
from gpujit.conv.v2.offsets import Storage
from gpujit.conv.v2.plan import Plan
from gpujit.conv.v2.registers import as_dense, corner, lettered
from gpujit.conv.v2.requirements import Requirements
from gpujit.conv.v2.sends import plan_1d
from gpujit.conv.v2.tensors import make_tensor
from gpujit.conv.v2.view import View
from gpujit.emit.reduce import reduce_stmt
from gpujit.ir.expr import TRUE, Binary, Expr, Int, Load, Var, broadcast, cast, eq
from gpujit.ir.funcs import Builtin, Eltwise, SendOp
from gpujit.ir.layout import Layout
from gpujit.ir.ops import Op
from gpujit.ir.stmt import Call, If, Stmt, store, zero_out
from gpujit.ir.types import F32, Type
from gpujit.problem import BinaryPostOp, ConvProblem, EltwisePostOp, Quantization, SumPostOp
from gpujit.repairs import Repair
from gpujit.tensor.operands import masked_sizes

_CHANNELS: Final = ("g", "oc")


class Combine(NamedTuple):
    """A step that combines the result with another tensor."""

    op: Op
    argument: str
    type: Type | None  # None: that of the result in memory
    varying: Collection[str]  # its other dimensions are broadcast
    adjustments: tuple[Eltwise, ...] = ()  # applied to the tensor first


def _before_sum(scale: float, zero_point: int) -> tuple[Eltwise, ...]:
    """What the sum post-op does to the old output before adding it."""
    steps = []
    if zero_point != 0:
        steps.append(Eltwise("linear", 1.0, 1.0, -float(zero_point)))
    if scale != 1:
        steps.append(Eltwise("linear", 1.0, scale))
    return tuple(steps)


def post_op_steps(problem: ConvProblem) -> Iterator[Combine | Eltwise]:
    """Scales, bias and post-ops, in the order in which the kernel applies them."""

    def scaling(op: Op, name: str, scales: Quantization | None) -> Iterator[Combine]:
        if scales:
            yield Combine(op, name, scales.type, _CHANNELS if scales.mask else ())

    attrs = problem.attrs
    yield from scaling(Op.MUL, "src_scales", attrs.src_scales)
    yield from scaling(Op.MUL, "wei_scales", attrs.wei_scales)
    if problem.bia_type and problem.direction.is_forward:
        yield Combine(Op.ADD, "bias", problem.bia_type, _CHANNELS)
    for i, op in enumerate(attrs.post_ops):
        match op:
            case EltwisePostOp(alg, alpha, beta):
                yield Eltwise(alg.replace("_dst", "_use_dst_for_bwd"), 1.0, alpha, beta)
            case SumPostOp(scale, zero_point, type_):
                yield Combine(Op.ADD, "dst", type_, LAYOUT_DIMS["dst"], _before_sum(scale, zero_point))
            case BinaryPostOp(alg, type_, mask):
                # By the user's axes, although the kernel's may have been moved or flattened.
                axes = [("mb",), _CHANNELS, *[(dim,) for dim in FWD.positions[-len(problem.axes) :]]]
                sizes = masked_sizes(problem.dst_shape, mask)
                varying = [dim for dims, size in zip(axes, sizes, strict=True) if size > 1 for dim in dims]
                yield Combine(Op[alg.upper()], f"binary_{i}", type_, varying)
    yield from scaling(Op.DIV, "dst_scales", attrs.dst_scales)


class Epilogue:
    def __init__(
        self, plan: Plan, steps: list[Combine | Eltwise], storage: Storage, arguments: Mapping[str, Var]
    ) -> None:
        self.plan, self.steps, self.storage, self.arguments = plan, steps, storage, arguments
        self.output = plan.desc.prop.c
        self.dims = LAYOUT_DIMS[self.output]

    def build(self, sums: Var, bias_sums: Var | None) -> Stmt:
        plan, out = self.plan, Emitter(self.storage)
        if slm := plan.slm:
            gathered = self.storage.named("c_reduce", slm.load.layout.size_bytes())
            shared = self.storage.named("slm", slm.size)
            out.emit(out.messages(slm.store, shared, sums), Call(Builtin.BARRIER))
            out.emit(out.messages(slm.load, shared, gathered), zero_out(sums, plan.sums.size_bytes()))
            # A reproduced fault: with no barrier here, the group's next tile can overwrite the sums.
            if Repair.V2_WAIT_AFTER_PARTIAL_SUMS.is_on:
                out.emit(Call(Builtin.BARRIER))
            src, dst = (lettered(layout, (*self.dims, slm.dim)) for layout in (slm.load.layout, plan.result))
            out.emit(reduce_stmt(src, dst, gathered, sums))
        for start in tile_starts(plan.result.tile, plan.store.message_tile):
            out.emit(self._store_tile(start, sums[plan.result.byte_index(start)]))
        if bias_sums is not None and plan.bias_sums and plan.bias_store:
            payload = out.convert(plan.bias_sums, plan.bias_store.layout, _CHANNELS, bias_sums, "bias_tmp")
            # Every tile of the weights with these output channels has the same sums.
            is_first = reduce(and_, [eq(plan.result_start[dim], 0) for dim in self.dims[2:]], TRUE)
            out.emit(If(is_first, out.messages(plan.bias_store, self.arguments["bias"], payload)))
        return out.finish()

    def _store_tile(self, start: dict[str, int], buf: Expr) -> Stmt:
        plan, out = self.plan, Emitter(self.storage)
        tile = plan.store.message_tile
        layout, stored = corner(plan.result, tile), corner(plan.store.layout, tile)
        if self.steps:
            floats = as_dense(stored, F32)
            layout, buf = floats, out.convert(layout, floats, self.dims, buf)
            coord = {dim: at + start.get(dim, 0) for dim, at in plan.result_start.items()}
            for step in self.steps:
                if isinstance(step, Eltwise):
                    out.emit(Call(step, (Int(floats.elems()), buf)))
                else:
                    out.emit(self._combine(step, coord, floats, buf))
        buf = out.convert(layout, stored, self.dims, buf)
        out.emit(out.messages(plan.store, self.arguments[self.output], buf, only=start))
        return out.finish()

    def _combine(self, step: Combine, coord: Mapping[str, Expr], layout: Layout, buf: Expr) -> Stmt:
        plan, out, gpu = self.plan, Emitter(self.storage), self.storage.context.gpu
        desc = plan.desc  # a reproduced fault: a binary operand gets the strides of dst
        if step.argument != self.output and Repair.V2_OWN_OPERAND_STRIDES.is_on:
            tag = desc.tags[self.output]
            desc = replace(desc, tags={**desc.tags, self.output: Tag(tag.text, tag.type)})
        tensor = make_tensor(desc, plan.shape, self.output, step.varying, step.type)
        # These loads know nothing of the shape, so they are fully masked.
        load = plan_1d(gpu, View.of(tensor, coord, layout.tile), SendOp.LOAD, Requirements())
        other = as_dense(load.layout, F32)
        other_buf = out.convert(load.layout, other, self.dims, out.load(load, self.arguments[step.argument]))
        out.emit(*[Call(adjustment, (Int(other.elems()), other_buf)) for adjustment in step.adjustments])

        dim, size, _ = layout.blocks[0]
        lanes = gcd(size, 2 * gpu.grf_size // F32.size)
        if varies := dim in other.tile:
            lanes = gcd(lanes, other.blocks[0].size) if other.blocks[0].dim == dim else 1
        lanes = lanes if lanes >= 8 else 1
        type_ = F32.x(lanes)
        for start in tile_starts(layout.tile, {dim: lanes}):
            at, other_at = layout.byte_index(start), other.byte_index(start)
            right = (
                Load(type_, other_buf, other_at)
                if varies
                else broadcast(Load(F32, other_buf, other_at), lanes)
            )
            value = Binary(step.op, Load(type_, buf, at), right)
            out.emit(store(buf, at, cast(value, type_) if value.type.is_bool else value))
        return out.finish()
