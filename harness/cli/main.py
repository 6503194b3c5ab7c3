"""The `gpujit` command."""

from __future__ import annotations

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Any, Final

import click

from gpujit.ir.interpreter import collect_rarely
from harness.cli.terminal import say
from harness.errors import InputError

# Each is imported only when it runs, which keeps start-up short.
_COMMANDS: Final = {
    "run": "sweeps",
    "diff": "sweeps",
    "replay": "sweeps",
    "ir": "ir",
    "triage": "triage",
    "experiment": "experiment",
    "findings": "findings",
    "report": "report",
    "accept": "report",
    "generate": "generate",
    "record": "record",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"harness.cli.{_COMMANDS[cmd_name]}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except InputError as error:
            say(str(error), err=True)
        except BrokenPipeError:
            raise
        except OSError as error:
            say(f"{error.filename or 'gpujit'}: error: {error.strerror or error}", err=True)
        ctx.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="gpujit")
def gpujit() -> None:
    """Check oneDNN's Intel GPU convolution and pooling kernels, with no GPU."""


def main() -> None:
    # Workers fill the cores; a thread pool in each would fight them, and would not survive a fork.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    collect_rarely()
    atexit.register(gc.freeze)  # or Python's last collections would scan all that is loaded
    gpujit(prog_name="gpujit")
