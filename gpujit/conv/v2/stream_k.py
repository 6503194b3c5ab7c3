"""Stream-K: the iterations of all output tiles laid end to end, and cut evenly among the groups.

A group may so do the end of one tile and the start of the next, and adds each part to memory. If A and B
outgrow the cache, K is first cut into batches, of which the last (the tail) takes the remainder.

In oneDNN: `stream_k_params_t` (conv/jit/v2/builder.cpp); `stream_k_thread_groups`
(conv/jit/v2/kernel_desc.cpp).
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Final

from gpujit.arith import div_up
from gpujit.conv.v2.offsets import Storage
from gpujit.ir.expr import Expr, Load, Select, Ternary, Var, binary, cast, eq
from gpujit.ir.ops import Op
from gpujit.ir.stmt import Let, Stmt, While, seq, store
from gpujit.ir.types import S32, U32, U64, Type

_MIN_GROUP_ITERATIONS: Final = 2  # oneDNN's heuristic


def stream_k_arguments(tiles: int, iterations: int, batches: int, wave: int) -> tuple[int, dict[str, int]]:
    """The number of groups in one batch, and the kernel's scalar arguments.

    Each of `tiles` takes `iterations`. A `wave` is as many groups as the GPU runs at once.
    """
    main = iterations // batches
    groups = min(div_up(tiles * main, _MIN_GROUP_ITERATIONS), wave)
    scalars = {"sk_k_batches": batches}
    for batch, per_tile in (("main", main), ("tail", iterations - main * (batches - 1))):
        scalars[f"sk_iters_per_tile_{batch}"] = per_tile
        scalars[f"sk_total_iters_{batch}"] = tiles * per_tile
        scalars[f"sk_iters_per_tg_{batch}"] = div_up(tiles * per_tile, groups)
    return groups, scalars


def stream_k_loop(storage: Storage, group: Var, batch: Var, work: Callable[[Expr, Expr, Expr], Stmt]) -> Stmt:
    """Run `work(tile, begin, end)` for each part of a tile that falls to this group."""
    lets: list[Stmt] = []
    is_tail = eq(batch, Var("sk_k_batches") - 1)
    main_iterations = Var("sk_iters_per_tile_main")

    def let(name: str, value: Expr) -> Var:
        var = storage.context.new_var(value.type, name)
        lets.append(Let(var, value))
        return var

    def of_batch(name: str, suffix: str = "", type_: Type = S32, main: Var | None = None) -> Var:
        main = Var(f"{name}_main{suffix}", type_) if main is None else main
        return let(name + suffix, Select(is_tail, Var(f"{name}_tail{suffix}", type_), main))

    total, per_group = of_batch("sk_total_iters"), of_batch("sk_iters_per_tg")
    per_tile = of_batch("sk_iters_per_tile", main=main_iterations)
    group_magic, tile_magic = (of_batch(f"sk_iters_per_{unit}", "_magic", U64) for unit in ("tg", "tile"))
    position = Load(S32, storage.named("sk_iter", S32.size))
    lets.append(store(position.buf, 0, group * per_group))
    last = let("sk_iter_end", binary(Op.MIN, total, position + per_group))
    outside = len(lets)

    tile = let("sk_tile_idx", Ternary(Op.IDIV, position, cast(per_tile, U32), tile_magic))
    tile_begin = let("sk_global_beg", tile * per_tile)
    tile_end = let("sk_global_end", tile_begin + per_tile)
    begin = let("local_beg", position - tile_begin + batch * main_iterations)
    end = let("local_end", binary(Op.MIN, last, tile_end) - tile_begin + batch * main_iterations)
    # Nothing reads these two, but oneDNN's early stages have them.
    let("sk_tg_beg", Ternary(Op.IDIV, tile_begin, cast(per_group, U32), group_magic))
    let("sk_tg_beg", Ternary(Op.IDIV, tile_begin - 1, cast(per_group, U32), group_magic) + 1)
    body = seq([*lets[outside:], work(tile, begin, end), store(position.buf, 0, tile_end)])
    return seq([*lets[:outside], While(position < last, body)])
