"""Reports for the terminal and in Markdown."""

from __future__ import annotations

import re
from typing import Final

from tabulate import tabulate

from harness.report.review import Review
from harness.report.tables import Table, case_table, detail_tables, facts, main_tables, summary_line

MAX_TERMINAL_CASES: Final = 60
MAX_TERMINAL_LISTING: Final = 10
_MAX_CELL: Final = 100


def printable(value: object) -> str:
    """Control characters in a name or a log must not drive the terminal or break a file."""
    return (
        "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
        if not (text := str(value)).isprintable()
        else text
    )


def terminal_report(review: Review) -> str:
    results = review.run.results
    tables = [case_table(results)] * (0 < len(results) <= MAX_TERMINAL_CASES) + main_tables(review)
    return "\n\n".join([*map(terminal_table, tables), "\n".join(map(printable, facts(review)))]).strip()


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
    parts = ["# gpujit report"]
    commands = dict.fromkeys(manifest.command for manifest in run.manifests if manifest.command)
    parts.append("\n".join(f"- {line}" for line in [*map(_code, commands), *map(_escaped, facts(review))]))
    parts.append(_code(summary_line(run.results)))
    for table in [*main_tables(review), *detail_tables(review)]:
        parts.append(f"## {table.title}\n\n{markdown_table(table)}")
    return "\n\n".join(parts) + "\n"


def markdown_table(table: Table) -> str:
    last = _code if table.is_listing else _escaped
    rows = [
        [*map(_escaped, row[:-1]), last(row[-1]).replace("|", "\\|" if last is _code else "|")]
        for row in table.rows
    ]
    if not table.is_listing:
        return tabulate(rows, table.headers, tablefmt="github")
    # Padding thousands of rows to the longest reason would make the file many times larger.
    return "\n".join(f"| {' | '.join(row)} |" for row in [table.headers, ["---"] * len(table.headers), *rows])


def _escaped(value: object) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|\b_|_\b", r"\\\g<0>", printable(value))


def _code(value: object) -> str:
    text = printable(value)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"
