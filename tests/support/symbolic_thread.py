"""Runs one thread on symbols, to see whether a pass changed what a kernel means.

Integers are computed in their types. A load yields its address in place of data, and a multiply appends its
operands to the accumulator, so the result says exactly which products were summed, and in what order.
"""

from gpujit.ir.evaluate import evaluate
from gpujit.ir.expr import ZERO, base_of, offset_of
from gpujit.ir.funcs import MASK, MEM, REGS, WHERE, Builtin, Send, SendOp
from gpujit.ir.stmt import Alloc, Call, For, If, Let, Memory, Store
from gpujit.ir.types import POINTER

BASE_ADDRESS = 1 << 40  # of every buffer in global memory


class SymbolicThread:
    def __init__(self, body, externals):
        self.externals = externals
        self.values, self.bytes, self.symbols = {}, {}, {}
        self.stored, self.prefetched = [], []
        self.slm, self.slm_size = {}, 0
        self.signals = self.waits = 0
        self.last_slm_access = {}  # (address, op) -> signals sent before it
        self.run(body)
        assert self.signals == self.waits, "a signal has no wait"

    def value(self, expr):
        return evaluate(expr, self.values, self.read)

    def lane_slices(self, place):
        size = place.type.base.size
        starts = [place.offset + lane * (place.stride or size) for lane in range(place.type.lanes)]
        assert starts[-1] + size <= len(self.bytes[place.buf]), f"{place} is out of bounds"
        return [slice(start, start + size) for start in starts]

    def read(self, place):
        data, signed = self.bytes[place.buf], place.type.is_signed
        lanes = [int.from_bytes(data[part], "little", signed=signed) for part in self.lane_slices(place)]
        return tuple(lanes) if len(lanes) > 1 else lanes[0]

    def run(self, stmt):
        match stmt:
            case Let(var, value):
                self.values[var] = self.externals[var.name] if value is None else self.value(value)
                self.run(stmt.body)
                del self.values[var]
            case Alloc(buf, size, memory):
                self.values[buf] = self.slm_size if memory is Memory.SLM else BASE_ADDRESS
                self.bytes[buf] = bytearray(b"\xee" * size)
                self.slm_size += size * (memory is Memory.SLM)
                self.run(stmt.body)
                del self.bytes[buf]
            case For(var, init, bound, body, step):
                for self.values[var] in range(self.value(init), self.value(bound), self.value(step)):  # noqa: B020
                    self.run(body)
            case If(cond, body, else_body):
                self.run(body if _lanes(self.value(cond))[0] else else_body)
            case Store():
                self.write(stmt)
            case Call(Send() as send):
                self.send(stmt, send)
            case Call(Builtin.ZERO_OUT):
                self.symbols[_place(stmt.args[0])] = ()
            case Call(Builtin() as builtin):
                self.signals += builtin in (Builtin.SIGNAL, Builtin.BARRIER)
                self.waits += builtin in (Builtin.BARRIER_WAIT, Builtin.BARRIER)
                assert self.signals - self.waits in (0, 1), "signals and waits do not alternate"
            case Call(_, (dst, acc, a, b)):
                earlier = () if acc is ZERO else self.symbols[_place(acc)]
                self.symbols[_place(dst)] = (*earlier, (self.symbols[_place(a)], self.symbols[_place(b)]))
            case _:
                for child in stmt.children:
                    self.run(child)

    def write(self, store):
        values, size = _lanes(self.value(store.value)), store.value.type.base.size
        enabled = [True] * len(values) if store.mask is None else _lanes(self.value(store.mask))
        for part, value, on in zip(self.lane_slices(store.target), values, enabled, strict=True):
            if on:
                self.bytes[store.buf][part] = (value % 256**size).to_bytes(size, "little")

    def send(self, call, send):
        memory, where, mask = call.args[MEM], call.args[WHERE], call.args[MASK]
        if where.type is POINTER:
            field = self.bytes[where][: send.address_size]
            address = int.from_bytes(field, "little") - (0 if send.slm else BASE_ADDRESS)
        else:
            address = (self.value(memory) if send.slm else offset_of(memory)) + self.value(where)
        enabled = mask is None or self.value(mask)
        if send.op is SendOp.PREFETCH:
            self.prefetched.append((base_of(memory).name, address))
            return
        registers = _place(call.args[REGS])
        assert registers[1] + send.access_size <= len(self.bytes[registers[0]]), f"{call} is out of bounds"
        if send.slm:
            self.use_slm(address, send, registers)
        elif send.op is SendOp.LOAD:
            self.symbols[registers] = (base_of(memory).name, address) if enabled else 0
        elif enabled:
            self.stored.append((address, self.symbols.get(registers)))

    def use_slm(self, address, send, registers):
        """All threads run this code, so a read and a write are ordered only by a signal and its wait."""
        assert 0 <= address <= self.slm_size - send.access_size, f"SLM has no byte {address}"
        other = SendOp.STORE if send.op is SendOp.LOAD else SendOp.LOAD
        assert self.last_slm_access.get((address, other), -1) < self.waits, f"a race on SLM byte {address}"
        self.last_slm_access[address, send.op] = self.signals
        if send.op is SendOp.LOAD:
            self.symbols[registers] = self.slm[address]
        else:
            self.slm[address] = self.symbols[registers]


def _lanes(value):
    return value if isinstance(value, tuple) else (value,)


def _place(address):
    return base_of(address), offset_of(address)
