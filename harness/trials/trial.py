"""One witness's kernel for one case, whose stages are simulated on demand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Final, NamedTuple, TypeAlias

from gpujit.ir.stmt import Stmt
from gpujit.kernel import Kernel
from gpujit.problem import Problem
from harness.execute import Judge, Verdict, Witness
from harness.logs.kernel_log import KernelLog
from harness.status import Status
from harness.trials.variant import Variant

CODE_GENERATOR: Final = "code generator"  # the stage after the final IR
_DECLARES_INPUTS: Final = "inject_external_var_let"  # no stage before this one can run


class Bench(NamedTuple):
    """How results are judged: the keywords of `Judge` and `check_results`."""

    seed: int = 0
    libdnnl: Path | None = None
    memory: int | None = None
    threads: int = 1

    def judge(self, problem: Problem) -> Judge:
        return Judge(problem, **self._asdict())


@dataclass(frozen=True, slots=True)
class TrialStage:
    name: str
    run: Callable[[], Verdict]
    body: Callable[[], Stmt] | None = None  # machine code has none


Maker: TypeAlias = Callable[[Variant], "Trial"]


@dataclass(slots=True)
class Trial:
    """The final IR is a stage of its own, since only it is held to the GPU's budget. So is machine code."""

    variant: Variant  # with the tiling that was used, if that is known
    bench: Bench
    stages: Sequence[TrialStage]
    witness: Witness | None = None  # of the last stage; None if there is no kernel
    maker: Maker | None = None  # of the same witness's trials for other cases; a log has none
    kernel: Kernel | None = None  # if it is ours
    log: KernelLog | None = None
    version: str = ""  # of oneDNN, if the kernel is oneDNN's
    is_ours: bool = False
    launches: tuple[str, ...] = ()  # the names of a library's kernels, in order
    verdicts: dict[int, Verdict] = field(default_factory=dict)  # by stage, as far as they are known

    @property
    def names(self) -> list[str]:
        return [stage.name for stage in self.stages]

    @property
    def first(self) -> int:
        """The first stage that can be simulated."""
        return self.names.index(_DECLARES_INPUTS) if _DECLARES_INPUTS in self.names else 0

    @property
    def last(self) -> int:
        return len(self.stages) - 1

    @property
    def final(self) -> Verdict:
        return self.verdict(self.last)

    @property
    def is_right(self) -> bool:
        """Whether the kernel ran and gave the reference's values, however few of them were not zero."""
        return self.final.status in (Status.PASSED, Status.MISTRUSTED)

    def knowing(self, final: Verdict) -> Trial:
        """For a caller that has run the last stage already."""
        self.verdicts[self.last] = final
        return self

    def run_by(self, witness: Witness) -> Trial:
        """The last stage alone, with this witness in place of its own."""
        stage = TrialStage(self.names[-1], partial(self.bench.judge(self.variant.problem).verdict, witness))
        return replace(self, stages=[stage], witness=witness, verdicts={})

    def verdict(self, index: int) -> Verdict:
        if index not in self.verdicts:
            self.verdicts[index] = self.stages[index].run()
        return self.verdicts[index]

    def is_wrong(self, index: int) -> bool | None:
        """None if the stage cannot be simulated."""
        if index < self.first or (status := self.verdict(index).status) is Status.UNIMPLEMENTED:
            return None
        return status is Status.FAILED

    def previous(self, index: int) -> int | None:
        """The nearest earlier stage that can be simulated."""
        return next((i for i in range(index - 1, -1, -1) if self.is_wrong(i) is not None), None)

    def goes_wrong_in(self, name: str) -> int | None:
        """The index of a stage of that name which is wrong, although the one before it is not."""
        for index, stage in enumerate(self.stages):
            if stage.name == name and self.is_wrong(index):
                before = self.previous(index)
                if before is None or not self.is_wrong(before):
                    return index
        return None
