"""Measure triage on faults whose place is known.

python -m benchmarks.triage stages | shrinking | groups | logs | recorded TRACES
"""

from __future__ import annotations

import csv
import os
import re
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from itertools import cycle
from pathlib import Path
from random import Random
from typing import Final

import click
from tabulate import tabulate

from benchmarks.triage_faults import FAULTS, LOST_STORE, SHORT_LOOPS, planted
from gpujit.hw import GPUS
from gpujit.ir.parser import parse_stmt
from gpujit.ir.printer import format_stmt
from gpujit.ir.stmt import StmtMap
from gpujit.sim import warm_up
from harness.corpus import format_problem, parse_entry
from harness.corpus.generate import generate
from harness.logs.catalog import bundled_logs, find_logs
from harness.logs.records import read_blocks
from harness.report.text import terminal_table
from harness.status import Status
from harness.sweep.cases import Case, Mode, log_cases, numbered, plan_run
from harness.sweep.check import Settings
from harness.sweep.result import Result
from harness.sweep.runner import Runner
from harness.triage.defect import Defect
from harness.triage.explanation import explanation
from harness.triage.groups import Cause
from harness.triage.investigate import Investigation
from harness.triage.present import cause_table
from harness.triage.suspects import suspect_of, suspects_of

RESNET_LAYER: Final = {"conv": "mb32ic64ih56oc64oh56kh3ph1", "pool": "mb32ic64ih112oh56kh3sh2ph1"}
TRIOS: Final = (
    ("optimize_int64_exprs", "fixup_if_conditions", "optimize_barrier"),
    ("inject_send", "inject_dp4a", "average"),
    ("post_ops", "bias_sum", "zero_points"),
)
_LOG_RECORD: Final = re.compile(r"(?m)^(\[[ A-Z]{5}\]  )(=== After \w+|\w+ kernel body:)\n((?:\1.*\n)*)")


def sweep(cases: Sequence[Case]) -> list[Result]:
    warm_up()
    with closing(Runner(Settings(), 1)) as runner:
        return sorted(runner.results(cases), key=lambda result: result.index)


def passing_cases(count: int, seed: int) -> list[Case]:
    """Generated problems on all GPUs, less those that meet a real fault."""
    drawn = zip(generate(seed, count * 3 // 2), cycle(GPUS))
    cases = numbered(Case(Mode.RUN, parse_entry(format_problem(problem)), gpu) for problem, gpu in drawn)
    return [case for case, result in zip(cases, sweep(cases), strict=True) if result.status is Status.PASSED][
        :count
    ]


def resnet_case(name: str, layer: str = "") -> Case:
    options = FAULTS[name].options
    entry = parse_entry(
        f"gpujit run {options} {layer or RESNET_LAYER['pool' if '--pool' in options else 'conv']}"
    )
    return plan_run([entry], refs=None)[0]


def is_named(name: str, defect: Defect | None) -> bool:
    if defect is None:
        return False
    return defect.is_builder if FAULTS[name].is_in_builder else defect.stage == name


def with_wrong_stages(text: str, first: int, spoil: StmtMap) -> str:
    """A log of one kernel, with `spoil` applied to stage `first`, to all after it and to the final kernel."""
    records = list(_LOG_RECORD.finditer(text))
    start = max(i for i, record in enumerate(records) if record[2].endswith("inject_external_var_let"))
    for record in reversed(records[start + first :]):
        prefix, title, lines = record.groups()
        body = spoil(parse_stmt(lines.replace(prefix, "").rstrip()))
        printed = "".join(
            f"{prefix}{line}\n" for line in [title, *format_stmt(body, annotate=True).split("\n")]
        )
        text = text[: record.start()] + printed + text[record.end() :]
    return text


@click.group(help=__doc__)
def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@main.command()
@click.option("--problems", default=12, show_default=True)
@click.option("--seed", default=0)
@click.argument("names", nargs=-1, type=click.Choice(list(FAULTS)))
def stages(problems: int, seed: int, names: Sequence[str]) -> None:
    """Plant each fault, and diagnose every generated problem that it breaks."""
    cases, rows = passing_cases(problems, seed), []
    for name in names or FAULTS:
        own = resnet_case(name, "mb2ic64ih14oh14kh3ph1" if name == "average" else "mb2ic64ih14oc64oh14kh3ph1")
        with planted(name):
            members = Investigation(list(suspects_of(sweep([*cases, own]), print))).diagnoses()
        for member in (missed := [m for m in members if not is_named(name, m.diagnosis.defect)]):
            click.echo(f"{name} was not named:\n{explanation(member)}\n")
        rows.append((name, len(members), len(members) - len(missed)))
        click.echo(name, err=True)
    rows.append(("all", sum(row[1] for row in rows), sum(row[2] for row in rows)))
    click.echo(tabulate(rows, ("fault in", "failures", "right stage")))


@main.command()
@click.argument("names", nargs=-1, type=click.Choice(list(FAULTS)))
def shrinking(names: Sequence[str]) -> None:
    """Plant each fault, and triage a ResNet-50 layer. The time is all of the triage, on the clock."""
    rows = []
    for name in names or FAULTS:
        case, start = resnet_case(name), time.monotonic()
        with planted(name):
            (member,) = Investigation([suspect_of(case)]).explanations()
        seconds, shrunk = time.monotonic() - start, member.reduced
        found = (shrunk.smallest.problem.flops, shrunk.tried, shrunk.is_minimal) if shrunk else ("passes",)
        rows.append((name, is_named(name, member.diagnosis.defect), seconds, case.flops, *found))
        click.echo(name, err=True)
    headers = "fault in", "right stage", "seconds", "FLOP before", "FLOP after", "cases tried", "minimal"
    click.echo(tabulate(rows, headers, floatfmt=".1f"))


@main.command()
@click.option("--problems", default=500, show_default=True)
@click.option("--seed", default=0)
@click.argument("trios", nargs=-1, metavar="[FAULT,FAULT,FAULT]...")
def groups(problems: int, seed: int, trios: Sequence[str]) -> None:
    """Plant three faults at once, sweep, and group the failures."""
    cases = passing_cases(problems, seed)
    for names in [trio.split(",") for trio in trios] or TRIOS:
        with planted(*names):
            show_groups(f"{', '.join(names)}, in {len(cases)} problems", sweep(cases))


@main.command()
@click.option("--count", default=20, show_default=True)
@click.option("--seed", default=0)
def logs(count: int, seed: int) -> None:
    """Make a stage of a bundled log wrong, with all after it, and triage the log."""
    random, verdicts = Random(seed), Counter[str]()
    with tempfile.TemporaryDirectory() as folder:
        for ref in random.sample(list(bundled_logs()), count):
            names = [stage.name for stage in ref.read().stages]
            first = random.randrange(start := names.index("inject_external_var_let"), len(names))
            text = "".join(read_blocks(ref.path)).lstrip()
            text = with_wrong_stages(text, first - start, random.choice([LOST_STORE, SHORT_LOOPS]))
            (path := Path(folder, "wrong.log")).write_text(text)
            (case,) = log_cases(Mode.REPLAY, find_logs([path]))
            if not sweep([case])[0].failed:
                verdicts["harmless change"] += 1
                continue
            (member,) = Investigation([suspect_of(case)], seconds=3).explanations()
            lines = explanation(member).split("\n")
            is_right = f"first wrong stage: {first} {names[first]}" in lines
            verdicts["right stage" if is_right else f"missed {ref.path.name} {first}"] += 1
    click.echo(tabulate(verdicts.most_common()))


@main.command()
@click.argument("traces", type=click.Path(exists=True, path_type=Path))
def recorded(traces: Path) -> None:
    """Group the logs that TRACES/index.tsv marks as wrong."""
    with (traces / "index.tsv").open() as stream:
        paths = [
            traces / row["trace"]
            for row in csv.DictReader(stream, delimiter="\t")
            if row["result"] == "wrong"
        ]
    for title, cases in (
        ("replay", log_cases(Mode.REPLAY, find_logs(paths))),
        ("run --refs", plan_run(None, refs=paths)),
    ):
        for number, cause in enumerate(show_groups(title, sweep(cases)), 1):
            names = [re.findall(r"([\w-]+/\d+)\.log", member.command)[0] for member in cause.members]
            click.echo(f"{number}: {' '.join(sorted(names))}")


def show_groups(title: str, results: Sequence[Result]) -> list[Cause]:
    start = time.monotonic()
    causes = Investigation(suspects := list(suspects_of(results, print))).causes()
    click.echo(f"\n{title}: {len(suspects)} failures, {len(causes)} groups, {time.monotonic() - start:.0f} s")
    click.echo(terminal_table(cause_table(causes), limit=len(causes)))
    return causes


if __name__ == "__main__":
    main()
