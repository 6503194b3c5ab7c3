"""Reads results and manifests in every released format, as the current one."""

from __future__ import annotations

import json
import re
import shlex
from typing import Any, Final

from harness.status import Status
from harness.sweep.result import DIVERGED, FORMAT_VERSION, Mishap, Mode, Result, Witness
from harness.sweep.run import Manifest

_OLDEST_FORMAT: Final = 1


def parse_result(line: str) -> Result:
    """Raises `ValueError`."""
    values, version = versioned(json.loads(line), "result")
    try:
        return Result.from_fields(_result_of_format_1(values) if version == 1 else values)
    except (TypeError, AttributeError, KeyError) as error:
        raise ValueError(f"the result has the wrong fields: {error}") from None


def parse_manifests(text: bytes) -> list[Manifest]:
    """The manifest of a run, then those of the runs that were merged into it. Raises `ValueError`."""
    values, version = versioned(json.loads(text), "manifest")
    try:
        parts = values.pop("parts", ())
        manifests = [Manifest(**each) for each in (values, *parts)]
    except TypeError as error:
        raise ValueError(f"the manifest has the wrong fields: {error}") from None
    if version == 1:
        # It did not say why a run had stopped, so a budget gets the benefit of the doubt, as it did then.
        manifests[0].out_of_time = "--time-budget" in manifests[0].command
    return manifests


def versioned(values: object, what: str) -> tuple[dict[str, Any], int]:
    if not isinstance(values, dict) or "format" not in values:
        raise ValueError(f"not a {what} of gpujit")
    version = values.pop("format")
    if version not in range(_OLDEST_FORMAT, FORMAT_VERSION + 1):
        raise ValueError(f"the {what} has format {version}, and this release reads up to {FORMAT_VERSION}")
    return values, version


def _result_of_format_1(values: dict[str, Any]) -> dict[str, Any]:
    """Format 1 had one status and no list of failures, and only its command told the mode and the seed."""
    words = _words(values.get("command", ""))
    mode, status, kind = _mode_of(words), Status(values["status"]), values.get("kind", "")
    kind = Mishap.INTERNAL_ERROR if kind.startswith(Mishap.INTERNAL_ERROR) else kind
    added: dict[str, Any] = {"command": "", "mode": mode, "failures": []}
    if seed := re.search(r"--seed (\d+)", values.get("command", "")):
        added["seed"] = int(seed[1])
    added["log_is_bundled"] = mode is Mode.RUN and "log" in values and "--refs" not in words

    witness = {Mode.RUN: Witness.OURS, Mode.REPLAY: Witness.ONEDNN}.get(mode, Witness.CASE)
    if witness is not Witness.CASE and kind not in list(Mishap):
        added["our_status" if witness is Witness.OURS else "onednn_status"] = status
    # A case with a log started out as `diverged`, and stayed so if its worker was lost.
    has_diverged = values.get("structure") == DIVERGED and values.get("first_divergence")
    if status.is_failure and (mode.simulates or not has_diverged):
        added["failures"].append({"witness": witness, "kind": kind})
    if has_diverged or (values.get("structure") == DIVERGED and not status.is_failure):
        added["failures"].append({"witness": Witness.STRUCTURE, "kind": DIVERGED})
    return added | values


def _words(command: str) -> list[str]:
    try:
        return shlex.split(command)
    except ValueError:
        return command.split()


def _mode_of(words: list[str]) -> Mode:
    if words[1:2] == ["replay"]:
        return Mode.REPLAY
    if words[1:2] != ["diff"]:
        return Mode.RUN
    if "--against" in words:
        return Mode.AGAINST
    return Mode.PER_PASS if "--per-pass" in words else Mode.DIFF
