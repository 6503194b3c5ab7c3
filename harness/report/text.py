"""Reports for the terminal and in Markdown."""

from __future__ import annotations

import re
from typing import Final

from tabulate import tabulate

from harness.report.review import Review
from harness.report.summary import facts, headline, printable, summary_line
from harness.report.tables import Table, case_table, detail_tables, main_tables

MAX_TERMINAL_CASES: Final = 60
MAX_TERMINAL_LISTING: Final = 10
_MAX_CELL: Final = 100


def terminal_report(review: Review) -> str:
    results, tables = review.run.results, main_tables(review)
    if 0 < len(results) <= MAX_TERMINAL_CASES:
        tables.insert(0, case_table(results))
    ending = "\n".join(map(printable, [*facts(review), headline(review)]))
    return "\n\n".join([*map(terminal_table, tables), ending])


def terminal_table(table: Table, limit: int = MAX_TERMINAL_LISTING) -> str:
    if not table.is_listing:
        rows = [[printable(cell) for cell in row] for row in table.rows]
        return f"{table.title}\n{tabulate(rows, table.headers)}"
    # A command goes on a line of its own, whole, so that it can be copied.
    shown = table.rows[:limit]
    rows = [[printable(cell) for cell in row[:-1]] for row in shown]
    head, rule, *lines = tabulate(rows, table.headers[:-1], disable_numparse=True).split("\n")
    body = [f"{line}\n    {printable(row[-1])}" for line, row in zip(lines, shown, strict=True)]
    if more := len(table.rows) - len(shown):
        body.append(f"... and {more} more in report.md")
    return "\n".join([table.title, head, rule[:_MAX_CELL], *body])


def markdown_report(review: Review) -> str:
    run = review.run
    parts = ["# gpujit report", f"**{'Red' if review.exit_status else 'Green'}:** {headline(review)}"]
    commands = dict.fromkeys(manifest.command for manifest in run.manifests if manifest.command)
    parts.append("\n".join(f"- {line}" for line in [*map(_code, commands), *map(_escaped, facts(review))]))
    parts.append(_code(summary_line(run.results)))
    for table in [*main_tables(review), *detail_tables(review)]:
        parts.append(f"## {table.title}\n\n{markdown_table(table)}")
    return "\n\n".join(parts) + "\n"


def markdown_table(table: Table) -> str:
    if not table.is_listing:
        return tabulate([list(map(_escaped, row)) for row in table.rows], table.headers, tablefmt="github")
    rows = [[*map(_escaped, row[:-1]), _code(row[-1]).replace("|", "\\|")] for row in table.rows]
    # Padding thousands of rows to the longest reason would make the file many times larger.
    return "\n".join(f"| {' | '.join(row)} |" for row in [table.headers, ["---"] * len(table.headers), *rows])


def _escaped(value: object) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", printable(value))


def _code(value: object) -> str:
    text = printable(value)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
