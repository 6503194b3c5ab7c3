"""Faults to plant in our own passes and builders, by wrapping them. The product has no hooks for this.

    python -m benchmarks.triage_faults FAULT[,FAULT...] COMMAND...

runs a `gpujit` command with those faults. Workers are forked, so they have the faults too.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any, Final
from unittest.mock import patch

from gpujit.hw import find_gpu
from gpujit.ir.context import Context
from gpujit.ir.expr import Binary, Expr, Int
from gpujit.ir.funcs import MASK, Builtin, Dpas, Eltwise, Mad, Reduce, Reorder, Send, SendOp
from gpujit.ir.ops import Op
from gpujit.ir.stmt import EMPTY, Call, For, Stmt, StmtMap, Store, seq
from gpujit.ir.traverse import bottom_up, rewrite_exprs, rewrite_stmts, walk
from gpujit.passes.pipeline import Step
from harness.corpus import parse_entry
from harness.trials.trial import Trial
from harness.trials.variant import Variant


def _calls(*kinds: type, change: Callable[[Call], Stmt] = lambda _: EMPTY) -> StmtMap:
    def rule(stmt: Stmt) -> Stmt:
        return change(stmt) if isinstance(stmt, Call) and isinstance(stmt.func, kinds) else stmt

    return lambda body: rewrite_stmts(body, rule)


def _dropping(*builtins: Builtin) -> StmtMap:
    return _calls(Builtin, change=lambda call: EMPTY if call.func in builtins else call)


def _in_exprs(rule: Callable[[Expr], Expr]) -> StmtMap:
    return lambda body: rewrite_exprs(body, bottom_up(rule))


def _last(is_target: Callable[[Stmt], bool], change: StmtMap = lambda _: EMPTY) -> StmtMap:
    def mutate(body: Stmt) -> Stmt:
        targets = [stmt for stmt in walk(body) if is_target(stmt)][-1:]

        def visit(stmt: Stmt) -> Stmt:
            return change(stmt) if stmt in targets else stmt.map_children(visit)

        return visit(body)

    return mutate


def _is_send(stmt: Stmt, op: SendOp) -> bool:
    return isinstance(stmt, Call) and isinstance(stmt.func, Send) and stmt.func.op is op


def _is_multiply(stmt: Stmt) -> bool:
    return isinstance(stmt, Call) and isinstance(stmt.func, Mad | Dpas)


def _shorten(stmt: Stmt) -> Stmt:
    if isinstance(stmt, For) and isinstance(stmt.bound, Int) and stmt.bound.value > 1:
        return replace(stmt, bound=Int(stmt.bound.value - 1))
    return stmt


def _tighten(expr: Expr) -> Expr:
    if isinstance(expr, Binary) and expr.op is Op.GE and expr.b.type.is_int:
        return Binary(Op.GT, expr.a, expr.b)
    return expr


def _sum_for_maximum(expr: Expr) -> Expr:
    if isinstance(expr, Binary) and expr.op is Op.MAX and expr.type.lanes > 1:
        return Binary(Op.ADD, expr.a, expr.b)
    return expr


def _advance_too_far(stmt: Stmt) -> Stmt:
    is_increment = isinstance(stmt, Store) and stmt.buf in stmt.value.variables and stmt.value.type.is_int
    return seq([stmt, stmt]) if is_increment else stmt


def _rescale(call: Call) -> Stmt:
    assert isinstance(call.func, Eltwise)
    return replace(call, func=replace(call.func, scale=2 * call.func.scale))


SHORT_LOOPS: Final[StmtMap] = lambda body: rewrite_stmts(body, _shorten)  # noqa: E731
TIGHT_BOUNDS: Final = _in_exprs(_tighten)
SUMMED_MAXIMA: Final = _in_exprs(_sum_for_maximum)
NO_LOAD_MASKS: Final = _calls(
    Send, change=lambda call: call.with_arg(MASK, None) if _is_send(call, SendOp.LOAD) else call
)
NO_BARRIERS: Final = _dropping(Builtin.BARRIER, Builtin.SIGNAL, Builtin.BARRIER_WAIT)
NO_CLEARING: Final = _dropping(Builtin.ZERO_OUT)
NO_REORDERS: Final = _calls(Reorder)
NO_REDUCTIONS: Final = _calls(Reduce)
DOUBLED_ELTWISE: Final = _calls(Eltwise, change=_rescale)
LOST_MULTIPLY: Final = _last(_is_multiply)
REPEATED_MULTIPLY: Final = _last(_is_multiply, lambda stmt: seq([stmt, stmt]))
DOUBLED_MULTIPLIES: Final = _calls(Mad, Dpas, change=lambda call: seq([call, call]))
LOST_LOAD: Final = _last(lambda stmt: _is_send(stmt, SendOp.LOAD))
LOST_STORE: Final = _last(lambda stmt: _is_send(stmt, SendOp.STORE))
DOUBLE_INCREMENTS: Final[StmtMap] = lambda body: rewrite_stmts(body, _advance_too_far)  # noqa: E731


@dataclass(frozen=True, slots=True)
class Fault:
    target: str  # a pass's name, or the dotted path of a part of a builder
    spoil: Callable[[Any], Any]  # what it returns
    # Arguments of `gpujit run` that reach the target, to go before a ResNet-50 layer.
    options: str = "--gpu xe2 --conv"

    @property
    def is_in_builder(self) -> bool:
        return "." in self.target

    def planted(self) -> AbstractContextManager[Any]:
        if self.is_in_builder:
            part = resolve_name(self.target)
            return patch(self.target, lambda *args, **kwargs: self.spoil(part(*args, **kwargs)))
        run = Step.__call__

        def spoiled(step: Step, body: Stmt, context: Context) -> Stmt:
            output = run(step, body, context)
            return self.spoil(output) if step.name == self.target else output

        return patch.object(Step, "__call__", spoiled)


_SLM: Final = "--gpu xehpg --cfg T=oc2ow2 --conv --dt=f16"
_BLOCK_2D: Final = "--gpu xehpc --conv --dt=f16 --stag=axb --dtag=axb"
_RELU: Final = "--gpu xe2 --conv --dt=f16 --attr-post-ops=relu"
_BIAS_GRADIENT: Final = "--gpu xehpc --conv --dir=BWD_WB --dt=bf16"
_ZERO_POINTS: Final = "--gpu xehpg --conv --dt=u8:s8:f32 --attr-zero-points=src:per_dim_1"
_PASS_FAULTS: Final = (
    Fault("merge_slm_buffers", LOST_MULTIPLY, _SLM),
    Fault("inject_simple_slm_buffering", NO_BARRIERS, _SLM.replace("T=oc2ow2", "'T=oc2ow2 P='")),
    Fault("inject_prefetch_pipeline", SHORT_LOOPS, f"--cfg P= {_BLOCK_2D}"),
    Fault("inject_slm_reorder", NO_REORDERS, _BLOCK_2D),
    Fault("lift_buffer_offsets_in_send", LOST_LOAD),
    Fault("simplify_pass", TIGHT_BOUNDS),
    Fault("inject_send", NO_LOAD_MASKS),
    Fault("split_wide_stores", LOST_STORE),
    Fault("lift_alloc", NO_CLEARING),
    Fault("lift_send_2d_header_store", LOST_LOAD, _BLOCK_2D),
    Fault("hoist_send_masks", NO_LOAD_MASKS, _SLM),
    Fault("split_shuffle", TIGHT_BOUNDS, _SLM),
    Fault("fixup_if_conditions", NO_REDUCTIONS, _BIAS_GRADIENT),
    Fault("optimize_int64_exprs", DOUBLED_ELTWISE, _RELU),
    Fault("fix_int32_overflow", SHORT_LOOPS),
    Fault("eliminate_common_subexprs", LOST_MULTIPLY),
    Fault("hoist_exprs", SHORT_LOOPS, _SLM),
    Fault("loop_strength_reduce", DOUBLE_INCREMENTS, _SLM),
    Fault("optimize_alloc_let", REPEATED_MULTIPLY),
    Fault("inject_unrolling", LOST_MULTIPLY, _SLM),
    Fault("unroll_loops", SHORT_LOOPS),
    Fault("optimize_peephole", REPEATED_MULTIPLY),
    Fault("optimize_barrier", NO_BARRIERS, _SLM),
    Fault("inject_dp4a", LOST_MULTIPLY, "--gpu xelp --conv --dt=u8:s8:s32"),
)
FAULTS: Final = {fault.target: fault for fault in _PASS_FAULTS} | {
    "loads": Fault("gpujit.conv.ir_builder._ComputeBuilder._load", NO_LOAD_MASKS),
    "slm_fill": Fault("gpujit.conv.ir_builder._ComputeBuilder._fill_slm", LOST_STORE, _SLM),
    "multiply": Fault("gpujit.conv.ir_builder._ComputeBuilder._multiply", LOST_MULTIPLY),
    "bias_sum": Fault("gpujit.conv.plan.parts.BiasSum.stmt", NO_REDUCTIONS, _BIAS_GRADIENT),
    "post_ops": Fault("gpujit.emit.epilogue.apply_step", DOUBLED_ELTWISE, _RELU),
    "conversion": Fault("gpujit.emit.epilogue.reorder_stmt", NO_REORDERS, _BLOCK_2D),
    "zero_points": Fault("gpujit.conv.zero_points.plan.Emitter.after_mul", lambda _: EMPTY, _ZERO_POINTS),
    "average": Fault(
        "gpujit.pool.ir_builder._Builder._divisor",
        lambda n: n + n,
        "--gpu xe2 --pool --dir=FWD_I --tag=axb --alg=avg_p",
    ),
}


@contextmanager
def planted(*names: str) -> Iterator[None]:
    with ExitStack() as stack:
        for name in names:
            stack.enter_context(FAULTS[name].planted())
        yield


def variant_of(line: str) -> Variant:
    entry = parse_entry(line if line.startswith("gpujit") else f"gpujit run {line}")
    return Variant(entry.problem, find_gpu(entry.gpu), entry.cfg)


def as_foreign(trial: Trial) -> Trial:
    """Our kernel as a log or a binary would hold it: it can be run, but not built again."""
    return Trial(trial.variant, trial.bench, trial.stages[-1:], trial.witness)


if __name__ == "__main__":
    from harness.cli.main import main

    with planted(*sys.argv.pop(1).split(",")):
        main()
