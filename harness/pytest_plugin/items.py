"""Cases as pytest items."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Final

import pytest

from harness.errors import InputError
from harness.pytest_plugin.checker import checker_of
from harness.report.summary import printable
from harness.sweep.cases import Case
from harness.sweep.reproducer import case_name

NAME_START: Final = "case "  # by which xdist's controller, which sees only ids, knows a case


class CaseItem(pytest.Item):
    def __init__(self, *, case: Case, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.case = case
        for label in _labels(case):
            self.add_marker(_mark(self.config, label))

    def runtest(self) -> None:
        checker = checker_of(self.config)
        checker.conclude(checker.check(self, [self.case]))

    def reportinfo(self) -> tuple[Path, int, str]:
        span = self.case.entry.span if self.case.entry else None
        return (self.path, span.line - 1 if span and span.path == self.path else 0, self.name)


def _labels(case: Case) -> list[str]:
    """For `-m`, which matches whole words where `-k f16` would find bf16 too."""
    if case.entry is None:
        return []
    problem = case.entry.problem
    directions = {problem.direction.family.lower(), problem.direction.name.lower()}
    types = [str(problem.types[0]), f"dst_{problem.types[-1]}"]
    return [problem.primitive.replace("-", "_"), *sorted(directions), *types, case.gpu]


def _mark(config: pytest.Config, name: str) -> pytest.MarkDecorator:
    line = f"{name}: a property of a gpujit case"
    if line not in config.getini("markers"):
        config.addinivalue_line("markers", line)
    mark: pytest.MarkDecorator = getattr(pytest.mark, name)
    return mark


class BatchFile(pytest.File):
    def collect(self) -> Iterator[CaseItem]:
        try:
            cases = checker_of(self.config).plan([f"--batch={self.path}"])
        except (InputError, ValueError) as error:
            raise self.CollectError(str(error)) from None
        return _items(self, cases)


def command_line_items(session: pytest.Session, texts: Sequence[str]) -> list[CaseItem]:
    try:
        return list(
            _items(session, [case for text in texts for case in checker_of(session.config).plan([text])])
        )
    except (InputError, ValueError) as error:
        raise pytest.UsageError(str(error)) from None


def _items(parent: pytest.Collector, cases: Iterable[Case]) -> Iterator[CaseItem]:
    seen: Counter[str] = Counter()
    for case in cases:
        # pytest reads `::` as the step from a class to its test.
        name = NAME_START + printable(case_name(case)).replace("::", ":_:")
        seen[name] += 1
        yield CaseItem.from_parent(
            parent, name=f"{name} ({seen[name]})" if seen[name] > 1 else name, case=case
        )
