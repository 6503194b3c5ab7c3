"""What the machine's numba code needs from LLVM: raw memory, and the vector instructions."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any, Final

from llvmlite import binding, ir
from numba import config, njit, types
from numba.extending import intrinsic, register_jitable

from gpujit.sim.machine.bytecode import EARLIER_TAG, STAMP_SHIFT
from gpujit.sim.machine.dispatch import STRAIGHT_RUN
from gpujit.sim.machine.vectors import DOUBLE, FLOAT, I16, I32, I64, Emitter, Value, constant

# Nothing here allocates or raises, and leaving out the code for both shortens compilation.
JIT_OPTIONS: Final = {"_nrt": False, "error_model": "numpy"}
jitted: Final = register_jitable(**JIT_OPTIONS)
# numba optimises a function again within each of its callers, which for the largest takes seconds.
merged: Final = register_jitable(inline="always", **JIT_OPTIONS)
inlined: Final = register_jitable(forceinline=True, **JIT_OPTIONS)  # for the paths that every message takes

UNWRITTEN: Final = 1
FOREIGN: Final = 2
CLAIM_WIDTH: Final = 8


def compile_to_llvm(function: Callable[[int], int]) -> tuple[str, str, str, str]:
    """The optimised module, the name of its entry, and the CPU and features that it is meant for."""
    # NUMBA_DISABLE_JIT is for debugging other code. Ours has no meaning as plain Python.
    disabled, config.DISABLE_JIT = config.DISABLE_JIT, False
    try:
        compiled = njit("int64(int64)", no_cpython_wrapper=True, no_cfunc_wrapper=True, **JIT_OPTIONS)(
            function
        )
    finally:
        config.DISABLE_JIT = disabled
    [(signature, overload)] = compiled.overloads.items()
    _, cpu, features = compiled.targetctx.codegen().magic_tuple()
    return compiled.inspect_llvm(signature), overload.fndesc.llvm_func_name, cpu, features


def _pointer_to(element: Any) -> Any:
    @intrinsic
    def pointer(_: Any, address: Any) -> Any:
        def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Value:
            return builder.inttoptr(args[0], context.get_value_type(signature.return_type))

        return types.CPointer(element)(types.int64), emit

    return pointer


words: Final = _pointer_to(types.int64)
ints: Final = _pointer_to(types.int32)
tags: Final = _pointer_to(types.uint16)
octets: Final = _pointer_to(types.uint8)
floats: Final = _pointer_to(types.float32)
doubles: Final = _pointer_to(types.float64)


def _signature(arguments: int, emit: Callable[..., Value | None]) -> Any:
    """An intrinsic from int64s to an int64."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Value:
        result = emit(Emitter(builder), *args)
        return constant(args[0].type, 0) if result is None else result

    return types.int64(*[types.int64] * arguments), generate


@intrinsic
def copy_bytes(_: Any, dst: Any, src: Any, size: Any) -> Any:
    return _signature(3, Emitter.copy)


@intrinsic
def warm_cache(_: Any, address: Any) -> Any:
    return _signature(1, Emitter.warm_cache)


@intrinsic
def straight_run(_: Any, pc: Any, frame: Any, m: Any) -> Any:
    """Only a call. The function is compiled apart, since numba would optimise it again in each caller."""
    binding.add_symbol(STRAIGHT_RUN, 1)  # numba links what it compiles, though we never run its copy
    return _signature(3, lambda e, *args: e.call_named(STRAIGHT_RUN, I64, args))


@intrinsic
def add_atomically(_: Any, address: Any, value: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Value:
        operation = "fadd" if args[1].type in (FLOAT, DOUBLE) else "add"
        pointer = builder.inttoptr(args[0], args[1].type.as_pointer())
        return builder.atomic_rmw(operation, pointer, args[1], "monotonic")

    return value(types.int64, value), emit


@intrinsic
def swap_atomically(_: Any, address: Any, expected: Any, value: Any) -> Any:
    """Stores `value` if memory holds `expected`. Returns what it held."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, args: Any) -> Value:
        pointer = builder.inttoptr(args[0], args[1].type.as_pointer())
        return builder.extract_value(builder.cmpxchg(pointer, args[1], args[2], "monotonic"), 0)

    return value(types.int64, value, value), emit


@intrinsic
def claim_if_free(_: Any, owners: Any, tag: Any) -> Any:
    """Tags CLAIM_WIDTH granules of an output and returns 1, if no other writer of this launch has one."""

    def emit(e: Emitter, owners: Value, tag: Value) -> Value:
        found, ours = e.load(owners, I16, CLAIM_WIDTH), e.splat(e.builder.trunc(tag, I16), CLAIM_WIDTH)
        free = e.test(e.bits(_foreign(e, found, ours)), "==", 0)
        with e.builder.if_then(free):
            e.store(owners, ours)
        return e.builder.zext(free, tag.type)

    return _signature(2, emit)


@intrinsic
def survey_owners(_: Any, owners: Any, count: Any, tag: Any, other_tag: Any) -> Any:
    """Of `count` granules: FOREIGN if a writer with neither tag has one, else UNWRITTEN if one has none."""
    lanes = 16

    def emit(e: Emitter, owners: Value, count: Value, *tags: Value) -> Value:
        ours, others = (e.splat(e.builder.trunc(tag, I16), lanes) for tag in tags)

        def chunk(start: Value, foreign: Value, unwritten: Value) -> list[Value]:
            inside = e.lanes_below(e.sub(count, start), lanes)
            found = e.select(inside, e.load(e.at(owners, start, 2), I16, lanes), EARLIER_TAG)
            more = e.and_(_foreign(e, found, ours), e.test(found, "!=", others))
            return [e.or_(foreign, e.bits(more)), e.or_(unwritten, e.bits(e.test(found, "==", 0)))]

        foreign, unwritten = e.loop(count, lanes, chunk, I16(0), I16(0))
        return e.select(
            e.test(foreign, "!=", 0), FOREIGN, e.builder.zext(e.test(unwritten, "!=", 0), count.type)
        )

    return _signature(4, emit)


def _foreign(e: Emitter, found: Value, ours: Value) -> Value:
    return e.and_(e.builder.icmp_unsigned(">", found, e.like(found, EARLIER_TAG)), e.test(found, "!=", ours))


@intrinsic
def stamp_read(_: Any, shadow: Any, plane: Any, count: Any, stamp: Any, ordered_below: Any) -> Any:
    return _signature(5, lambda e, *args: _stamp(e, False, *args))


@intrinsic
def stamp_write(_: Any, shadow: Any, plane: Any, count: Any, stamp: Any, ordered_below: Any) -> Any:
    return _signature(5, lambda e, *args: _stamp(e, True, *args))


def _stamp(e: Emitter, writes: bool, shadow: Value, plane: Value, count: Value, *stamps: Value) -> Value:
    """Record an access to `count` granules of SLM. Returns the stamp of one that races with it.

    A stamp is (1 + the thread's signals so far) << STAMP_SHIFT | thread. An access comes before ours
    only if we have waited for a later signal, which is when its stamp is below `ordered_below`.
    Three planes hold the last write, the latest read, and the latest read by any other thread.
    With no race, the result is UNWRITTEN for a read of a granule that has had no write, or else 0.
    """
    lanes = 8  # a wider store would overlap the next message's stamps, and stall its load
    stamp, ordered_below = (e.splat(e.builder.trunc(value, I32), lanes) for value in stamps)

    def is_ours(other: Value) -> Value:
        return e.test(e.and_(e.xor(other, stamp), (1 << STAMP_SHIFT) - 1), "==", 0)

    def racing(other: Value) -> Value:
        return e.select(e.or_(is_ours(other), e.test(other, "<", ordered_below)), 0, other)

    def chunk(start: Value, worst: Value) -> list[Value]:
        inside = e.lanes_below(e.sub(count, start), lanes)
        places = [e.at(e.at(shadow, start, 4), index, plane) for index in range(3)]
        write, read, other_read = (e.load(place, I32, lanes) for place in places)
        if writes:
            found = reduce(lambda a, b: e.call("smax", a, b), map(racing, (write, read, other_read)))
            e.store(places[0], e.select(inside, stamp, write))
        else:
            found = e.select(e.test(write, "==", 0), UNWRITTEN, racing(write))
            runner_up = e.call("smax", other_read, e.call("smin", read, stamp))
            e.store(places[2], e.select(inside, e.select(is_ours(read), other_read, runner_up), other_read))
            e.store(places[1], e.select(inside, e.call("smax", read, stamp), read))
        return [e.call("smax", worst, e.select(inside, found, 0))]

    (worst,) = e.loop(count, lanes, chunk, constant(stamp.type, 0))
    return e.builder.sext(e.call("vector.reduce.smax", worst, returns=I32), count.type)
