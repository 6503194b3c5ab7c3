"""Writes the run folder of a pytest session, from the reports that its workers send."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path

import pytest

from harness.report.files import write_reports
from harness.report.known_failures import KnownFailures
from harness.report.review import review_run
from harness.report.tables import summary_line
from harness.report.text import terminal_report
from harness.sweep.result import Result
from harness.sweep.run_folder import Manifest, RunWriter


class Recorder:
    def __init__(self, config: pytest.Config, folder: Path) -> None:
        self.known = config.getoption("gpujit_known_failures")
        self.manifest = Manifest(shlex.join(["pytest", *map(str, config.invocation_params.args)]))
        self.writer = RunWriter(folder, self.manifest)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._plan([item.nodeid for item in session.items])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: Sequence[str]) -> None:
        self._plan(ids)

    def _plan(self, node_ids: Sequence[str]) -> None:
        self.manifest.planned = sum(" --conv " in name or " --pool " in name for name in node_ids)
        self.writer.save_manifest()

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if line := getattr(report, "gpujit_result", None):
            self.writer.add(Result.from_json(line))

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        review = review_run(
            self.writer.close(), known=KnownFailures(Path(self.known)) if self.known else None
        )
        write_reports(review, self.writer.folder)
        terminalreporter.section("gpujit")
        terminalreporter.write_line(f"{terminal_report(review)}\n{summary_line(review.run.results)}")
