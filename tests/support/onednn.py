"""Intel's wheels of oneDNN, for tests that run the real GPU engine."""

import os
from functools import cache

import pytest

from harness.errors import InputError
from harness.onednn import find_library


def real_library(which="3.13"):
    """Fetched into the user's cache if need be. If it cannot be, the test skips, or in CI fails."""
    found = _find(which)
    if isinstance(found, InputError):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"needs the wheel of oneDNN {which}: {found.cause}")
    return found


@cache
def _find(which):
    """With no network, only the first test waits for pip."""
    try:
        return find_library(which)
    except InputError as error:
        return error
