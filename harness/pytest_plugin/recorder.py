"""Gathers a pytest session's results from its workers, for the run folder and the exit status."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pytest

from harness.errors import InputError
from harness.pytest_plugin.checker import RESULTS_ATTRIBUTE, checker_of, command_of
from harness.pytest_plugin.items import NAME_START
from harness.report.files import mark_unfinished, write_reports
from harness.report.review import Review, review_run
from harness.report.summary import summary_line
from harness.report.text import terminal_report
from harness.sweep.formats import parse_result
from harness.sweep.identity import digest
from harness.sweep.result import Result
from harness.sweep.run import Pending, Run
from harness.sweep.run_writer import RunWriter
from harness.sweep.runner import manifest_of


def record(config: pytest.Config) -> None:
    is_worker = hasattr(config, "workerinput")
    if not (is_worker or config.getoption("collectonly")):
        config.pluginmanager.register(Recorder(config))


class Recorder:
    def __init__(self, config: pytest.Config) -> None:
        self.checker = checker_of(config)
        manifest = replace(manifest_of(command_of(config), [], self.checker.settings), plan="")
        self.run, self.writer = Run([manifest]), None
        self.review: Review | None = None
        self._waiting: dict[str, Pending] = {}  # by the test's id
        self._seen: Counter[str] = Counter()
        if out := self.checker.option("out"):
            try:
                self.writer = RunWriter(Path(out), manifest)
            except InputError as error:
                raise pytest.UsageError(str(error)) from None
            self.run = self.writer.run
            mark_unfinished(self.writer.folder)
            config.add_cleanup(self.writer.release)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._plan([item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._plan(ids)

    def _plan(self, node_ids: Sequence[str]) -> None:
        cases = [node_id for node_id in node_ids if f"::{NAME_START}" in node_id]
        if cases and not self._waiting and not self.run.results:
            self._waiting = {name: Pending(digest(name), at, "", "", name) for at, name in enumerate(cases)}
            if self.writer:
                self.writer.expect(len(cases))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for line in getattr(report, RESULTS_ATTRIBUTE, ()):
            self._waiting.pop(report.nodeid, None)
            self._add(parse_result(line))

    def _add(self, result: Result) -> None:
        """Two tests may check the same case, and each keeps its result."""
        self._seen[result.id] += 1
        if self._seen[result.id] > 1:
            result.id = digest(result.id, self._seen[result.id])
        if self.writer:
            self.writer.add(result)
        else:
            self.run.results.append(replace(result, diff=[], mismatch=None).compacted())

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.writer:
            self.writer.close()
        self.run.pending = list(self._waiting.values())
        if not (self.run.results or self.run.pending or self.writer):
            return
        self.review = review_run(self.run, excuses=self.checker.excuses)
        if self.writer:
            write_reports(self.review, self.writer.folder)
        if self.review.faults and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self.review and self.writer:
            terminalreporter.section("gpujit")
            terminalreporter.write_line(f"{terminal_report(self.review)}\n{summary_line(self.run.results)}")
        elif self.review and self.review.faults:
            terminalreporter.section("gpujit")
            terminalreporter.write_line("\n".join(self.review.faults))
