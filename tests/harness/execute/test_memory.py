"""The memory budget is the real limit."""

import resource

import pytest

from harness.execute import memory_budget
from harness.execute.memory import cgroup_limits

GROUPS = {
    "v2": ("0::/job/step", {"job/step/memory.max": "max", "job/memory.max": "1000"}),
    "v1": ("5:cpu:/\n4:memory:/job", {"memory/job/memory.limit_in_bytes": "1000"}),
    "container": ("4:memory:/docker/1f2e", {"memory/memory.limit_in_bytes": "1000"}),
}


@pytest.mark.parametrize(("membership", "files"), GROUPS.values(), ids=list(GROUPS))
def test_the_limit_of_a_cgroup_or_of_one_above_it_is_found(tmp_path, membership, files):
    for name, text in {"cgroup": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(cgroup_limits(tmp_path / "cgroup", tmp_path)) == [1000]


def test_the_user_can_lower_the_budget_but_not_raise_it():
    assert memory_budget(1 << 20) == 1 << 20
    assert memory_budget(1 << 60) == memory_budget() < 1 << 60


@pytest.mark.parametrize("limited", [resource.RLIMIT_AS, resource.RLIMIT_DATA])
def test_a_limit_of_the_process_lowers_the_budget(monkeypatch, limited):
    def getrlimit(kind):
        return (1 << 28 if kind == limited else resource.RLIM_INFINITY), resource.RLIM_INFINITY

    monkeypatch.setattr(resource, "getrlimit", getrlimit)
    assert memory_budget() <= 1 << 28
