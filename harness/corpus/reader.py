"""Runs through benchdnn's arguments as benchdnn does, yielding each problem that they describe."""

from __future__ import annotations

import re
import shlex
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, product
from lzma import LZMAError
from math import prod
from pathlib import Path
from typing import Any, Final

from gpujit.problem import Problem
from harness.corpus.batch import (
    Word,
    bundled_batches,
    cut_lines,
    find_batch,
    join_continued,
    short_lines,
    split_line,
)
from harness.corpus.descriptor import format_descriptor, parse_descriptor
from harness.corpus.drivers import DEFAULT_DRIVER, DRIVERS
from harness.corpus.drivers.base import Driver
from harness.corpus.entry import Entry
from harness.corpus.making import make_problem
from harness.corpus.options import (
    IGNORED_OPTIONS,
    OTHER_DRIVERS,
    PRINTED_GLOBALS,
    Choice,
    ImplFilter,
    compile_match,
    parse_item,
)
from harness.corpus.pasted import is_pasted, join_commands, read_pasted
from harness.corpus.verbose import is_verbose_line, read_verbose, recognize_verbose
from harness.corpus.words import BadWord, parse_choice, parse_int, suggest
from harness.errors import COMMAND_LINE, InputError, Span
from harness.files import without_colours

MAX_NESTING: Final = 32
MAX_BATCH_READS: Final = 20_000
MAX_PROBLEMS: Final = 2_000_000
_OLD_CFG: Final = re.compile(r"((?:f32|f64|bf16|f16|s32|s8|u8)(?:_wino|_full)?,?)+")
_CONTROLS: Final = ("batch", "reset", "mode", "match", "start", "impl", "skip-impl", *DRIVERS)
_PRINTED_LAST: Final = ("attr-rounding-mode", "attr-deterministic", "attr-dropout", "ctx-init", "ctx-exe")


def read_entries(args: Sequence[str], warn: Callable[[str], None]) -> Iterator[Entry]:
    """Every problem of a benchdnn command line, in benchdnn's order. Raises `InputError`."""
    source = shlex.join(args) if list(args[:2]) == ["gpujit", "run"] else " ".join(args)
    if _is_one_line(args, source):
        return _Reader(warn).read([(1, source)], COMMAND_LINE)
    words, column = [], 0
    for argument in args:
        if argument:
            words.append(Word(argument, COMMAND_LINE, 1, source, column))
        column += len(argument) + 1
    return _Reader(warn).read_words(words)


def _is_one_line(args: Sequence[str], source: str) -> bool:
    """Whether to read these as a line of a file. Otherwise each is a word, whatever spaces it holds."""
    if source.startswith("--batch="):
        return len(args) == 1 and " --" in source
    is_split_by_the_shell = is_verbose_line(source) and not any(word.startswith("--") for word in args)
    return len(args) == 1 or is_pasted(source) or is_split_by_the_shell


def parse_entry(text: str) -> Entry:
    """The one problem that a line of arguments describes. Raises `InputError`."""
    entries = _Reader(lambda _: None).read([(1, text)], COMMAND_LINE)
    first = next(entries, None)
    if first is None or next(entries, None):
        raise InputError(Span(COMMAND_LINE, 1, text), "expected exactly one problem")
    return first


def parse_problem(text: str) -> Problem:
    return parse_entry(text).problem


def reject_old_cfg(cfg: str) -> None:
    """Raise `InputError` if `--cfg` holds data types, as it did in old releases of benchdnn."""
    if _OLD_CFG.fullmatch(cfg):
        error, text = _old_cfg(cfg), f"--cfg={cfg}"
        raise InputError(Span(COMMAND_LINE, 1, text, range(len(text))), error.cause, error.hint)


def _old_cfg(cfg: str) -> BadWord:
    types = ",".join(":".join(re.findall(r"bf16|[fsu]\d+", item)) for item in cfg.split(","))
    return BadWord("benchdnn's --cfg has been replaced by --dt", f"write --dt={types or 'TYPE'}")


@dataclass(slots=True)
class _Settings:
    """What `--reset` restores."""

    choices: dict[str, tuple[Choice, ...]]
    impl: ImplFilter = field(default_factory=ImplFilter)
    match: re.Pattern[str] | None = None


@dataclass(slots=True)
class _State:
    driver: Driver[Any] = DEFAULT_DRIVER
    settings: dict[str, _Settings] = field(default_factory=dict)  # by driver
    printed_globals: dict[str, Choice] = field(default_factory=dict)
    global_impl: ImplFilter = field(default_factory=ImplFilter)
    listed: bool = False
    was_reset: bool = False  # by the last of the words that belong to a driver
    own: dict[str, Any] = field(default_factory=dict)  # the fields of `Entry` that a pasted line brings

    @property
    def current(self) -> _Settings:
        if self.driver.name not in self.settings:
            self.settings[self.driver.name] = _Settings(dict(self.driver.defaults))
        return self.settings[self.driver.name]


class _Reader:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self.warn = warn
        self.state = _State()
        self.open_files: list[Path] = []
        self.folders: dict[Path, None] = {}  # in the order met
        self.batch_reads = 0
        self.considered = 0  # combinations, whether `--match` keeps them or not
        self.index = 0
        self.start = 0
        self.last_driver = DEFAULT_DRIVER  # of the last descriptor
        # The first option since the last descriptor, for each driver. One for all drivers is under None.
        self.unused: dict[Driver[Any] | None, Word] = {}

    def read(self, lines: Iterable[tuple[int, str]], path: Path) -> Iterator[Entry]:
        yield from self._lines(lines, path)
        self._warn_of_unused()

    def read_words(self, words: Iterable[Word]) -> Iterator[Entry]:
        yield from self._words(words)
        self._warn_of_unused()

    def _warn_of_unused(self) -> None:
        for driver, word in self.unused.items():
            cause = "options go before their descriptors"
            if driver and driver is not self.last_driver:
                cause = f"it went to --{driver.name}, and options go after their driver"
            self.warn(f"{word.span()}: {word.text} applies to nothing: {cause}")

    def _lines(self, lines: Iterable[tuple[int, str]], path: Path) -> Iterator[Entry]:
        plain = ((number, without_colours(line)) for number, line in lines)
        for stands_alone, run in groupby(join_commands(plain), lambda line: _stands_alone(line[1])):
            if stands_alone:
                for number, source in run:
                    yield from self._pasted(Word("", path, number, source, 0))
            else:
                words = (word for number, source in run for word in split_line(source, path, number))
                yield from self._words(join_continued(words))

    def _pasted(self, line: Word) -> Iterator[Entry]:
        """A reproducer stands alone: it neither sees the options before it nor changes them."""
        words, own = [line._replace(text=line.source)], dict[str, Any]()  # a verbose line is one word
        if is_pasted(line.source):
            words, own = read_pasted(line, self.warn)
        passed_over = line.source[: words[0].column] if words else ""
        listed = self.state.listed or "--mode=L" in passed_over
        outer, self.state = self.state, _State(listed=listed, own=own)
        unused, self.unused = self.unused, {}
        yield from self._words(words)
        self._warn_of_unused()
        unused.pop(None, None)
        self.state, self.unused = outer, unused

    def _words(self, words: Iterable[Word]) -> Iterator[Entry]:
        for word in words:
            try:
                if word.text.startswith("--batch="):
                    yield from self._batch(word)
                elif word.text.startswith("-"):
                    self._option(word)
                elif is_verbose_line(word.text):
                    yield from self._verbose_word(word)
                else:
                    yield from self._descriptor(word)
            except BadWord as error:
                raise InputError(word.span(error.columns), error.cause, error.hint) from None

    def _batch(self, word: Word) -> Iterator[Entry]:
        name = word.text.removeprefix("--batch=")
        if (path := find_batch(name, self.folders)) is None:
            raise BadWord(f"no batch file '{name}'", f"the bundled ones are {', '.join(bundled_batches())}")
        if (identity := path.resolve()) in self.open_files:
            raise BadWord(f"'{name}' includes itself")
        if len(self.open_files) == MAX_NESTING:
            raise BadWord(f"batch files are nested more than {MAX_NESTING} deep")
        self.batch_reads += 1
        if self.batch_reads > MAX_BATCH_READS:
            raise BadWord(f"more than {MAX_BATCH_READS} batch files are read")
        self.folders[path.parent] = None
        self.open_files.append(identity)
        driver = self.state.driver
        try:
            is_verbose, lines = recognize_verbose(cut_lines(path))
            yield from (
                self._verbose(lines, path) if is_verbose else self._lines(short_lines(lines, path), path)
            )
        except (OSError, EOFError, LZMAError, zlib.error) as error:
            raise BadWord(f"cannot read '{path}': {getattr(error, 'strerror', None) or error}") from None
        self.state.driver, self.state.was_reset = driver, False
        self.open_files.pop()

    def _verbose(self, lines: Iterable[tuple[int, str]], path: Path) -> Iterator[Entry]:
        """A log says everything about its problems, so of the options only `--match` and `--mode` apply."""
        yield from self._chosen(read_verbose(lines, path, self.warn))

    def _verbose_word(self, word: Word) -> Iterator[Entry]:
        """One line of a log, given in place of a descriptor."""
        warnings: list[str] = []
        if not (entries := read_verbose([(word.line, word.text)], word.path, warnings.append)):
            raise BadWord("this verbose line describes no problem", " ".join(warnings))
        for warning in warnings:
            self.warn(warning)
        yield from self._chosen(entries)

    def _chosen(self, logged: Iterable[Entry]) -> Iterator[Entry]:
        state = self.state
        match = state.current.match
        self.unused.pop(None, None)
        if (word := self.unused.pop(state.driver, None)) and not word.text.startswith("--match="):
            self.warn(
                f"{word.span()}: {word.text} does not apply to a log, which describes its problems whole"
            )
        for entry in logged:
            self._consider(1)
            repro = f"--mode=L {entry.repro}" if state.listed else entry.repro
            if (not match or match.search(repro)) and self._has_started():
                yield replace(entry, listed=state.listed, repro=repro, **state.own)

    def _consider(self, count: int) -> None:
        self.considered += count
        if self.considered > MAX_PROBLEMS:
            raise BadWord(f"more than {MAX_PROBLEMS} problems", "split the corpus into several runs")

    def _has_started(self) -> bool:
        """Count one more problem, and say whether `--start` lets it run."""
        self.index += 1
        return self.index > self.start

    def _option(self, word: Word) -> None:
        state = self.state
        name, equals, text = word.text.removeprefix("--").partition("=")
        if not word.text.startswith("--"):
            if not re.fullmatch(r"-v[0-9]+", word.text):
                raise BadWord(f"unknown option '{word.text}'", "benchdnn's options start with --")
        elif not equals:
            self._switch(name)
        elif name in state.driver.options:
            state.current.choices[name] = state.driver.choices(name, text)
            self._set_for_driver(word)
        elif name in ("impl", "skip-impl"):
            state.current.impl = ImplFilter.parse(name, text)
            self._set_for_driver(word)
        elif name == "match":
            state.current.match = compile_match(text) if text else None
            self._set_for_driver(word)
        elif name in ("global-impl", "global-skip-impl"):
            state.global_impl = ImplFilter.parse(name.removeprefix("global-"), text)
        elif name == "mode":
            state.listed = parse_choice(text or "c", tuple("clirpfsb"), "mode") == "l"
            self.unused.setdefault(None, word)
        elif name == "start":
            self.start = parse_int(text or "0", 0)
        elif name in PRINTED_GLOBALS:
            state.printed_globals[name] = parse_item(name, PRINTED_GLOBALS[name], text)
        elif name not in IGNORED_OPTIONS:
            raise _old_cfg(text) if name == "cfg" else self._unknown(name)

    def _set_for_driver(self, word: Word) -> None:
        self.state.was_reset = False
        self.unused.setdefault(self.state.driver, word)

    def _switch(self, name: str) -> None:
        state = self.state
        if name == "reset":
            state.settings.pop(state.driver.name, None)
            state.was_reset = True
        elif name in DRIVERS:
            if state.was_reset:  # `--reset --pool` means what `--pool --reset` does
                state.settings.pop(name, None)
            state.driver, state.was_reset = DRIVERS[name], False
        elif name in OTHER_DRIVERS:
            raise BadWord(f"gpujit has no --{name} driver", f"it has --{', --'.join(DRIVERS)}")
        elif name in self._known_options():
            raise BadWord(f"--{name} needs a value", f"write --{name}=VALUE, with no space")
        else:
            raise self._unknown(name)

    def _known_options(self) -> list[str]:
        return [*self.state.driver.options, *PRINTED_GLOBALS, *sorted(IGNORED_OPTIONS), *_CONTROLS]

    def _unknown(self, name: str) -> BadWord:
        hint = suggest(f"--{name}", [f"--{known}" for known in self._known_options()])
        if name in ("gpu", "refs"):
            hint = "it is an option of `gpujit run`; in a batch file, start its line with `gpujit run`"
        if owners := [driver.name for driver in DRIVERS.values() if name in driver.options]:
            hint = f"it belongs to --{' and --'.join(owners)}, which must come first"
        return BadWord(f"unknown option '--{name}' for --{self.state.driver.name}", hint)

    def _descriptor(self, word: Word) -> Iterator[Entry]:
        state, settings = self.state, self.state.current
        try:
            descriptor = parse_descriptor(word.text, state.driver.syntax)
        except BadWord:
            if find_batch(word.text, self.folders):
                raise BadWord(f"'{word.text}' is a file, not a descriptor", "write --batch=FILE") from None
            raise
        state.was_reset, self.last_driver = False, state.driver
        for driver in (None, state.driver):
            self.unused.pop(driver, None)
        self._consider(prod(map(len, settings.choices.values())))
        impl = state.global_impl if state.global_impl.parts else settings.impl
        given = {
            name: state.printed_globals[name] for name in PRINTED_GLOBALS if name in state.printed_globals
        }
        prefix = f"{'--mode=L ' if state.listed else ''}--{state.driver.name} "
        prefix += "".join(choice.printed for choice in given.values())
        order = [name for name in settings.choices if name not in _PRINTED_LAST] + list(_PRINTED_LAST)
        span, spelled = word.span(), {}
        for combination in product(*settings.choices.values()):
            chosen = dict(zip(settings.choices, combination, strict=True))
            values = {name: choice.value for name, choice in (given | chosen).items()}
            for name in state.driver.overridden(values):
                chosen[name] = state.driver.defaults[name][0]
            if (mb := values["mb"] or descriptor.mb) not in spelled:
                shape = replace(descriptor, mb=mb)
                spelled[mb] = shape, format_descriptor(shape)
            shape, text = spelled[mb]
            repro = f"{prefix}{''.join([chosen[name].printed for name in order])}{impl.printed}{text}"
            if settings.match and not settings.match.search(repro):
                return  # as in benchdnn, the first miss ends this descriptor
            if self._has_started():
                problem, refusal = make_problem(state.driver, shape, values, impl)
                status, reason = refusal or (None, "")
                yield Entry(problem, repro, span, state.listed, status, reason, **state.own)


def _stands_alone(line: str) -> bool:
    return is_pasted(line) or is_verbose_line(line)
