"""The host's side of a kernel that is read from a log."""

from pathlib import Path

from gpujit.compile import build_kernel
from gpujit.hw import GPUS
from gpujit.ir.printer import format_stmt
from gpujit.ir.types import BF16, F32
from harness.corpus import parse_problem
from harness.logs.kernel_log import KernelLog
from harness.logs.recorded_kernel import kernel_from_log


def test_weights_with_gaps_are_summed_in_f32_and_converted_after():
    problem = parse_problem("--dir=BWD_W --dt=bf16 --strides=:32x8x1: mb4ic4iw20oc4kw2")
    built = build_kernel(problem, GPUS["xe2"])
    log = KernelLog(Path(), gpu="xe2", config=dict(built.config), body=format_stmt(built.body, annotate=True))

    weights = kernel_from_log(log, problem).arguments["wei"]

    assert (weights.layout.type, weights.user_layout.type) == (F32, BF16)
    assert [block.stride for block in weights.layout.blocks] == [32, 8, 1]
