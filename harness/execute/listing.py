"""The results of the assembly that a level-200 log lists, on the same buffers as its IR."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial
from typing import Final

import numpy as np

from gpujit.errors import Unimplemented
from gpujit.ir.dtypes import numpy_type
from gpujit.ir.types import parse_type
from gpujit.isa.kernel import ArgumentKind, BadMachineCode, MachineKernel
from gpujit.isa.listing import read_listing
from gpujit.kernel import Kernel, Launch
from gpujit.problem import Problem
from gpujit.sim import Dispatch, Fault, Kind, MachineSimulation, Pointer
from harness.execute.host import Bindings
from harness.execute.judge import Judge
from harness.execute.kernels import KernelWitness
from harness.execute.verdict import Verdict
from harness.status import Status
from harness.timing import timed

_EXTERNAL: Final = re.compile(r"^ *(\w+)\.(\w+) = \(nil\)", re.MULTILINE)
_SLM_ALLOC: Final = re.compile(r"^ *alloc \w+\[(\d+)\].*@\{slm\b", re.MULTILINE)


def check_listing(judge: Judge, host: Kernel, assembly: str, body: str) -> Verdict:
    """`host` has the launch and the layouts, and `body` is the annotated IR.

    Only its declarations are read, so the rest of it may lack facts that running it would need.
    """
    try:
        with timed(judge.seconds, "simulation"):
            witness = listing_witness(judge.problem, host, assembly, body)
    except BadMachineCode as error:
        return Verdict(Status.FAILED, str(error), "garbled log")
    except Unimplemented as lack:
        return Verdict(Status.UNIMPLEMENTED, f"in the assembly, {lack}", str(lack))
    verdict = judge.verdict(witness)
    return (
        replace(verdict, reason=f"in the assembly, {verdict.reason}")
        if verdict.status.is_failure
        else verdict
    )


def listing_witness(problem: Problem, host: Kernel, assembly: str, body: str) -> KernelWitness:
    """Raises `BadMachineCode` or `Unimplemented`."""
    launch = host.launch
    code = read_listing(
        assembly.split("\n"),
        launch.gpu.arch,
        name="assembly",
        simd=launch.simd,
        registers=launch.regs,
        slm_bytes=sum(map(int, _SLM_ALLOC.findall(body))),
    )
    return KernelWitness(problem, host, partial(_simulation, code, launch, dict(_EXTERNAL.findall(body))))


def _simulation(
    code: MachineKernel, launch: Launch, types: dict[str, str], bindings: Bindings
) -> MachineSimulation:
    scalars = {**launch.scalars, **bindings.scalars}
    arguments: dict[str, bytes | Pointer | None] = {}
    for argument in code.arguments:
        name = argument.name
        if argument.kind is ArgumentKind.POINTER:
            arguments[name] = Pointer(name) if name in bindings.buffers else None
        elif argument.kind is ArgumentKind.VALUE:
            if name not in scalars or name not in types:
                raise Fault(Kind.MALFORMED, f"the kernel takes {name}, which has no value")
            arguments[name] = np.array(scalars[name]).astype(numpy_type(parse_type(types[name]))).tobytes()
    (x, y, z), (width, height, depth) = launch.groups, launch.threads
    width *= launch.simd
    dispatch = Dispatch(code, (x * width, y * height, z * depth), (width, height, depth), arguments)
    return MachineSimulation([dispatch], bindings.buffers)
