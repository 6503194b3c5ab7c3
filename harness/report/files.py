"""Writes every report of a run into its folder."""

from __future__ import annotations

from pathlib import Path

from harness.report.exports import csv_report, junit_report
from harness.report.html import html_report
from harness.report.review import Review
from harness.report.text import markdown_report
from harness.sweep.run_folder import REPORTS


def write_reports(review: Review, folder: Path) -> None:
    for name, render in zip(REPORTS, (markdown_report, html_report, csv_report, junit_report), strict=True):
        (folder / name).write_text(render(review), encoding="utf-8", errors="backslashreplace")
