"""The cache of the machine's object code."""

import pytest

from gpujit.sim.machine.loader import cache_path, cached_code


def test_code_is_made_once(tmp_path):
    path = tmp_path / "new" / "machine"
    assert cached_code(path, lambda: b"first") == b"first"
    assert cached_code(path, lambda: b"second") == b"first"


@pytest.mark.parametrize("kept", [0, 10, 32, -1])
def test_a_file_that_is_cut_short_is_made_again(tmp_path, kept):
    cached_code(path := tmp_path / "machine", lambda: b"first")
    path.write_bytes(path.read_bytes()[:kept])
    assert cached_code(path, lambda: b"second") == b"second"
    assert cached_code(path, lambda: b"third") == b"second"


def test_a_folder_that_cannot_be_written_costs_only_time(tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(UserWarning, match="XDG_CACHE_HOME"):
        assert cached_code(tmp_path / "file" / "machine", lambda: b"code") == b"code"


def test_each_cpu_has_its_own_file_in_the_users_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv("NUMBA_CPU_NAME", raising=False)
    native = cache_path()
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    assert cache_path() != native
    assert cache_path().parent == native.parent == tmp_path / "gpujit"
