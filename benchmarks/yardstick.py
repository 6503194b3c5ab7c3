"""T, the unit of the speed targets: oneDNN's f32 CPU convolution on the 23 ResNet-50 layers, on one core."""

from __future__ import annotations

import time
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import corpora
from gpujit.problem import ConvProblem
from harness.corpus import read_entries
from harness.onednn.binding import Scope
from harness.onednn.enums import Arg
from harness.reference import load_reference


def resnet50_layers() -> list[ConvProblem]:
    batch = Path(corpora.__file__).parent / "resnet50"
    problems = [entry.problem for entry in read_entries(["--conv", f"--batch={batch}"], print)]
    return [problem for problem in problems if isinstance(problem, ConvProblem)]


def measure_t() -> float:
    """In seconds. Only the convolutions count, each the better of two runs: no reorders, no page faults."""
    execute, seconds = Scope.execute, []

    def timed(scope: Scope, descriptor: Any, memories: Any) -> None:
        runs = []
        for _ in range(2 if Arg.WEIGHTS in memories else 0):
            start = time.process_time()
            execute(scope, descriptor, memories)
            runs.append(time.process_time() - start)
        seconds.append(min(runs)) if runs else execute(scope, descriptor, memories)

    with patch.object(Scope, "execute", timed):
        for layer in resnet50_layers():
            tensors = [
                np.ones(shape, np.float32) for shape in (layer.src_shape, layer.wei_shape, layer.dst_shape)
            ]
            load_reference().operations.forward(layer.axes, *tensors)
    return sum(seconds)
