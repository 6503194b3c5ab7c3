"""Statements in sequence, with the offsets that their messages need.

In oneDNN: `ir_builder_t` (jit/ir/v2/builder.hpp).
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from gpujit.conv.v2.dims import tile_starts
from gpujit.conv.v2.offsets import Loop, Offsets, Storage
from gpujit.conv.v2.registers import lettered
from gpujit.conv.v2.sends import SendPlan
from gpujit.emit.reorder import reorder_stmt
from gpujit.ir.expr import Expr, Var
from gpujit.ir.layout import Layout, Tile
from gpujit.ir.stmt import Call, Stmt, seq


class Emitter:
    def __init__(self, storage: Storage, loops: Sequence[Loop] = ()) -> None:
        self.storage = storage
        self.offsets = Offsets(storage, loops)
        self.stmts: list[Stmt] = []

    def emit(self, *stmts: Stmt) -> None:
        self.stmts += stmts

    def finish(self) -> Stmt:
        """For code outside any loop: the offsets, then what uses them."""
        return seq([self.offsets.setup(), *self.stmts])

    def messages(self, plan: SendPlan, memory: Var, registers: Expr | None, only: Tile | None = None) -> Stmt:
        """All the messages of `plan`; or `only` the one at that coordinate, whose payload is `registers`."""
        stmts: list[Stmt] = []
        by_start = {_nonzero(message.coord): message for message in plan.messages}
        for start in tile_starts(plan.layout.tile, plan.message_tile) if only is None else [only]:
            message = by_start[_nonzero(start)]
            header, preparation = self.offsets.header(plan, memory, message)
            mask = self.offsets.mask(plan, message)
            at = plan.layout.byte_index(start) if only is None else 0
            payload = None if registers is None else registers[at]
            stmts += preparation, Call(plan.send, (memory, header, payload, mask, None, None, None))
        return seq(stmts)

    def load(self, plan: SendPlan, memory: Var) -> Var:
        """Emit the loads of `plan` into a buffer named after `memory`, and return that buffer."""
        buf = self.storage.named(f"{memory.name}_buf", plan.layout.size_bytes(self.storage.context.grf_size))
        self.emit(self.messages(plan, memory, buf))
        return buf

    def reorder(self, src: Layout, dst: Layout, dims: Collection[str], src_buf: Expr, dst_buf: Expr) -> None:
        self.emit(reorder_stmt(lettered(src, dims), lettered(dst, dims), src_buf, dst_buf))

    def convert(self, src: Layout, dst: Layout, dims: Collection[str], buf: Expr, name: str = "tmp") -> Expr:
        """A buffer that holds in layout `dst` what `buf` holds in `src`."""
        if src == dst:
            return buf
        converted = self.storage.named(name, dst.size_bytes())
        self.reorder(src, dst, dims, buf, converted)
        return converted


def _nonzero(coord: Tile) -> frozenset[tuple[str, int]]:
    return frozenset([item for item in coord.items() if item[1]])
