"""`gpujit findings`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import click

from harness.cli import options
from harness.findings.catalog import load_findings
from harness.findings.page import as_toml, entry, summary_table, whole_list


@click.command()
@options.findings
@click.option("--all", "in_full", is_flag=True, help="Print every entry after the table.")
@click.option("--toml", is_flag=True, help="Print them with their rules, in the form that --findings takes.")
@click.argument("numbers", nargs=-1, type=int, metavar="[NUMBER]...")
def findings(findings: Sequence[Path], in_full: bool, toml: bool, numbers: Sequence[int]) -> None:
    """List the known faults of oneDNN, or explain some of them."""
    known = {finding.number: finding for finding in load_findings(tuple(findings))}
    for number in numbers:
        if number not in known:
            raise click.BadParameter(f"there is no finding {number}", param_hint="NUMBER")
    chosen = [known[number] for number in numbers or known]
    if toml:
        click.echo(as_toml(chosen))
    elif numbers:
        click.echo("\n\n".join([summary_table(chosen), *map(entry, chosen)]))
    else:
        click.echo(whole_list(chosen) if in_full else summary_table(chosen))
