"""From a convolution and a descriptor to its v2 kernel.

In oneDNN: `init_pd` (conv/jit_v2.cpp).
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from gpujit.conv.v2.chooser import ranked_descriptors
from gpujit.conv.v2.descriptor import Descriptor, parse_descriptor
from gpujit.conv.v2.epilogue import post_op_steps
from gpujit.conv.v2.ir_builder import build_ir
from gpujit.conv.v2.launch import make_arguments, make_launch
from gpujit.conv.v2.pipeline import v2_pipeline
from gpujit.conv.v2.plan import Plan, make_plan
from gpujit.conv.v2.plan_text import format_plan
from gpujit.conv.v2.problem import Problem, fit, misordered, read_problem
from gpujit.errors import BadConfig, Declined
from gpujit.hw import Gpu
from gpujit.ir.context import Context
from gpujit.kernel import Kernel
from gpujit.passes.pipeline import Edit, run_pipeline
from gpujit.problem import ConvProblem


def parse_cfg(cfg: str) -> Descriptor | None:
    """The descriptor in `cfg`, if any. `cuts=N` is passed over: pooling may share the sweep."""
    text = " ".join(word for word in cfg.split() if not word.startswith("cuts="))
    return parse_descriptor(text) if text else None


def build(problem: ConvProblem, gpu: Gpu, cfg: str = "", edits: Sequence[Edit] = ()) -> Kernel:
    """`cfg` is a kernel descriptor; with none, we choose one of our own."""
    wanted, seen = parse_cfg(cfg), read_problem(problem, gpu)
    plan = make_plan(fit(wanted, seen, gpu), gpu) if wanted else _first_plan(seen, gpu)
    desc = plan.desc
    context = Context(gpu, desc.simd, desc.regs)
    body = build_ir(plan, list(post_op_steps(problem)), context)
    stages = run_pipeline(v2_pipeline(desc), body, context, edits)
    return Kernel(
        make_launch(desc, seen, gpu),
        make_arguments(desc, seen),
        stages,
        stages[-1].body,
        cfg=str(replace(desc, notes={})),
        config=desc.dump(),
        plan=format_plan(plan, gpu.grf_size),
    )


def relaunch(kernel: Kernel, problem: ConvProblem) -> Kernel:
    """The same code, launched for another shape. Types and attributes must be those it was built for.

    Raises `BadConfig` if the kernel does not take that shape.
    """
    gpu, built = kernel.launch.gpu, parse_descriptor(kernel.cfg)
    seen = read_problem(problem, gpu)
    if replace(fit(built, seen, gpu), values=built.values) != built:
        raise BadConfig("the kernel was built for other types, or other gaps in its tensors")
    return replace(kernel, launch=make_launch(built, seen, gpu), arguments=make_arguments(built, seen))


def _first_plan(problem: Problem, gpu: Gpu) -> Plan:
    *hopeful, last = ranked_descriptors(problem, gpu)
    for desc in hopeful:
        with suppress(BadConfig):
            return make_plan(fit(desc, problem, gpu), gpu)
    for misorder in misordered(last, problem):  # oneDNN's descriptors take the same orders
        raise Declined(misorder)
    return make_plan(fit(last, problem, gpu), gpu)
