import random

import pytest

from gpujit.ir.parser import ParseError, parse_stmt
from gpujit.ir.printer import format_stmt
from harness.logs.reader import parse_log
from tests.support.logs import CONV, DEPTHWISE, NESTED, POOL, V2, annotated, damaged


def check_damaged(text, choice):
    try:
        printed = format_stmt(parse_stmt(damaged(text, choice)), annotate=True)
    except ParseError as error:
        assert error.line >= 1 and error.cause
    else:
        assert format_stmt(parse_stmt(printed), annotate=True) == printed


@pytest.mark.parametrize("name", [POOL, CONV, DEPTHWISE, NESTED, V2])
def test_damaged_ir_is_refused_or_prints_back(name):
    log, choice = parse_log(annotated(name)), random.Random(name)
    for text in [log.body, log.stages[0].text] * 30:
        check_damaged(text, choice)
