"""The recorded logs and benchdnn files in `../shared`, for tests that skip without them."""

import csv
import random
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[3] / "shared"
TRACES = SHARED / "traces"

needs_shared = pytest.mark.skipif(not TRACES.is_dir(), reason="../shared is absent")


def index_rows():
    if not TRACES.is_dir():
        return []
    with (TRACES / "index.tsv").open() as stream:
        return list(csv.DictReader(stream, delimiter="\t"))


def sample_logs(folder, count, max_lines=600, seed=0):
    """Parameters for `parametrize("row", ...)`: rows of the index, with the log's `path` added."""
    rows = [r for r in index_rows() if r["trace"].startswith(f"{folder}/") and int(r["lines"]) <= max_lines]
    chosen = random.Random(seed).sample(rows, min(count, len(rows)))
    return [pytest.param({**row, "path": TRACES / row["trace"]}, id=row["trace"]) for row in chosen]
