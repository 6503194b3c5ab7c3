"""Intel's wheels of oneDNN on PyPI, and the few files of its SYCL runtime that they load."""

from __future__ import annotations

from pathlib import Path
from typing import Final, NamedTuple


class Wheel(NamedTuple):
    name: str
    version: str
    megabytes: int
    files: tuple[str, ...]  # those to keep, in the order of loading

    def is_in(self, folder: Path) -> bool:
        return all((folder / name).is_file() for name in self.files)


class Runtime(NamedTuple):
    name: str
    wheels: tuple[Wheel, ...]  # in the order of loading


class Release(NamedTuple):
    version: str
    wheel: Wheel
    runtime: Runtime


_MATHS: Final = ("libintlc.so.5", "libsvml.so", "libimf.so", "libirng.so")
_TBB: Final = Wheel("tbb", "2023.2.0", 7, ("libtbb.so.12",))
_SYCL_2025: Final = Runtime(
    "sycl-2025.3.3",
    (
        Wheel("intel-cmplr-lib-rt", "2025.3.3", 48, _MATHS),
        _TBB,
        Wheel("tcmlib", "1.6.0", 3, ("libhwloc.so.15",)),
        Wheel("umf", "1.2.0", 1, ("libumf.so.1",)),
        Wheel("intel-cmplr-lib-ur", "2025.3.3", 31, ("libur_loader.so.0", "libur_adapter_opencl.so.0")),
        Wheel("intel-sycl-rt", "2025.3.3", 114, ("libsycl.so.8",)),
    ),
)
_SYCL_2026: Final = Runtime(
    "sycl-2026.2.1",
    (
        Wheel("intel-cmplr-lib-rt", "2026.2.1", 41, _MATHS),
        _TBB,
        Wheel("intel-cmplr-lib-ur", "2026.2.1", 33, ("libur_loader.so.0",)),
        Wheel("intel-sycl-rt", "2026.2.1", 173, ("libsycl.so.9",)),
    ),
)


def _release(version: str, wheel_version: str, megabytes: int, runtime: Runtime) -> Release:
    library = f"libdnnl.so.{version.rpartition('.')[0]}"
    return Release(version, Wheel("onednn", wheel_version, megabytes, (library,)), runtime)


RELEASES: Final = (
    _release("3.13.2", "2026.1.0", 97, _SYCL_2026),
    _release("3.11.4", "2026.0.2", 93, _SYCL_2026),
    _release("3.11.2", "2026.0.0", 93, _SYCL_2026),
    _release("3.9.1", "2025.3.0", 92, _SYCL_2025),
    _release("3.8.1", "2025.2.0", 93, _SYCL_2025),
    _release("3.7.3", "2025.1.1", 92, _SYCL_2025),
    _release("3.7.1", "2025.1.0", 91, _SYCL_2025),
)
"""Newest first."""


def version_number(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def find_release(name: str) -> Release | None:
    """A short name, such as `3.11`, means its newest wheel."""
    matching = (release for release in RELEASES if f"{release.version}.".startswith(f"{name}."))
    return next(matching, None)
