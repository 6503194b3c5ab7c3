"""Imports run one way: a part may import only those on the lines above its own."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
LAYERS = [
    "gpujit.arith gpujit.cache gpujit.errors gpujit.repairs gpujit.stages corpora",
    "gpujit.hw",
    "gpujit.ir",
    "gpujit.kernel gpujit.problem gpujit.simplify",
    "gpujit.isa",
    "gpujit.sim gpujit.tensor",
    "gpujit.emit gpujit.lowering",
    "gpujit.passes",
    "gpujit.pool gpujit.conv",
    "gpujit.compile",
    "harness.errors harness.files harness.status harness.timing",
    "harness.onednn",
    "harness.corpus harness.reference",
    "harness.logs",
    "harness.compare",
    "harness.execute",
    "harness.mishaps",
    "harness.trials",
    "harness.findings",
    "harness.sweep",
    "harness.report",
    "harness.experiment harness.triage",
    "harness.cli harness.pytest_plugin",
    "harness.__main__",
]
RANK = {part: rank for rank, line in enumerate(LAYERS) for part in line.split()}


def part_of(module):
    return ".".join(module.split(".")[:2])


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path}: a relative import hides its layer"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("package", ["gpujit", "harness"])
def test_no_part_imports_one_beside_or_below_it(package):
    wrong = []
    for path in sorted((ROOT / package).rglob("*.py")):
        own = part_of(".".join(path.relative_to(ROOT).with_suffix("").parts))
        rank = -1 if own.endswith("__init__") else RANK[own]
        for other in set(map(part_of, imported_modules(path))) - {own}:
            if RANK.get(other, -2) >= rank:
                wrong.append(f"{path.relative_to(ROOT)} imports {other}")
    assert wrong == []
