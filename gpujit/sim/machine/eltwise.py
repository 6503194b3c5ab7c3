"""The machine's eltwise formulas that plain vector instructions cannot express. This is numba code."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gpujit.sim.machine.bytecode import ELTWISE_ALGORITHMS
from gpujit.sim.machine.intrinsics import jitted

ELU, TANH, SQRT, SOFT_RELU, LOGISTIC, EXP, GELU_TANH, GELU_ERF, SWISH = range(9)
LOG, POW, ROUND, HARDSWISH, HARDSIGMOID, MISH, EXP2, LOG2 = range(9, len(ELTWISE_ALGORITHMS))


@jitted
def apply_eltwise(algorithm: int, values: Any, count: int, parameters: Any) -> None:
    alpha, beta = np.float64(parameters[0]), np.float64(parameters[1])
    for i in range(count):
        x: Any = np.float64(values[i])
        if algorithm == EXP2:
            y: Any = math.exp(x * math.log(2.0))
        elif algorithm == LOG2:
            y = math.log(x) / math.log(2.0)
        elif algorithm == ELU:
            y = x if x > 0 else alpha * math.expm1(x)
        elif algorithm == TANH:
            y = math.tanh(x)
        elif algorithm == SQRT:
            y = math.sqrt(x)
        elif algorithm == SOFT_RELU:
            y = x if alpha * x > 40 else math.log1p(math.exp(alpha * x)) / alpha
        elif algorithm == LOGISTIC:
            y = 1 / (1 + math.exp(-x))
        elif algorithm == EXP:
            y = math.exp(x)
        elif algorithm == GELU_TANH:
            y = x / (1 + math.exp(-math.sqrt(8 / math.pi) * (x + 0.044715 * x * x * x)))
        elif algorithm == GELU_ERF:
            y = x / 2 * math.erfc(-x / math.sqrt(2.0))
        elif algorithm == SWISH:
            y = x / (1 + math.exp(-alpha * x))
        elif algorithm == LOG:
            y = math.log(x)
        elif algorithm == POW:
            y = alpha * math.pow(x, beta)
        elif algorithm == ROUND:
            y = np.rint(x)
        elif algorithm == MISH:
            y = x * math.tanh(math.log1p(math.exp(x)))
        else:
            y = min(max(alpha * x + beta, 0.0), 1.0) * (x if algorithm == HARDSWISH else 1.0)
        values[i] = y
