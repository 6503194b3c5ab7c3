"""A report for oneDNN's tracker, in Markdown, for a reader who has oneDNN and not gpujit."""

from __future__ import annotations

import shlex
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Final

from gpujit import ONEDNN_VERSION
from gpujit.lowering import lower
from gpujit.problem import Primitive
from harness.compare.ir_text import format_diff
from harness.corpus import format_problem
from harness.execute import Verdict
from harness.findings.catalog import load_findings
from harness.findings.prediction import predicts, twins_of
from harness.onednn import Library
from harness.report.summary import printable
from harness.status import Status
from harness.sweep import reproducer
from harness.sweep.result import Witness
from harness.sweep.settings import Settings
from harness.triage import sources
from harness.triage.defect import Defect, Examiner
from harness.triage.diagnosis import Target, bench_of
from harness.triage.groups import Member
from harness.triage.suspects import Suspect
from harness.trials.makers import library_trial, logged_trial
from harness.trials.trial import Trial
from harness.trials.variant import Variant

_EXAMINING_SECONDS: Final = 10


def write_issue(member: Member, suspect: Suspect, libraries: Sequence[Library]) -> str:
    """Empty unless a kernel that oneDNN itself made, in a library or a log, is wrong."""
    diagnosis, settings = member.diagnosis, suspect.settings
    bench, library = bench_of(settings), diagnosis.library
    if diagnosis.theirs is None:
        return ""
    if library and diagnosis.asked:
        shrunk = member.reduced if diagnosis.target is Target.LIBRARY_KERNEL else None
        trial = library_trial(bench, shrunk.smallest if shrunk else diagnosis.asked, library)
    elif suspect.case and suspect.case.log and diagnosis.variant:
        log = suspect.case.log.read()
        trial = logged_trial(bench, diagnosis.variant, log)
        trial.variant = replace(trial.variant, cfg=log.override)  # oneDNN picked the rest itself
    else:
        return ""
    examiner = Examiner(load_findings(settings.findings), time.monotonic() + _EXAMINING_SECONDS)
    if (defect := examiner.defect_of(trial)) is None or trial.final.status is not Status.FAILED:
        return ""
    located = defect
    if not defect.stage:  # a release prints no IR, but ours may go wrong in the same way
        twin = next((twin for twin in twins_of(trial) if predicts(twin, trial)), None)
        located = (twin and examiner.defect_of(twin)) or defect
    report = _Report(member, settings, trial, defect, located, libraries or ([library] if library else []))
    return "\n\n".join("\n".join(map(printable, part.split("\n"))) for part in report.parts())


def benchdnn_line(variant: Variant) -> str:
    driver, *arguments = format_problem(variant.problem).split()
    words = ["./benchdnn", driver, "--engine=gpu", *arguments]
    is_v2 = lower(variant.problem).problem.primitive is Primitive.CONV_V2
    if variant.cfg:
        words.insert(0, f"{'desc' if is_v2 else 'cfg'}={shlex.quote(variant.cfg)}")
    return " ".join(words)


def _code(text: str, language: str = "text") -> str:
    return f"````{language}\n{text}\n````" if "```" in text else f"```{language}\n{text}\n```"


def _table(headers: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [headers, ["---" for _ in headers], *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


@dataclass(frozen=True, slots=True)
class _Report:
    member: Member
    settings: Settings
    trial: Trial  # of the case that is reported
    defect: Defect
    located: Defect  # the same fault, in a kernel that has stages if there is one
    libraries: Sequence[Library]

    def parts(self) -> Iterator[str]:
        variant, finding = self.trial.variant, self.defect.finding
        title = finding.title if finding else f"{self.defect.kind} in {variant.problem.family}"
        yield f"# gpu: {variant.problem.driver}: {title}"
        yield (
            "**This was found by simulation, and has not been confirmed on a GPU.** gpujit ran the code that "
            "oneDNN generated on a simulated device, and compared the output with that of oneDNN's CPU "
            "engine and of NumPy."
        )
        for heading, section in (
            ("Steps to reproduce", self._steps()),
            ("Observed and expected", self._observed()),
            ("Cause", self._cause()),
            ("Releases", self._releases()),
        ):
            if paragraphs := list(section):
                yield f"## {heading}"
                yield from paragraphs
        if finding and finding.workaround:
            yield "## Workaround"
            yield finding.workaround

    def _steps(self) -> Iterator[str]:
        variant, gpu, shrunk = self.trial.variant, self.trial.variant.gpu, self.member.reduced
        version = self.trial.version or "as it was logged"
        yield f"On {gpu.arch.label} ({gpu.eus} EUs), with oneDNN {version}:"
        yield _code(benchdnn_line(variant), "sh")
        notes = [
            "That variable takes a developer build." if variant.cfg else "oneDNN picks the tiling itself."
        ]
        if shrunk and shrunk.smallest == variant:
            if shrunk.needs:
                notes.append(f"The failure needs: {', '.join(sorted(shrunk.needs))}.")
            if shrunk.passing:
                notes.append(f"This nearby case passes: `{format_problem(shrunk.passing.problem)}`.")
        yield " ".join(notes)
        if (original := self.member.diagnosis.variant) and original.problem != variant.problem:
            yield f"It was shrunk from `{format_problem(original.problem)}`."

    def _observed(self) -> Iterator[str]:
        verdict = self.trial.final
        yield _code(f"{verdict.kind}: {verdict.reason}")
        for mismatch in verdict.mismatch or ():
            rows = []
            for coordinate, expected, got in mismatch["first"]:
                place = " ".join(f"{dim}={at}" for dim, at in zip(mismatch["dims"], coordinate, strict=True))
                rows.append((place, f"{expected:.9g}", f"{got:.9g}"))
            yield _table((f"Element of {mismatch['tensor']}", "Expected", "Got"), rows)
        if self.trial.witness is None:
            yield "Expected: the primitive is created, or the implementation declines the problem."
            return
        if not verdict.mismatch:
            yield "Expected: a kernel that breaks no such rule. Real hardware may tolerate it, or hide it."
        yield "benchdnn fills its tensors with other values, which may hide the fault."

    def _cause(self) -> Iterator[str]:
        defect, located, finding = self.defect, self.located, self.defect.finding
        if finding and finding.cause:
            yield " ".join(finding.cause.split())
            yield f"Paths are under `{sources.ROOT}`, and lines are those of v{ONEDNN_VERSION}."
        if located.stage:
            yield self._stage()
        if located.change:
            yield _code(format_diff(located.change), "diff")
        if (site := defect.site) and site.line:
            verb = "The first wrong element is written" if self.trial.final.mismatch else "It shows"
            yield f"{verb} at {site.place}:"
            yield _code("\n".join(filter(None, (site.instruction, site.statement))))
        if not (located.stage or finding):
            builder = sources.BUILDERS[lower(self.trial.variant.problem).problem.primitive]
            yield f"The stage is not known. The kernel is built in `{sources.ROOT}{builder}`."

    def _stage(self) -> str:
        located = self.located
        if located.is_builder:
            path = sources.BUILDERS[lower(self.trial.variant.problem).problem.primitive]
            text = "The IR is wrong as the builder makes it, before any pass"
        elif located.is_code_generator:
            path, text = sources.STAGES[located.stage], "The final IR is right, and the machine code is wrong"
        else:
            path = sources.STAGES.get(located.stage, "")
            text = f"The IR is right before `{located.stage}`, and wrong from there on"
        if path:
            text += f" (`{sources.ROOT}{path}`)"
        if located is not self.defect:
            text += f". That was seen in a model of v{ONEDNN_VERSION}'s generator, which fails alike"
        return f"{text}."

    def _releases(self) -> Iterator[str]:
        if not self.libraries:
            return
        reported, original = self.trial.variant, self.member.diagnosis.asked
        cases = {"The line above": reported}
        if original and original.problem != reported.problem:
            cases["The case that it was shrunk from"] = original
        rows = []
        for library in self.libraries:
            verdicts = [library_trial(self.trial.bench, variant, library).final for variant in cases.values()]
            name = library.version if library.which == library.version else f"a build of {library.version}"
            rows.append((name, *map(self._outcome, verdicts)))
        yield _table(("oneDNN", *cases), rows)
        if first := self.member.diagnosis.library:
            if (
                first.which != first.version
            ):  # the report goes to strangers, so it holds no path of the user's
                first = replace(first, which="PATH/TO/libdnnl.so")
            options = reproducer.options(first, Settings(seed=self.settings.seed, only=Witness.ONEDNN))
            yield "To check a fix with no GPU, give gpujit the path of your `libdnnl.so` as `--onednn`:"
            yield _code(reported.command(options), "sh")

    def _outcome(self, verdict: Verdict) -> str:
        if verdict.status is Status.FAILED:
            return f"**fails** ({verdict.kind})"
        if verdict.status in (Status.PASSED, Status.MISTRUSTED):
            return "passes"
        return f"not run: {verdict.reason}"
