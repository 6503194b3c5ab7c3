"""The cache of the machine's object code."""

import os
import re
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import pytest

from gpujit.sim.machine import loader
from gpujit.sim.machine.loader import cache_path, cached_code, sources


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


def test_the_key_covers_numba_and_every_module_of_ours_that_is_compiled():
    listed = set(sources())
    imported = set()
    for path in [path for path in listed if path.parent.name == "machine" and path.name != "loader.py"]:
        imported.update(re.findall(r"^from (gpujit\S*) import", path.read_text(), re.MULTILINE))
    assert {Path(find_spec(name).origin) for name in imported} <= listed
    assert any(version("numba") in path.read_text() for path in listed)


def test_a_changed_source_gets_another_file(tmp_path, monkeypatch):
    monkeypatch.setattr(loader, "sources", lambda: [tmp_path / "source"])
    paths = set()
    for text in "ab":
        (tmp_path / "source").write_text(text)
        paths.add(cache_path())
    assert len(paths) == 2


def test_code_is_compiled_even_if_numba_is_told_not_to():
    program = """
from gpujit.sim.machine.intrinsics import compile_to_llvm, jitted
helper = jitted(lambda x: x + 12345)
print(compile_to_llvm(lambda x: helper(x))[0])
"""
    environment = {**os.environ, "NUMBA_DISABLE_JIT": "1"}
    assert "12345" in subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)
