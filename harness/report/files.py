"""Writes all that a review leaves in a run's folder."""

from __future__ import annotations

from pathlib import Path

from harness.report.exports import csv_report, junit_of_unfinished_run, junit_report, reproducer_list
from harness.report.html import html_report
from harness.report.review import Review
from harness.report.text import markdown_report
from harness.sweep.run_folder import REPORTS, replace_file, save_pending, save_standing


def mark_unfinished(folder: Path) -> None:
    replace_file(folder / "junit.xml", junit_of_unfinished_run())


def write_reports(review: Review, folder: Path) -> None:
    save_pending(folder, review.run.pending)
    standing = review.standing
    if review.baseline or standing.regressed or standing.kept or standing.unchecked:
        save_standing(folder, standing)
    renderers = (markdown_report, html_report, csv_report, junit_report, reproducer_list)
    for name, render in zip(REPORTS, renderers, strict=True):
        replace_file(folder / name, render(review))
