"""LLVM code for jumps and for the start of every message, so that most loops never leave a straight run.

Whatever may fault goes on to the interpreter.
"""

from __future__ import annotations

from typing import Final

from gpujit.sim.machine import bytecode as bc
from gpujit.sim.machine.operands import Operands
from gpujit.sim.machine.vectors import I1, I16, I32, I64, Value

_ROWS_AHEAD: Final = 4
_CACHE_LINE: Final = 64


class Shortcuts(Operands):
    def emit(self, opcode: int) -> None:
        e = self.e
        if opcode == bc.JUMP:
            self._jump()
            return
        if opcode == bc.JUMP_UNLESS:  # B has the bits of all lanes
            bits = e.load(self.a, I64)
            with e.builder.if_then(e.test(bits, "==", 0)):
                self._jump()
            with e.builder.if_then(e.test(bits, "==", e.load(self.b, I64)), likely=True):
                self.advance()
        elif opcode in (bc.BLOCK, bc.SCATTERED, bc.BLOCK_2D):
            self._message(opcode)
        e.builder.ret(self.pc)

    def _jump(self) -> None:
        self.go_to(self.e.add(self.e.word(self.m, bc.CODE), self.e.field(self.pc, bc.AUX)))

    def _message(self, op: int) -> None:
        """Tells the interpreter the mask, and the buffer or NO_BUFFER."""
        e, message = self.e, self.table
        lanes = e.field(message, bc.MASK_LANES)
        mask = e.and_(self._mask_bits(lanes), e.sub(e.shl(I64(1), lanes), 1))
        with e.builder.if_then(e.test(mask, "==", 0), likely=False):
            self.advance()
        first_lane = e.call("cttz", mask, I1(1)) if op == bc.SCATTERED else I64(0)
        address, stated = e.load(e.at(self.a, first_lane, 8), I64), e.field(message, bc.BUFFER)
        found, exists = self._buffer_at(address)
        index = e.select(e.test(stated, "==", bc.BY_ADDRESS), e.select(exists, found, bc.NO_BUFFER), stated)
        for slot, value in (bc.MASK, mask), (bc.FAULT_BUFFER, index), (bc.FAULT_OFFSET, address):
            e.store(e.add(self.m, 8 * slot), value)

    def _buffer_at(self, address: Value) -> tuple[Value, Value]:
        """The index of the global buffer around an address, and whether there is one."""
        e = self.e
        index = e.ashr(e.sub(address, 1 << bc.ADDRESS_SHIFT - 1), bc.ADDRESS_SHIFT)
        return index, e.builder.icmp_unsigned("<", index, e.word(self.m, bc.GLOBAL_COUNT))

    def _mask_bits(self, lanes: Value) -> Value:
        """Reading more than a flag's last write would stall the CPU."""
        e, builder = self.e, self.e.builder
        narrow, before = e.cast("zext", e.load(self.b, I16), I64), builder.block
        with builder.if_then(e.test(lanes, ">", 16), likely=False):
            wide, inside = e.cast("zext", e.load(self.b, I32), I64), builder.block
        bits = builder.phi(I64)
        bits.add_incoming(narrow, before)
        bits.add_incoming(wide, inside)
        return bits

    def emit_block(self, action: int, size: int, by_address: bool) -> None:
        """A block with all its lanes, aligned and within its buffer's FREE_BYTES, has nothing to check."""
        e, message = self.e, self.table
        every_lane = e.sub(e.shl(I64(1), e.field(message, bc.MASK_LANES)), 1)
        self._require(e.test(e.and_(e.cast("zext", e.load(self.b, I16), I64), every_lane), "==", every_lane))
        address, index = e.load(self.a, I64), e.field(message, bc.BUFFER)
        if by_address:
            index, exists = self._buffer_at(address)
            self._require(exists)
        buffer = e.at(e.word(self.m, bc.BUFFERS), index, 8 * bc.BUFFER_WORDS)
        offset = e.sub(address, e.word(buffer, bc.BASE))
        self._require(e.test(offset, ">=", 0))
        self._require(e.test(offset, "<=", e.sub(e.word(buffer, bc.FREE_BYTES), size)))
        self._require(e.test(e.and_(offset, e.sub(e.field(message, bc.ALIGNMENT), 1)), "==", 0))
        memory = ahead = e.add(e.word(buffer, bc.ADDRESS), offset)
        if action == bc.LOAD:
            # Kernels read tiles row by row, at strides that the CPU cannot see through an interpreter.
            ahead = e.at(memory, e.sub(offset, e.word(buffer, bc.LAST_OFFSET)), _ROWS_AHEAD)
            e.store(e.add(buffer, 8 * bc.LAST_OFFSET), offset)
            e.store(self.dst, e.load(memory, I32, size // 4))
        for line in range(0, size, _CACHE_LINE):
            e.warm_cache(e.add(ahead, line))

    def _require(self, condition: Value) -> None:
        """Or else the message is a BLOCK like any other."""
        with self.e.builder.if_then(self.e.builder.not_(condition), likely=False):
            self.run_as(I64(bc.BLOCK), self.pc)
