"""A mask for each element of a tile, and how those become the mask of one instruction.

In oneDNN: `mask_tensor_t`, `create_mask_tensor` (jit/ir/tensor.hpp).
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import product
from typing import Final

from gpujit.ir.expr import FALSE, TRUE, Expr, as_expr, vector
from gpujit.ir.ranges import Constraints
from gpujit.simplify import propagate_shuffle, simplify
from gpujit.tensor.view import View

ALL_DIMS: Final = -1  # every bit set
_EXTRA_ROUNDS: Final = 5  # oneDNN's heuristic; a mask that has not settled by then is kept as it is


def simplify_fully(expr: Expr, constraints: Constraints | None) -> Expr:
    """Simplify until nothing changes, which takes some masks several rounds."""
    expr = simplify(expr, constraints)
    for _ in range(_EXTRA_ROUNDS):
        if (simpler := simplify(expr, constraints)).key is expr.key:
            break
        expr = simpler
    return expr


def unify(masks: Iterable[Expr]) -> list[Expr]:
    """Spell equal masks like the first of them, so that `is` compares them."""
    first: dict[Expr, Expr] = {}
    return [first.setdefault(mask.key, mask) for mask in masks]


def element_masks(view: View, constraints: Constraints | None, tensor_dims: int = ALL_DIMS) -> list[Expr]:
    """The mask of each element, in the order of `view.dense_vlayout()`, from the tensor dimensions whose
    bits are set in `tensor_dims`.
    """
    masked = [t for i, t in enumerate(view.tdims) if t.mask is not None and tensor_dims >> i & 1]
    layout = view.dense_vlayout()
    if not masked:
        return [TRUE] * layout.elems()
    # Each tensor dimension gives a factor that depends on few of the view's, so tabulate those first.
    tables = []
    for tdim in masked:
        assert tdim.mask is not None
        dims = [d for d in view.vdims if d in tdim.vdims or view.var_of(d) in tdim.mask.variables]
        table = {}
        for point in product(*[range(view.vdims[dim]) for dim in dims]):
            coord = dict(zip(dims, point, strict=True))
            position = tdim.position(view.var_values(coord))
            values = [start + as_expr(coord.get(dim, 0)) for dim, start in view.vstart.items()]
            table[point] = simplify_fully(tdim.mask_at(position, view.vvars, values), constraints)
        tables.append((dims, table))
    combined: dict[tuple[Expr, ...], Expr] = {}
    masks = []
    for start in layout.tile_starts({}):
        factors = tuple([table[tuple([start.get(d, 0) for d in dims])] for dims, table in tables])
        if (mask := combined.get(factors)) is None:
            mask = combined[factors] = _conjunction(factors)
        masks.append(mask)
    return unify(masks)


def _conjunction(factors: Sequence[Expr]) -> Expr:
    if FALSE in factors:
        return FALSE
    mask: Expr = TRUE
    for factor in factors:
        if factor is not TRUE:
            mask = factor if mask is TRUE else mask & factor
    return mask


def regroup(masks: Sequence[Expr], elem_size: int, unit_size: int) -> list[Expr] | None:
    """One mask for each `unit_size` bytes, or None if the elements within a unit disagree."""
    size = len(masks) * elem_size
    if size % unit_size and size > unit_size:
        return None
    units = []
    for begin in range(0, size, unit_size):
        covered = masks[begin // elem_size : (begin + unit_size - 1) // elem_size + 1]
        if covered.count(covered[0]) != len(covered):
            return None
        units.append(covered[0])
    return units


def lane_mask(masks: Sequence[Expr], lanes: int) -> Expr | None:
    """A mask of `lanes` lanes that covers `masks` by repeating, if there is one."""
    if len(masks) % lanes or any(mask is not masks[i % lanes] for i, mask in enumerate(masks)):
        return None
    return vector_mask(masks[:lanes])


def vector_mask(masks: Sequence[Expr]) -> Expr:
    return propagate_shuffle(simplify(vector(masks)))
