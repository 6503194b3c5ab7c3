"""A run on disk: `run.json` says what was asked, and `results.jsonl` grows by a line for each case."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Final

from harness.errors import InputError, Span
from harness.sweep.result import FORMAT_VERSION, Result

RESULTS: Final = "results.jsonl"
MANIFEST: Final = "run.json"
REPORTS: Final = ("report.md", "report.html", "results.csv", "junit.xml")
TRIAGE_REPORTS: Final = ("triage.md", "triage.json")


@dataclass(slots=True)
class Manifest:
    command: str = ""
    started: str = ""
    planned: int = 0  # cases; more than there are results if the run was cut short
    shard: str = ""
    format: int = FORMAT_VERSION


@dataclass(slots=True)
class Run:
    manifests: list[Manifest]  # several once runs are merged
    results: list[Result] = field(default_factory=list)

    @property
    def unfinished(self) -> int:
        planned = {manifest.shard or manifest.command: manifest.planned for manifest in self.manifests}
        return max(0, sum(planned.values()) - len(self.results))

    @property
    def missing_shards(self) -> list[str]:
        present = {manifest.shard for manifest in self.manifests if manifest.shard}
        totals = sorted({int(shard.partition("/")[2]) for shard in present})
        return [shard for n in totals for i in range(1, n + 1) if (shard := f"{i}/{n}") not in present]


def new_folder() -> Path:
    Path("reports").mkdir(exist_ok=True)
    folder = Path("reports", f"{datetime.now():%Y-%m-%d-%H%M%S}")
    try:
        folder.mkdir()
    except FileExistsError:
        folder = Path(os.path.relpath(tempfile.mkdtemp(prefix=f"{folder.name}-", dir="reports")))
    return folder


def load_run(path: Path) -> Run:
    """Read a run folder, or its results file. A last line that a kill cut short is no result."""
    results_path = path / RESULTS if path.is_dir() else path
    if not results_path.is_file():
        raise InputError(Span(path, 1), f"not a run folder: it has no {RESULTS}")
    results = []
    with results_path.open(encoding="utf-8-sig", errors="replace") as stream:
        for number, line in enumerate(stream, 1):
            try:
                if line.strip():
                    results.append(Result.from_json(line))
            except ValueError as error:
                if line.endswith("\n"):
                    raise InputError(Span(results_path, number), str(error)) from None
    return Run([_load_manifest(results_path.with_name(MANIFEST))], results)


def _load_manifest(path: Path) -> Manifest:
    try:
        return Manifest(**json.loads(path.read_bytes())) if path.exists() else Manifest()
    except (ValueError, TypeError) as error:
        raise InputError(Span(path, 1), f"not the manifest of a run: {error}") from None


def merge_runs(runs: Iterable[Run]) -> Run:
    """A case that several runs hold counts once, with the result of the last."""
    manifests: list[Manifest] = []
    by_id: dict[str, Result] = {}
    for run in runs:
        manifests += run.manifests
        by_id.update((result.id, result) for result in run.results)
    return Run(manifests, sorted(by_id.values(), key=lambda result: result.index))


class RunWriter:
    """Appends results so that a kill or a full disk leaves every earlier one whole."""

    def __init__(self, folder: Path, manifest: Manifest, resume: bool = False) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, path = folder, folder / RESULTS
        self.run = Run([manifest])
        self.set_aside: Path | None = None
        if resume and path.exists():
            self.run.results = load_run(folder).results
            _replace(path, "".join(f"{result.to_json()}\n" for result in self.run.results))
        elif path.exists() and path.stat().st_size:
            self.set_aside = _set_aside(folder)
        manifest.started = datetime.now().astimezone().isoformat(timespec="seconds")
        self.save_manifest()
        self._stream = path.open("ab", buffering=0)

    def save_manifest(self) -> None:
        _replace(self.folder / MANIFEST, json.dumps(asdict(self.run.manifests[0]), indent=1) + "\n")

    def add(self, result: Result) -> None:
        self.run.results.append(result.compacted())
        rest = memoryview(f"{result.to_json()}\n".encode())
        while rest:
            rest = rest[self._stream.write(rest) :]

    def close(self) -> Run:
        self._stream.close()
        self.run.results.sort(key=lambda result: result.index)
        return self.run


def _replace(path: Path, text: str) -> None:
    draft = path.with_suffix(".draft")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def _set_aside(folder: Path) -> Path:
    earlier = next(path for n in count(1) if not (path := folder / f"earlier-{n}").exists())
    earlier.mkdir()
    for name in (RESULTS, MANIFEST, *REPORTS, *TRIAGE_REPORTS):
        if (folder / name).exists():
            (folder / name).rename(earlier / name)
    return earlier
