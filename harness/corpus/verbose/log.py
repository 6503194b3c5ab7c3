"""A whole log: each distinct problem, with the device, the release and any failure that the log gives it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Final

from gpujit import ONEDNN_VERSION
from gpujit.hw import gpu_of_device_name
from harness.corpus.drivers import DRIVERS
from harness.corpus.drivers.base import Driver
from harness.corpus.entry import Entry, Logged, LoggedFailure, Phase
from harness.corpus.formatting import format_problem
from harness.corpus.verbose.line import Line, cut_line, is_before_3, read_problem
from harness.corpus.verbose.records import Record, read_records, split_records
from harness.corpus.words import BadWord
from harness.errors import InputError, Span

_MAX_WARNINGS: Final = 5
_MAX_QUOTED: Final = 200
_LIBRARY: Final = "onednn_verbose,"
_RELEASE: Final = re.compile(r"info,(?:oneDNN|DNNL) v(\d+\.\d+(?:\.\d+)?)")
_DEVICE: Final = re.compile(r"info,gpu,engine,(\d{1,4}),(?:backend:[^,]*,)?name:([^,]*)")
_ERROR: Final = re.compile(r"error,|gpu,\w+_error,")
# The runtime's errors name no problem. These files launch kernels and wait for them.
_WHILE_RUNNING: Final = re.compile(r"(?:kernel|stream)\.[ch]pp:\d+")
# An error that is cut off before it names its primitive, or whose algorithm shows a primitive of ours.
_PERHAPS_OURS: Final = re.compile(
    r"error,(?:[cg]p?u?,?){0,2}(?::\d*,?)?\w*\s*$|.*alg:(?:\w*convolution|pooling)_"
)
_OF_A_BATCH_FILE: Final = re.compile(
    rf"--(?:{'|'.join(DRIVERS)}|reset|batch=|dt=|dir=)|gpujit run "
    r"|(?:g\d+_?)?(?:mb\d+_?)?ic\d+_?[io]"
)


def read_verbose(lines: Iterable[tuple[int, str]], path: Path, warn: Callable[[str], None]) -> list[Entry]:
    """Each distinct problem, in order of appearance.

    A garbled line costs only itself. One that reports a failure raises `InputError`, lest the run be green.
    """
    log = _Log(path, warn)
    for record in read_records(log.watch(lines)):
        log.take(record)
    return log.finish()


def parse_verbose_line(line: str, span: Span | None = None) -> Entry | None:
    """The problem of an `exec`, `create` or `error` line, or None if it is about anything else.

    Raises `InputError` if the line is cut off or garbled.
    """
    span = span or Span(Path("<verbose>"), 1, line)
    for record in split_records(span.line, line):
        if (parts := cut_line(record.text)) and parts.driver:
            try:
                return _make_entry(parts, parts.driver, span)
            except BadWord as error:
                raise InputError(span, error.cause, error.hint) from None
    return None


def _make_entry(line: Line, driver: Driver[Any], span: Span, release: str = "", gpu: str = "") -> Entry:
    problem, refusal = read_problem(line, driver, release)
    status, reason = refusal or (None, "")
    # The meaning of an old line depends on its release, so that stays with it.
    header = f"{_LIBRARY}info,oneDNN v{release} " if is_before_3(release) else ""
    failure = LoggedFailure(Phase.CREATION, (line.rest or "").strip()) if line.is_error else None
    logged = Logged(
        f"{header}{_LIBRARY}{line}", line.implementation, line.engine == "gpu", gpu, release, failure
    )
    return Entry(problem, format_problem(problem), span, status=status, reason=reason, logged=logged)


class _Log:
    def __init__(self, path: Path, warn: Callable[[str], None]) -> None:
        self.path, self.warn = path, warn
        self.release = ""
        self.devices: dict[int, str] = {}  # the driver's name for each GPU engine
        self.entries: dict[Hashable, Entry] = {}
        self.repeats: set[str] = set()  # lines that would add nothing now, which most of a log's are
        self.runtime_errors: dict[str, Record] = {}  # by process, until its next line says what was running
        self.unexplained: list[Record] = []
        self.ignored: Counter[str] = Counter()
        self.notes: set[str] = set()
        self.garbled = 0

    def watch(self, lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
        """The same lines. A batch file that got a verbose line must not lose the rest in silence."""
        for number, line in lines:
            if _OF_A_BATCH_FILE.match(line):
                self._note("it holds verbose output, so its options, descriptors and commands are ignored")
            yield number, line

    def take(self, record: Record) -> None:
        if _without_time(record) in self.repeats and not self.runtime_errors:
            return
        if record.library == "mkldnn_verbose,":
            cause = "this is the output of MKL-DNN, whose formats gpujit does not read"
            raise InputError(Span(self.path, record.line), cause, "record it again with oneDNN 3.0 or later")
        if line := cut_line(record.text):
            self._take_line(line, record)
        elif release := _RELEASE.match(record.text):
            self.release = release[1]
            self.repeats.clear()
        elif device := _DEVICE.match(record.text):
            self.devices[int(device[1])] = device[2].strip()
            self.repeats.clear()
        elif _ERROR.match(record.text):
            if _WHILE_RUNNING.search(record.text):
                self.runtime_errors.setdefault(record.process, record)
            else:
                self._take_other_error(record)

    def finish(self) -> list[Entry]:
        if self.garbled > _MAX_WARNINGS:
            self.warn(f"{self.path}: skipped {self.garbled} unreadable lines in all")
        if errors := sorted([*self.unexplained, *self.runtime_errors.values()]):
            first = errors[0]
            self.warn(
                f"{self.path}:{first.line}: oneDNN reports {len(errors)} error(s) that belong to none of "
                f"these problems, first: {first.text.strip()[:_MAX_QUOTED]}"
            )
        if self.ignored:
            counts = ", ".join(f"{kind} {count}" for kind, count in self.ignored.most_common(20))
            self.warn(f"{self.path}: ignored {self.ignored.total()} lines of other primitives ({counts})")
        return list(self.entries.values())

    def _take_line(self, line: Line, record: Record) -> None:
        # oneDNN prints a primitive's `exec` line after running it, whatever the outcome.
        is_gpu_run = line.operation == "exec" and line.engine == "gpu"
        error = self.runtime_errors.pop(record.process, None) if is_gpu_run else None
        if line.driver is None:
            self.ignored[line.primitive] += 1
            if error or line.is_error:
                self._take_other_error(error or record)
            return
        try:
            entry = self._entry_of(line, line.driver, record)
        except BadWord as garbled:
            if error or line.is_error:
                raise self._lost_failure(record, garbled.cause) from None
            self._skip(line, record, garbled.cause)
            return
        if error:
            message = error.text.strip()
            entry = _failed_running(entry, f"{_LIBRARY}{message}", message.removeprefix("error,"))
        self._add(entry)
        self.repeats.add(_without_time(record))

    def _take_other_error(self, record: Record) -> None:
        if _PERHAPS_OURS.match(record.text):
            raise self._lost_failure(record, "its start is cut off or garbled")
        self.unexplained.append(record)

    def _lost_failure(self, record: Record, cause: str) -> InputError:
        return InputError(
            Span(self.path, record.line),
            f"oneDNN reports a failure here, and its problem cannot be read: {cause[:_MAX_QUOTED]}",
            "mend the line, or delete the error to check the rest of the log",
        )

    def _skip(self, line: Line, record: Record, cause: str) -> None:
        self.garbled += 1
        if self.garbled <= _MAX_WARNINGS:
            release = f" of oneDNN {self.release}" if is_before_3(self.release) else ""
            where = Span(self.path, record.line)
            self.warn(f"{where}: skipped a {line.primitive} line{release}: {cause[:_MAX_QUOTED]}")

    def _entry_of(self, line: Line, driver: Driver[Any], record: Record) -> Entry:
        device = self.devices.get(line.device if line.engine == "gpu" else 0, "")
        span = Span(self.path, record.line, record.library + record.text)
        entry = _make_entry(line, driver, span, self.release, self._gpu_named(device))
        if self.release not in ("", ONEDNN_VERSION):
            self._note(
                f"the log is from oneDNN {self.release}, and gpujit's builders follow {ONEDNN_VERSION}"
            )
        return entry

    def _gpu_named(self, device: str) -> str:
        gpu = gpu_of_device_name(device)
        if device and gpu is None:
            self._note(f"the GPU '{device[:_MAX_QUOTED]}' is unknown to gpujit: state one with --gpu")
        return gpu.name if gpu else ""

    def _note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.add(text)
            self.warn(f"{self.path}: {text}")

    def _add(self, entry: Entry) -> None:
        """One entry stands for all lines about a problem, unless their verdicts could differ."""
        new = _logged(entry)
        key = entry.problem, entry.reason, new.gpu, new.other_kernel_ran
        earlier = self.entries.setdefault(key, entry)
        old = _logged(earlier)
        if old is new or not new.on_gpu:
            return
        if not old.on_gpu:
            self.entries[key] = entry
        elif bool(old.failure) != bool(new.failure):
            failed, other = (earlier, entry) if old.failure else (entry, earlier)
            failure = _logged(failed).failure
            if failure and failure.phase is Phase.CREATION:
                # An error line looks the same in both phases. The other line shows that creation worked.
                failed = _failed_running(
                    replace(other, span=failed.span), _logged(failed).text, failure.message
                )
            self.entries[key] = failed


def _without_time(record: Record) -> str:
    return record.text.rpartition(",")[0]


def _logged(entry: Entry) -> Logged:
    assert entry.logged is not None, "every entry of a log has it"
    return entry.logged


def _failed_running(entry: Entry, error_text: str, message: str) -> Entry:
    logged = _logged(entry)
    failure = LoggedFailure(Phase.EXECUTION, message)
    return replace(entry, logged=replace(logged, text=f"{error_text} {logged.text}", failure=failure))
