from dataclasses import replace

import pytest

from gpujit.repairs import Repair
from harness.errors import InputError
from harness.findings.catalog import load_findings
from harness.findings.page import as_toml

GOOD = """format = 1

[[finding]]
number = 1000
title = "Mine"

[[finding.rule]]
kinds = ["wrong-values"]
passes_without = ["padding"]

[[finding]]
number = 1001
title = "Mine too"

[[finding.rule]]
kinds = ["misaligned"]
harmless = true
"""
MISTAKES = {
    "format = 1": ("format = 2", 1, "newer gpujit"),
    "number = 1000": ("number = 5", 4, "from 1000"),
    "number = 1001": ("number = 1000", 12, "already"),
    'title = "Mine too"': ("", 11, "`title` is missing"),
    '"padding"': ('"paddin"', 9, "did you mean 'padding'"),
    '["misaligned"]': ('"misaligned"', 16, "a list of strings"),
    "harmless = true": ('needs = ["bias"]', 15, "any other fault"),
    "harmless": ("harmles", 17, "did you mean 'harmless'"),
    '"Mine"': ("Mine", 5, "not TOML"),
}


def loaded(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return load_findings((path,))[len(load_findings()) :]


@pytest.mark.parametrize("old", MISTAKES)
def test_a_mistake_is_named_with_its_line(tmp_path, old):
    new, line, words = MISTAKES[old]
    with pytest.raises(InputError) as caught:
        loaded(tmp_path / "mine.toml", GOOD.replace(old, new))

    assert caught.value.span.line == line and words in str(caught.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_the_same(tmp_path, encoding):
    saved = loaded(tmp_path / "saved.toml", GOOD.replace("\n", "\r\n"), encoding)

    assert saved == loaded(tmp_path / "plain.toml", GOOD) and len(saved) == 2


def test_what_is_printed_reads_back(tmp_path):
    renumbered = tuple(replace(finding, number=1000 + finding.number) for finding in load_findings())

    assert loaded(tmp_path / "all.toml", as_toml(renumbered)) == renumbered


def test_every_repair_proves_a_finding():
    assert {rule.repair for finding in load_findings() for rule in finding.rules} - {""} == set(Repair)
