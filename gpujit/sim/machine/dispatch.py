"""The straight run: a small LLVM function for each instruction, which ends by jumping to the next one's.

In one large function, LLVM would keep the program counter in memory.
"""

from __future__ import annotations

from typing import Final

from llvmlite import ir

from gpujit.sim.machine import bytecode as bc
from gpujit.sim.machine.features import Features
from gpujit.sim.machine.instructions import Instruction
from gpujit.sim.machine.shortcuts import Shortcuts
from gpujit.sim.machine.vectors import I64

STRAIGHT_RUN: Final = "gpujit_straight_run"
_HANDLER: Final = ir.FunctionType(I64, [I64] * 3)


def straight_run_module(features: Features) -> ir.Module:
    """`f(pc, frame, m)` runs instructions from `pc` on, and returns the first that needs the interpreter."""
    module = ir.Module()
    handlers = [ir.Function(module, _HANDLER, f"op{code}") for code in range(bc.END + 1 + len(bc.OPCODES))]
    table = ir.GlobalVariable(module, ir.ArrayType(handlers[0].type, len(handlers)), "handlers")
    table.initializer, table.global_constant = ir.Constant(table.value_type, handlers), True
    for handler in handlers:
        handler.attributes.add("optsize")  # the loops are short, and unrolling them is most of compile time

    start = Shortcuts(ir.Function(module, _HANDLER, STRAIGHT_RUN), table, features)
    start.go_to(start.pc)
    for opcode in range(bc.END + 1):
        Shortcuts(handlers[opcode], table, features).emit(opcode)
    for (family, *parameters), opcode in bc.OPCODES.items():
        instruction = Instruction(handlers[opcode], table, features)
        getattr(instruction, f"emit_{family}")(*parameters)
        instruction.advance()
    return module
