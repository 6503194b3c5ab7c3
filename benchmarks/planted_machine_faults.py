"""Score the result check on faults planted in the machine code of the real oneDNN.

    python -m benchmarks.planted_machine_faults [--each N] [--seed N] [--onednn WHICH]

Whether a mutant changes behaviour is decided apart from the check: it runs beside its original on dense
data, with no reference and with the checks of waits, regions, races and alignment off. It changes
behaviour if any bit of an output differs, or if it cannot run to its end.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, islice
from random import Random
from typing import Final, NamedTuple

import click
import numpy as np
from tabulate import tabulate

from benchmarks.late_schedules import late_orders
from benchmarks.machine_mutators import MUTATORS, Mutator, Target
from gpujit.errors import Unimplemented
from gpujit.hw import GPUS, Gpu
from gpujit.isa.elf import read_kernel, read_sections
from gpujit.isa.encoding import INSTRUCTION_BYTES
from gpujit.isa.kernel import BadMachineCode, MachineKernel
from gpujit.isa.printer import format_instruction
from gpujit.problem import Problem
from gpujit.sim import Kind
from harness.corpus.formatting import format_problem
from harness.corpus.generate import generate
from harness.execute import Verdict
from harness.execute.primitive import PrimitiveWitness, check_primitive
from harness.onednn import (
    Library,
    PrimitiveError,
    RecordedPrimitive,
    create_primitive,
    find_library,
    stop_processes,
)
from harness.onednn.recording import Launch
from harness.reference import make_inputs
from harness.status import Status

MAX_FLOPS: Final = 10**8  # keeps the run short
FAULTS_A_KERNEL: Final = 4
REACHES: Final = (2, 100)  # of the oracle's values, in each trial
_WAIVED: Final = (Kind.SCOREBOARD, Kind.ILLEGAL_REGION, Kind.SLM_RACE, Kind.MISALIGNED)


@dataclass(frozen=True)
class Subject:
    """One launch of a primitive that passes."""

    problem: Problem
    primitive: RecordedPrimitive
    launch: Launch
    kernel: MachineKernel

    @property
    def code(self) -> slice:
        return read_sections(self.launch.elf)[f".text.{self.kernel.name}"]

    def words(self) -> list[int]:
        code = self.launch.elf[self.code]
        starts = range(0, len(code), INSTRUCTION_BYTES)
        return [int.from_bytes(code[at : at + INSTRUCTION_BYTES], "little") for at in starts]

    def with_words(self, words: Sequence[int]) -> Subject:
        elf = bytearray(self.launch.elf)
        elf[self.code] = b"".join(word.to_bytes(INSTRUCTION_BYTES, "little") for word in words)
        launch = replace(self.launch, elf=bytes(elf))
        steps = tuple(launch if step is self.launch else step for step in self.primitive.steps)
        kernel = read_kernel(launch.elf, self.kernel.arch)
        return Subject(self.problem, replace(self.primitive, steps=steps), launch, kernel)

    def outputs(self, trial: int) -> list[bytes] | None:
        """On data chosen with no regard for exactness. None if it stops early or spoils an output."""
        problem, reach = self.problem, REACHES[trial]
        random, inputs = np.random.default_rng(trial), make_inputs(problem, seed=trial + 1)
        for name in sorted(problem.tensors.keys() & inputs.keys()):
            type_ = problem.tensors[name].type
            low, high = (max(type_.min, -reach), min(type_.max, reach)) if type_.is_int else (-reach, reach)
            values = random.uniform(low, high, inputs[name].shape).astype(np.float32)
            inputs[name] = np.rint(values) if type_.is_int else values
        simulation = PrimitiveWitness(problem, self.primitive, problem.outputs).simulation(inputs)
        for kind in _WAIVED:
            simulation.waive(kind)
        outcome = simulation.run()
        return None if outcome.fault else [values.tobytes() for values in outcome.outputs.values()]


class Planted(NamedTuple):
    mutator: Mutator
    where: str
    verdict: Verdict
    changes_behaviour: bool

    @property
    def fate(self) -> str:
        if self.verdict.status is Status.UNIMPLEMENTED:
            return "unimplemented"
        if self.verdict.status is Status.FAILED:
            return "caught" if self.changes_behaviour else "caught, no change seen"
        return "missed" if self.changes_behaviour else "harmless"


def subjects(library: Library, gpus: Sequence[Gpu], seed: int) -> Iterator[Subject]:
    random = Random(seed)
    problems = (problem for problem in generate(seed, 10**4, ["slm"]) if problem.flops <= MAX_FLOPS)
    for problem, gpu in zip(problems, cycle(gpus)):
        try:
            primitive = create_primitive(library, problem, gpu)
        except PrimitiveError:
            continue
        if check_primitive(problem, primitive).status is Status.PASSED:
            launch = random.choice([launch for launch in primitive.launches if launch.elf])
            yield Subject(problem, primitive, launch, read_kernel(launch.elf, gpu.arch))


def mutate(subject: Subject, mutator: Mutator, random: Random) -> tuple[Subject, int] | None:
    """At a random one of the instructions that it applies to, if the result is still an instruction."""
    kernel, words = subject.kernel, subject.words()
    indices = range(kernel.entry, len(words))
    for index in random.sample(indices, len(indices)):
        if patch := mutator(Target(kernel, words, index, random)):
            try:
                mutant = subject.with_words([patch.get(at, word) for at, word in enumerate(words)])
            except (BadMachineCode, Unimplemented):
                continue
            if mutant.kernel.instructions != kernel.instructions:
                return mutant, index
    return None


def changes_behaviour(subject: Subject, mutant: Subject, mutator: Mutator, index: int) -> bool:
    variants = [mutant]
    if mutator in MUTATORS["wait"]:
        words = mutant.words()
        orders = late_orders(subject.kernel.instructions, mutant.kernel.instructions, index)
        variants = [mutant.with_words([words[at] for at in order]) for order in orders]
    try:
        return any(
            variant.outputs(trial) != subject.outputs(trial)
            for trial in range(len(REACHES))
            for variant in variants
        )
    except Unimplemented:
        return True


def plant(kernels: Iterator[Subject], mutators: Sequence[Mutator], each: int, seed: int) -> Iterator[Planted]:
    """`each` faults of each mutator, one at a time."""
    random, wanted = Random(seed), Counter(dict.fromkeys(mutators, each))
    for subject in kernels:
        tries = ((mutator, mutate(subject, mutator, random)) for mutator, _ in (+wanted).most_common())
        for mutator, (mutant, index) in list(islice((pair for pair in tries if pair[1]), FAULTS_A_KERNEL)):
            wanted[mutator] -= 1
            old, new = (format_instruction(each.kernel.instructions[index]) for each in (subject, mutant))
            case = f"--gpu {subject.primitive.gpu.name} {format_problem(subject.problem)}"
            where = f"{case}: {subject.kernel.name} instruction {index + 1}"
            verdict = check_primitive(subject.problem, mutant.primitive)
            changed = changes_behaviour(subject, mutant, mutator, index)
            yield Planted(mutator, f"{where}\n    {old}\n    {new}", verdict, changed)
        if not +wanted:
            return


@click.command()
@click.option("--each", default=25, help="Mutants of each mutator.")
@click.option("--seed", default=0)
@click.option("--onednn", "which", default="3.13")
def main(each: int, seed: int, which: str) -> None:
    kinds = {mutator: kind for kind, mutators in MUTATORS.items() for mutator in mutators}
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for planted in plant(subjects(find_library(which), list(GPUS.values()), seed), list(kinds), each, seed):
        counts[kinds[planted.mutator]][planted.fate] += 1
        if planted.verdict.status is not Status.FAILED:
            print(f"{planted.fate}: {planted.mutator.__name__}, {planted.where}", flush=True)
    stop_processes()
    total = sum(counts.values(), Counter())
    fates = ("caught", "missed", "unimplemented", "caught, no change seen", "harmless")
    rows = [
        [kind, row.total(), *(row[fate] for fate in fates)] for kind, row in {**counts, "all": total}.items()
    ]
    print(tabulate(rows, ("kind of fault", "planted", *fates), "github"), end="\n\n")
    caught, changed = total["caught"], total["caught"] + total["missed"]
    print(f"caught {caught} of {changed} that change behaviour: {caught / max(1, changed):.1%}")


if __name__ == "__main__":
    main()
