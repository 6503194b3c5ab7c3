"""Messages to instructions, whether they take an offset or, after `inject_send`, a header."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final, NamedTuple

from gpujit.arith import round_up_pow2
from gpujit.errors import Unimplemented
from gpujit.hw import Arch, Gpu
from gpujit.ir.expr import FALSE, TRUE, Binary, Cast, Expr, Int, Load, Ptr, Var, all_lanes_are
from gpujit.ir.funcs import MASK, MEM, PATTERN, REGS, WHERE, Block2d, Send, SendOp, X, Y
from gpujit.ir.ops import Op
from gpujit.ir.stmt import Call
from gpujit.ir.types import BOOL, POINTER, S32, S64, U32, U64
from gpujit.sim import bytecode as bc
from gpujit.sim.bytecode import OPCODES
from gpujit.sim.faults import Kind
from gpujit.sim.lower_expr import ExprLowering, all_lanes
from gpujit.sim.patterns import Pattern, dense, strided

_ACTIONS: Final = {SendOp.LOAD: bc.LOAD, SendOp.STORE: bc.STORE, SendOp.PREFETCH: bc.PREFETCH}
_ATOMICS: Final = {
    (SendOp.ATOMIC_FADD, 4): bc.ADD_F32,
    (SendOp.ATOMIC_FADD, 8): bc.ADD_F64,
    (SendOp.ATOMIC_ADD, 4): bc.ADD_S32,
}
_MAX_MESSAGE_BYTES: Final = 1 << 13


class _Message(NamedTuple):
    """What all calls of one `Send` on one buffer share."""

    opcode: int
    entry: int  # in the tables
    lanes: int  # of its mask
    payload: Pattern  # the register bytes that it reads or writes
    cleared: Pattern  # those that a masked load fills first
    rearranged: Pattern | None  # how those bytes give the order of memory, if that is not theirs


class SendLowering:
    def __init__(self, exprs: ExprLowering, gpu: Gpu, buffer_index: Callable[[Var, Send], int]) -> None:
        self.exprs, self.asm, self.registers = exprs, exprs.asm, exprs.registers
        self.gpu, self.buffer_index = gpu, buffer_index
        self._messages: dict[tuple[Send, Var], _Message] = {}

    def lower(self, call: Call, send: Send) -> None:
        asm, registers = self.asm, self.registers
        args: tuple[Any, ...] = (*call.args, *[None] * (7 - len(call.args)))
        memory = args[MEM].base if type(args[MEM]) is Ptr else args[MEM]
        if type(memory) is not Var or args[WHERE] is None:
            raise asm.fault(Kind.MALFORMED, "a message needs a buffer and an address")
        if (message := self._messages.get((send, memory))) is None:
            describe = self._describe_2d if send.block_2d else self._describe
            message = self._messages[send, memory] = describe(send, self.buffer_index(memory, send))
        where = self._header(send, args[WHERE]) if args[WHERE].type is POINTER else self._address(send, args)
        mask = self._mask(send, message.lanes, args[MASK])
        if send.op is SendOp.PREFETCH:
            asm.emit(message.opcode, 0, where, mask, aux=message.entry)
            return
        place = registers.resolve(args[REGS])
        if send.op is not SendOp.LOAD:
            regs = registers.read(*place, message.payload)
            if message.rearranged:
                regs = asm.gather(regs, message.rearranged)
            asm.emit(message.opcode, regs, where, mask, aux=message.entry)
            return
        regs = registers.locate(*place, message.payload.span)
        if args[MASK] is None or all_lanes_are(args[MASK], TRUE):
            registers.write(*place, message.payload)
        elif send.fill or all_lanes_are(args[MASK], FALSE):  # oneDNN ignores .nofill for a constant mask
            pattern = bc.ZERO_SLOT if args[PATTERN] is None else self._pattern(args[PATTERN])
            asm.fill(registers.write(*place, message.cleared), pattern, message.cleared.size)
        if message.rearranged is None:
            asm.emit(message.opcode, regs, where, mask, aux=message.entry)
        elif send.block_2d:
            self._load_2d(send, send.block_2d, message, message.rearranged, regs, where, mask)
        else:
            slots = asm.gather(regs, message.rearranged)
            asm.emit(message.opcode, slots, where, mask, aux=message.entry)
            asm.scatter(regs, message.rearranged, slots)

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
        if action is None or (send.is_atomic and (send.slm or not send.is_scattered)):
            raise Unimplemented(f"the simulator has no {send.op.value}.{send.type}")
        return action

    def _least_alignment(self, send: Send, natural: int) -> int:
        """What oneDNN holds itself to. An address between this and the natural alignment gets a note."""
        if send.is_block:
            return 4 if send.lsc else natural
        return natural if send.is_atomic or send.slm or self.gpu.arch is Arch.XELP else 1

    def _describe(self, send: Send, buffer: int) -> _Message:
        size, element, rearranged = send.type.size, send.type.base.size, None
        if not 1 <= send.slots <= (1 if send.is_block else 32) or send.access_size > _MAX_MESSAGE_BYTES:
            raise self.asm.fault(Kind.MALFORMED, "no message is this large")
        if send.is_block:
            # Without LSC each mask bit covers a dword, and the bits repeat.
            opcode, payload, alignment = bc.BLOCK, dense(size), 8 if send.lsc else 16
            lanes, stride = (1, size) if send.lsc else (min(16, size // 4), 4)
        else:
            opcode, lanes, stride, alignment = (
                bc.SCATTERED,
                send.slots,
                send.slot_stride,
                size if send.is_atomic else element,
            )
            used = (send.slot_mask & all_lanes(lanes)).bit_length() or 1
            payload = strided(1, (used, stride), (size, 1))
            if element >= 4 and send.type.lanes > 1:
                payload = dense(size * lanes)
                rearranged = strided(element, (lanes, element), (send.type.lanes, lanes * element))
                rearranged = rearranged if rearranged.piece else None
        least = self._least_alignment(send, alignment)
        entry = self.asm.table_of((buffer, self._action(send), size, stride, alignment, least, lanes))
        return _Message(
            opcode, entry, lanes, payload, dense(send.payload_size(self.gpu.grf_size)), rearranged
        )

    def _describe_2d(self, send: Send, buffer: int) -> _Message:
        block, size = send.block_2d, send.type.size
        assert block is not None, "checked by the caller"
        if rule := _broken_rule(send, block, self.gpu):
            raise self.asm.fault(Kind.ILLEGAL_2D, f"a 2D message is illegal: {rule}")
        whole = dense(send.payload_size(self.gpu.grf_size))
        row, blocks = size * round_up_pow2(block.width), (block.count, whole.size // block.count)
        payload = strided(1, blocks, (block.height, row), (block.width * size, 1))
        rearranged, block_stride = None, blocks[1]
        if block.transpose:
            rearranged = strided(
                size, blocks, (block.height, size), (block.width, size * round_up_pow2(block.height))
            )
        elif block.vnni:
            packed = 4 // size
            rearranged = strided(
                size, blocks, (block.height // packed, row * packed), (packed, size), (block.width, 4)
            )
        if rearranged:
            payload, row = rearranged, block.width * size
            block_stride = row * block.height
            rearranged = rearranged if rearranged.piece else None
        alignments = self.gpu.block_2d_pitch_alignment, self.gpu.block_2d_base_alignment
        shape = (size, block.count, block.height, block.width, row, block_stride, *alignments)
        entry = self.asm.table_of((buffer, self._action(send), *shape))
        # A load clears the whole of each row that lies outside the surface.
        payload = payload._replace(
            span=max(payload.span, (block.count - 1) * block_stride + block.height * row)
        )
        return _Message(bc.BLOCK_2D, entry, 1, payload, whole, rearranged)

    def _load_2d(
        self, send: Send, block: Block2d, message: _Message, order: Pattern, regs: int, where: int, mask: int
    ) -> None:
        asm = self.asm
        skip = None if mask == asm.integer(1) else asm.emit(bc.JUMP_UNLESS, a=mask, b=asm.integer(1))
        asm.emit(bc.BLOCK_2D, rows := asm.temporary(order.size), where, mask, aux=message.entry)
        if not block.transpose and block.width % 16 == 0 and order.span == order.size:
            groups = order.size // (4 * block.width)
            asm.emit(OPCODES["interleave", send.type.size], regs, rows, block.width, n=groups)
        else:
            asm.scatter(regs, order, rows)
        if skip is not None:
            asm.land(skip)


def _broken_rule(send: Send, block: Block2d, gpu: Gpu) -> str:
    size, is_store = send.type.size, send.op is SendOp.STORE
    width = block.count * block.width * size
    rules = {
        f"{gpu.name} has none": not gpu.has_block_2d,
        "SLM has none": send.slm,
        "its elements have no legal size": size not in (1, 2, 4, 8),
        "it is empty": min(block.count, block.height, block.width) < 1,
        "it is over 64 bytes wide": width > 64
        and not (send.op is SendOp.PREFETCH and width == gpu.widest_2d_prefetch),
        "it has too many rows": block.height > (8 if is_store else 32),
        "it has too many blocks": block.count > (1 if is_store or block.transpose else 4),
        "a store can neither transpose nor interleave": is_store and (block.vnni or block.transpose),
        "only whole dwords of 1- and 2-byte elements interleave": block.vnni
        and (size > 2 or block.transpose or block.height * size % 4 != 0),
    }
    return next((rule for rule, broken in rules.items() if broken), "")
