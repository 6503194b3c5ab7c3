"""The shell line that checks one case again, with the same verdict from any folder."""

from __future__ import annotations

import shlex
from pathlib import Path

from harness.onednn import Library
from harness.sweep.cases import Case
from harness.sweep.references import is_bundled, location_of
from harness.sweep.result import Mode
from harness.sweep.settings import Settings


def case_name(case: Case) -> str:
    """For CI history, so it has only what the user stated: no index, folder or tiling of ours."""
    words = [run_arguments(case, case.cfg)]
    if case.library:
        words.insert(0, f"--onednn {case.library.which}")
    log = case.log or case.against
    if log and not is_bundled(log):
        words.append(f"[{Path(location_of(log)).name}]")
    if case.digest and not case.digest.is_bundled:
        words.append(f"[{case.digest.path.name}]")
    return " ".join(words).strip()


def run_arguments(case: Case, cfg: str) -> str:
    """What `gpujit run` needs to build the case's kernel."""
    if case.entry is None:
        return ""
    words = ["--gpu", case.gpu]
    if cfg:
        words += ["--cfg", cfg]
    return shlex.join([*words, *case.entry.arguments])


def command(case: Case, cfg: str, settings: Settings) -> str:
    words = ["gpujit", *case.mode.split()]
    if case.mode.simulates:
        words += options(case.library, settings)
    if case.mode is Mode.RUN:
        if case.log and not is_bundled(case.log):
            words += ["--refs", location_of(case.log)]
        if case.digest and not case.digest.is_bundled:
            words += ["--refs", str(case.digest.path.absolute())]
        return f"{shlex.join(words)} {run_arguments(case, cfg)}".rstrip()
    if case.mode is Mode.AGAINST:
        return shlex.join(["gpujit", "diff", *_stated(case), *_pair(case)])
    if case.digest:
        return shlex.join([*words, case.digest.location])
    if case.stage:
        words += ["--stage", case.stage]
    assert case.log is not None, "every other mode reads a log"
    return shlex.join([*words, *_stated(case), location_of(case.log)])


def _stated(case: Case) -> list[str]:
    stated = [log.stated for log in (case.log, case.against) if log]
    values = {"--gpu": max(",".join(each.gpus) for each in stated), "--cfg": max(each.cfg for each in stated)}
    return [word for name, value in values.items() if value for word in (name, value)]


def _pair(case: Case) -> list[str]:
    """A kernel with no partner is checked again against all the logs that lacked one."""
    new = [location_of(case.log)] if case.log else case.searched
    old = [location_of(case.against)] if case.against else case.searched
    return [*new, *(word for location in old for word in ("--against", location))]


def options(library: Library | None, settings: Settings) -> list[str]:
    """Those of `gpujit run` that hold for any problem."""
    values = {
        "--onednn": library and library.which,
        "--only": settings.only,
        "--libdnnl": settings.libdnnl and settings.libdnnl.absolute(),
        "--seed": settings.seed,
        "--memory": settings.memory,
        "--timeout": settings.timeout and f"{settings.timeout:f}".rstrip("0").rstrip("."),
    }
    words = [word for name, value in values.items() if value for word in (name, str(value))]
    for path in settings.findings:
        words += ["--findings", str(path.absolute())]
    if settings.require_refs:
        words.append("--require-refs")
    return words
