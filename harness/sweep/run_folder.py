"""A run on disk: `run.json` says what was asked, and `results.jsonl` grows by a line for each case."""

from __future__ import annotations

import json
import os
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path
from typing import Final

from harness.errors import InputError, Span
from harness.sweep.formats import parse_manifests, parse_result, versioned
from harness.sweep.result import FORMAT_VERSION, Result
from harness.sweep.run import Manifest, Pending, Run, Standing

RESULTS: Final = "results.jsonl"
MANIFEST: Final = "run.json"
PENDING: Final = "pending.json"
STANDING: Final = "standing.json"
REPORTS: Final = ("report.md", "report.html", "results.csv", "junit.xml", "reproducers.txt")
TRIAGE_REPORTS: Final = ("triage.md", "triage.json")


def new_folder() -> Path:
    Path("reports").mkdir(exist_ok=True)
    folder = Path("reports", f"{datetime.now():%Y-%m-%d-%H%M%S}")
    try:
        folder.mkdir()
    except FileExistsError:
        folder = Path(os.path.relpath(tempfile.mkdtemp(prefix=f"{folder.name}-", dir="reports")))
    return folder


def load_run(path: Path) -> Run:
    """Read a run folder, or its results file."""
    results_path = path / RESULTS if path.is_dir() else path
    if not results_path.is_file():
        raise InputError(Span(path, 1), f"not a run folder: it has no {RESULTS}")
    folder = results_path.parent
    results = list(_read_results(results_path))
    own, *parts = load_manifests(folder)
    finished = {result.id for result in results}
    pending = [case for case in _read_pending(folder / PENDING) if case.id not in finished]

    # Cases can be absent from both files: format 1 listed none as pending, and files get cut in copying.
    own.unnamed = max(0, own.planned - len(finished) - len(pending) - sum(part.unnamed for part in parts))
    manifests = [own, *parts] if own.unnamed or not parts else parts
    standing = _read_standing(folder / STANDING)
    if standing is None:
        # It was killed before it could be held against its baseline, so it accepts nothing.
        unreviewed = {result.id for result in results if result.failed and own.baseline}
        standing = Standing(unreviewed)
    return Run(manifests, results, pending, standing, is_merged=bool(parts), location=str(path))


def load_manifests(folder: Path) -> list[Manifest]:
    path = folder / MANIFEST
    try:
        return parse_manifests(path.read_bytes()) if path.exists() else [Manifest()]
    except ValueError as error:
        raise InputError(Span(path, 1), f"not the manifest of a run: {error}") from None


def _read_results(path: Path) -> Iterator[Result]:
    """A last line that a kill cut short is no result."""
    with path.open(encoding="utf-8-sig", errors="replace") as stream:
        for number, line in enumerate(stream, 1):
            try:
                if line.strip():
                    yield parse_result(line)
            except ValueError as error:
                if line.endswith("\n") or not isinstance(error, json.JSONDecodeError):
                    raise InputError(Span(path, number), str(error)) from None


def _read_pending(path: Path) -> list[Pending]:
    if not path.exists():
        return []
    try:
        values, _ = versioned(json.loads(path.read_bytes()), "list of pending cases")
        return [Pending(**case) for case in values["cases"]]
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(Span(path, 1), f"cannot read the pending cases: {error}") from None


def _read_standing(path: Path) -> Standing | None:
    if not path.exists():
        return None
    try:
        values, _ = versioned(json.loads(path.read_bytes()), "standing")
        kept, unchecked = ([parse_result(line) for line in values[name]] for name in ("kept", "unchecked"))
        return Standing(set(values["regressed"]), kept, unchecked)
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(Span(path, 1), f"cannot read what this run accepts: {error}") from None


def save_manifest(folder: Path, manifest: Manifest, parts: Iterable[Manifest] = ()) -> None:
    values = asdict(replace(manifest, unnamed=0)) | {"parts": list(map(asdict, parts))}
    _save(folder / MANIFEST, {name: value for name, value in values.items() if value}, indent=1)


def save_pending(folder: Path, pending: Iterable[Pending]) -> None:
    if cases := list(map(asdict, pending)):
        _save(folder / PENDING, {"cases": cases})
    else:
        (folder / PENDING).unlink(missing_ok=True)


def save_standing(folder: Path, standing: Standing) -> None:
    kept, unchecked = ([result.to_json() for result in each] for each in (standing.kept, standing.unchecked))
    _save(folder / STANDING, {"regressed": sorted(standing.regressed), "kept": kept, "unchecked": unchecked})


def _save(path: Path, values: dict[str, object], indent: int | None = None) -> None:
    replace_file(path, json.dumps({"format": FORMAT_VERSION, **values}, indent=indent) + "\n")


def replace_file(path: Path, text: str) -> None:
    """All at once, so that a kill leaves the old file or the new."""
    draft = path.with_name(f".{path.name}.draft")
    draft.write_text(text, encoding="utf-8", errors="backslashreplace")
    draft.replace(path)
