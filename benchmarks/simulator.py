"""Time the simulator alone, lowering and every check included, on one core.

    python -m benchmarks.simulator [LOG_OR_DIR...]

It runs the forward kernels of the logs, or with none, those that we build for ResNet-50.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator
from math import prod
from pathlib import Path

import click
from tabulate import tabulate

from benchmarks.yardstick import measure_t, resnet50_layers
from gpujit.compile import build_kernel
from gpujit.hw import GPUS
from gpujit.kernel import Kernel
from gpujit.problem import ConvProblem, Problem
from gpujit.sim import warm_up
from harness.execute import ResultCheck
from harness.logs.catalog import find_logs
from harness.logs.recorded_kernel import kernel_from_log

SETS = {
    "xehpc": ("--dt=f16", "--stag=axb", "--dtag=axb"),
    "xehpg": ("--dt=u8:s8:u8",),
    "xe2": ("--dt=f32", "--stag=axb", "--dtag=axb"),
}


def kernels(paths: tuple[Path, ...]) -> Iterator[tuple[Problem, Kernel]]:
    for log in find_logs(paths):
        if log.entry and log.entry.problem.direction.is_forward:
            yield log.entry.problem, kernel_from_log(log.read(), log.entry.problem)
    for gpu, options in {} if paths else SETS.items():
        for layer in resnet50_layers("--dir=FWD_I", *options):
            yield layer, build_kernel(layer, GPUS[gpu])


@click.command()
@click.argument("paths", nargs=-1, type=Path)
def main(paths: tuple[Path, ...]) -> None:
    warm_up()
    t = measure_t()
    runs: dict[tuple[str, str, str], list[tuple[float, int]]] = defaultdict(list)
    for problem, kernel in kernels(paths):
        simulation = ResultCheck(problem, kernel).simulation(kernel.body, final=True)
        start = time.process_time()
        fault = simulation.run().fault
        seconds = time.process_time() - start
        if fault:
            raise click.ClickException(f"{problem}: {fault}")
        primitive, flops = "pool", 0
        if isinstance(problem, ConvProblem):
            primitive, flops = (
                "conv",
                2 * prod(problem.dst_shape) * prod(problem.wei_shape[1 + problem.has_groups :]),
            )
        runs[primitive, kernel.launch.gpu.name, str(problem.src_type)].append((seconds, flops))
    rows = []
    for group, measured in sorted(runs.items()):
        seconds, flops = map(sum, zip(*measured, strict=True))
        rows.append([*group, len(measured), seconds, seconds / t, flops / seconds / 1e9 or None])
    print(f"T = {t:.2f} s")
    print(tabulate(rows, ("", "GPU", "type", "kernels", "seconds", "T", "GFLOP/s"), "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
