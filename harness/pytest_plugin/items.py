"""Cases as pytest items."""

from __future__ import annotations

import warnings
from collections.abc import Generator, Iterator, Sequence
from pathlib import Path
from typing import Any, Final

import pytest

from harness.compare.ir_text import format_diff
from harness.corpus import read_entries
from harness.errors import InputError
from harness.report.known_failures import KnownFailures
from harness.report.text import printable
from harness.status import Status
from harness.sweep.cases import Case, parse_gpus, plan_run
from harness.sweep.check import Settings
from harness.sweep.result import Result
from harness.sweep.runner import Runner

_CHECKER: Final = pytest.StashKey["_Checker"]()


class _Checker:
    """One for each pytest process. Its worker keeps a crash or a hang to the one test."""

    def __init__(self, config: pytest.Config) -> None:
        libdnnl, known = config.getoption("gpujit_libdnnl"), config.getoption("gpujit_known_failures")
        self.known = KnownFailures(Path(known)) if known else None
        self.runner = Runner(
            Settings(Path(libdnnl) if libdnnl else None), 1, config.getoption("gpujit_timeout")
        )
        config.add_cleanup(self.runner.close)
        config.pluginmanager.register(self)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CaseItem) and item.result and report.when == "call":
            # Extra attributes of a report travel from xdist's workers, remote ones too, to its controller.
            report.__dict__["gpujit_result"] = item.result.to_json()
            item.result = None
        return report


class CaseItem(pytest.Item):
    def __init__(self, *, case: Case, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.case = case
        self.result: Result | None = None

    def runtest(self) -> None:
        checker = self.config.stash[_CHECKER]
        [result] = checker.runner.results([self.case])
        self.result = result
        if result.failed and checker.known and (reason := checker.known.reason_for(result)):
            pytest.xfail(reason)
        if result.failed:
            lines = [f"{result.status}, {result.structure}: {result.reason}", result.command]
            pytest.fail("\n".join([*map(printable, lines), format_diff(result.diff)]).strip(), pytrace=False)
        if result.status is not Status.PASSED:
            pytest.skip(f"{result.status}: {result.reason}")

    def reportinfo(self) -> tuple[Path, int, str]:
        span = self.case.entry.span if self.case.entry else None
        return (self.path, span.line - 1 if span and span.path == self.path else 0, self.name)


class BatchFile(pytest.File):
    def collect(self) -> Iterator[CaseItem]:
        try:
            yield from _items(self, [f"--batch={self.path}"])
        except (InputError, ValueError) as error:
            raise self.CollectError(str(error)) from None


def command_line_items(session: pytest.Session, text: str) -> list[CaseItem]:
    try:
        return list(_items(session, [text]))
    except (InputError, ValueError) as error:
        raise pytest.UsageError(str(error)) from None


def _items(parent: pytest.Collector, args: Sequence[str]) -> Iterator[CaseItem]:
    config = parent.config
    if _CHECKER not in config.stash:
        config.stash[_CHECKER] = _Checker(config)
    entries = read_entries(args, warnings.warn)
    refs = [Path(path) for path in config.getoption("gpujit_refs")]
    for case in plan_run(
        entries, parse_gpus(config.getoption("gpujit_gpu")), config.getoption("gpujit_cfg"), refs
    ):
        name = f"{case.index}-{case.gpu} {printable(case.entry.repro if case.entry else '')}"
        yield CaseItem.from_parent(parent, name=name, case=case)
