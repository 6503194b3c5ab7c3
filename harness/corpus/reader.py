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
from typing import Final

from gpujit.problem import Problem
from harness.corpus.batch import (
    Word,
    bundled_batches,
    cut_lines,
    find_batch,
    join_continued,
    short_lines,
    split_comment,
    split_line,
)
from harness.corpus.descriptor import format_descriptor, parse_descriptor
from harness.corpus.entry import Entry, make_problem
from harness.corpus.options import (
    DEFAULTS,
    DRIVER_OPTIONS,
    IGNORED_OPTIONS,
    OTHER_DRIVERS,
    PRINTED_GLOBALS,
    Choice,
    ImplFilter,
    compile_match,
    parse_choices,
    parse_item,
)
from harness.corpus.verbose import read_verbose, recognize_verbose
from harness.corpus.words import BadWord, parse_choice, parse_int, suggest
from harness.errors import COMMAND_LINE, InputError, Span

MAX_NESTING: Final = 32
MAX_BATCH_READS: Final = 20_000
MAX_PROBLEMS: Final = 2_000_000
_MARKER: Final = "__REPRO:"
_PASTED: Final = re.compile(r"[^#]*?__REPRO:|\s*(?=gpujit run |--gpu[ =].* --(?:conv|pool) )")
_OF_A_WHOLE_RUN: Final = ("--seed", "--libdnnl", "--require-refs")
_OLD_CFG: Final = re.compile(r"((?:f32|f64|bf16|f16|s32|s8|u8)(?:_wino|_full)?,?)+")
_CONTROLS: Final = ("batch", "reset", "mode", "match", "start", "impl", "skip-impl", "conv", "pool")
_PRINTED_LAST: Final = ("attr-rounding-mode", "attr-deterministic", "attr-dropout", "ctx-init", "ctx-exe")


def read_entries(args: Sequence[str], warn: Callable[[str], None]) -> Iterator[Entry]:
    """Every problem of a benchdnn command line, in benchdnn's order. Raises `InputError`."""
    source = shlex.join(args) if list(args[:2]) == ["gpujit", "run"] else " ".join(args)
    if _PASTED.match(source) or (len(args) == 1 and not re.fullmatch(r"--batch=((?! --).)*", source)):
        return _Reader(warn).read([(1, source)], COMMAND_LINE)
    words, column = [], 0
    for argument in args:
        if argument:
            words.append(Word(argument, COMMAND_LINE, 1, source, column))
        column += len(argument) + 1
    return _Reader(warn).read_words(words)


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
    driver: str = "conv"
    settings: dict[str, _Settings] = field(default_factory=dict)  # by driver
    printed_globals: dict[str, Choice] = field(default_factory=dict)
    global_impl: ImplFilter = field(default_factory=ImplFilter)
    listed: bool = False
    gpu: str = ""
    cfg: str = ""
    refs: tuple[Path, ...] = ()

    @property
    def current(self) -> _Settings:
        if self.driver not in self.settings:
            self.settings[self.driver] = _Settings(dict(DEFAULTS[self.driver]))
        return self.settings[self.driver]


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
        self.unused: Word | None = None  # the first option since the last descriptor

    def read(self, lines: Iterable[tuple[int, str]], path: Path) -> Iterator[Entry]:
        yield from self._lines(lines, path)
        self._warn_of_unused()

    def read_words(self, words: Iterable[Word]) -> Iterator[Entry]:
        yield from self._words(words)
        self._warn_of_unused()

    def _warn_of_unused(self) -> None:
        if word := self.unused:
            self.warn(f"{word.span()}: {word.text} applies to nothing: options go before their descriptors")

    def _lines(self, lines: Iterable[tuple[int, str]], path: Path) -> Iterator[Entry]:
        for pasted, run in groupby(lines, lambda line: _is_pasted(line[1])):
            if pasted:
                for number, source in run:
                    yield from self._pasted(source, path, number)
            else:
                words = (word for number, source in run for word in split_line(source, path, number))
                yield from self._words(join_continued(words))

    def _pasted(self, source: str, path: Path, number: int) -> Iterator[Entry]:
        """A reproducer stands alone: it neither sees the options before it nor changes them."""
        marker = source.find(_MARKER)
        start = marker + len(_MARKER) if marker >= 0 else 0
        outer, self.state = self.state, _State(listed=self.state.listed or "--mode=L" in source[:start])
        if source[start:].lstrip().startswith(("gpujit run ", "--gpu")):
            yield from self._words(self._own_reproducer(Word("", path, number, source, start)))
        else:
            yield from self._words(split_line(source, path, number, start))
        self.state = outer

    def _own_reproducer(self, line: Word) -> Iterator[Word]:
        try:
            texts = iter(
                shlex.split(split_comment(line.source[line.column :])[0].strip().removeprefix("gpujit run"))
            )
        except ValueError as error:
            raise InputError(line.span(), f"cannot split this command: {str(error).lower()}") from None
        for text in texts:
            name, equals, value = text.partition("=")
            if name in ("--gpu", "--cfg"):
                setattr(self.state, name[2:], value if equals else next(texts, ""))
            elif name == "--refs":
                self.state.refs += (Path(value if equals else next(texts, "")),)
            elif name in _OF_A_WHOLE_RUN:
                self.warn(f"{line.span()}: {name} is ignored in a pasted line: give it to the command")
                if not equals and name != "--require-refs":
                    next(texts, "")
            elif text:
                yield line._replace(text=text, column=max(line.source.find(text), 0))

    def _words(self, words: Iterable[Word]) -> Iterator[Entry]:
        for word in words:
            try:
                if word.text.startswith("--batch="):
                    yield from self._batch(word)
                elif word.text.startswith("-"):
                    self._option(word)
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
        self.state.driver = driver
        self.open_files.pop()

    def _verbose(self, lines: Iterable[tuple[int, str]], path: Path) -> Iterator[Entry]:
        """A log says everything about its problems, so of the options only `--match` and `--mode` apply."""
        self.unused, match = None, self.state.current.match
        for entry in read_verbose(lines, path, self.warn):
            self._consider(1)
            if self.state.listed:
                entry = replace(entry, listed=True, repro=f"--mode=L {entry.repro}")
            if (not match or match.search(entry.repro)) and self._has_started():
                yield entry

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
        elif name in DRIVER_OPTIONS[state.driver]:
            state.current.choices[name] = parse_choices(state.driver, name, text)
            self.unused = self.unused or word
        elif name in ("impl", "skip-impl"):
            state.current.impl = ImplFilter.parse(name, text)
            self.unused = self.unused or word
        elif name == "match":
            state.current.match = compile_match(text) if text else None
            self.unused = self.unused or word
        elif name in ("global-impl", "global-skip-impl"):
            state.global_impl = ImplFilter.parse(name.removeprefix("global-"), text)
        elif name == "mode":
            state.listed = parse_choice(text or "c", tuple("clirpfsb"), "mode") == "l"
            self.unused = self.unused or word
        elif name == "start":
            self.start = parse_int(text or "0", 0)
        elif name in PRINTED_GLOBALS:
            state.printed_globals[name] = parse_item(name, PRINTED_GLOBALS[name], text)
        elif name not in IGNORED_OPTIONS:
            raise _old_cfg(text) if name == "cfg" else self._unknown(name)

    def _switch(self, name: str) -> None:
        if name == "reset":
            self.state.settings.pop(self.state.driver, None)
        elif name in DRIVER_OPTIONS:
            self.state.driver = name
        elif name in OTHER_DRIVERS:
            raise BadWord(f"gpujit has no --{name} driver", "it checks --conv and --pool")
        elif name in self._known_options():
            raise BadWord(f"--{name} needs a value", f"write --{name}=VALUE, with no space")
        else:
            raise self._unknown(name)

    def _known_options(self) -> list[str]:
        return [*DRIVER_OPTIONS[self.state.driver], *PRINTED_GLOBALS, *sorted(IGNORED_OPTIONS), *_CONTROLS]

    def _unknown(self, name: str) -> BadWord:
        hint = suggest(f"--{name}", [f"--{known}" for known in self._known_options()])
        if name in ("gpu", "refs"):
            hint = "it is an option of `gpujit run`; in a batch file, start its line with `gpujit run`"
        for driver, options in DRIVER_OPTIONS.items():
            if name in options:
                hint = f"it belongs to --{driver}, which must come first"
        return BadWord(f"unknown option '--{name}' for --{self.state.driver}", hint)

    def _descriptor(self, word: Word) -> Iterator[Entry]:
        state, settings = self.state, self.state.current
        try:
            descriptor = parse_descriptor(word.text, state.driver)
        except BadWord:
            if find_batch(word.text, self.folders):
                raise BadWord(f"'{word.text}' is a file, not a descriptor", "write --batch=FILE") from None
            raise
        self.unused = None
        self._consider(prod(map(len, settings.choices.values())))
        impl = state.global_impl if state.global_impl.parts else settings.impl
        given = {
            name: state.printed_globals[name] for name in PRINTED_GLOBALS if name in state.printed_globals
        }
        prefix = f"{'--mode=L ' if state.listed else ''}--{state.driver} "
        prefix += "".join(choice.printed for choice in given.values())
        order = [name for name in settings.choices if name not in _PRINTED_LAST] + list(_PRINTED_LAST)
        span, spelled = word.span(), {}
        for combination in product(*settings.choices.values()):
            chosen = dict(zip(settings.choices, combination, strict=True))
            values = {name: choice.value for name, choice in (given | chosen).items()}
            if state.driver == "conv" and values["dir"] in ("FWD_B", "BWD_WB"):
                chosen["bia-dt"] = DEFAULTS["conv"]["bia-dt"][0]  # the direction overrides it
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
                yield Entry(
                    problem, repro, span, state.listed, status, reason, state.gpu, state.cfg, state.refs
                )


def _is_pasted(source: str) -> bool:
    return (_MARKER in source or "gpujit run " in source or "--gpu" in source) and _PASTED.match(
        source
    ) is not None
