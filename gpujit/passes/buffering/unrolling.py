"""inject_unrolling: rebuild the compute loop as a ramp up, a loop over whole periods, and a ramp down.

Within a period, inner loop variables and buffer choices are constants, and loads run ahead of multiplies.
It needs a perfect nest with constant bounds, whose headers loop_strength_reduce has made incremental.

In oneDNN: `unrolling_injector_t` (conv/jit/pipeline.cpp).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from gpujit.errors import PassError
from gpujit.hw import Arch
from gpujit.ir.context import Context
from gpujit.ir.expr import ZERO, Expr, Int, Load, Var, base_of, fold_all
from gpujit.ir.funcs import MEM, REGS, WHERE, Builtin, Dpas
from gpujit.ir.stmt import EMPTY, Alloc, Call, For, Group, Let, Stmt, Store, nest, seq, store
from gpujit.ir.traverse import find, rewrite_exprs, substitution, used_variables
from gpujit.ir.types import S32, U32
from gpujit.passes.buffering.compute_loop import ComputeLoop
from gpujit.passes.buffering.schedule import Schedule
from gpujit.passes.buffering.sync import Sync
from gpujit.passes.buffering.tokens import Tokens
from gpujit.passes.conv_options import ConvOptions
from gpujit.passes.editing import Template, edit, is_main_multiply, rewrite_shared, send_of, slm_alloc
from gpujit.passes.inject_send import offset_store

_NAME: Final = "inject_unrolling"
# oneDNN's heuristic: the distance between a signal and its wait, when threads are kept abreast.
_ITERATIONS_TO_WAIT: Final = 3


def inject_unrolling(root: Stmt, context: Context, options: ConvOptions) -> Stmt:
    loop = ComputeLoop(root, _NAME)
    unroller = _Unroller(root, loop, context, options)
    changes: dict[Stmt, Stmt] = {}
    if loop.group is not EMPTY:
        changes[loop.group] = Group("compute_loop", unroller.body())
        if not loop.is_nested and loop.c_zero_out is not EMPTY:
            changes[loop.c_zero_out] = EMPTY  # the first multiply adds to 0 instead
    sizes = {buf: size * options.gmem_bufs for buf, size in unroller.staging.items()}
    if options.slm_buffer_size:
        slm = slm_alloc(root)
        sizes[slm.buf] = slm.size + options.slm_buffer_size * (options.slm_bufs - 1)
    return edit(root, changes, sizes)


class _Unroller:
    def __init__(self, root: Stmt, loop: ComputeLoop, context: Context, options: ConvOptions) -> None:
        self.loop, self.context, self.options = loop, context, options
        self.sync, self.schedule = Sync.of(options), Schedule.of(loop.nest, options)
        self.tokens = Tokens(context.gpu, context.regs)
        self.emitted = 0

        # The registers that hold data on its way to SLM, and their sizes.
        loaded = {base_of(call.arg(REGS)) for call in find(loop.g2s_load, Call) if send_of(call)}
        self.staging = {a.buf: a.size for a in find(root, Alloc) if a.buf in loaded} if loaded else {}

        self.g2s_load, self.g2s_store = self.template(loop.g2s_load), self.template(loop.g2s_store)
        self.prefetch = self.template(loop.prefetch)
        self.subtiles = [tuple(map(self.template, parts)) for parts in loop.subtiles]
        self.for_loads = self.needed_by(loop.g2s_load, loop.prefetch)
        self.for_multiplies = self.needed_by(*[part for g2r, _, mul in loop.subtiles for part in (g2r, mul)])

        # In the steady loop, the outermost variable is not constant: each side counts it in a register.
        self.counters: list[Var] = []
        if loop.nest.loops and (outer := loop.nest.loops[-1]).var in used_variables(outer.body):
            self.counters = [
                context.new_buffer(f"{outer.var.name}_{side}_buf") for side in ("mul", "preload")
            ]

    def template(self, part: Stmt) -> Template:
        variables = [*self.loop.nest.variables, *[let.var for let in self.loop.lets], *self.staging]
        return Template(rewrite_exprs(part, fold_all) if self.loop.nest.loops else part, variables, (Let,))

    def needed_by(self, *parts: Stmt) -> set[Var]:
        if not self.loop.lets:
            return set()
        needed = used_variables(seq(parts))
        for let in reversed(self.loop.lets):
            if let.var in needed:
                needed.update(*[value.variables for value in let.exprs])
        return needed

    def body(self) -> Stmt:
        schedule, loop = self.schedule, self.loop
        steady = schedule.steady
        stmts = [self.iteration(index) for index in range(steady.start)]
        if periods := len(steady) // schedule.period:
            period = self.period(steady[: schedule.period], repeats=periods > 1)
            stmts.append(
                period if periods == 1 else For(self.context.new_var(S32, "i"), ZERO, Int(periods), period)
            )
        stmts += [self.iteration(index) for index in range(steady.stop, schedule.multiplies.stop)]
        start = [store(counter, 0, loop.nest.loops[-1].init) for counter in self.counters]
        body = nest([Alloc(counter, S32.size) for counter in reversed(self.counters)], seq(start + stmts))
        # Some threads may still be reading SLM from the enclosing loop's last iteration.
        return seq([Call(Builtin.BARRIER), body]) if loop.is_nested and schedule.stores else body

    def period(self, indices: range, repeats: bool) -> Stmt:
        # With no SLM to synchronise on, threads are kept abreast so that they share what is in L1.
        options = self.options
        abreast = (
            self.context.gpu.arch >= Arch.XEHPC and options.reduction_bytes > 32 and not options.slm_bufs
        )
        stmts: list[Stmt] = []
        signalled = False
        for count, index in enumerate(indices):
            if abreast and count % _ITERATIONS_TO_WAIT == 0:
                stmts.append(Call(Builtin.BARRIER_WAIT if signalled else Builtin.SIGNAL))
                signalled = not signalled
            stmts.append(self.iteration(index, repeats))
        return seq([*stmts, Call(Builtin.BARRIER_WAIT)] if signalled else stmts)

    def iteration(self, index: int, repeats: bool = False) -> Stmt:
        schedule, loops = self.schedule, self.loop.nest
        positions = max(index - schedule.lag, 0), min(index, len(schedule.loads))
        multiplying, loading = map(loops.values_at, positions)
        if repeats and self.counters:
            multiplying[loops.variables[-1]], loading[loops.variables[-1]] = (
                Load(S32, c) for c in self.counters
            )
        suffix = f"_{self.emitted}"
        self.emitted += 1

        def rename(var: Var, side: str = "") -> Var:
            return Var(var.name + side + suffix, var.type)

        lets = self.bind_lets(loading, multiplying, rename)
        body = self.step(index, loading, multiplying, rename)
        if self.options.assigns_tokens:
            body = self.tokens.assign(body)
        stmts = [nest(lets, body)]
        sides = schedule.multiplies, schedule.loads
        for counter, position, side in zip(self.counters, positions, sides, strict=False):
            if index in side and (position + 1) % loops.inner_size == 0:
                stmts.append(store(counter, 0, Load(S32, counter) + 1))
        return seq(stmts)

    def bind_lets(
        self, loading: dict[Var, Expr], multiplying: dict[Var, Expr], rename: Callable[[Var, str], Var]
    ) -> list[Let]:
        """This iteration's lets, which are added to both sides' values. One that both need is made twice."""
        copies = []
        for let in self.loop.lets:
            var = let.var
            if var in self.for_loads and var in self.for_multiplies:
                loading[var], multiplying[var] = first, second = rename(var, "_p"), rename(var, "_m")
                copies += [(first, let, True), (second, let, False)]
                continue
            varies = not let.exprs[0].variables.isdisjoint(self.loop.nest.variables)
            if varies and var not in self.for_loads and var not in self.for_multiplies:
                raise PassError(_NAME, let, "it varies with the loop, but no load or multiply uses it")
            loading[var] = multiplying[var] = only = rename(var, "")
            copies.append((only, let, var in self.for_loads))
        if not copies:
            return []
        sides = substitution(multiplying), substitution(loading)
        return [Let(var, fold_all(sides[for_loads](let.exprs[0]))) for var, let, for_loads in copies]

    def step(
        self, index: int, loading: dict[Var, Expr], multiplying: dict[Var, Expr], rename: Callable[[Var], Var]
    ) -> Stmt:
        schedule, sync, options = self.schedule, self.sync, self.options

        def fill(part: Template, values: dict[Var, Expr], runs: range, staged: bool = False) -> Stmt:
            """The part as it is in this iteration. Its last run need not move headers on."""
            if index not in runs:
                return EMPTY
            if staged and (turn := runs.index(index) % options.gmem_bufs):
                values = values | {buf: buf[turn * size] for buf, size in self.staging.items()}
            stmt = part.fill(values, rename, fold=bool(self.loop.nest.loops))
            if index == runs[-1]:
                return rewrite_shared(stmt, _drop_increment)
            return _next_slm_buffer(stmt, runs.index(index), options) if options.slm_bufs > 1 else stmt

        multiplies, is_last = index in schedule.multiplies, index == schedule.multiplies[-1]
        stmts: list[Stmt] = []
        if schedule.stores:
            load = fill(self.g2s_load, loading, schedule.loads, staged=True)
            stmts += [sync.before_load(), load, sync.after_load()] if multiplies else [load]
        else:
            stmts.append(fill(self.prefetch, loading, schedule.loads))
        to_slm = fill(self.g2s_store, loading, schedule.stores, staged=True)
        if options.slm_bufs == 1 and index in schedule.stores:
            stmts += [Call(Builtin.BARRIER), to_slm, Call(Builtin.BARRIER)]
            to_slm = EMPTY
        for g2r_load, s2r_load, mul in self.subtiles if multiplies else ():
            stmts += [fill(part, multiplying, schedule.multiplies) for part in (g2r_load, s2r_load)]
            product = mul.fill(multiplying, rename, fold=bool(self.loop.nest.loops))
            stmts.append(
                _start_from_zero(product) if index == schedule.lag and not self.loop.is_nested else product
            )
        if index >= schedule.lag - 1:
            stmts.append(sync.before_store(multiplies, is_last))
        return seq([*stmts, to_slm, sync.after_store(signals=index >= schedule.lag - 2 and not is_last)])


def _drop_increment(stmt: Stmt) -> Stmt:
    return EMPTY if type(stmt) is Store and stmt.buf in stmt.value.variables else stmt


def _next_slm_buffer(part: Stmt, turn: int, options: ConvOptions) -> Stmt:
    """Follow each SLM message with the change that points its header at the next buffer."""
    distance = ((turn + 1) % options.slm_bufs - turn % options.slm_bufs) * options.slm_buffer_size

    def follow(stmt: Stmt) -> Stmt:
        if type(stmt) is not Call or (send := send_of(stmt)) is None or not send.slm:
            return stmt
        move = offset_store(send, base_of(stmt.arg(WHERE)), stmt.arg(MEM), Int(abs(distance)))
        change = move.value if distance > 0 else -move.value
        return seq([stmt, store(move.buf, move.offset, Load(U32, move.buf, move.offset) + change)])

    return rewrite_shared(part, follow)


def _start_from_zero(mul: Stmt) -> Stmt:
    """Make the first multiply into each register ignore what it held."""
    written: set[Expr | None] = set()

    def visit(stmt: Stmt) -> Stmt:
        if type(stmt) is not Call:
            return stmt.map_children(visit)
        if (
            not is_main_multiply(stmt)
            or (type(stmt.func) is Dpas and stmt.func.is_dp4a)
            or stmt.args[0] in written
        ):
            return stmt
        written.add(stmt.args[0])
        return stmt.with_arg(1, ZERO)

    return visit(mul)
