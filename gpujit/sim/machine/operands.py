"""What the LLVM code of every instruction starts from: the places of its operands."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from gpujit.sim.machine import bytecode as bc
from gpujit.sim.machine.features import Features
from gpujit.sim.machine.vectors import I64, Emitter, Value, size_of


class Operands:
    def __init__(self, e: Emitter, pc: Value, frame: Value, tables: Value, features: Features) -> None:
        self.e, self.pc, self.frame, self.features = e, pc, frame, features
        self.dst, self.a, self.b, self.c = (self.operand(pc, field) for field in (bc.DST, bc.A, bc.B, bc.C))
        self.n = e.field(pc, bc.N)
        self.table = e.add(tables, e.field(pc, bc.AUX))

    def operand(self, record: Value, field: int) -> Value:
        return self.e.add(self.frame, self.e.field(record, field))

    def read(self, address: Value, start: Value, element: Any, lanes: int) -> Value:
        return self.e.load(self.e.at(address, start, size_of(element)), element, lanes)

    def write(self, start: Value, value: Value) -> None:
        self.e.store(self.e.at(self.dst, start, size_of(getattr(value.type, "element", value.type))), value)

    def chunks(self, lanes: int, body: Callable[..., Any], *carried: Value) -> Any:
        return body(I64(0), *carried) if lanes == 1 else self.e.loop(self.n, lanes, body, *carried)

    def padded_count(self) -> Value:
        return self.e.and_(self.e.add(self.n, bc.CHUNK - 1), -bc.CHUNK)
