"""Seeded new problems, small enough to simulate by the thousand and shaped to reach the IR generator."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from math import prod
from random import Random
from typing import Final

from gpujit.arith import div_up
from gpujit.hw import Gpu
from gpujit.problem import Axis, Primitive, Problem
from harness.corpus.generate.drawer import Drawer
from harness.corpus.generate.recipes import BY_FEATURE
from harness.corpus.validity import find_refusal

MAX_FLOPS: Final = 2**28
MAX_ELEMENTS: Final = 2**21
_FAVOURED_SHARE: Final = 0.7
# How each primitive is drawn, and its share in percent.
DRAWS: Final[dict[Primitive, tuple[Callable[[Drawer], Problem], int]]] = {
    Primitive.CONV: (Drawer.any_conv, 64),
    Primitive.CONV_V2: (Drawer.conv_v2, 4),
    Primitive.DECONV: (Drawer.deconv, 14),
    Primitive.POOL: (Drawer.pool, 18),
}
# Where a signed and an unsigned offset of 32 bits overflow.
_OVERFLOWS: Final = (2**31, 2**32)
_LEAST_IMAGE_BYTES: Final = 1 << 14  # of a large problem, so that its minibatch stays a plausible one


def generate(
    seed: int, count: int, wanted: Collection[str] = (), gpu: Gpu | None = None, large: bool = False
) -> Iterator[Problem]:
    """`count` distinct problems. A smaller count gives the first of the same ones.

    Most are drawn to have one of the `wanted` kernel features or passes. With a `gpu`, none has a
    type that it lacks. If `large`, each has just enough images for its offsets to outgrow 32 bits.
    """
    rng = Random(seed)
    drawer = Drawer(rng, gpu)
    favoured = [BY_FEATURE[name] for name in sorted(wanted) if name in BY_FEATURE]
    draws, shares = zip(*DRAWS.values(), strict=True)
    seen: set[Problem] = set()
    while len(seen) < count:
        if favoured and drawer.chance(_FAVOURED_SHARE):
            draw = partial(Drawer.conv, recipe=rng.choice(favoured))
        else:
            (draw,) = rng.choices(draws, shares)
        # Draw the same kind again, or the kinds that are often too large would be rare.
        while True:
            problem = draw(drawer)
            if not _is_small(problem) or not all(map(_meets_input, problem.windows)):
                continue
            if large:
                if _image_bytes(problem) < _LEAST_IMAGE_BYTES:
                    continue
                problem = replace(problem, mb=div_up(rng.choice(_OVERFLOWS), _image_bytes(problem)) + 1)
            if problem not in seen and not find_refusal(problem):
                break
        seen.add(problem)
        yield problem


def _is_small(problem: Problem) -> bool:
    sizes = {name: prod(tensor.shape) for name, tensor in problem.tensors.items()}
    return problem.flops <= MAX_FLOPS and max(sizes["src"] + sizes["dst"], *sizes.values()) <= MAX_ELEMENTS


def _meets_input(axis: Axis) -> bool:
    """If every window lies in the padding, the result says nothing about the kernel."""
    starts = (position * axis.stride - axis.padding for position in range(axis.output))
    return any(
        0 <= start + tap < axis.input for start in starts for tap in range(0, axis.extent, axis.dilation + 1)
    )


def _image_bytes(problem: Problem) -> int:
    activations = problem.tensors["src"], problem.tensors["dst"]
    return max(prod(tensor.shape[1:]) * tensor.type.bits // 8 for tensor in activations)
