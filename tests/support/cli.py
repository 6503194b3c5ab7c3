"""Runs the real command in a process of its own, as a user does."""

import json
import subprocess
import sys
from pathlib import Path

COMMAND = [sys.executable, "-m", "harness"]


def gpujit(*args, cwd, **kwargs):
    done = subprocess.run([*COMMAND, *map(str, args)], cwd=cwd, capture_output=True, text=True, **kwargs)
    assert "Traceback" not in done.stderr, done.stderr
    return done


def results_in(folder):
    lines = (Path(folder) / "results.jsonl").read_text().splitlines()
    return sorted(map(json.loads, lines), key=lambda result: result["index"])
