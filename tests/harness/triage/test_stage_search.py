from itertools import product

import pytest

from harness.triage.stage_search import bisect_stages, first_lasting_fault

MEANING = {".": False, "X": True, "?": None}


def search(stages, has_time=lambda: True):
    return first_lasting_fault(lambda index: MEANING[stages[index]], len(stages) - 1, has_time)


@pytest.mark.parametrize("first", range(32))
def test_bisection_finds_any_stage_in_five_simulations(first):
    asked = []

    assert bisect_stages(lambda index: asked.append(index) or index >= first, 31) == first
    assert len(asked) <= 5


def test_the_answer_is_the_first_wrong_stage_after_the_last_right_one():
    for letters in product(".X?", repeat=7):
        stages = "".join(letters) + "X"
        assert search(stages) == (stages.index("X", stages.rfind(".") + 1), True), stages


def test_an_answer_that_was_not_confirmed_says_so():
    assert search(".XXXXX.XX", has_time=lambda: False) == (1, False)
