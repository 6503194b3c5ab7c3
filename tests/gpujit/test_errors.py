import pickle

import pytest

from gpujit.errors import MissingStage, OverBudget, PassError


def test_a_pass_error_keeps_its_facts_apart_from_its_message():
    error = PassError("unroll_loops", "for (i = 0; i < n; i += 1) {\n}", "the bounds are not constant")

    assert (error.name, error.where) == ("unroll_loops", "for (i = 0; i < n; i += 1) {")
    assert str(error) == "unroll_loops: the bounds are not constant: for (i = 0; i < n; i += 1) {"


@pytest.mark.parametrize("error", [PassError("a", "b\nc", "d"), MissingStage("a", "b"), OverBudget("a")])
def test_an_error_crosses_to_another_process(error):
    copy = pickle.loads(pickle.dumps(error))

    assert (type(copy), str(copy), vars(copy)) == (type(error), str(error), vars(error))
