"""What the LLVM code of every instruction starts from, the places of its operands, and how it ends."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from gpujit.sim.machine import bytecode as bc
from gpujit.sim.machine.features import Features
from gpujit.sim.machine.vectors import I64, Emitter, Value, size_of


class Operands:
    def __init__(self, function: ir.Function, handlers: ir.GlobalVariable, features: Features) -> None:
        self.e = e = Emitter(ir.IRBuilder(function.append_basic_block()))
        self.handlers, self.features = handlers, features
        self.pc, self.frame, self.m = function.args
        pc, tables = self.pc, e.word(self.m, bc.TABLES)
        self.dst, self.a, self.b, self.c = (self.operand(pc, field) for field in (bc.DST, bc.A, bc.B, bc.C))
        self.n = e.field(pc, bc.N)
        self.table = e.add(tables, e.field(pc, bc.AUX))

    def run_as(self, opcode: Value, pc: Value) -> None:
        builder = self.e.builder
        handler = builder.load(builder.gep(self.handlers, [I64(0), opcode]))
        builder.ret(builder.call(handler, [pc, self.frame, self.m], tail="musttail"))

    def go_to(self, pc: Value) -> None:
        self.run_as(self.e.field(pc, bc.OP), pc)

    def advance(self) -> None:
        self.go_to(self.e.add(self.pc, bc.INSTRUCTION_BYTES))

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
