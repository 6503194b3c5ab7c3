"""Our passes, set up as a log's configuration says that oneDNN's were."""

from __future__ import annotations

import re
from math import prod
from typing import Final

from gpujit.conv.config.overrides import parse_overrides
from gpujit.conv.pipeline import conv_pipeline
from gpujit.conv.problem import tensor_type, unswapped_operands
from gpujit.conv.v2.descriptor import parse_descriptor
from gpujit.conv.v2.pipeline import v2_pipeline
from gpujit.errors import Unimplemented
from gpujit.ir.context import Context
from gpujit.ir.layout import parse_sizes
from gpujit.lowering import lower
from gpujit.passes.conv_options import ConvOptions
from gpujit.passes.pipeline import Step
from gpujit.pool.pipeline import POOL_PIPELINE
from gpujit.problem import ConvProblem
from harness.logs.kernel_log import KernelLog, choices_of

_OPERAND_IN_SLM: Final = re.compile(r"^ *alloc [ab]_slm\[(\d+)\]", re.MULTILINE)
_REDUCED_DIMS: Final = {"dst": "ic kd kh kw", "src": "oc kd kh kw", "wei": "mb od oh ow"}  # by the output


def recorded_pipeline(log: KernelLog) -> tuple[list[Step], Context]:
    """The steps that run for this kernel, and a fresh context with no constraints."""
    if not log.stages or not log.is_annotated:
        raise Unimplemented("running single passes on a log that has no annotated stages")
    if log.is_v2:
        desc = parse_descriptor(log.tiling)
        return [step for step in v2_pipeline(desc) if step.when], Context(log.device, desc.simd, desc.regs)
    if log.execution is None or log.entry is None:
        raise Unimplemented("running single passes on a log that has no configuration")
    context = Context(log.device, log.execution.simd, log.execution.regs)
    problem = lower(log.entry.problem).problem
    try:
        steps = (
            conv_pipeline(context.gpu, _options(log, problem))
            if isinstance(problem, ConvProblem)
            else POOL_PIPELINE
        )
    except (KeyError, ValueError) as error:
        raise Unimplemented(f"running single passes on a configuration with no usable {error}") from None
    return [step for step in steps if step.when], context


def _options(log: KernelLog, problem: ConvProblem) -> ConvOptions:
    config = log.config
    words = choices_of(config)
    buffering = parse_overrides(" ".join(f"{key}={words[key]}" for key in "sp" if key in words))
    slm, prefetch = buffering.slm, buffering.prefetch
    a, b, c = unswapped_operands(problem)

    def along_k(tile: str) -> int:
        sizes = dict(parse_sizes(tile))
        return prod(sizes.get(dim, 1) for dim in _REDUCED_DIMS[c].split())

    a_type = tensor_type(problem, b if config["AB Swap Transpose"] == "True" else a)
    x, y, z = map(int, config["Thread group"].split(" x "))
    return ConvOptions(
        fma=config["FMA kind"],
        threads=(x, y, z),
        k_slicing=along_k(words["T"]) > 1,
        reduction_bytes=along_k(words["i"]) * a_type.size,
        unroll=config["Do pipeline unroll"] == "True",
        reuse_headers=config["Reuse headers"] == "True",
        prefetch_bufs=prefetch.bufs if prefetch else 0,
        slm_bufs=slm.bufs if slm else 0,
        gmem_bufs=int(config["GRF buffers for GMEM load"]),
        slm_sync_version=slm.sync_version if slm else -1,
        slm_for_one_operand=slm.a != slm.b if slm else False,
        slm_buffer_size=sum(map(int, _OPERAND_IN_SLM.findall(log.stages[0].text))),
    )
