"""The sends of machine code to instructions. A global message finds its buffer by its address."""

from __future__ import annotations

from typing import Final

from gpujit.errors import Unimplemented
from gpujit.hw import Arch
from gpujit.ir.funcs import Block2d
from gpujit.ir.types import S32, S64, U32, U64
from gpujit.isa.instruction import File, Immediate, Instruction, Opcode, Register
from gpujit.isa.message import Action, Message, Shape, Space
from gpujit.kernel import Launch
from gpujit.sim.assembler import all_lanes
from gpujit.sim.faults import Kind
from gpujit.sim.from_isa.operands import UNSIGNED, Operands
from gpujit.sim.from_isa.start import ThreadStart
from gpujit.sim.machine import bytecode as bc
from gpujit.sim.patterns import dense
from gpujit.sim.sends import Route, Sends, Slots

_ACTIONS: Final = {Action.LOAD: bc.LOAD, Action.STORE: bc.STORE, Action.PREFETCH: bc.PREFETCH}
_ATOMICS: Final = {
    ("fadd", 4): bc.ADD_F32,
    ("fadd", 8): bc.ADD_F64,
    ("iadd", 4): bc.ADD_S32,
    ("cmpxchg", 4): bc.SWAP_32,
    ("cmpxchg", 8): bc.SWAP_64,
}
_HEADER_BYTES: Final = 32
_X_AT, _Y_AT, _SHAPE_AT = 20, 24, 28  # in a 2D header
_MOST_STATED_REGISTERS: Final = 31  # stands for 32 too


class SendLowering:
    def __init__(self, operands: Operands, launch: Launch, start: ThreadStart) -> None:
        self.operands, self.asm, self.file = operands, operands.asm, operands.file
        self.launch, self.start, self.sends = launch, start, Sends(operands.asm, launch.gpu)
        self.store_granule = 4
        self.swaps = False
        self._shapes: dict[
            int, int
        ] = {}  # by register: the last constant put where a 2D header has its shape
        self._routes: dict[tuple[Message, int, int | None], Route] = {}

    def note_shape(self, instruction: Instruction, dst: Register) -> None:
        """Lowering must know a 2D block's shape. The machine checks that the header then holds it."""
        if dst.offset == _SHAPE_AT and dst.file is File.GRF and instruction.opcode is Opcode.MOV:
            source = instruction.sources[0]
            if type(source) is Immediate:
                self._shapes[dst.number] = source.bits

    def shape_of(self, instruction: Instruction) -> int | None:
        header, message = instruction.sources[0], instruction.message
        if message and message.shape is Shape.BLOCK_2D and type(header) is Register:
            return self._shapes.get(header.number)
        return None

    def lower(self, instruction: Instruction, message: Message) -> None:
        asm, (header, data) = self.asm, self._blocks(instruction)
        if message.action in (Action.BARRIER, Action.END, Action.FENCE):
            return self._control(instruction, message, header)
        key = message, instruction.lanes, self.shape_of(instruction)
        if (route := self._routes.get(key)) is None:
            route = self._routes[key] = self._route(*key)
        where, enabled = self._addresses(message, header, route), self.operands.enabled(instruction)
        mask = asm.integer(all_lanes(route.lanes)) if enabled is None else enabled
        if message.action is Action.PREFETCH:
            return self.sends.prefetch(route, where, mask)
        assert instruction.dst is not None, "a send has a destination, if only null"
        if message.action is Action.LOAD:
            return self._load(message, route, instruction.dst, where, enabled)
        if message.atomic == "cmpxchg":
            return self._swap(message, route, instruction.dst, data, where, mask)
        if instruction.dst.file is not File.NULL:
            raise Unimplemented(f"the simulator has no atomic {message.atomic} that returns the old values")
        return self.sends.store(route, self.file.read_block(data, route.payload), where, mask)

    def _blocks(self, instruction: Instruction) -> tuple[Register, Register]:
        header, data = instruction.sources[:2]
        assert type(header) is Register and type(data) is Register, "a send takes registers"
        return header, data

    def _control(self, instruction: Instruction, message: Message, header: Register) -> None:
        """Every message completes at once here, so a fence has nothing to do."""
        if instruction.predicate and message.action is not Action.FENCE:
            raise Unimplemented(f"the simulator has no {message.action} under a predicate")
        if message.action is Action.END:
            self.asm.emit(bc.END)
        elif message.action is Action.BARRIER:
            if not self.start.kernel.has_barrier:
                raise self.asm.fault(Kind.BARRIER, "the kernel signals a barrier that it does not declare")
            counts = self.file.read_block(header, dense(4), 8)
            self.asm.emit(bc.SIGNAL, 0, counts, *self._barrier_fields())

    def _barrier_fields(self) -> tuple[int, int]:
        """The bits of the header's third dword that count, and their value: see `barrierheader` in nGEN."""
        threads = self.start.group_size
        if self.launch.gpu.arch in (Arch.XELP, Arch.XE3P):  # they pass on that byte of r0
            return 0x7F000000, threads << 24 & 0x7F000000
        return -1, S32.wrap(threads << 24 | threads << 16)

    def _route(self, message: Message, lanes: int, shape: int | None) -> Route:
        action = _ACTIONS.get(message.action, _ATOMICS.get((message.atomic, message.element_bytes)))
        in_slm, size = message.space is Space.SLM, message.element_bytes
        if message.atomic and size == 1:
            raise self.asm.fault(Kind.MALFORMED, f"no GPU has an atomic {message.atomic} on bytes")
        if action is None or (action > bc.PREFETCH and (in_slm or message.count > 1)):
            raise Unimplemented(
                f"the simulator has no atomic {message.atomic} on {size} bytes of {message.space} memory"
            )
        buffer = self.start.buffer_of(message.space)
        if message.shape is Shape.BLOCK_2D:
            return self._route_2d(message, buffer, action, shape)
        if message.shape is not Shape.SCATTERED:
            mask_lanes = min(lanes, 16) if message.shape is Shape.LEGACY_BLOCK else None
            return self.sends.block(
                buffer, action, size * message.count, message.alignment, mask_lanes, in_slm
            )
        if action == bc.STORE and not in_slm:
            self.store_granule = 1
        fill = None
        if action == bc.LOAD and size * message.count < message.slot_bytes:
            fill = 0 if message.zero_extends else -1
        slots = Slots(lanes, size, message.count, message.slot_bytes, message.stride, fill)
        return self.sends.scattered(buffer, action, slots, message.alignment, in_slm)

    def _route_2d(self, message: Message, buffer: int, action: int, shape: int | None) -> Route:
        if shape is None:
            raise self.asm.fault(
                Kind.ILLEGAL_2D, "a 2D message is illegal: its header is given no block shape"
            )
        count, height, width = ((shape >> shift & 0xFF) + 1 for shift in (16, 8, 0))
        block = Block2d(count, height, width, message.vnni, message.transposed)
        route = self.sends.block_2d(buffer, action, message.element_bytes, block, message.space is Space.SLM)
        needed = route.padded_size // self.file.grf_size
        stated = message.result_registers if action == bc.LOAD else message.data_registers
        is_stated = action != bc.PREFETCH and self.launch.gpu.arch < Arch.XE3P  # its loads have no length
        if is_stated and stated not in (needed, min(needed, _MOST_STATED_REGISTERS)):
            cause = f"its blocks take {needed} registers, and it states {stated}"
            raise self.asm.fault(Kind.ILLEGAL_2D, f"a 2D message is illegal: {cause}")
        return route

    def _addresses(self, message: Message, header: Register, route: Route) -> int:
        """As the machine takes them: a 2D header, or a 64-bit address for each slot."""
        asm, operands = self.asm, self.operands
        if route.opcode == bc.BLOCK_2D:
            return self._header_2d(message, self.file.read_block(header, dense(_HEADER_BYTES)))
        lanes = route.lanes if route.opcode == bc.SCATTERED else 1
        where = self.file.read_block(header, dense(lanes * message.address_bytes), message.address_at)
        type_ = (
            S32
            if message.address_is_signed and message.address_bytes == 4
            else UNSIGNED[message.address_bytes]
        )
        where = asm.convert(where, type_, S64, lanes)
        offset = message.offset + (self.start.indirect.base if message.space is Space.INDIRECT else 0)
        if offset or message.scale != 1:
            terms = operands.each(offset, lanes, S64), where, operands.each(message.scale, lanes, S64)
            where = asm.int_op("mad", S64, lanes, *terms)
        if message.base_at is not None:
            base = operands.read(Register(File.SCALAR, 0, message.base_at, U64), lanes, S64)
            where = asm.int_op("add", S64, lanes, where, base)
        return where

    def _header_2d(self, message: Message, header: int) -> int:
        asm = self.asm
        if not (message.x_offset or message.y_offset):
            return header
        asm.place(moved := asm.temporary(_HEADER_BYTES), header, _HEADER_BYTES)
        for at, offset in (_X_AT, message.x_offset), (_Y_AT, message.y_offset):
            asm.place(moved + at, asm.dword_op("add", 1, header + at, asm.integer(offset)), U32.size)
        return moved

    def _load(self, message: Message, route: Route, dst: Register, where: int, mask: int | None) -> None:
        asm = self.asm
        written = dense(route.padded_size) if route.padded_size else route.payload
        regs = self.file.write_block(dst, written, defines=mask is None)
        address_bytes = _HEADER_BYTES if route.opcode == bc.BLOCK_2D else 8 * route.lanes
        if route.opcode != bc.BLOCK and regs < where + address_bytes and where < regs + written.span:
            asm.place(aside := asm.temporary(address_bytes), where, address_bytes)
            where = aside
        if route.opcode != bc.BLOCK_2D or (route.payload.size == route.padded_size and not route.rearranged):
            return self.sends.load(route, regs, where, asm.integer(-1) if mask is None else mask)
        skip = None
        if mask is not None:
            skip = asm.emit(bc.JUMP_UNLESS, a=self.operands.exactly(mask, 1), b=asm.integer(1))
        if route.payload.size < route.padded_size:  # the GPU pads with zeros
            asm.fill(regs, bc.ZERO_SLOT, route.padded_size)
        self.sends.load(route, regs, where, asm.integer(1))
        if skip is not None:
            asm.land(skip)
        return None

    def _swap(
        self, message: Message, route: Route, dst: Register, data: Register, where: int, mask: int
    ) -> None:
        asm, size = self.asm, route.payload.size
        self.swaps = True
        values = asm.temporary(2 * bc.SWAP_PLANE)
        asm.place(values, self.file.read_block(data, route.payload), size)
        asm.place(values + bc.SWAP_PLANE, self.file.read_block(data, route.payload, message.stride), size)
        self.sends.store(route, values, where, mask)
        if dst.file is not File.NULL:
            self.operands.write(
                dst._replace(type=UNSIGNED[message.element_bytes], vertical=1), route.lanes, values, mask
            )
