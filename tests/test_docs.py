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

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Their commands fail on purpose, and tests of their own check how.
SHOW_FAILURES = ("findings.md", "triage.md")


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    """Those of ours, but for any that read oneDNN's source tree."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if line.startswith(("gpujit ", "pytest ")) and "oneDNN/" not in line]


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
    return tmp_path


@pytest.mark.parametrize("page", pages_with(commands))
def test_commands(page, users_files):
    env = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for command in commands(page):
        done = subprocess.run(command, shell=True, cwd=users_files, env=env, capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stdout[-2000:]}{done.stderr}"


@pytest.mark.parametrize("page", pages_with(lambda page: blocks(page, "python")))
def test_python(page):
    done = subprocess.run(
        [sys.executable, "-c", "\n".join(blocks(page, "python"))], capture_output=True, text=True
    )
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
