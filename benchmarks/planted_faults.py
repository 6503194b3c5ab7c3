"""Score the result check on faults planted in oneDNN's own kernels.

    python -m benchmarks.planted_faults [--each N] [--seed N] [LOG_OR_DIR...]

A mutant that passes is run beside its original on dense, wide-ranging data. If the two differ
anywhere, the check has missed a fault. If not, the change was harmless, and is left out of the score.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from math import prod
from pathlib import Path
from random import Random
from typing import Final, NamedTuple

import click
import numpy as np
from tabulate import tabulate

from benchmarks.mutators import MUTATORS, Mutant, Mutator, mutate
from gpujit.kernel import Kernel
from gpujit.problem import ConvProblem, Problem
from gpujit.sim import Simulation
from harness.execute import Verdict, check_results, memory_needed
from harness.execute.host import bind_arguments
from harness.logs.catalog import LogRef, bundled_logs, find_logs
from harness.logs.recorded_kernel import kernel_from_log
from harness.reference import make_inputs
from harness.status import Status

MAX_PRODUCTS: Final = 3 * 10**8  # keeps the run short
HUGE_BYTES: Final = 24 << 30  # such a problem has only its addresses checked, which is quick too
TRIALS: Final = 3


class Planted(NamedTuple):
    log: LogRef
    mutant: Mutant
    verdict: Verdict
    changes_behaviour: bool


def differs_on_dense_data(problem: Problem, original: Kernel, mutant: Kernel) -> bool:
    """An oracle that needs no reference: bit for bit, on data chosen with no regard for exactness."""
    for trial in range(TRIALS):
        random, inputs = np.random.default_rng(trial), make_inputs(problem, seed=trial + 1)
        for name in sorted({"src", "wei", "dst"}.intersection(inputs)):
            type_, reach = getattr(problem, f"{name}_type"), 2 * 8**trial
            low, high = (max(type_.min, -reach), min(type_.max, reach)) if type_.is_int else (-reach, reach)
            inputs[name] = random.uniform(low, high, inputs[name].shape).astype(np.float32)
        bound = bind_arguments(problem, original, inputs)
        before, after = (
            Simulation(k.body, k.launch, bound.buffers, bound.scalars).run() for k in (original, mutant)
        )
        if after.fault or any(
            after.outputs[name].tobytes() != old.tobytes() for name, old in before.outputs.items()
        ):
            return True
    return False


@lru_cache(maxsize=64)
def _kernel(log: LogRef, problem: Problem) -> Kernel:
    return kernel_from_log(log.read(), problem)


def _is_huge(problem: Problem) -> bool:
    return memory_needed(problem) > HUGE_BYTES


def plant(logs: Sequence[LogRef], name: str, mutator: Mutator, count: int, seed: int) -> Iterator[Planted]:
    """One fault in each of `count` kernels that were right before."""
    random = Random(f"{seed} {name}")
    for log in random.sample(logs, len(logs)):
        assert log.entry is not None
        problem = log.entry.problem
        products = prod(problem.dst_shape) * (
            prod(problem.wei_shape[1:]) if isinstance(problem, ConvProblem) else 1
        )
        if not (_is_huge(problem) if name == "compute_in_32_bits" else products <= MAX_PRODUCTS):
            continue
        kernel = _kernel(log, problem)
        mutant = mutate(kernel, mutator, random)
        if mutant is None or check_results(problem, kernel).status not in (Status.PASSED, Status.SKIPPED):
            continue
        verdict = check_results(problem, mutant.kernel)
        changed = verdict.status is not Status.PASSED or differs_on_dense_data(problem, kernel, mutant.kernel)
        yield Planted(log, mutant, verdict, changed)
        if (count := count - 1) == 0:
            return


@click.command()
@click.option("--each", default=12, help="Mutants of each mutator.")
@click.option("--seed", default=0)
@click.argument("paths", nargs=-1, type=Path)
def main(each: int, seed: int, paths: tuple[Path, ...]) -> None:
    logs = [log for log in (find_logs(paths) if paths else bundled_logs()) if log.entry]
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    checks: Counter[str] = Counter()
    for kind, mutators in MUTATORS.items():
        for name, mutator in mutators.items():
            for log, mutant, verdict, changed in plant(logs, name, mutator, each, seed):
                fate = "caught" if verdict.status is Status.FAILED else "missed" if changed else "harmless"
                counts[kind][fate] += 1
                counts["all"][fate] += 1
                checks[verdict.kind] += fate == "caught"
                if fate != "caught":
                    print(f"{fate}: {name} in {log} at {mutant.where}", *verdict.notes, sep="\n    note: ")
    fates = ("caught", "missed", "harmless")
    rows = [
        [kind, counts[kind].total(), *[counts[kind][fate] for fate in fates]] for kind in (*MUTATORS, "all")
    ]
    print(tabulate(rows, ("kind of fault", "planted", *fates), "github"), end="\n\n")
    print(tabulate((+checks).most_common(), ("check", "caught"), "github"), end="\n\n")
    caught, missed = counts["all"]["caught"], counts["all"]["missed"]
    print(
        f"caught {caught} of {caught + missed} that change behaviour: {caught / max(1, caught + missed):.1%}"
    )


if __name__ == "__main__":
    main()
