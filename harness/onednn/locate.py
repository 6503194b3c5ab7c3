"""From what the user calls a library, a release or a path, to one that is ready to load."""

from __future__ import annotations

import hashlib
import os
import platform
import re
from dataclasses import replace
from pathlib import Path
from typing import Final

from gpujit.cache import cache_folder
from gpujit.hw import GPUS
from gpujit.problem import Axis, ConvProblem
from harness.errors import COMMAND_LINE, InputError, Span
from harness.onednn.binding import LibraryError
from harness.onednn.errors import PrimitiveError
from harness.onednn.library import Library
from harness.onednn.messages import Request
from harness.onednn.primitives import CREATION_SECONDS
from harness.onednn.process import Process
from harness.onednn.releases import RELEASES, find_release

_PROBE: Final = Request(ConvProblem(mb=1, ic=16, oc=16, axes=(Axis(),)), "", {})
_IN_A_FOLDER: Final = ("libdnnl.so", "src/libdnnl.so", "lib/libdnnl.so", "lib64/libdnnl.so")


def find_library(which: str) -> Library:
    """`which` is a release, which is fetched if need be, or the path of a build. Raises `InputError`."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        hint = (
            "run it in an x86-64 Linux container or WSL, or leave --onednn out to check gpujit's own kernels"
        )
        raise _mistake(which, f"oneDNN's GPU engine needs x86-64 Linux, not {platform.platform()}", hint)
    if match := re.fullmatch(r"v?(\d+(\.\d+)*)", which.strip()):
        return _released(which, match[1])
    return _built(which)


def _released(which: str, version: str) -> Library:
    if (release := find_release(version)) is None:
        raise _mistake(which, f"Intel has no wheel of oneDNN {version} that runs here", _choices())
    cache = cache_folder() / "onednn"
    wanted = [(wheel, cache / release.runtime.name) for wheel in release.runtime.wheels]
    wanted.append((release.wheel, cache / release.version))
    if not all(wheel.is_in(folder) for wheel, folder in wanted):
        from harness.onednn.fetch import FetchError, fetch  # with rich, it would slow every start-up

        try:
            fetch(f"oneDNN {release.version}", wanted, cache)
        except FetchError as error:
            raise _mistake(
                which, f"cannot fetch oneDNN {release.version}: {error.cause}", error.hint
            ) from None
    identity = f"onednn=={release.wheel.version}"
    *runtime, path = [folder / name for wheel, folder in wanted for name in wheel.files]
    return Library(release.version, path, release.version, identity, runtime=tuple(runtime))


def _built(which: str) -> Library:
    path = Path(os.path.abspath(os.path.expanduser(which)))
    if which and path.is_dir():
        path = next((path / name for name in _IN_A_FOLDER if (path / name).is_file()), path / _IN_A_FOLDER[0])
    try:
        with path.open("rb") as file:
            identity = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    except OSError as error:
        raise _mistake(which, f"cannot read {path}: {error.strerror}", _choices()) from None
    try:
        return _probed(Library(str(path), path, "", identity, is_developer_build=True))
    except LibraryError as error:
        hint = (
            "build it with ONEDNN_GPU_RUNTIME=OCL or SYCL; "
            "a build for SYCL needs its runtime beside it or in LD_LIBRARY_PATH"
        )
        raise _mistake(which, f"cannot use {path} as a GPU engine: {error}", hint) from None


def _probed(library: Library) -> Library:
    """No call tells whether a build is a developer's, so it is asked for a log."""
    process = Process(library, GPUS["xe2"])
    try:
        log = process.create(_PROBE, CREATION_SECONDS).log
    except PrimitiveError as error:
        log = error.log
    finally:
        process.stop()
    prints_its_work = ",debuginfo," in log or "[ INFO]" in log
    return replace(library, version=process.version, is_developer_build=prints_its_work)


def _choices() -> str:
    return (
        f"choose from {', '.join(release.version for release in RELEASES)}, or give the path of a libdnnl.so"
    )


def _mistake(which: str, cause: str, hint: str) -> InputError:
    text = f"--onednn {which}"
    return InputError(Span(COMMAND_LINE, 1, text, range(len(text) - len(which), len(text))), cause, hint)
