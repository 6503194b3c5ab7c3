"""Score the result check on faults planted in oneDNN's own kernels.

    python -m benchmarks.planted_faults [--each N] [--seed N] [LOG_OR_DIR...]

A mutant that passes is run beside its original on dense, wide-ranging data. If the two differ
anywhere, the check has missed a fault. If not, the change was harmless, and is left out of the score.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from random import Random
from typing import Final, NamedTuple

import click
import numpy as np
from tabulate import tabulate

from benchmarks.mutators import MUTATORS, Mutant, Mutator, mutate
from gpujit.ir.types import Type
from gpujit.kernel import Kernel
from gpujit.problem import Problem
from gpujit.sim import Simulation
from harness.execute import Verdict, check_results, memory_needed
from harness.execute.host import bind_arguments
from harness.logs.catalog import LogRef, bundled_logs, find_logs
from harness.logs.recorded_kernel import kernel_from_log
from harness.reference import Tensors, make_inputs
from harness.reference.operands import operands_of
from harness.status import Status

MAX_FLOPS: Final = 6 * 10**8  # keeps the run short
HUGE_BYTES: Final = 24 << 30
SAMPLING_BYTES: Final = 2 << 30  # the budget, so that a huge problem is sampled on any machine
FAULTS_A_KERNEL: Final = 5
REACHES: Final = (2, 16, 256, 4)  # of the oracle's values, either side of zero


class Planted(NamedTuple):
    mutator: str
    log: LogRef
    mutant: Mutant
    verdict: Verdict
    changes_behaviour: bool

    @property
    def fate(self) -> str:
        if self.verdict.status is Status.FAILED:
            return "caught"
        return "missed" if self.changes_behaviour else "harmless"


def differs_on_dense_data(problem: Problem, original: Kernel, mutant: Kernel) -> bool:
    """An oracle that needs no reference: bit for bit, on data chosen with no regard for exactness."""
    for trial, reach in enumerate(REACHES):
        random, inputs = np.random.default_rng(trial), make_inputs(problem, seed=trial + 1)
        for name, type_ in _free_inputs(problem, inputs).items():
            low, high = (max(type_.min, -reach), min(type_.max, reach)) if type_.is_int else (-reach, reach)
            values = random.uniform(low, high, inputs[name].shape).astype(np.float32)
            inputs[name] = np.rint(values) if type_.is_int else values
        bound = bind_arguments(problem, original, inputs)
        before, after = (
            Simulation(k.body, k.launch, bound.buffers, bound.scalars).run() for k in (original, mutant)
        )
        if after.fault or any(
            after.outputs[name].tobytes() != old.tobytes() for name, old in before.outputs.items()
        ):
            return True
    return False


def _free_inputs(problem: Problem, inputs: Tensors) -> dict[str, Type]:
    """All but the scales, and the zero points that the problem states."""
    types = {name: tensor.type for name, tensor in problem.tensors.items() if name in inputs}
    for name, operand in operands_of(problem).items():
        if name.startswith(("binary", "prelu")) or (name.endswith("zero_points") and operand.loud):
            types[name] = operand.type
    return types


def _suits(name: str, problem: Problem) -> bool:
    if name == "compute_in_32_bits":
        return memory_needed(problem) > HUGE_BYTES
    return problem.flops <= MAX_FLOPS and memory_needed(problem) < SAMPLING_BYTES


def plant(logs: Sequence[LogRef], mutators: Mapping[str, Mutator], each: int, seed: int) -> Iterator[Planted]:
    """Up to `each` faults of each mutator, one at a time, in kernels that were right before."""
    random, wanted = Random(seed), Counter(dict.fromkeys(mutators, each))
    for log in random.sample(logs, len(logs)):
        assert log.entry is not None
        problem = log.entry.problem
        if not (names := [name for name, _ in (+wanted).most_common() if _suits(name, problem)]):
            continue
        kernel = kernel_from_log(log.read(), problem)
        tries = ((name, mutate(kernel, mutators[name], random)) for name in names)
        mutants = list(islice(((name, mutant) for name, mutant in tries if mutant), FAULTS_A_KERNEL))
        if not mutants or check_results(problem, kernel, memory=SAMPLING_BYTES).status is not Status.PASSED:
            continue
        for name, mutant in mutants:
            wanted[name] -= 1
            verdict = check_results(problem, mutant.kernel, memory=SAMPLING_BYTES)
            changed = verdict.status is Status.FAILED or name == "compute_in_32_bits"
            changed = changed or differs_on_dense_data(problem, kernel, mutant.kernel)
            yield Planted(name, log, mutant, verdict, changed)


@click.command()
@click.option("--each", default=12, help="Mutants of each mutator.")
@click.option("--seed", default=0)
@click.argument("paths", nargs=-1, type=Path)
def main(each: int, seed: int, paths: tuple[Path, ...]) -> None:
    logs = [log for log in (find_logs(paths) if paths else bundled_logs()) if log.entry]
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    checks: Counter[str] = Counter()
    kinds = {name: kind for kind, mutators in MUTATORS.items() for name in mutators}
    every_mutator = {name: MUTATORS[kind][name] for name, kind in kinds.items()}
    for planted in plant(logs, every_mutator, each, seed):
        counts[kinds[planted.mutator]][planted.fate] += 1
        counts["all"][planted.fate] += 1
        if planted.fate == "caught":
            checks[planted.verdict.kind] += 1
        else:
            print(f"{planted.fate}: {planted.mutator} in {planted.log} at {planted.mutant.where}", flush=True)
    fates = ("caught", "missed", "harmless")
    rows = [
        [kind, counts[kind].total(), *[counts[kind][fate] for fate in fates]] for kind in (*MUTATORS, "all")
    ]
    print(tabulate(rows, ("kind of fault", "planted", *fates), "github"), end="\n\n")
    print(tabulate(checks.most_common(), ("check", "caught"), "github"), end="\n\n")
    caught, missed = counts["all"]["caught"], counts["all"]["missed"]
    print(
        f"caught {caught} of {caught + missed} that change behaviour: {caught / max(1, caught + missed):.1%}"
    )


if __name__ == "__main__":
    main()
