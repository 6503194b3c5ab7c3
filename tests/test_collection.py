"""pytest passes over some folders in silence, such as any named `build`."""

from fnmatch import fnmatch
from pathlib import Path

TESTS = Path(__file__).parent


def test_the_test_command_collects_every_file_that_has_tests(pytestconfig):
    def is_collected(path):
        folders = path.relative_to(TESTS).parts[:-1]
        is_hidden = any(
            fnmatch(name, each) for name in folders for each in pytestconfig.getini("norecursedirs")
        )
        return not is_hidden and any(fnmatch(path.name, each) for each in pytestconfig.getini("python_files"))

    with_tests = [path for path in TESTS.rglob("*.py") if "\ndef test_" in path.read_text()]

    assert pytestconfig.getini("testpaths") == [TESTS.name]
    assert not any("ignore" in option for option in pytestconfig.getini("addopts"))
    assert len(with_tests) > 50
    assert [path for path in with_tests if not is_collected(path)] == []
