"""benchdnn's drivers. Each module holds all that the readers know about one kind of problem."""

from __future__ import annotations

from typing import Any, Final

from gpujit.problem import Problem
from harness.corpus.drivers.base import Driver
from harness.corpus.drivers.conv import ConvDriver
from harness.corpus.drivers.deconv import DeconvDriver
from harness.corpus.drivers.pool import PoolDriver

DRIVERS: Final[dict[str, Driver[Any]]] = {
    driver.name: driver for driver in (ConvDriver(), DeconvDriver(), PoolDriver())
}
DEFAULT_DRIVER: Final = DRIVERS["conv"]


def driver_of(problem: Problem) -> Driver[Any]:
    return DRIVERS[problem.driver]
