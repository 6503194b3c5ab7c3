"""A kernel's IR, at any stage, to a program for the machine.

Whatever the IR holds, the program stays inside its frame: each register access is checked here.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import Final

from gpujit.arith import round_up
from gpujit.ir.expr import Binary, Expr, Float, Int, Var
from gpujit.ir.funcs import STOCHASTIC_ROUND, Builtin, Dpas, Eltwise, Mad, Reduce, Reorder, Send, SendOp
from gpujit.ir.ops import Op
from gpujit.ir.stmt import EMPTY, Alloc, Call, For, Group, If, Let, Memory, Stmt, Store, While, statements
from gpujit.ir.types import BOOL, F32, POINTER, S64, Type
from gpujit.kernel import Launch
from gpujit.sim.assembler import MAX_FRAME_BYTES, Assembler, all_lanes, working_type
from gpujit.sim.faults import Fault, Kind
from gpujit.sim.from_ir.compute import lower_eltwise, lower_reorder, lower_stochastic_round, lower_zero_out
from gpujit.sim.from_ir.expressions import ExprLowering
from gpujit.sim.from_ir.multiply import MultiplyLowering, run_length
from gpujit.sim.from_ir.send import SendLowering
from gpujit.sim.machine import bytecode as bc
from gpujit.sim.program import Bytecode, MemoryBuffer, global_base
from gpujit.sim.registers import RegisterBuffer, Registers

_GROUP: Final = Var("group", S64)
_THREAD: Final = Var("thread", S64)
_ARGUMENT_COUNTS: Final = {Dpas: 4, Mad: 4, Reorder: 2, Reduce: 2, Eltwise: 2}


def launch_variables(launch: Launch) -> dict[str, Expr]:
    """What the hardware gives a thread, from the numbers of its group and of itself in that group."""

    def digits(number: Expr, sizes: Sequence[int]) -> list[Expr]:
        places = [number // prod(sizes[:i]) if prod(sizes[:i]) > 1 else number for i in range(len(sizes))]
        return [place % size if size > 1 else Int(0) for place, size in zip(places, sizes, strict=True)]

    groups, threads = digits(_GROUP, launch.groups), digits(_THREAD, launch.threads)
    variables = {f"tg_idx{axis}": index for axis, index in enumerate(groups)}
    variables |= {f"local_id{axis}": index for axis, index in enumerate(threads)}
    variables["local_id0"] *= launch.simd
    # Once simplified away as constant, an index may be used again by a pass until the next simplification.
    variables |= {f"thr_idx{axis}": Int(0) for axis, size in enumerate(launch.threads) if size == 1}
    for index, blocks in zip(groups, launch.walk_order, strict=False):
        # A dimension that is walked in two blocks only changes the order of the groups.
        dims = {dim: prod([size for other, size in blocks if other == dim]) for dim, _ in blocks}
        sizes = [launch.grid_sizes.get(dim, size) for dim, size in dims.items()]
        variables |= {f"{dim}_grid_var": digit for dim, digit in zip(dims, digits(index, sizes), strict=True)}
    return variables


class Lowering:
    def __init__(
        self,
        launch: Launch,
        arguments: Mapping[str, Type],
        scalars: Mapping[str, float],
        codegen_faults: bool,
    ) -> None:
        self.grf_size, self.scalars = launch.gpu.grf_size, {**launch.scalars, **scalars}
        self.asm = asm = Assembler()
        self.registers = Registers(asm)
        self.exprs = ExprLowering(asm, self.registers, self.external)
        self.sends = SendLowering(self.exprs, launch.gpu, self.buffer_index, codegen_faults)
        self.multiplies = MultiplyLowering(self.registers, self.store, self.grf_size)
        self.launched = launch_variables(launch)
        self.exprs.known.update({_GROUP: bc.GROUP_SLOT, _THREAD: bc.THREAD_SLOT})
        self.buffers = [MemoryBuffer(name, global_base(i)) for i, name in enumerate(arguments)]
        self.globals = {name: index for index, name in enumerate(arguments)}
        self.dst_type = arguments.get("dst", F32)
        self.slm: dict[Var, int] = {}
        self.poisonings: list[tuple[int, RegisterBuffer]] = []
        self.register_bytes, self.register_peak = 0, (0, 0)

    def lower(self, body: Stmt) -> Bytecode:
        asm = self.asm
        try:
            self.block(body)
        except RecursionError:
            raise asm.fault(Kind.MALFORMED, "the IR nests too deeply") from None
        except Fault as fault:
            raise Fault(fault.kind, fault.cause, replace(fault.site, line=asm.line)) from None
        asm.emit(bc.END)
        return asm.finish(asm.rows(), [index for index, buffer in self.poisonings if not buffer.needs_poison])

    def external(self, var: Var) -> int:
        """The value of a variable that no let in scope computes. Early stages do not declare them all."""
        name = var.name
        if var.type is POINTER and (index := self.slm.get(var, self.globals.get(name))) is not None:
            return self.asm.integer(self.buffers[index].base)
        if name.endswith("_magic"):  # idiv and imod do not look at their multiplier
            return bc.ZERO_SLOT
        if name in self.scalars:
            number = self.scalars[name]
            return self.exprs.value_as(Float(number) if var.type.is_float else Int(int(number)), var.type)
        if name in self.launched:
            return self.exprs.value_as(self.launched[name], var.type)
        if name.endswith("_grid_var"):  # a dimension that the walk order leaves out
            return bc.ZERO_SLOT
        raise self.asm.fault(Kind.MALFORMED, f"{name} is used where it has no value")

    def buffer_index(self, memory: Var, send: Send) -> int:
        index = self.slm.get(memory) if send.slm else self.globals.get(memory.name)
        if index is None:
            space = "in SLM" if send.slm else "an argument of this problem"
            raise self.asm.fault(Kind.MALFORMED, f"{memory} is not {space}")
        buffer = self.buffers[index]
        if send.is_scattered and send.op is SendOp.STORE:
            buffer.granule = 1
        if send.op not in (SendOp.STORE, SendOp.PREFETCH):
            buffer.may_be_read = True
        return index

    def block(self, body: Stmt) -> None:
        asm, stmts, index = self.asm, statements(body), 0
        while index < len(stmts):
            stmt, top, count = stmts[index], asm.top, 1
            asm.line += 1
            if type(stmt) is Store:
                self.store(stmt)
            elif type(stmt) is Call:
                count = self.call(stmt, stmts, index)
            elif type(stmt) is Let:
                self.let(stmt)
            elif type(stmt) is Alloc:
                self.alloc(stmt)
            else:
                self.control(stmt)
                asm.line += 1  # the closing brace
            asm.top, index = top, index + count

    def scope(self, body: Stmt, var: Var | None = None, value: int = 0, register_bytes: int = 0) -> None:
        """Nothing that is computed within a scope is used after it."""
        outer = self.exprs.known
        count = len(outer)
        if var is not None:
            if var in outer:  # what is known may depend on its outer value
                self.exprs.known = {expr: offset for expr, offset in outer.items() if type(expr) is Var}
            self.exprs.known[var] = value
        self.register_bytes += register_bytes
        if self.register_bytes > self.register_peak[0]:
            self.register_peak = self.register_bytes, self.asm.line
        self.block(body)
        self.register_bytes -= register_bytes
        self.exprs.known = outer
        self.exprs.forget_since(count)

    def let(self, stmt: Let) -> None:
        asm, var = self.asm, stmt.var
        if stmt.value is None:
            return self.scope(stmt.body, var, self.external(var))
        size = 8 if var.type.is_bool else working_type(var.type).size * var.type.lanes
        top = asm.top
        slot = asm.temporary(size)
        value = self.exprs.value_as(stmt.value, var.type)
        if value >= 0:  # it is in a temporary, or in a buffer that may change
            asm.place(slot, value, size)
        value, asm.top = (slot, slot + round_up(size, 64)) if value >= 0 else (value, top)
        return self.scope(stmt.body, var, value, 0 if var.type.is_bool else stmt.register_bytes)

    def alloc(self, stmt: Alloc) -> None:
        asm, buffers = self.asm, self.registers.buffers
        if not 0 <= stmt.size <= MAX_FRAME_BYTES:
            raise asm.fault(Kind.OVER_BUDGET, f"a buffer has {stmt.size} bytes", stmt.buf.name)
        if stmt.memory is not Memory.GRF:
            if stmt.memory is Memory.SLM and stmt.buf not in self.slm:
                self.slm[stmt.buf] = len(self.buffers)
                self.buffers.append(MemoryBuffer(stmt.buf.name, 0, stmt.size))
            return self.block(stmt.body)
        size = round_up(stmt.size, self.grf_size)
        logical = {physical: register for register, physical in stmt.permutation}
        buffer = RegisterBuffer(stmt.buf.name, asm.temporary(size), size, all_lanes(size), logical)
        self.poisonings.append((asm.fill(buffer.start, bc.POISON_SLOT, size), buffer))
        outer, buffers[stmt.buf] = buffers.get(stmt.buf), buffer
        self.scope(stmt.body, register_bytes=stmt.size)
        if outer:
            buffers[stmt.buf] = outer
        else:
            del buffers[stmt.buf]
        return None

    def store(self, stmt: Store) -> None:
        asm, exprs, registers, target = self.asm, self.exprs, self.registers, stmt.target
        type_, held = target.type, working_type(target.type)
        buffer, pattern = exprs.place_of(target)
        start = registers.locate(buffer, target.offset, pattern.span)
        # Updating undefined lanes in place leaves them undefined, and does no harm yet.
        exprs.updated = target
        value = exprs.value(stmt.value)
        defines, exprs.updated = exprs.updated is target, None
        if stmt.mask is not None:
            mask = exprs.value_as(stmt.mask, BOOL.x(type_.lanes))
            if stmt.fill:
                others = asm.splat(bc.ZERO_SLOT, held.size, type_.lanes)
            else:
                others, defines = exprs.fetch(start, pattern, type_), False
            value = asm.select(mask, held.size, type_.lanes, value, others)
        if defines:
            registers.write(buffer, target.offset, pattern)
        asm.scatter(start, pattern, asm.convert(value, held, type_.base, type_.lanes))

    def call(self, call: Call, stmts: Sequence[Stmt], index: int) -> int:
        """Returns how many statements it has lowered."""
        asm, func = self.asm, call.func
        if isinstance(func, Send):
            self.sends.lower(call, func)
            return 1
        if func == STOCHASTIC_ROUND and len(call.args) == 3:
            lower_stochastic_round(call, self.dst_type, self.registers)
            return 1
        if len(call.args) != (2 if func is Builtin.ZERO_OUT else _ARGUMENT_COUNTS.get(type(func), 0)):
            raise asm.fault(Kind.MALFORMED, "a call has the wrong number of arguments")
        if isinstance(func, (Dpas, Mad)):
            count = run_length(stmts, index, call, func)
            calls = [stmt for stmt in stmts[index : index + count] if isinstance(stmt, Call)]
            if isinstance(func, Mad):
                self.multiplies.mad(calls, func)
            else:
                self.multiplies.dpas(calls, func)
            return count
        if isinstance(func, (Reorder, Reduce)):
            lower_reorder(call, func, self.registers)
        elif isinstance(func, Eltwise):
            lower_eltwise(call, func, self.registers)
        elif func is Builtin.ZERO_OUT:
            lower_zero_out(call, self.registers)
        if func is Builtin.BARRIER or func is Builtin.SIGNAL:
            asm.emit(bc.SIGNAL)
        if func is Builtin.BARRIER or func is Builtin.BARRIER_WAIT:
            asm.emit(bc.WAIT)
        return 1

    def jump_unless(self, condition: Expr) -> int:
        lanes = condition.type.lanes
        bits = self.exprs.value_as(condition, BOOL.x(lanes))
        return self.asm.emit(bc.JUMP_UNLESS, a=bits, b=self.asm.integer(all_lanes(lanes)))

    def control(self, stmt: Stmt) -> None:
        asm, registers = self.asm, self.registers
        if isinstance(stmt, Group):
            self.block(stmt.body)
        elif isinstance(stmt, If):
            skip, other_path = self.jump_unless(stmt.cond), registers.snapshot()
            self.scope(stmt.body)
            if stmt.else_body is not EMPTY:
                entry, other_path = other_path, registers.snapshot()
                registers.join(entry)
                asm.line += 1
                skip_else = asm.emit(bc.JUMP)
                asm.land(skip)
                self.scope(stmt.else_body)
                skip = skip_else
            asm.land(skip)
            registers.join(other_path)
        elif isinstance(stmt, (For, While)):
            self.loop(stmt)

    def loop(self, stmt: For | While) -> None:
        asm, exprs, first_line = self.asm, self.exprs, self.asm.line
        counter, runs_once = asm.scalar(), False
        if isinstance(stmt, For):
            if stmt.var.type.lanes != 1 or not stmt.var.type.is_int:
                raise asm.fault(Kind.MALFORMED, f"a loop counts in {stmt.var.type}")
            asm.place(counter, exprs.value_as(stmt.init, stmt.var.type), 8)
            runs_once = (
                type(stmt.init) is Int and type(stmt.bound) is Int and stmt.init.value < stmt.bound.value
            )
            # The head reads the counter through a variable of its own, which no earlier result mentions.
            exprs.known[head_var := Var(stmt.var.name, stmt.var.type)] = counter
        head, other_path = len(asm.code), self.registers.snapshot()
        leave = self.jump_unless(Binary(Op.LT, head_var, stmt.bound) if isinstance(stmt, For) else stmt.cond)
        self.scope(stmt.body, stmt.var if isinstance(stmt, For) else None, counter)
        last_line, asm.line = asm.line, first_line
        if isinstance(stmt, For):
            known = len(exprs.known)
            asm.place(counter, exprs.value_as(Binary(Op.ADD, head_var, stmt.step), stmt.var.type), 8)
            exprs.forget_since(known)
        asm.jump_back(head, last_line + 2 - first_line)
        asm.land(leave)
        asm.line = last_line
        if not runs_once:
            self.registers.join(other_path)
