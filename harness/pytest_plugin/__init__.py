"""A pytest plugin that makes each case of a batch file a test.

pytest loads this module in every project of the environment, so it imports the rest only when asked to.
"""

from __future__ import annotations

from pathlib import Path

import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("gpujit").addoption
    add("--gpujit", action="append", default=[], metavar="ARGS", help="benchdnn arguments, as one word")
    add("--gpujit-gpu", default="", metavar="A,B", help="xelp, xehpg, xehpc, xe2, xe3 or all")
    add("--gpujit-cfg", default="", metavar="TEXT", help="tiling and overrides")
    add("--gpujit-refs", action="append", default=[], metavar="PATH", help="oneDNN's logs")
    add("--gpujit-libdnnl", metavar="PATH", help="another oneDNN 3.x library to use as the reference")
    add("--gpujit-known-failures", metavar="FILE", help="failures that are expected")
    add("--gpujit-timeout", type=float, metavar="SECONDS", help="fail a case that takes longer")
    add("--gpujit-out", metavar="DIR", help="write a run folder with the reports of `gpujit run`")


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("gpujit") and config.args_source is not pytest.Config.ArgsSource.ARGS:
        config.args = []  # a corpus was asked for, not the tests of the current folder
    if out := config.getoption("gpujit_out"):
        from harness.pytest_plugin.recorder import Recorder

        if not hasattr(config, "workerinput") and not config.getoption("collectonly"):
            config.pluginmanager.register(Recorder(config, Path(out)))


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Any `*.batch`, and a file with no suffix, as benchdnn's have, if it is named on the command line."""
    if file_path.suffix != ".batch" and (file_path.suffix or not parent.session.isinitpath(file_path)):
        return None
    from harness.pytest_plugin.items import BatchFile

    return BatchFile.from_parent(parent, path=file_path)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(session: pytest.Session, items: list[pytest.Item]) -> None:
    for text in session.config.getoption("gpujit"):
        from harness.pytest_plugin.items import command_line_items

        items += command_line_items(session, text)
