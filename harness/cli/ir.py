"""`gpujit ir`."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from itertools import islice

import click

from gpujit.compile import build_kernel
from gpujit.errors import BadConfig, Declined, OverBudget, PassError, Unimplemented
from gpujit.hw import find_gpu
from gpujit.ir.printer import format_stmt
from gpujit.stages import FINAL_STAGE, find_stage
from harness.cli import options
from harness.cli.terminal import warn
from harness.corpus import read_entries
from harness.sweep.cases import DEFAULT_GPU


@click.command(context_settings=options.TAKES_BENCHDNN_ARGS)
@click.option("--gpu", default=DEFAULT_GPU, show_default=True, help="One GPU or product.")
@options.cfg
@click.option("--after", metavar="STAGE", help="An index from 0, or a pass: simplify_pass, simplify_pass#2.")
@click.option("--annotate", is_flag=True, help="Add what oneDNN's printer leaves out, as @{...}.")
@options.ignored("--refs", "--onednn", "--only", "--libdnnl", "--seed", "--memory", "--timeout")
@click.option("--require-refs", is_flag=True, hidden=True, expose_value=False)
@options.benchdnn_args
def ir(gpu: str, cfg: str, after: str | None, annotate: bool, args: Sequence[str]) -> None:
    """Print one problem's IR in oneDNN's syntax; by default the final kernel."""
    entries = list(islice(read_entries(args, warn), 2))
    if len(entries) != 1:
        raise click.UsageError(f"give one problem, not {'several' if entries else 'none'}")
    entry = entries[0]
    try:
        device = find_gpu(entry.gpu or gpu)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--gpu") from None
    try:
        if entry.status:
            raise Declined(entry.reason)
        kernel = build_kernel(entry.problem, device, entry.cfg or cfg)
    except (Declined, Unimplemented, OverBudget, PassError) as error:
        click.echo(f"no kernel: {error}", err=True)
        sys.exit(1)
    except BadConfig as error:
        raise click.BadParameter(str(error), param_hint="--cfg") from None
    body = kernel.body
    if after is not None and after != FINAL_STAGE:
        try:
            body = kernel.stages[find_stage([stage.name for stage in kernel.stages], after)].body
        except LookupError as error:
            raise click.BadParameter(str(error), param_hint="--after") from None
    click.echo(format_stmt(body, annotate))
