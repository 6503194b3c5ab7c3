"""An experiment's outcomes as tables for the terminal, and as CSV."""

from __future__ import annotations

import csv
from collections import Counter
from collections.abc import Sequence
from typing import Final, TextIO

from gpujit.ir.counts import Counts
from harness.experiment.outcome import Effect, Outcome
from harness.report.exports import inert
from harness.report.summary import printable
from harness.report.tables import Table
from harness.report.text import terminal_table

_MEASURES: Final = ("instructions", "messages", "registers")  # the fields of `Counts`
_LISTED: Final = 10
_MAX_REASON: Final = 120


def terminal_text(outcomes: Sequence[Outcome]) -> str:
    tables = [_measures(outcomes), _largest_changes(outcomes), _obstacles(outcomes), _broken(outcomes)]
    return "\n\n".join([*(terminal_table(table) for table in tables if table.rows), _summary(outcomes)])


def _summary(outcomes: Sequence[Outcome]) -> str:
    effects = Counter(outcome.effect for outcome in outcomes)
    tilings = Counter(outcome.tiling_from for outcome in outcomes if outcome.before)
    sources = ", ".join(f"{count} {source}" for source, count in tilings.most_common())
    counts = " ".join(f"{effect.replace(' ', '_')}:{effects[effect]}" for effect in Effect)
    return f"Tilings from: {sources or 'nowhere'}\ncases:{len(outcomes)} {counts}"


def _compared(outcomes: Sequence[Outcome]) -> list[tuple[Outcome, Counts, Counts]]:
    """A broken kernel's size says nothing."""
    kept = (outcome for outcome in outcomes if outcome.effect in (Effect.HOLDS, Effect.UNCHANGED))
    return [(each, each.before, each.after) for each in kept if each.before and each.after]


def _change(before: int, after: int) -> str:
    return f"{after / before - 1:+.1%}" if before else ""


def _measures(outcomes: Sequence[Outcome]) -> Table:
    compared, rows = _compared(outcomes), []
    for index, measure in enumerate(_MEASURES if compared else ()):
        pairs = [(before[index], after[index]) for _, before, after in compared]
        old, new = map(sum, zip(*pairs, strict=True))
        fewer, more = (
            sum(after < before for before, after in pairs),
            sum(after > before for before, after in pairs),
        )
        rows.append((measure, old, new, _change(old, new), fewer, more))
    headers = "", "before", "after", "change", "cases with fewer", "with more"
    return Table(f"Totals over the {len(compared)} kernels that hold or are unchanged", headers, rows)


def _largest_changes(outcomes: Sequence[Outcome]) -> Table:
    changed = [(outcome, before, after) for outcome, before, after in _compared(outcomes) if before != after]
    changed.sort(
        key=lambda each: -max(abs(new - old) / max(old, 1) for old, new in zip(*each[1:], strict=True))
    )
    rows = [
        (*(f"{old} -> {new}" for old, new in zip(before, after, strict=True)), outcome.command)
        for outcome, before, after in changed[:_LISTED]
    ]
    return Table("The largest changes", (*_MEASURES, "case"), rows, is_listing=True)


def _obstacles(outcomes: Sequence[Outcome]) -> Table:
    """One example for each effect that is no verdict on the results."""
    rows = []
    for effect in (Effect.DOES_NOT_FIT, Effect.UNKNOWN, Effect.NOT_APPLICABLE):
        if found := [outcome for outcome in outcomes if outcome.effect is effect]:
            rows.append((effect, len(found), found[0].reason[:_MAX_REASON], found[0].command))
    return Table("Not compared", ("effect", "cases", "for example", "case"), rows, is_listing=True)


def _broken(outcomes: Sequence[Outcome]) -> Table:
    broken = [outcome for outcome in outcomes if outcome.effect is Effect.BREAKS]
    rows = [(outcome.blamed, outcome.reason[:_MAX_REASON], outcome.command) for outcome in broken[:_LISTED]]
    title = (
        "Broken"
        if len(broken) <= _LISTED
        else f"Broken: the first {_LISTED} of {len(broken)}; --csv lists all"
    )
    return Table(title, ("by", "reason", "case"), rows, is_listing=True)


def write_csv(outcomes: Sequence[Outcome], stream: TextIO) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    counts = [f"{measure}_{when}" for when in ("before", "after") for measure in _MEASURES]
    writer.writerow(["index", "effect", "blamed", "tiling_from", *counts, "reason", "command"])
    blank = ["" for _ in _MEASURES]
    for each in outcomes:
        cells = [each.index, each.effect, each.blamed, each.tiling_from, *(each.before or blank)]
        cells += [*(each.after or blank), each.reason, each.command]
        writer.writerow(inert(printable(cell)) for cell in cells)
