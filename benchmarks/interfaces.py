"""Time every command on small and large inputs, and measure how sweeps scale.

    python -m benchmarks.interfaces [--only GROUP] [--problems N] [TRACES]

Each figure is of a whole command, start-up included. TRACES is a folder of oneDNN's logs with
`resnet50` and `conv-unroll` in it; without it, only the bundled references are read.
"""

from __future__ import annotations

import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import cycle
from pathlib import Path
from typing import Final

import click
from tabulate import tabulate

from benchmarks.measure import GPUJIT, Usage, run_command, start
from harness.logs.catalog import BUNDLED_REFERENCES
from harness.sweep.run import Manifest
from harness.sweep.run_folder import RESULTS, load_run
from harness.sweep.run_writer import RunWriter

PYTEST: Final = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider")
SMALL: Final = "--gpu xe3 --conv --dir=BWD_WB mb2ic16ih7oc16kh3"
NETWORKS: Final = (
    "--gpu xelp --conv --dt=f16 --batch=mobilenetv2",
    "--gpu xe3 --conv --dir=BWD_WB --dt=bf16 --batch=mobilenetv2",
    "--gpu xehpc --conv --dt=u8:s8:u8 --attr-zero-points=src:common:2 --batch=mobilenetv2",
    "--gpu xehpg --conv --dir=BWD_D --dt=bf16 --batch=unet",
    "--gpu xehpc --conv --impl=v2 --dir=FWD_I --dt=f16 --stag=axb --dtag=axb --batch=unet",
    "--gpu xe2 --conv --dt=f16 --batch=net3d",
    "--gpu xehpc --conv --dir=BWD_W --dt=bf16 --batch=net3d",
)
FAILING: Final = "--gpu xehpc --conv --dir=FWD_I --dt=s8:s8:f32 --attr-zero-points=src:common:3"
LAYER: Final = "--gpu xe2 --conv --dir=FWD_I mb{}ic128ih56oc128kh3ph1"
MANY: Final = 30_000
Line = tuple[str, Usage]


@dataclass(frozen=True, slots=True)
class Bench:
    scratch: Path
    traces: Path | None
    problems: int

    def gpujit(self, words: str, *paths: Path) -> Usage:
        """A sweep goes to a new folder `run`, on one core unless `words` say otherwise."""
        command, *args = words.split()
        if command in ("run", "diff", "replay"):
            shutil.rmtree(self.scratch / "run", ignore_errors=True)
            args = ["--out", "run", "-j1", *args]
        return run_command([*GPUJIT, command, *args, *paths], self.scratch)

    def line(self, words: str, *paths: Path) -> Line:
        usage, name = self.gpujit(words, *paths), " ".join([words, *(path.name for path in paths)])
        if words.startswith(("run", "diff", "replay")):
            results = load_run(self.scratch / "run").results
            name += f" ({sum(result.checked for result in results)} checked)"
        return name, usage

    def commands(self) -> Iterator[Line]:
        log = min(BUNDLED_REFERENCES.glob("conv-bwd-w-*"))
        for words in ("run", f"run {SMALL}", *(f"run {network}" for network in NETWORKS), f"ir {SMALL}"):
            yield self.line(words)
        yield self.line("ir --gpu xehpg --conv --dt=f16 mb8ic64ih56oc64kh3ph1")
        for words in ("diff", "diff --per-pass", "replay"):
            large = [self.traces / ("resnet50" if words == "diff" else "conv-unroll")] if self.traces else []
            for path in (log, BUNDLED_REFERENCES, *large):
                yield self.line(words, path)
        yield self.line("triage -j1", self.scratch / "run")
        yield self.line("replay --stage all", log)
        for shape in ("mb1ic32iw11oc16ow4kw2sw3pw1", "mb32ic128ih56iw11oc128oh56ow4kh3kw2sh1sw3ph1pw1"):
            yield self.line(f"triage -j1 {FAILING} {shape}")

    def reports(self) -> Iterator[Line]:
        self.gpujit("run")
        yield "report, of the smoke run", self.gpujit("report --out merged run")
        writer = RunWriter(self.scratch / "many", Manifest(planned=MANY))
        for index, result in zip(range(MANY), cycle(load_run(self.scratch / "run").results)):
            writer.add(replace(result, id=str(index), index=index))
        writer.close()
        yield f"report --baseline, {MANY} cases", self.gpujit("report --out merged many --baseline many")

    def plugin(self) -> Iterator[Line]:
        yield "pytest, the smoke corpus", run_command([*PYTEST, "--gpujit=--batch=smoke"], self.scratch)
        yield self.line(f"generate --seed 1 --count {MANY} -o many.batch")
        yield f"pytest --co, {MANY} problems", run_command([*PYTEST, "--co", "many.batch"], self.scratch)

    def scaling(self) -> Iterator[Line]:
        self.gpujit("generate --seed 2 --count 900 -o some.batch")
        for work in ("--batch=some.batch", LAYER.format(200)):
            yield from (self.line(f"run -j{jobs} {work}") for jobs in (1, 2))
        yield self.line(f"run -j1 {LAYER.format(20)}")

    def memory(self) -> Iterator[tuple[int, float, float]]:
        """The most resident MB of the parent and of its one worker, in each tenth of a long sweep."""
        self.gpujit(f"generate --seed 3 --count {self.problems} -o long.batch")
        process = start([*GPUJIT, "run", "-j1", "--out", "long", "--batch=long.batch"], self.scratch)
        results, step = self.scratch / "long" / RESULTS, self.problems // 10
        peaks: dict[int, tuple[float, float]] = {}
        while process.poll() is None:
            with suppress(OSError):  # there are no results yet, or a process has just ended
                tenth = min(results.read_bytes().count(b"\n") // step + 1, 10)
                workers = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
                parent, worker = peaks.get(tenth, (0.0, 0.0))
                peaks[tenth] = (
                    max(parent, _resident_mb(process.pid)),
                    max([worker, *map(_resident_mb, workers)]),
                )
            time.sleep(0.5)
        yield from ((tenth * step, *peak) for tenth, peak in peaks.items())
        if (done := len(load_run(results).results)) < self.problems:
            output = (self.scratch / "output").read_text(errors="replace")[-2000:]
            raise click.ClickException(f"exit status {process.returncode} after {done} cases:\n{output}")


def _resident_mb(process: int | str) -> float:
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


GROUPS: Final = ("commands", "reports", "plugin", "scaling", "memory")


@click.command()
@click.option("--only", multiple=True, type=click.Choice(GROUPS))
@click.option("--problems", type=click.IntRange(1000), default=10_000, help="Of the sweep for `memory`.")
@click.argument("traces", required=False, type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(only: Sequence[str], problems: int, traces: Path | None) -> None:
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), traces and traces.resolve(), problems)
        bench.gpujit("run")  # these two write the bytecode, as installing does
        run_command([*PYTEST, "--co", "--gpujit=--batch=smoke"], bench.scratch)
        for group in only or GROUPS:
            if group == "memory":
                table = tabulate(
                    bench.memory(), ("cases", "parent MB", "worker MB"), "github", floatfmt=".0f"
                )
            else:
                rows = [(name, *usage) for name, usage in getattr(bench, group)()]
                headers = (group, "wall s", "processor s", "peak MB")
                table = tabulate(rows, headers, "github", floatfmt=("", ".2f", ".2f", ".0f"))
            print(table, end="\n\n", flush=True)


if __name__ == "__main__":
    main()
