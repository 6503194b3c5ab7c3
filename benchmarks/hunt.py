"""Write a batch of small, distinct cases for a sweep of the real oneDNN, dealt out to the GPUs in turn.

    python -m benchmarks.hunt --seed N --count N SOURCE [BENCHDNN_ARGS]

`listed` samples the problems of the benchdnn arguments. The other sources start from `gpujit generate`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from math import prod
from random import Random
from typing import Final, TypeVar

import click

from gpujit.hw import GPUS, Gpu
from gpujit.ir.types import BF8, BF16, F16, F32, HF8, S8, S32, U8
from gpujit.problem import EltwisePostOp, PoolProblem, Primitive, Problem
from harness.corpus import format_problem, read_entries
from harness.corpus.generate import generate
from harness.corpus.generate.recipes import BY_FEATURE
from harness.corpus.generate.twists import rare_post_op
from harness.corpus.reader import MAX_PROBLEMS
from harness.corpus.validity import find_refusal

P = TypeVar("P", bound=Problem)

_MAX_FLOPS: Final = 2**21
_MAX_ELEMENTS: Final = 2**14
_DST_TYPES: Final = (F32, F16, BF16, S32, S8, U8, BF8, HF8)


def _unchanged(problem: Problem, rng: Random) -> Problem | None:
    return problem


def _with_any_dst_type(problem: P, rng: Random) -> P:
    """Each conversion has an emitter of its own. Half of the problems keep their type."""
    if problem.direction.is_forward and rng.random() < 0.5:
        return replace(problem, dst_type=rng.choice(_DST_TYPES))
    return problem


def _in_plain_layouts(problem: Problem, rng: Random) -> Problem | None:
    """oneDNN reorders these, with kernels that only `--onednn` runs."""
    if isinstance(problem, PoolProblem) or any(tensor.strides for tensor in problem.tensors.values()):
        return None
    src_tag, dst_tag = (rng.choice(("abx", "abx", "abx", "axb", "any")) for _ in range(2))
    wei_tag = rng.choice(("abx", "abx", "axcb" if problem.has_groups else "axb"))
    return replace(_with_any_dst_type(problem, rng), src_tag=src_tag, wei_tag=wei_tag, dst_tag=dst_tag)


def _with_any_post_ops(problem: Problem, rng: Random) -> Problem | None:
    """Each function has an emitter of its own."""
    if not problem.direction.is_forward:
        return None
    # A comparison or a rounding would magnify the last bit of an inexact function before it.
    exact = [op for op in problem.attrs.post_ops if not isinstance(op, EltwisePostOp)]
    post_ops = (*exact[:1], rare_post_op(problem.dst_shape, rng))
    return replace(_with_any_dst_type(problem, rng), attrs=replace(problem.attrs, post_ops=post_ops))


_CHANGES: Final[dict[str, Callable[[Problem, Random], Problem | None]]] = {
    "generated": _unchanged,
    "features": _unchanged,
    "large": _unchanged,
    "plain": _in_plain_layouts,
    "post-ops": _with_any_post_ops,
}


def _is_small(problem: Problem, scale: int) -> bool:
    elements = max(prod(tensor.shape) for tensor in problem.tensors.values())
    return problem.flops <= scale * _MAX_FLOPS and elements <= scale * _MAX_ELEMENTS


def _drawn(source: str, seed: int, gpu: Gpu, scale: int) -> Iterator[Problem]:
    rng, seen = Random(seed), set()
    wanted = BY_FEATURE if source == "features" else ()
    for drawn in generate(seed, MAX_PROBLEMS, wanted, gpu, large=source == "large"):
        if drawn.primitive is Primitive.CONV_V2 or not (source == "large" or _is_small(drawn, scale)):
            continue  # no release has the v2 generator
        problem = _CHANGES[source](drawn, rng)
        if problem and problem not in seen and not find_refusal(problem):
            seen.add(problem)
            yield problem


def _listed(arguments: Sequence[str], seed: int, scale: int) -> list[Problem]:
    entries = read_entries(arguments, lambda warning: click.echo(warning, err=True))
    distinct = dict.fromkeys(entry.problem for entry in entries if entry.status is None)
    problems = [problem for problem in distinct if _is_small(problem, scale)]
    Random(seed).shuffle(problems)
    return problems


@click.command(help=__doc__, context_settings={"ignore_unknown_options": True})
@click.option("--seed", default=0, show_default=True)
@click.option("--count", default=1000, show_default=True)
@click.option("--scale", default=1, show_default=True, help="Allow problems this many times as large.")
@click.argument("source", type=click.Choice([*_CHANGES, "listed"]))
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def main(seed: int, count: int, scale: int, source: str, arguments: tuple[str, ...]) -> None:
    listed = _listed(arguments, seed, scale) if source == "listed" else None
    for turn, gpu in enumerate(GPUS.values()):
        own_seed = seed * len(GPUS) + turn
        problems = _drawn(source, own_seed, gpu, scale) if listed is None else listed[turn :: len(GPUS)]
        for problem in islice(problems, len(range(turn, count, len(GPUS)))):
            click.echo(f"gpujit run --gpu {gpu.name} {format_problem(problem)}")


if __name__ == "__main__":
    main()
