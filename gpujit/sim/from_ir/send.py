"""Messages to instructions, whether they take an offset or, after `inject_send`, a header."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final

from gpujit.errors import Unimplemented
from gpujit.hw import Gpu
from gpujit.ir.expr import FALSE, TRUE, Binary, Cast, Expr, Int, Load, Ptr, Var, all_lanes_are
from gpujit.ir.funcs import MASK, MEM, PATTERN, REGS, WHERE, Send, SendOp, X, Y
from gpujit.ir.ops import Op
from gpujit.ir.stmt import Call
from gpujit.ir.types import BOOL, POINTER, S32, S64, U32, U64
from gpujit.sim.assembler import all_lanes
from gpujit.sim.faults import Kind
from gpujit.sim.from_ir.expressions import ExprLowering
from gpujit.sim.machine import bytecode as bc
from gpujit.sim.patterns import dense
from gpujit.sim.sends import Route, Sends, Slots

_ACTIONS: Final = {SendOp.LOAD: bc.LOAD, SendOp.STORE: bc.STORE, SendOp.PREFETCH: bc.PREFETCH}
_ATOMICS: Final = {
    (SendOp.ATOMIC_FADD, 4): bc.ADD_F32,
    (SendOp.ATOMIC_FADD, 8): bc.ADD_F64,
    (SendOp.ATOMIC_ADD, 4): bc.ADD_S32,
}
_MAX_MESSAGE_BYTES: Final = 1 << 13


class SendLowering:
    def __init__(
        self, exprs: ExprLowering, gpu: Gpu, buffer_index: Callable[[Var, Send], int], codegen_faults: bool
    ) -> None:
        self.exprs, self.asm, self.registers = exprs, exprs.asm, exprs.registers
        self.gpu, self.buffer_index, self.codegen_faults = gpu, buffer_index, codegen_faults
        self.sends = Sends(self.asm, gpu)
        self._routes: dict[tuple[Send, Var], Route] = {}

    def lower(self, call: Call, send: Send) -> None:
        asm, registers = self.asm, self.registers
        args: tuple[Any, ...] = (*call.args, *[None] * (7 - len(call.args)))
        memory = args[MEM].base if type(args[MEM]) is Ptr else args[MEM]
        if type(memory) is not Var or args[WHERE] is None:
            raise asm.fault(Kind.MALFORMED, "a message needs a buffer and an address")
        if (route := self._routes.get((send, memory))) is None:
            route = self._routes[send, memory] = self._route(send, self.buffer_index(memory, send))
        where = self._header(send, args[WHERE]) if args[WHERE].type is POINTER else self._address(send, args)
        mask = self._mask(send, route.lanes, args[MASK])
        if send.op is SendOp.PREFETCH:
            return self.sends.prefetch(route, where, mask)
        place = registers.resolve(args[REGS])
        if send.op is not SendOp.LOAD:
            buffer, offset = place
            if self.codegen_faults:  # a message names only a register, and oneDNN drops the rest (`send`)
                offset -= offset % self.gpu.grf_size
            return self.sends.store(route, registers.read(buffer, offset, route.payload), where, mask)
        regs = registers.locate(*place, route.payload.span)
        if args[MASK] is None or all_lanes_are(args[MASK], TRUE):
            registers.write(*place, route.payload)
        # oneDNN's code generator ignores .nofill under a constant mask (`visit(func_call_t)` in codegen.cpp).
        elif send.fill or (self.codegen_faults and all_lanes_are(args[MASK], FALSE)):
            pattern = bc.ZERO_SLOT if args[PATTERN] is None else self._pattern(args[PATTERN])
            cleared = dense(send.payload_size(self.gpu.grf_size))
            asm.fill(registers.write(*place, cleared), pattern, cleared.size)
        return self.sends.load(route, regs, where, mask)

    def _pattern(self, pattern: Expr) -> int:
        if pattern.type is POINTER:
            return self.registers.read(*self.registers.resolve(pattern), dense(4))
        return self.exprs.value(pattern)

    def _mask(self, send: Send, lanes: int, mask: Expr | None) -> int:
        enabled = all_lanes(lanes) & (send.slot_mask if send.is_scattered else -1)
        if mask is None:
            return self.asm.integer(enabled)
        if mask.type.lanes not in (1, lanes) and send.is_scattered:
            raise self.asm.fault(Kind.MALFORMED, f"a mask of {mask.type.lanes} lanes for {lanes} slots")
        bits = self.exprs.value_as(mask, BOOL.x(lanes if mask.type.lanes == 1 else mask.type.lanes))
        if mask.type.lanes <= lanes and enabled == all_lanes(lanes):
            return bits
        return self.asm.int_op("and", S64, 1, bits, self.asm.integer(enabled))

    def _header(self, send: Send, header: Expr) -> int:
        """The machine takes a 2D header as it is, and any other as 64-bit addresses."""
        place = self.registers.resolve(header)
        if not send.slm:
            return self.registers.read(*place, dense(32 if send.block_2d else 8 * send.slots))
        if send.is_block and not send.lsc:
            return self.exprs.value(Binary(Op.MUL, Cast(S64, Load(U32, header, 8)), Int(16)))
        return self.exprs.value(Load(U32.x(send.slots), header))

    def _address(self, send: Send, args: tuple[Any, ...]) -> int:
        asm, exprs, memory, offset = self.asm, self.exprs, args[MEM], args[WHERE]
        address = exprs.value_as(Binary(Op.ADD, Cast(U64, memory), offset), U64.x(send.slots))
        if (block := send.block_2d) is None:
            return address
        x, y = args[X], args[Y]
        if block.surface is None or x is None or y is None:
            raise asm.fault(Kind.MALFORMED, "a 2D message needs a header, or a surface and a position")
        width, height, pitch = block.surface
        shape = (block.count - 1 << 16) + (block.height - 1 << 8) + block.width - 1
        fields = (width * send.type.size - 1, height - 1, pitch * send.type.size - 1, x, y, Int(shape))
        asm.place(header := asm.temporary(32), address, 8)
        for index, field in enumerate(fields, 2):
            asm.place(header + 4 * index, exprs.value_as(field, S32), 4)
        return header

    def _action(self, send: Send) -> int:
        action = _ACTIONS.get(send.op, _ATOMICS.get((send.op, send.type.size)))
        if send.is_atomic and send.type.size == 1:
            raise self.asm.fault(Kind.MALFORMED, f"no GPU has {send.op.value}.{send.type}")
        if action is None or (send.is_atomic and (send.slm or not send.is_scattered)):
            raise Unimplemented(f"the simulator has no {send.op.value}.{send.type}")
        return action

    def _route(self, send: Send, buffer: int) -> Route:
        size, element = send.type.size, send.type.base.size
        if send.block_2d:
            return self.sends.block_2d(buffer, self._action(send), size, send.block_2d, send.slm)
        if not 1 <= send.slots <= (1 if send.is_block else 32) or send.access_size > _MAX_MESSAGE_BYTES:
            raise self.asm.fault(Kind.MALFORMED, "no message is this large")
        if send.is_block:
            alignment, mask_lanes = (8, None) if send.lsc else (16, 16)
            return self.sends.block(buffer, self._action(send), size, alignment, mask_lanes, send.slm)
        if element >= 4 and send.type.lanes > 1:
            slots = Slots(send.slots, element, send.type.lanes, element, send.slots * element)
        else:
            used = (send.slot_mask & all_lanes(send.slots)).bit_length() or 1
            slots = Slots(used, size, 1, send.slot_stride, 0)
        alignment = size if send.is_atomic else element
        route = self.sends.scattered(buffer, self._action(send), slots, alignment, send.slm)
        return route._replace(lanes=send.slots)
