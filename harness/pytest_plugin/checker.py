"""Checks cases for one pytest process, and sends their results along with the tests' reports."""

from __future__ import annotations

import shlex
import warnings
from collections.abc import Generator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Final

import pytest

from harness.corpus import read_entries
from harness.errors import InputError
from harness.findings.catalog import load_findings
from harness.report.known_failures import KnownFailures
from harness.report.review import Excuses
from harness.report.summary import failure_text
from harness.sweep.cases import Case, parse_gpus, plan_run
from harness.sweep.libraries import find_libraries
from harness.sweep.result import Result, Witness
from harness.sweep.runner import Runner
from harness.sweep.settings import Settings

RESULTS_ATTRIBUTE: Final = "gpujit_results"  # of a test's report
_CHECKER: Final = pytest.StashKey["Checker"]()
_UNREPORTED: Final = pytest.StashKey[list[Result]]()


def checker_of(config: pytest.Config) -> Checker:
    if _CHECKER not in config.stash:
        try:
            config.stash[_CHECKER] = Checker(config)
        except (InputError, OSError) as error:
            raise pytest.UsageError(str(error)) from None
    return config.stash[_CHECKER]


class Checker:
    """Its worker keeps a crash or a hang to the one test."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        libdnnl, known, only = (self.option(name) for name in ("libdnnl", "known-failures", "only"))
        self.excuses = Excuses(
            KnownFailures(Path(known)) if known else None, config.getoption("--gpujit-accept-findings")
        )
        self.settings = Settings(
            libdnnl=Path(libdnnl).resolve(strict=True) if libdnnl else None,
            seed=config.getoption("--gpujit-seed") or 0,
            only=Witness(only) if only else None,
            timeout=config.getoption("--gpujit-timeout"),
            findings=tuple(Path(path).resolve() for path in config.getoption("--gpujit-findings") or ()),
        )
        load_findings(self.settings.findings)  # a mistake is one error now, not one for each failure
        self._runners: dict[Settings, Runner] = {}
        config.pluginmanager.register(self)

    def option(self, name: str) -> str:
        return self.config.getoption(f"--gpujit-{name}") or ""

    def plan(self, args: Sequence[str], gpu: str = "", cfg: str = "", onednn: str = "") -> list[Case]:
        """Raises `InputError` or `ValueError`. What is left out comes from the command line."""
        return plan_run(
            read_entries(args, warnings.warn),
            parse_gpus(gpu or self.option("gpu")),
            cfg or self.option("cfg"),
            [Path(path) for path in self.config.getoption("--gpujit-refs") or ()],
            libraries=find_libraries([onednn or self.option("onednn")]),
        )

    def check(self, item: pytest.Item, cases: Sequence[Case], seed: int | None = None) -> list[Result]:
        settings = self.settings if seed is None else replace(self.settings, seed=seed)
        if settings not in self._runners:
            self.pytest_unconfigure()  # one worker at a time, however many seeds the tests use
            self._runners[settings] = Runner(settings, cores=1)
        results = sorted(self._runners[settings].results(cases), key=lambda result: result.index)
        item.stash.setdefault(_UNREPORTED, []).extend(results)
        return results

    def conclude(self, results: Sequence[Result]) -> None:
        """End the current test as these results deserve, unless they all stand."""
        __tracebackhide__ = True
        excuses = {result.id: self.excuses.reason_for_all(result) for result in results if result.failed}
        if failed := [result for result in results if result.failed and not excuses[result.id]]:
            pytest.fail("\n\n".join(map(failure_text, failed)), pytrace=False)
        if excuses:
            pytest.xfail("; ".join(dict.fromkeys(filter(None, excuses.values()))))
        if not any(result.checked for result in results):
            pytest.skip("; ".join(f"{result.status}: {result.reason}" for result in results))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if results := item.stash.get(_UNREPORTED, None):
            # Extra attributes of a report travel from xdist's workers, remote ones too, to its controller.
            setattr(report, RESULTS_ATTRIBUTE, [result.to_json() for result in results])
            results.clear()
        return report

    def pytest_unconfigure(self) -> None:
        while self._runners:
            self._runners.popitem()[1].close()


def command_of(config: pytest.Config) -> str:
    return shlex.join(["pytest", *map(str, config.invocation_params.args)])
