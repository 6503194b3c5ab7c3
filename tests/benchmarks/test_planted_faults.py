"""A sample of the planted-fault suite, on the smaller bundled logs."""

import pytest

from benchmarks.mutators import MUTATORS
from benchmarks.planted_faults import plant
from harness.logs.catalog import bundled_logs

LOGS = sorted(bundled_logs(), key=lambda log: (log.path.stat().st_size, log.path.name))[:130]


@pytest.mark.parametrize("kind", MUTATORS)
def test_each_kind_of_fault_is_caught(kind):
    mutators = {name: mutator for name, mutator in MUTATORS[kind].items() if name != "compute_in_32_bits"}
    count = 6 // len(mutators) + 1
    fates = {(str(p.log), p.mutant.where): p.fate for p in plant(LOGS, mutators, count, seed=0)}
    assert "caught" in fates.values()
    assert [place for place, fate in fates.items() if fate == "missed"] == []
