"""Output that a closed pipe cannot turn into a lost run."""

from __future__ import annotations

import os
import sys

import click


def say(text: str, err: bool = False) -> None:
    try:
        click.echo(text, err=err)
    except OSError:
        # Nobody is reading, as after `| head` or a hang-up. Python would fail again as it exits.
        stream = sys.stderr if err else sys.stdout
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def warn(message: str) -> None:
    say(f"warning: {message}", err=True)
