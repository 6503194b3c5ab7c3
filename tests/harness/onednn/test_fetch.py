"""Fetching, with the real pip, from a folder of tiny wheels that have the real ones' names."""

import platform
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.errors import InputError
from harness.onednn import fetch, find_library, releases
from harness.onednn.releases import Release, Runtime, Wheel, find_release

RUNTIME = Runtime("runtime", (Wheel("tbb", "1.0", 2, ("libtbb.so.12",)),))
OLD = Release("3.7.1", Wheel("onednn", "1.0", 3, ("libdnnl.so.3.7",)), RUNTIME)
NEW = Release("3.13.2", Wheel("onednn", "2.0", 3, ("libdnnl.so.3.13",)), RUNTIME)


def write_wheel(folder, wheel):
    stem = f"{wheel.name}-{wheel.version}"
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as archive:
        metadata = f"Metadata-Version: 2.1\nName: {wheel.name}\nVersion: {wheel.version}\n"
        archive.writestr(f"{stem}.dist-info/METADATA", metadata)
        archive.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
        for name in (*wheel.files, "libunused.so"):
            archive.writestr(f"{stem}.data/data/lib/{name}", name)


@pytest.fixture
def index(tmp_path, monkeypatch):
    (folder := tmp_path / "index").mkdir()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    monkeypatch.setattr(releases, "RELEASES", (NEW, OLD))
    return folder


def test_a_short_name_means_the_newest_wheel():
    found = [find_release(name) for name in ("3", "3.11", "3.11.2", "3.1", "3.13.1")]
    assert [release and release.version for release in found] == ["3.13.2", "3.11.4", "3.11.2", None, None]


def test_an_interrupted_fetch_is_resumed_and_releases_share_their_runtime(index, tmp_path, capsys):
    write_wheel(index, RUNTIME.wheels[0])
    with pytest.raises(InputError, match=r"(?s)pip cannot download onednn==2\.0.*With no network"):
        find_library("3.13")
    assert "5 MB" in capsys.readouterr().err

    next(index.iterdir()).unlink()  # the runtime must not be asked for again
    write_wheel(index, NEW.wheel)
    left_by_a_kill = tmp_path / "cache/gpujit/onednn/partial/1/libdnnl.so.3.13"
    left_by_a_kill.parent.mkdir(parents=True)
    left_by_a_kill.write_text("libd")
    new = find_library("3.13")

    assert "3 MB" in capsys.readouterr().err
    assert (new.which, new.path.read_text()) == ("3.13.2", "libdnnl.so.3.13")
    kept = {path.name for path in (tmp_path / "cache").rglob("*") if path.is_file()}
    assert kept == {"libdnnl.so.3.13", "libtbb.so.12", "lock"}
    assert find_library("v3.13.2") == new
    assert capsys.readouterr().err == ""


def test_parallel_runs_fetch_each_wheel_once(index, monkeypatch):
    downloads = []

    def download(wheel, scratch, show):
        downloads.append(wheel)
        write_wheel(scratch, wheel)
        return next(scratch.glob("*.whl"))

    monkeypatch.setattr(fetch, "_download", download)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(find_library, ["3.13", "3.7", "3.13", "3.7"]))

    assert sorted(downloads) == sorted([NEW.wheel, OLD.wheel, *RUNTIME.wheels])
    assert [each.path.read_text() for each in found[:2]] == ["libdnnl.so.3.13", "libdnnl.so.3.7"]
    assert found[0].runtime == found[1].runtime


def test_a_release_with_no_wheel_gets_the_list():
    with pytest.raises(InputError, match=r"(?s)no wheel of oneDNN 3\.10.*3\.13\.2, 3\.11\.4"):
        find_library("3.10")


def test_the_error_says_what_to_do_with_no_pip(index, monkeypatch):
    monkeypatch.setattr(fetch, "find_spec", lambda name: None)
    with pytest.raises(InputError, match="ensurepip"):
        find_library("3.13")


def test_the_error_says_what_to_do_with_no_cache(index, tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(InputError, match=r"(?s)cannot write to.*XDG_CACHE_HOME"):
        find_library("3.13")


def test_the_error_says_what_to_do_on_another_platform(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    with pytest.raises(InputError, match=r"(?s)needs x86-64 Linux.*container"):
        find_library("3.13")
