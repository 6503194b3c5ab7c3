"""The docs' commands and Python run as written, and their links lead somewhere."""

import lzma
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness.logs.catalog import BUNDLED_REFERENCES
from tests.support.onednn import real_library

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Their commands fail on purpose, and tests of their own check how.
SHOW_FAILURES = ("findings.md", "triage.md")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    """Those of ours, but for any that read oneDNN's source tree."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    ours = [line for line in lines if line.startswith(("gpujit ", "pytest ", "export "))]
    return [line for line in ours if "--batch=oneDNN/" not in line]


def pages_with(content):
    return [
        pytest.param(page, id=page.name) for page in PAGES if content(page) and page.name not in SHOW_FAILURES
    ]


@pytest.fixture
def users_files(tmp_path):
    logs = sorted(BUNDLED_REFERENCES.glob("conv-fwd-*"))[:3]
    text = b"".join(lzma.decompress(log.read_bytes()) for log in logs)
    (tmp_path / "shapes.log.xz").write_bytes(lzma.compress(text, preset=0))
    (tmp_path / "app.log").write_bytes(b"".join(re.findall(rb"^onednn_verbose.*\n", text, re.MULTILINE)))
    for folder in ("tonight", "last-night"):
        (tmp_path / folder).mkdir()
        shutil.copy(logs[0], tmp_path / folder)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    return tmp_path


def in_shell(script, folder):
    if "--onednn" in script:
        real_library()
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run(["bash", "-exc", script], cwd=folder, env=env, capture_output=True, text=True)


@pytest.mark.parametrize("page", pages_with(commands))
def test_commands(page, users_files):
    done = in_shell("\n".join(commands(page)), users_files)
    assert done.returncode == 0, f"{done.stdout[-2000:]}{done.stderr}"


def test_the_readme_shows_what_its_fault_prints(tmp_path):
    [session] = blocks(ROOT / "README.md", "console")
    command, *shown = session.splitlines()

    done = in_shell(command.removeprefix("$ "), tmp_path)

    pieces = [piece.strip() for line in shown for piece in line.split("…")]
    assert (done.returncode, [piece for piece in pieces if piece not in done.stdout]) == (1, [])


@pytest.mark.parametrize("page", pages_with(lambda page: blocks(page, "python")))
def test_python(page):
    code = "\n".join(blocks(page, "python"))
    if "find_library" in code:
        real_library()
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_architecture_names_modules_that_exist():
    rows = re.findall(
        r"^\| `.*? \| (.*) \|$", (ROOT / "docs/architecture.md").read_text().split("| `harness`")[0], re.M
    )
    names = [name for row in rows for name in re.findall(r"`([\w/]+)`", row)]
    assert names
    assert [name for name in names if not list((ROOT / "gpujit").glob(f"{name.rstrip('/')}*"))] == []
