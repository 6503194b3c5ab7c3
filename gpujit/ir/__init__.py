"""The IR: types, expressions, statements, calls, and their text."""

import sys

# Lets and allocs nest one inside the next, thousands deep in an unrolled kernel.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 60_000))
