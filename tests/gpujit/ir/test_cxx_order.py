"""The expected values were printed by a program built with GCC's libstdc++."""

from gpujit.ir.cxx_order import expr_hash, std_sort, unordered_order
from gpujit.ir.expr import Var


def numbers(text):
    return [int(word) for word in text.split()]


def test_names_hash_as_strings_do():
    hashes = [expr_hash(Var(name)) for name in ("x", "thr_idx0", "ow_grid_var")]
    assert hashes == [13272411544345499535, 404828054945154524, 14137012194498023694]


def test_commuted_operands_hash_alike():
    x, y = Var("x"), Var("y")
    assert expr_hash(x + y) == expr_hash(y + x)
    assert expr_hash(x - y) != expr_hash(y - x)


def test_a_table_that_has_grown_lists_its_keys_as_unordered_map_does():
    keys = [Var(f"v{i}") for i in range(20)]
    listed = [keys.index(key) for key in unordered_order(keys)]
    assert listed == numbers("19 18 16 15 14 0 13 5 10 2 17 3 1 4 6 11 7 12 8 9")


def test_ties_fall_as_in_std_sort():
    assert std_sort(list(range(40)), {i: i * 7 % 5 for i in range(40)}) == numbers(
        "10 20 25 15 30 35 5 0 33 8 28 13 3 38 23 18 31 1 36 26"
        " 21 6 16 11 39 19 4 34 9 29 14 24 12 27 32 7 17 37 2 22"
    )
