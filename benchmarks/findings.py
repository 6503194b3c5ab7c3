"""Measure whether a finding's rule swallows a second fault on its own shapes.

    python -m benchmarks.findings

Each fault of `benchmarks.triage_faults` is planted in a late pass, for each reproducer that we can build.
It counts if the kernel then behaves otherwise: other outputs, or another fault, with the listed one waived.
"""

from __future__ import annotations

from collections import Counter

import click
import numpy as np
from tabulate import tabulate

from benchmarks import triage_faults
from benchmarks.triage_faults import Fault, as_foreign, variant_of
from gpujit.sim import Kind
from harness.findings.catalog import load_findings
from harness.findings.recognise import recognise
from harness.trials.makers import our_trial
from harness.trials.trial import Bench, Trial

PLANTED = {
    name: getattr(triage_faults, name)
    for name in (
        *("SHORT_LOOPS", "TIGHT_BOUNDS", "NO_LOAD_MASKS", "NO_BARRIERS", "NO_CLEARING", "NO_REORDERS"),
        *(
            "DOUBLED_ELTWISE",
            "LOST_MULTIPLY",
            "REPEATED_MULTIPLY",
            "LOST_LOAD",
            "LOST_STORE",
            "SUMMED_MAXIMA",
        ),
    )
}


def behaviour(trial: Trial, listed: Trial) -> object:
    """On the first set of inputs."""
    if trial.witness is None:
        return trial.final.kind
    judge = trial.bench.judge(trial.variant.problem)
    simulation = judge.simulation(trial.witness)
    if listed.final.kind in (Kind.MISALIGNED, Kind.SLM_RACE) and listed.final.site:
        simulation.waive(Kind(listed.final.kind), listed.final.site.buffer)
    outcome = simulation.run()
    values = {name: np.ascontiguousarray(array).tobytes() for name, array in outcome.outputs.items()}
    return trial.final.kind, outcome.fault and outcome.fault.kind, values


@click.command(help=__doc__)
def main() -> None:
    findings, bench, counts = load_findings(), Bench(), Counter[str]()
    for finding in findings:
        for variant in (variant_of(each.command) for each in finding.reproducers):
            alone = our_trial(bench, variant)
            if alone.witness is None or recognise(alone, findings) is not finding:
                continue
            usual = behaviour(alone, alone)
            for name, spoil in PLANTED.items():
                with Fault("optimize_alloc_let", spoil).planted():
                    both = our_trial(bench, variant)
                    if behaviour(both, alone) == usual:
                        continue
                    swallowed = {"our kernel": recognise(both, findings)}
                swallowed["a foreign kernel"] = recognise(as_foreign(both), findings)
                counts["planted faults that change behaviour"] += 1
                for witness, by in swallowed.items():
                    counts[f"swallowed in {witness}"] += by is not None
                    if by:
                        click.echo(f"{name} on the shape of {finding.number}, in {witness}: taken for {by}")
    click.echo(tabulate(counts.items()))


if __name__ == "__main__":
    main()
