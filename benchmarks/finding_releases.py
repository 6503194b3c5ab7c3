"""Run the reproducers of findings in oneDNN's own machine code, to see which releases have each.

    python -m benchmarks.finding_releases [--onednn WHICH] [NUMBER]...

A release has a finding if a rule names the failure. Any other failure is printed, to be judged by its reason.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import click

from harness.corpus import parse_entry
from harness.findings.catalog import load_findings
from harness.findings.model import Finding, Reproducer
from harness.onednn import Library, find_library
from harness.onednn.releases import RELEASES
from harness.sweep.cases import plan_run
from harness.sweep.check import check_case
from harness.sweep.result import Result, Witness
from harness.sweep.settings import Settings

_EVERY_WHEEL = ",".join(release.version for release in reversed(RELEASES))


def run_on(library: Library, reproducer: Reproducer) -> Result:
    entry = parse_entry(re.sub(r" --onednn \S+", "", reproducer.command))
    [case] = plan_run([entry], refs=None, libraries=[library])
    return check_case(case, Settings(only=Witness.ONEDNN))


def report(finding: Finding, libraries: Sequence[Library]) -> None:
    named, remarks = [], []
    for library in libraries:
        results = [run_on(library, reproducer) for reproducer in finding.reproducers]
        if any(result.finding == finding.number for result in results):
            named.append(library.version)
        else:
            remarks += [f"    {library.version}: {result.status} {result.reason}" for result in results]
    click.echo("\n".join([f"{finding.number}: {', '.join(named) or 'none'}", *remarks]))


@click.command(help=__doc__)
@click.option("--onednn", default=_EVERY_WHEEL, help="Releases or builds; by default every wheel.")
@click.argument("numbers", nargs=-1, type=int)
def main(onednn: str, numbers: tuple[int, ...]) -> None:
    libraries = [find_library(which) for which in onednn.split(",")]
    for finding in load_findings():
        if not numbers or finding.number in numbers:
            report(finding, libraries)


if __name__ == "__main__":
    main()
