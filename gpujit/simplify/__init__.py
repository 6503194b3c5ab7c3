"""An expression simplifier that spells its results exactly as oneDNN's does."""

from gpujit.simplify.comparisons import move_const_to_rhs, propagate_shuffle, reduce_lhs_rhs
from gpujit.simplify.nary import expand, reorder_64_bit_add, summands
from gpujit.simplify.rules import simplify_rewrite
from gpujit.simplify.simplifier import can_prove, max_const_factor, simplify

__all__ = [
    "can_prove",
    "expand",
    "max_const_factor",
    "move_const_to_rhs",
    "propagate_shuffle",
    "reduce_lhs_rhs",
    "reorder_64_bit_add",
    "simplify",
    "simplify_rewrite",
    "summands",
]
