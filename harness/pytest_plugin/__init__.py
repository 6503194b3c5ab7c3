"""A pytest plugin that makes each case of a corpus a test, and gives other tests the fixture `gpujit`.

pytest loads this module in every project of the environment. It does nothing there unless asked, and so
imports the rest only where it is needed.
"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Final

import pytest

if TYPE_CHECKING:
    from harness.pytest_plugin.fixture import Gpujit

_OPTIONS: Final[dict[str, dict[str, Any]]] = {
    "gpu": {"metavar": "A,B", "help": "GPUs or products, such as xe2 or bmg, or all"},
    "cfg": {"metavar": "TEXT", "help": "tiling and overrides"},
    "refs": {"action": "append", "metavar": "PATH", "help": "oneDNN's logs or digests"},
    "onednn": {
        "metavar": "WHICH",
        "help": "also run these releases or builds of oneDNN on the simulated GPU",
    },
    "only": {"choices": ("ours", "onednn"), "help": "leave the other witness out"},
    "libdnnl": {"metavar": "PATH", "help": "another oneDNN 3.x library to use as the reference"},
    "seed": {"type": int, "metavar": "N", "help": "seed of the input data"},
    "known-failures": {"metavar": "FILE", "help": "failures that are expected"},
    "accept-findings": {"action": "store_true", "help": "expect the listed faults of oneDNN"},
    "findings": {"action": "append", "metavar": "FILE", "help": "findings of your own"},
    "timeout": {"type": float, "metavar": "SECONDS", "help": "fail a case that takes longer"},
    "out": {"metavar": "DIR", "help": "write a run folder with the reports of `gpujit run`"},
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("gpujit")
    group.addoption(
        "--gpujit", action="append", default=[], metavar="ARGS", help="benchdnn arguments, as one word"
    )
    for name, details in _OPTIONS.items():
        group.addoption(f"--gpujit-{name}", **details)
    parser.addini("gpujit_batch_files", "patterns of batch files to collect in folders", type="args")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("gpujit") and config.args_source is not pytest.Config.ArgsSource.ARGS:
        config.args = []  # a corpus was asked for, not the tests of the current folder
    names_batch = any(_may_be_batch(Path(arg)) and Path(arg).is_file() for arg in config.args)
    if _is_asked(config) or names_batch or config.getini("gpujit_batch_files"):
        from harness.pytest_plugin.recorder import record

        record(config)


def _is_asked(config: pytest.Config) -> bool:
    names = ["--gpujit", *(f"--gpujit-{name}" for name in _OPTIONS)]
    return any(config.getoption(name) for name in names)


def _may_be_batch(path: Path) -> bool:
    return path.suffix in ("", ".batch")  # benchdnn's own have no suffix


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Other projects have `*.batch` files too, so it takes an option to collect those in folders."""
    config = parent.config
    if parent.session.isinitpath(file_path):
        is_batch = _may_be_batch(file_path)
    elif patterns := config.getini("gpujit_batch_files"):
        is_batch = any(map(file_path.match, patterns))
    else:
        is_batch = file_path.suffix == ".batch" and _is_asked(config)
    if not is_batch:
        return None
    from harness.pytest_plugin.items import BatchFile

    return BatchFile.from_parent(parent, path=file_path)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(session: pytest.Session, items: list[pytest.Item]) -> None:
    if texts := session.config.getoption("gpujit"):
        from harness.pytest_plugin.items import command_line_items

        items += command_line_items(session, texts)


@pytest.fixture
def gpujit(request: pytest.FixtureRequest) -> Gpujit:
    """Checks problems as `gpujit run` does: `gpujit.assert_passes("--conv mb2ic16ih7oc16kh3", gpu="xe2")`."""
    from harness.pytest_plugin.fixture import Gpujit

    return Gpujit(request.node)
