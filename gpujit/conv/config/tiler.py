"""Our own choice of tiling, for a problem that has no log. docs/tiling.md states the rules and the cost.

It stands in for conv/jit/tiler.cpp, which ranks by a trained model. All numbers here are our own heuristics.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import lcm, prod
from typing import Final

from gpujit.arith import div_up, is_pow2, largest_divisor, round_up
from gpujit.conv.config.fields import Blocks, Fma, Setup, Tiling
from gpujit.conv.config.legality import fits_bwd_d_optimize, inner_blocks, nests
from gpujit.conv.problem import is_fp4, is_int8
from gpujit.hw import Arch
from gpujit.passes.conv_options import RESERVED_REGS

_DOT_PRODUCT_BYTES: Final = 32  # of K, in one dpas
_MAX_K_BYTES: Final = 64
_LEAST_TILE: Final = 6
_MAX_TILE: Final = 64
_POWERS: Final = (1, 2, 4, 8, 16, 32, 64)
_MAX_INNER_LOOP: Final = 8
_USUAL_SLM_BUFS: Final = 2
_GROUP_SIZES: Final = (1, 2, 4, 8)
# Costs, in instructions.
_ITERATION_COST: Final = 16
_THREAD_COST: Final = 64
_FETCH_COST: Final = 2048  # of each instruction's text: a small problem gets a small kernel, as in oneDNN


def ranked_tilings(setup: Setup) -> Iterator[Tiling]:
    """Every tiling, in rounds. Each round offers every register tile once, with its next cheapest group.

    A tile that turns out too large then costs one attempt, and the first few tilings differ the most.
    """
    tiler = _Tiler(setup)
    pending = [tiler.spreads(tile) for tile in tiler.tiles()]
    while pending:
        unfinished = []
        for spreads in pending:
            if (tiling := next(spreads, None)) is not None:
                unfinished.append(spreads)
                yield tiling
        pending = unfinished


class _Tiler:
    def __init__(self, setup: Setup) -> None:
        self.setup, self.conv, self.forced = setup, setup.conv, setup.overrides
        self.shape = {dim: round_up(size, setup.pad_blocks[dim]) for dim, size in self.conv.shape.items()}
        self.kinds = {dim: self.conv.gemm_dim(dim) for dim in self.shape}
        self.summed = [dim for dim, kind in self.kinds.items() if kind == "k"]
        self.blocks = {dim: dict(inner_blocks(setup, dim)) for dim in self.shape}
        self.width = "iw" if self.conv.is_bwd_d else "ow"
        self.regs = self.forced.regs or setup.default_regs
        self.budget = (self.regs - RESERVED_REGS) * setup.gpu.grf_size
        self.dot_depth = _DOT_PRODUCT_BYTES // self.conv.a_type.size if setup.fma.is_dot_product else 1
        self.widens = setup.fma is Fma.MAD and is_int8(self.conv.a_type)  # each byte to a dword

    def tiles(self) -> list[Blocks]:
        """What one thread may hold in registers, cheapest first."""
        if self.forced.iter is not None:
            return [self.forced.iter]
        tiles = {}
        for dims in self._tiled_dims():
            for sizes in product(*[self._sizes(dim, dims) for dim in dims]):
                if self._fits(tile := Blocks(zip(dims, sizes, strict=True))):
                    tiles[frozenset(pair for pair in tile.items() if pair[1] > 1)] = tile
        alone = Blocks()
        return sorted(tiles.values(), key=lambda t: self.cost(Tiling(self._loops(t, alone)[0], alone, t)))

    def spreads(self, tile: Blocks) -> Iterator[Tiling]:
        """The ways to repeat `tile` over threads and loops, cheapest first."""
        groups = self._groups(tile) if self.forced.tg is None else [self.forced.tg]
        yield from sorted(
            [Tiling(loop, tg, tile) for tg in groups for loop in self._loops(tile, tg)], key=self.cost
        )

    def cost(self, tiling: Tiling) -> float:
        """An estimate of the instructions that all threads run together."""
        tile, group = self.conv.to_gemm(tiling.iter), self.conv.to_gemm(tiling.tg)
        a, b, c = self._operand_bytes(tile)
        grf_size = self.setup.gpu.grf_size
        rows = 8 if self.setup.fma.is_systolic else 1
        depth = self.dot_depth if self.setup.fma is not Fma.DP4A else 4
        multiplies = (
            tile["b"] * div_up(tile["m"], rows) * tile["n"] * tile["k"] / (self.setup.vec_size * depth)
        )
        loads = (a + b + a / group["n"] + b / group["m"]) / grf_size
        thread = _THREAD_COST + 2 * c / grf_size + tiling.loop.elems * (_ITERATION_COST + multiplies + loads)
        groups = prod([div_up(size, tiling.group_block(dim)) for dim, size in self.shape.items()])
        crowded = min(a, b) + max(a, b) // 2 + c > self.budget * 7 // 8  # even with two subtiles
        fetching = _FETCH_COST * (2 * c / grf_size + multiplies + loads)
        return (groups * tiling.tg.elems * thread + fetching) * (2 if crowded else 1)

    def _tiled_dims(self) -> Iterator[tuple[str, ...]]:
        conv = self.conv
        for points in self._point_dims():
            if conv.is_dw:
                yield ("g", points, "kw") if conv.is_fwd else ("g", points)
                continue
            yield points, "ic", "oc"
            # Few channels leave most of a tile empty, unless it spans kernel columns too.
            if conv.is_small_ic and conv.w.kernel > 1 and not conv.is_bwd_d and self.kinds["kw"] != "n":
                yield points, "ic", "oc", "kw"

    def _point_dims(self) -> tuple[str, ...]:
        """Whether a tile may run over images, over the columns of one, or either."""
        activations = [name for name in self.conv.operands[:2] if name != "wei"]
        if not fits_bwd_d_optimize(self.setup, iw_iter=2, iw_tg=1):
            return ("mb",)
        if any(self.setup.tensor(name).compute_tag == "abx" for name in activations):
            return (self.width,)
        if all(name in self.blocks["mb"] for name in activations):
            return ("mb",)
        return (self.width,) if self.shape["mb"] == 1 else (self.width, "mb")

    def _layout_unit(self, dim: str) -> int:
        """Steps of this size move every address by a constant."""
        return lcm(*[prod(sizes) for sizes in self.blocks[dim].values()])

    def _sizes(self, dim: str, tiled: tuple[str, ...]) -> list[int]:
        """The sizes that a tile over the dimensions `tiled` may have along `dim`."""
        size = self.shape[dim]
        shares_dot_product = self.kinds[dim] == "k" and "kw" in tiled and self.conv.is_fwd
        if shares_dot_product and self.dot_depth > 1:  # ic and kw fill it together
            return [power for power in _POWERS if power % self._layout_unit(dim) == 0]
        unit = self._unit(dim)
        sizes = [unit] + [
            unit * power for power in _POWERS[1:] if unit * power <= min(_MAX_TILE, 2 * size - 1)
        ]
        if unit == 1:
            divisors = [n for n in range(1, min(size, _MAX_TILE) + 1) if size % n == 0]
            if self.kinds[dim] == "k" and dim in ("ic", "oc"):
                # A 2D load pads its rows to a power of two, and oneDNN's plan does not allow for that.
                divisors = [n for n in divisors if n == size]
            least = min(self._least(dim, shares_dot_product), size)
            sizes = [n for n in sorted({*sizes, *divisors}) if n >= least]
        return [n for n in sizes if self._nests(dim, n)]

    def _unit(self, dim: str) -> int:
        """What the instruction and the layouts need a tile's size to be a multiple of."""
        conv, kind = self.conv, self.kinds[dim]
        if kind == ("b" if conv.is_dw else "n"):
            return self.setup.vec_size
        if kind != "k":
            has_4_bit_channels = dim == "ic" and is_fp4(conv.original.src_type)
            return 8 if has_4_bit_channels else 1  # a dword of them
        if dim == "mb" and not conv.is_dw:
            return self.dot_depth  # a short loop can finish a block of images
        return lcm(self.dot_depth, self._layout_unit(dim))

    def _least(self, dim: str, shares_dot_product: bool) -> int:
        """The smallest size that is worth a tile, where any size is legal."""
        conv = self.conv
        if self.kinds[dim] == "k":
            return 1 if shares_dot_product and conv.is_dw else _LEAST_TILE
        if self.widens and not conv.is_dw:
            return 2
        blocks = [prod(sizes) for name, sizes in self.blocks[dim].items() if name != conv.operands[2]]
        return max(_LEAST_TILE, min(16, *blocks)) if blocks else _LEAST_TILE

    def _nests(self, dim: str, *pieces: int) -> bool:
        return all(nests(pieces, sizes) for sizes in self.blocks[dim].values())

    def _operand_bytes(self, tile: dict[str, int]) -> tuple[int, int, int]:
        b, m, n, k = tile.values()
        # A widened byte is held twice: as it was loaded, and as a dword.
        a_size, b_size = (5, 5) if self.widens else (self.conv.a_type.size, self.conv.b_type.size)
        return b * m * k * a_size, b * k * n * b_size, b * m * n * self.conv.acc_type.size

    def _fits(self, tile: Blocks) -> bool:
        sizes = self.conv.to_gemm(tile)
        least_k = prod([self._layout_unit(dim) for dim in tile if self.kinds[dim] == "k"])
        scale = 2 if self.dot_depth > 1 else 1
        if (
            sizes["m"] > 16 * scale
            or sizes["n"] > 32 * scale
            or sum(self._operand_bytes(sizes)) > self.budget
        ):
            return False
        if self.dot_depth > 1 and (sizes["k"] % self.dot_depth or not is_pow2(sizes["k"])):
            return False
        most_bytes = _MAX_K_BYTES * (2 if "kw" in tile and self.dot_depth == 1 else 1)
        return sizes["k"] <= max(most_bytes // self.conv.a_type.size, least_k)

    def _groups(self, tile: Blocks) -> list[Blocks]:
        conv = self.conv
        choices: list[tuple[str, ...]]
        if conv.is_dw:
            choices = [() if conv.is_bwd_w else (self.width,)]
        elif conv.is_bwd_w:
            choices = [("ic", "oc")]
        else:
            kept, summed = ("oc", "ic") if conv.is_fwd else ("ic", "oc")
            choices = [(kept, dim) for dim in (self.width, "mb") if dim == self.width or dim in tile]
            if "kw" not in tile:
                choices.append((summed,))
        groups = {}
        for dims in choices:
            for sizes in product(*[self._group_sizes(dim, tile[dim]) for dim in dims]):
                group = Blocks({dim: size for dim, size in zip(dims, sizes, strict=True) if size > 1})
                groups[str(group)] = group
        return [group for group in groups.values() if self._group_fits(tile, group)]

    def _group_sizes(self, dim: str, tile_size: int) -> list[int]:
        """The counts of threads along `dim` that leave at most a quarter of them idle."""
        tiles = div_up(self.shape[dim], tile_size)
        return [
            n for n in _GROUP_SIZES if 4 * tiles >= 3 * round_up(tiles, n) and self._nests(dim, tile_size, n)
        ]

    def _group_fits(self, tile: Blocks, group: Blocks) -> bool:
        gpu, threads = self.setup.gpu, self.conv.to_gemm(group)
        if group.elems > gpu.max_tg_size(self.regs, self.setup.simd):
            return False
        a, b, c = self._operand_bytes(self.conv.to_gemm(tile))
        slm = 0
        if threads["k"] > 1:
            slm = c * group.elems
        elif gpu.arch < Arch.XEHPC:  # an operand that several threads read goes through SLM
            if threads["n"] > 1:
                slm += _USUAL_SLM_BUFS * a * threads["m"]
            if threads["m"] > 1:
                slm += _USUAL_SLM_BUFS * b * threads["n"]
        fits_slm = slm <= gpu.slm_share(self.regs, group.elems)
        return fits_slm and fits_bwd_d_optimize(self.setup, tile["iw"], group["iw"])

    def _loops(self, tile: Blocks, group: Blocks) -> list[Blocks]:
        """The loops that a thread may run, longest first."""
        if self.forced.loop is not None:
            return [self.forced.loop]
        counts = {dim: div_up(self.shape[dim], tile[dim] * group[dim]) for dim in self.summed}
        whole = Blocks({dim: count for dim, count in counts.items() if count > 1})
        if not (self.conv.is_bwd_w and self.setup.global_reduction):
            return [whole]
        # The grid takes the rest of the sum. Unrolling copies inner loops, so those are few and short.
        fixed = Blocks()
        free = [dim for dim in whole if dim != "od"]
        if "mb" in tile and not self.conv.is_dw:
            free = [dim for dim in free if dim != "mb"]
            if (steps := lcm(self._layout_unit("mb"), tile["mb"]) // tile["mb"]) > 1:
                fixed["mb"] = steps
        free = sorted(free, key=lambda dim: -whole[dim])[: 2 if self.setup.gpu.arch >= Arch.XEHPC else 1]
        options = []
        for depth, dim in enumerate(free := sorted(free, key=self.summed.index)):
            longest = largest_divisor(whole[dim], _MAX_INNER_LOOP) if depth else whole[dim]
            options.append(sorted({longest, largest_divisor(longest, longest - 1), 1}, reverse=True))
        return [
            Blocks(fixed | {dim: n for dim, n in zip(free, sizes, strict=True) if n > 1})
            for sizes in product(*options)
        ]
