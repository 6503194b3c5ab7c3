"""Whether two kernels that are spelled differently do the same thing.

Their statements must agree one for one once index arithmetic is taken out. That arithmetic is then run
on sampled threads, through every iteration, and must give the same addresses, masks and conditions.
"""

from __future__ import annotations

from itertools import islice, zip_longest
from textwrap import shorten
from typing import Final

import numpy as np

from gpujit.ir.printer import format_stmt
from gpujit.ir.stmt import EMPTY, Let, Stmt
from gpujit.ir.traverse import find
from gpujit.ir.types import S64
from gpujit.kernel import Launch
from harness.compare.index_trace import IndexTrace, Lanes

SAMPLED_THREADS: Final = 512
MAX_EVENTS: Final = 200_000


def find_inequivalence(
    theirs: Stmt, ours: Stmt, launch: Launch, owners: tuple[str, str] = ("oneDNN's kernel", "ours")
) -> str:
    """Why the kernels are not equivalent, or "" if they are."""
    names = sorted({let.var.name for body in (theirs, ours) for let in find(body, Let) if let.value is None})
    try:
        threads = _sample_threads(names, launch)
        left, right = IndexTrace(theirs, threads), IndexTrace(ours, threads)
        for (a, stmt), (b, own) in zip_longest(left.outline(), right.outline(), fillvalue=("", EMPTY)):
            if a != b:
                return f"{owners[0]} has {_quoted(stmt)} where {owners[1]} has {_quoted(own)}"
        events = zip(left.events(), right.events(), strict=True)
        for (stmt, expected), (_, got) in islice(events, MAX_EVENTS):
            for want, have in zip(expected, got, strict=True):
                if (wrong := np.flatnonzero((want != have).any(axis=1))).size:
                    thread = " ".join(f"{name}={values[wrong[0], 0]}" for name, values in threads.items())
                    return f"{_quoted(stmt)} gets another address, mask or bound on thread {thread}"
        if next(events, None) is not None:
            return f"the kernels run more than {MAX_EVENTS} steps, too long to be shown equivalent"
    except (ValueError, LookupError) as error:
        return f"the kernels cannot be shown equivalent: {error}"
    return ""


def _quoted(stmt: Stmt) -> str:
    line = format_stmt(stmt.map_children(lambda _: EMPTY)).partition("\n")[0]
    return f"`{shorten(line, 160, placeholder=' ...')}`" if line else "the end of a block"


def _sample_threads(names: list[str], launch: Launch) -> dict[str, Lanes]:
    """A column of values for each external variable, half of them on a border of its range."""
    counts = {f"tg_idx{axis}": count for axis, count in enumerate(launch.groups)}
    counts |= {f"local_id{axis}": count for axis, count in enumerate(launch.threads)}
    counts |= {f"{dim}_grid_var": count for dim, count in launch.grid_sizes.items()}
    random = np.random.default_rng(0)
    shape = (SAMPLED_THREADS, 1)
    threads = {}
    for name in names:
        if name in launch.scalars:
            threads[name] = np.full(shape, S64.wrap(launch.scalars[name]), np.int64)
            continue
        count = counts.get(name, 1 if name.endswith("_grid_var") else 4)  # otherwise a host scalar
        borders = random.choice([0, 1 % count, (count - 2) % count, count - 1], shape)
        values = np.where(random.random(shape) < 0.5, borders, random.integers(count, size=shape))
        values[0], values[1] = 0, count - 1
        threads[name] = values * (launch.simd if name == "local_id0" else 1)
    return threads
