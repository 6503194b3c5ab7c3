"""One kernel, ours or a log's, whose stages are simulated on demand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Final

from gpujit.compile import build_kernel
from gpujit.errors import PassError, Unimplemented
from gpujit.ir.parser import ParseError, parse_stmt
from gpujit.ir.stmt import Stmt
from gpujit.ir.verifier import verify
from gpujit.kernel import Kernel
from gpujit.problem import Problem
from gpujit.sim import Kind
from harness.execute import ResultCheck, Verdict
from harness.logs.kernel_log import KernelLog
from harness.logs.recorded_kernel import kernel_from_log
from harness.status import Status
from harness.sweep.check.errors import explain_error
from harness.sweep.settings import Settings
from harness.triage.variants import Variant

FINAL: Final = "kernel"
LIBRARY: Final = "library-disagrees"
_DECLARES_INPUTS: Final = "inject_external_var_let"  # no stage before this one can run


@dataclass(frozen=True, slots=True)
class Failure:
    """What stays the same while a problem shrinks."""

    kind: str  # at the first wrong stage, since a second fault can change how the final kernel fails
    stage: str = ""  # the pass that makes the first wrong stage; empty if no stage is to blame


class Trial:
    """The final kernel counts as one more stage, since only it is held to the GPU's budget."""

    def __init__(
        self,
        problem: Problem,
        kernel: Kernel,
        names: Sequence[str],
        body_of: Callable[[int], Stmt],
        settings: Settings,
    ) -> None:
        self.kernel, self.names, self.last = kernel, [*names, FINAL], len(names)
        self.first = self.names.index(_DECLARES_INPUTS) if _DECLARES_INPUTS in names else 0
        self._body_of = body_of
        self._check = ResultCheck(problem, kernel, seed=settings.seed, libdnnl=settings.libdnnl)
        self._verdicts: dict[tuple[Stmt, bool], Verdict] = {}

    @staticmethod
    def of_kernel(problem: Problem, kernel: Kernel, settings: Settings) -> Trial:
        names = [stage.name for stage in kernel.stages]
        return Trial(problem, kernel, names, lambda index: kernel.stages[index].body, settings)

    @staticmethod
    def of_log(problem: Problem, log: KernelLog, settings: Settings) -> Trial:
        parse = cache(parse_stmt)  # so that stages with one text are simulated once
        names = [stage.name for stage in log.stages]
        return Trial(
            problem, kernel_from_log(log, problem), names, lambda i: parse(log.stages[i].text), settings
        )

    def body(self, index: int) -> Stmt:
        return self.kernel.body if index == self.last else self._body_of(index)

    def verdict(self, index: int) -> Verdict:
        try:
            key = self.body(index), index == self.last
        except (ParseError, Unimplemented) as error:
            return Verdict(Status.UNIMPLEMENTED, str(error), "garbled log")
        if key not in self._verdicts:
            try:
                verify(key[0])
                self._verdicts[key] = self._check.run(*key)
            except PassError as error:
                self._verdicts[key] = Verdict(Status.FAILED, str(error), Kind.MALFORMED)
        return self._verdicts[key]

    @property
    def final(self) -> Verdict:
        return self.verdict(self.last)

    def is_wrong(self, index: int) -> bool | None:
        if index < self.first or (status := self.verdict(index).status) is Status.UNIMPLEMENTED:
            return None
        return status is Status.FAILED

    def previous(self, index: int) -> int | None:
        """The nearest earlier stage that can be simulated."""
        return next((i for i in range(index - 1, -1, -1) if self.is_wrong(i) is not None), None)

    def shows(self, failure: Failure) -> bool:
        if not failure.stage:
            return kind_of(self.final) == failure.kind
        for index, name in enumerate(self.names if self.is_wrong(self.last) else ()):
            if name == failure.stage and self.is_wrong(index) and self.verdict(index).kind == failure.kind:
                before = self.previous(index)
                if before is None or not self.is_wrong(before):
                    return True
        return False


def kind_of(verdict: Verdict) -> str:
    """Empty unless something is wrong."""
    return str(verdict.kind) if verdict.status.is_failure else LIBRARY * (verdict.blame == "library")


def build_trial(variant: Variant, settings: Settings) -> Trial | Verdict:
    """Our kernel, or the verdict on a build that gave none."""
    try:
        kernel = build_kernel(variant.problem, variant.gpu, variant.cfg)
    except Exception as error:
        status, kind, reason = explain_error(error)
        return Verdict(status, reason, kind)
    return Trial.of_kernel(variant.problem, kernel, settings)
