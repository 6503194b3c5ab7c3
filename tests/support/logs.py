"""The bundled logs as a user would have them, and ways to damage a text."""

import lzma
import re
from functools import cache
from pathlib import Path

from gpujit.ir.printer import strip_annotations
from harness.logs.catalog import BUNDLED_REFERENCES, find_logs
from harness.sweep.cases import log_cases
from harness.sweep.check import check_case

DATA = Path(__file__).parents[1] / "harness/logs/data"
POOL = "pool-0162"
AVERAGE_POOL = "pool-0348"
CONV = "conv-fwd-0006"
DEPTHWISE = "conv-bwd-w-0058"
NESTED = "conv-zp-precomputed-0021"
V2 = "conv-v2-0088"
_SPARE_WORDS = [
    "(",
    ")",
    "{",
    "}",
    ", ",
    "[",
    "]",
    "\n",
    "\0",
    "-",
    "0",
    "9" * 30,
    "@{n=0}",
    " = ",
    "x",
    "é",
    "",
]


@cache
def annotated(name):
    return lzma.decompress((BUNDLED_REFERENCES / f"{name}.log.xz").read_bytes()).decode()


def without(pattern, text):
    """Drop the lines that start with `pattern`."""
    return re.sub(rf"(?m)^(?:{pattern}).*\n", "", text)


def as_stock(text):
    return without("#|launch,", strip_annotations(text))


@cache
def stock(name):
    return as_stock(annotated(name))


def at_level_160(text):
    return without(r"\[TRACE\]", text)


def from_an_application(text):
    return without(r"\d+:EXECUTED|tests:", text)


def in_final_kernel(text, old, new):
    before, title, after = text.rpartition("kernel body:")
    assert re.search(old, after)
    return before + title + re.sub(old, new, after, count=1)


def write(folder, text, name="a.log"):
    (folder / name).write_text(text)
    return folder / name


def results(mode, *paths, stage=""):
    return [check_case(case) for case in log_cases(mode, find_logs(paths), stage)]


def damaged(text, random):
    """One to three slips, each a cut, a repeat, a move or a changed word."""
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(text) + 1)
        end = at + random.choice([0, 1, 3, 30, 300, 3000])
        start = random.randrange(len(text) + 1)
        words = list(re.finditer(r"\d+|[a-z]+", text[at : at + 200]))
        match random.randrange(4):
            case 0:
                text = text[:at] + text[end:]
            case 1:
                text = text[:at] + text[start : start + end - at] + text[at:]
            case 2 if words:
                other = random.choice([*_SPARE_WORDS, *(word[0] for word in words)])
                text = text[: at + words[0].start()] + other + text[at + words[0].end() :]
            case _:
                text = text[:at] + random.choice(_SPARE_WORDS) + text[at:]
    return text
