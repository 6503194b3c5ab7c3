"""Lines that people paste among their problems: whole commands, and benchdnn's own output."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any, Final, NamedTuple

from harness.corpus.batch import Word, split_comment, split_line
from harness.corpus.drivers import DRIVERS
from harness.corpus.words import BadWord, parse_choice, parse_int
from harness.errors import InputError

# Each pattern matches what stands before the arguments.
_OWN: Final = re.compile(
    r"(?:[^#]*?__REPRO:|\s*(?:\$ )?)\s*"
    rf"(?:gpujit run |(?=--gpu[ =].* (?:--(?:{'|'.join(DRIVERS)}) |'?onednn_verbose,)))"
)
_REPRO: Final = re.compile(r"(?P<status>[^#]*?)__REPRO:(?P<is_own>\s*(?=--gpu))?")
_BENCHDNN: Final = re.compile(r"[^#]*?(?<!\S)(?!-)\S*benchdnn(?:\.exe)?(?=\s+-)")
# `--mode=P` prints the arguments between commas, and `-v1` prints them before each problem.
_REPORTED: Final = re.compile(r"[^#]*?(?:\bperf,[cg]pu[^,]*,[^,]*,[^,]*,|\b(?:run|create): )(?=--)")
_CHATTER: Final = re.compile(
    r"[^#]*?(?:Output template: |\btests:\d+ passed:|\btotal(?: perf)?: ?(?:min|\d)"
    r"|\[ *\d+\](?:\[\w+\])+\[[\d:]+\] exp"
    r"|\[COMPARE_STATS\]|={20}|= Failed cases summary|= Implementation statistics)"
)
_HINTS: Final = re.compile(r"__REPRO:|gpujit run |--gpu|benchdnn|perf,|run: |create: ")
_SHELL_OPERATOR: Final = re.compile(r"\d?[<>]|[|&;]")
_OF_A_WHOLE_RUN: Final = ("--libdnnl", "--timeout", "--memory", "--findings")
_WITH_A_VALUE: Final = ("--gpu", "--cfg", "--refs", "--seed", "--only", "--onednn", *_OF_A_WHOLE_RUN)


class Pasted(NamedTuple):
    words: list[Word]  # benchdnn's arguments
    settings: dict[str, Any]  # gpujit's own options, as fields of `Entry`


def is_own_command(line: str) -> bool:
    return _OWN.match(line) is not None


def is_pasted(line: str) -> bool:
    if _HINTS.search(line) and any(pattern.match(line) for pattern in (_OWN, _REPRO, _BENCHDNN, _REPORTED)):
        return True
    return _CHATTER.match(line) is not None


def join_commands(lines: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """A pasted command that ends in a backslash goes on in the next line, as in a shell."""
    remaining = iter(lines)
    for number, line in remaining:
        pieces = [line.rstrip()]
        if pieces[0].endswith("\\") and is_pasted(f"{pieces[0][:-1]} -"):
            while pieces[-1].endswith("\\"):
                pieces[-1] = pieces[-1][:-1]
                pieces.append(next(remaining, (0, ""))[1].rstrip())
            yield number, "".join(pieces)
        else:
            yield number, line


def read_pasted(line: Word, warn: Callable[[str], None]) -> Pasted:
    """`line` is a whole line that `is_pasted`."""
    source = line.source
    if own := _OWN.match(source):
        return _own_command(_shell_words(line, own.end()), warn)
    if repro := _REPRO.match(source):
        if repro["is_own"] is not None:
            return _own_command(_shell_words(line, repro.end()), warn)
        return Pasted(list(split_line(source, line.path, line.line, repro.end())), {})
    if command := _BENCHDNN.match(source):
        return Pasted(_shell_words(line, command.end()), {})
    if reported := _REPORTED.match(source):
        arguments = source[: reported.end()] + source[reported.end() :].partition(",")[0]
        return Pasted(list(split_line(arguments, line.path, line.line, reported.end())), {})
    return Pasted([], {})


def _shell_words(line: Word, start: int) -> list[Word]:
    try:
        texts = shlex.split(split_comment(line.source[start:])[0])
    except ValueError as error:
        raise InputError(line.span(), f"cannot split this command: {str(error).lower()}") from None
    command = takewhile(lambda text: not _SHELL_OPERATOR.match(text), texts)
    return [line._replace(text=text, column=max(line.source.find(text, start), 0)) for text in command]


def _own_command(given: list[Word], warn: Callable[[str], None]) -> Pasted:
    pasted, remaining = Pasted([], {}), iter(given)
    for word in remaining:
        name, equals, value = word.text.partition("=")
        if name in _WITH_A_VALUE and not equals:
            value = next(remaining, word._replace(text="")).text
        is_library = name == "--onednn" and not re.fullmatch(r"\d+(\.\d+){1,2}", value)
        if name in (*_OF_A_WHOLE_RUN, "--require-refs") or is_library:
            warn(f"{word.span()}: {name} is ignored in a pasted line: give it to the command")
        elif name in (*_WITH_A_VALUE, "--no-refs"):
            try:
                pasted.settings.update(_setting(name, value, pasted.settings))
            except BadWord as error:
                raise InputError(word.span(), error.cause, error.hint) from None
        elif word.text:
            pasted.words.append(word)
    return pasted


def _setting(option: str, value: str, earlier: dict[str, Any]) -> dict[str, Any]:
    match option:
        case "--refs":
            return {"refs": (*earlier.get("refs", ()), Path(value))}
        case "--no-refs":
            return {"no_refs": True}
        case "--seed":
            return {"seed": parse_int(value, 0, 2**64)}
        case "--only":
            return {"only": parse_choice(value, ("ours", "onednn"), "witness")}
        case _:
            return {option.removeprefix("--"): value}
