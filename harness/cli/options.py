"""Options that several commands share."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, Final, TypeVar

import click

from gpujit.hw import GPUS
from harness.corpus import reject_old_cfg
from harness.sweep.cases import parse_gpus
from harness.sweep.result import Witness

F = TypeVar("F", bound=Callable[..., Any])

TAKES_BENCHDNN_ARGS: Final = {"ignore_unknown_options": True}
FILE: Final = click.Path(exists=True, dir_okay=False, path_type=Path)
ANY_PATH: Final = click.Path(path_type=Path)
_BYTE_UNITS: Final = {"": 1, "K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def ignored(*names: str) -> Callable[[F], F]:
    """Options that come with a pasted reproducer and mean nothing to this command."""
    return together(*(click.option(name, multiple=True, hidden=True, expose_value=False) for name in names))


def ignored_flags(*names: str) -> Callable[[F], F]:
    return together(*(click.option(name, is_flag=True, hidden=True, expose_value=False) for name in names))


def seconds(text: str) -> float:
    if not (match := re.fullmatch(r"(\d+(?:\.\d*)?)([smh]?)", text)) or not float(match[1]):
        raise ValueError(f"'{text}' is not a time such as 90, 90s, 45m or 8h")
    return float(match[1]) * {"m": 60, "h": 3600}.get(match[2], 1)


def byte_count(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d*)?) ?(?:([KMGT])(?:i?B)?)?", text, re.IGNORECASE)
    count = int(float(match[1]) * _BYTE_UNITS[(match[2] or "").upper()]) if match else 0
    if count < _BYTE_UNITS["M"]:
        raise ValueError(f"'{text}' is not a size such as 800M or 16G")
    return count


def shard(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)/(\d+)", text)) or not 1 <= int(match[1]) <= int(match[2]):
        raise ValueError(f"'{text}' is not I/N with I from 1 to N")
    return int(match[1]), int(match[2])


def _joined_cfg(ctx: click.Context, param: click.Parameter, values: tuple[str, ...]) -> str:
    for value in values:
        reject_old_cfg(value)
    return " ".join(values).strip()


def _joined_gpus(ctx: click.Context, param: click.Parameter, values: tuple[list[str], ...]) -> list[str]:
    return list(dict.fromkeys(name for names in values for name in names))


gpu: Final = click.option(
    "--gpu",
    "gpus",
    type=parse_gpus,
    multiple=True,
    callback=_joined_gpus,
    metavar="A,B",
    help=f"{', '.join(GPUS)}, a product such as bmg, or all.",
)
cfg: Final = click.option(
    "--cfg", multiple=True, callback=_joined_cfg, help="Tiling and overrides, as in oneDNN's cfg variable."
)
benchdnn_args: Final = click.argument("args", nargs=-1, type=click.UNPROCESSED, metavar="BENCHDNN_ARGS")
logs: Final = click.argument("paths", nargs=-1, required=True, type=ANY_PATH, metavar="LOG_OR_DIR...")
jobs: Final = click.option("-j", "--jobs", type=click.IntRange(1, 1024), help="Cores to use; by default all.")
out: Final = click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    help="Run folder; by default reports/DATE-TIME.",
)
review: Final = together(
    click.option("--baseline", type=ANY_PATH, metavar="RUN", help="An earlier run: only new failures count."),
    click.option("--known-failures", type=FILE, help="Failures that are expected, each with its reason."),
    click.option("--accept-findings", is_flag=True, help="Expect the listed faults of oneDNN, on any shape."),
)
findings: Final = click.option(
    "--findings", multiple=True, type=FILE, help="Findings of your own, beside the listed ones."
)
values: Final = together(
    click.option("--libdnnl", type=FILE, help="Another oneDNN 3.x library to use as the reference."),
    click.option("--seed", type=click.IntRange(0), default=0, help="Seed of the input data."),
    click.option("--memory", type=byte_count, metavar="SIZE", help="Use no more than this: 800M, 16G."),
    findings,
)
onednn: Final = click.option(
    "--onednn",
    multiple=True,
    metavar="WHICH",
    help="Also run oneDNN's GPU engine: releases such as 3.13,3.9, or the path of a libdnnl.so.",
)
only: Final = click.option(
    "--only",
    type=click.Choice([Witness.OURS.value, Witness.ONEDNN.value]),
    callback=lambda _context, _parameter, name: name and Witness(name),
    help="Leave the other witness out.",
)
sweep: Final = together(
    jobs,
    out,
    review,
    click.option("--shard", type=shard, metavar="I/N", help="Check only every Nth case, from the Ith."),
    click.option("--time-budget", type=seconds, metavar="TIME", help="Stop after this long: 90s, 45m, 8h."),
    click.option("--timeout", type=seconds, metavar="TIME", help="Fail a case that takes longer than this."),
    click.option("--resume", is_flag=True, help="Keep the results in --out and check the rest."),
)
