"""The fixture `gpujit`, for users' own tests."""

from __future__ import annotations

import pytest

from harness.errors import InputError
from harness.pytest_plugin.checker import checker_of
from harness.sweep.result import Result


class Gpujit:
    """Arguments that are left out come from pytest's `--gpujit-*` options. Results reach `--gpujit-out`."""

    def __init__(self, item: pytest.Item) -> None:
        self._item, self._checker = item, checker_of(item.config)

    def check(
        self, problem: str, *, gpu: str = "", cfg: str = "", onednn: str = "", seed: int | None = None
    ) -> list[Result]:
        """A result for each case of these benchdnn arguments, whatever its verdict."""
        __tracebackhide__ = True
        try:
            cases = self._checker.plan([problem], gpu, cfg, onednn)
        except (InputError, ValueError) as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if not cases:
            pytest.fail(f"'{problem}' describes no problem", pytrace=False)
        return self._checker.check(self._item, cases, seed)

    def assert_passes(
        self, problem: str, *, gpu: str = "", cfg: str = "", onednn: str = "", seed: int | None = None
    ) -> list[Result]:
        """Fails with gpujit's own text. An accepted failure is an xfail, and proving nothing a skip."""
        __tracebackhide__ = True
        results = self.check(problem, gpu=gpu, cfg=cfg, onednn=onednn, seed=seed)
        self._checker.conclude(results)
        return results
