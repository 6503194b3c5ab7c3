"""The operands of post-ops in registers, and the instructions that apply a step to one tile.

From `post_op_tensor_t` and `post_op_builder_t` in jit/ir/epilogue.cpp.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import gcd

from gpujit.arith import round_up
from gpujit.emit.post_ops import RESULT, Operand, Step
from gpujit.emit.reorder import reorder_stmt
from gpujit.emit.send import plan_prefetch, plan_send
from gpujit.errors import OverBudget
from gpujit.ir.context import Context
from gpujit.ir.expr import Const, Expr, Float, Int, Load, Var, broadcast, cast
from gpujit.ir.funcs import STOCHASTIC_ROUND, Eltwise, SendOp
from gpujit.ir.layout import Coord, Layout, Tile
from gpujit.ir.stmt import EMPTY, Alloc, Call, Stmt, seq, store
from gpujit.ir.traverse import bottom_up, substitution
from gpujit.ir.types import F32, F64, POINTER, U64
from gpujit.tensor.view import View


@dataclass(slots=True)
class OperandPart:
    """The part of an operand that goes with one part of the result, and the registers that hold it."""

    operand: Operand
    view: View
    held: tuple[Expr, Layout] | None = None
    allocs: list[Alloc] = field(default_factory=list)

    @staticmethod
    def whole(operand: Operand) -> OperandPart:
        part = OperandPart(operand, operand.view)
        if isinstance(operand.source, Var) and not part.is_in_memory:
            part.held = operand.source, Layout(operand.source.type, ())
        return part

    @property
    def is_in_memory(self) -> bool:
        return self.operand.source.type is POINTER

    @property
    def needs_conversion(self) -> bool:
        return self.view.type not in (F32, F64, U64)  # the last is a seed

    @property
    def registers(self) -> tuple[Expr, Layout]:
        if self.held is None:
            # A scalar that others are computed from, crowded out of the preload. oneDNN fails too.
            raise OverBudget(f"the epilogue has no room to load {self.operand.var} ahead of its tiles")
        return self.held

    def varies_along(self, dim: str) -> bool:
        return self.operand.view.vdims[dim] != 1

    def sub(self, tile: Tile, start: Coord) -> OperandPart:
        tile = {dim: size for dim, size in tile.items() if self.varies_along(dim)}
        start = {dim: value for dim, value in start.items() if self.varies_along(dim)}
        held = self.held and (self.held[0], self.held[1].sub(tile, start))
        return OperandPart(self.operand, self.view.sub(tile, start), held)

    def _hold(self, context: Context, layout: Layout, size: int) -> Var:
        buf = context.new_buffer(f"tmp_{self.operand.var.name}")
        self.held = buf, layout
        self.allocs.append(Alloc(buf, round_up(size, context.grf_size)))
        return buf

    def _cache_hint(self, thread_tile: Tile) -> str:
        is_reused = any(size != 1 and not self.varies_along(dim) for dim, size in thread_tile.items())
        return "" if is_reused else "load_once"

    def load(self, context: Context, thread_tile: Tile) -> Stmt:
        hint = self._cache_hint(thread_tile)
        send = plan_send(
            context.gpu, self.view, SendOp.LOAD, cache_hint=hint, constraints=context.constraints
        )
        return send.stmt(self.operand.source, self._hold(context, send.reg_layout, send.reg_buf_size))

    def prefetch(self, context: Context, thread_tile: Tile) -> Stmt:
        if self.operand.var.name in ("wei", "wei_user"):  # the zero-point table behind the weights
            return EMPTY
        hint = self._cache_hint(thread_tile)
        send = plan_prefetch(context.gpu, self.view, cache_hint=hint, constraints=context.constraints)
        return EMPTY if send is None else send.stmt(self.operand.source, None)

    def convert(self, context: Context) -> Stmt:
        if not self.needs_conversion:
            return EMPTY
        loaded, layout = self.registers
        as_f32 = layout.retype(F32).make_dense()
        return reorder_stmt(layout, as_f32, loaded, self._hold(context, as_f32, as_f32.size_bytes()))

    def compute(self, context: Context, parts: Sequence[OperandPart]) -> Stmt:
        """Evaluate a scalar that is made from other operands."""
        source = self.operand.source
        inputs = {p.operand.var: p.read({}, "a", 1) for p in parts if p.operand.var in source.variables}
        return store(self._hold(context, Layout(F32, ()), F32.size), 0, substitution(inputs)(source))

    def read(self, start: Tile, dim: str, lanes: int) -> Expr:
        """A vector of `lanes` elements from `start` along `dim`."""
        buf, layout = self.registers
        if buf.type is not POINTER:
            return broadcast(buf, lanes)
        if self.varies_along(dim):
            return Load(layout.type.x(lanes), buf, layout.byte_index(start))
        return broadcast(Load(layout.type, buf, layout.byte_index(start)), lanes)


def apply_step(step: Step, buf: Expr, layout: Layout, parts: Sequence[OperandPart], grf_size: int) -> Stmt:
    """Update the results in `buf`. Instructions are only as wide as all of `parts` allow."""
    if isinstance(step, Eltwise):
        seed = [parts[-1].registers[0]] if step == STOCHASTIC_ROUND else []
        return Call(step, (Int(layout.size_bytes() // F32.size), buf, *seed))
    dim, lanes = _widest_run(layout, parts, grf_size)
    vector_type = layout.type.x(lanes)
    used = [part for part in parts if part.operand.var in step.variables]

    def widen(expr: Expr) -> Expr:
        return broadcast(Float(expr.value), lanes) if isinstance(expr, Const) else expr

    widened = bottom_up(widen)(step)
    stores = []
    for start in layout.tile_starts({dim: lanes}):
        offset = layout.byte_index(start)
        values = {part.operand.var: part.read(start, dim, lanes) for part in used}
        value = substitution({**values, RESULT: Load(vector_type, buf, offset)})(widened)
        stores.append(store(buf, offset, cast(value, vector_type) if value.type.is_bool else value))
    return seq(stores)


def _widest_run(layout: Layout, parts: Sequence[OperandPart], grf_size: int) -> tuple[str, int]:
    if not layout.blocks:
        return "a", 1
    dim, size, _ = layout.blocks[0]
    lanes = gcd(size, max(8, gcd(size, 2 * grf_size // layout.type.size)))
    for part in parts:
        if part.varies_along(dim):
            first = part.registers[1].blocks[0]
            lanes = gcd(lanes, first.size) if first.dim == dim else 1
    return dim, lanes
