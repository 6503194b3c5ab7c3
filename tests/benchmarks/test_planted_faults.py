"""A sample of the planted-fault suite, on the smaller bundled logs."""

import pytest

from benchmarks.mutators import MUTATORS
from benchmarks.planted_faults import plant
from harness.logs.catalog import bundled_logs
from harness.status import Status

LOGS = sorted(bundled_logs(), key=lambda log: (log.path.stat().st_size, log.path.name))[:130]


@pytest.mark.parametrize("kind", MUTATORS)
def test_each_kind_of_fault_is_caught(kind):
    mutators = {name: mutator for name, mutator in MUTATORS[kind].items() if name != "compute_in_32_bits"}
    count = 6 // len(mutators) + 1
    planted = [p for name, mutator in mutators.items() for p in plant(LOGS, name, mutator, count, seed=0)]
    harmful = [p for p in planted if p.changes_behaviour]
    assert harmful
    assert [(str(p.log), p.mutant.where) for p in harmful if p.verdict.status is not Status.FAILED] == []
