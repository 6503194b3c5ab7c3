"""How a thread's tiles of A and B are multiplied into C: `fma_plan_t` in conv/jit/plan.cpp."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Final

from gpujit.arith import div_up, round_up
from gpujit.conv.config.fields import Config, Fma
from gpujit.conv.plan.fma_layouts import (
    GEMM_DIMS,
    SYSTOLIC_DEPTH,
    accumulator_type,
    dpas_operand_block,
    gemm_dim,
    starting_with,
)
from gpujit.emit.gemm import GemmSchedule
from gpujit.errors import BadConfig
from gpujit.ir.expr import Int, Ptr, Var
from gpujit.ir.funcs import Dpas, Mad
from gpujit.ir.layout import Layout
from gpujit.ir.stmt import Call, Stmt, seq
from gpujit.ir.types import Type

_MAX_ROWS: Final = 8  # of one dpas: a hardware limit
_SPLIT_KIND: Final = {"a": "m", "b": "n"}


class NotVectorizable(BadConfig):
    """No dimension is innermost where mad needs it. `kind` is one that a reorder could put there."""

    def __init__(self, a: Layout, b: Layout, kind: str) -> None:
        super().__init__(f"mad cannot be vectorized over layouts {a} and {b}")
        self.kind = kind


@dataclass(frozen=True, slots=True)
class FmaPlan:
    fma: Fma
    grf_size: int
    layouts: Mapping[str, Layout]  # of each operand, over its `GEMM_DIMS`
    c_layout: Layout  # C again, over the dimensions of its view
    block: Mapping[str, int]  # how much of b, m, n and k one step multiplies
    split_operand: str = ""
    split_factor: int = 1

    def __str__(self) -> str:
        lines = [f"{operand}:     {layout}" for operand, layout in self.layouts.items()]
        block = "".join(f"{kind}{size}" for kind, size in self.block.items() if size != 1)
        return "\n".join([*lines, f"c_prb: {self.c_layout}", f"block: {block}"])

    def can_split(self, operand: str, factor: int) -> bool:
        layout, kind = self.layouts[operand], _SPLIT_KIND[operand]
        dim = gemm_dim(operand, kind)
        if not layout.blocks or self.block[kind] * factor > layout.elems(dim):
            return False
        return layout.blocks[-1].dim == dim and layout.blocks[-1].size % factor == 0

    def split(self, operand: str, factor: int) -> FmaPlan:
        """A split of A may shorten the rows of a dpas. As in oneDNN, a later split does not restore them."""
        block = self.block
        if operand == "a" and self.fma.is_dot_product:
            *inner, outer = self.layouts["a"].blocks
            part = self.layouts["a"].with_blocks([*inner, outer._replace(size=outer.size // factor)])
            block = {**block, "m": _dpas_rows(part)}
        return replace(self, block=block, split_operand=operand, split_factor=factor)

    def buffer_size(self, operand: str) -> int:
        parts = self.split_factor if operand == self.split_operand else 1
        return round_up(div_up(self.layouts[operand].size_bytes(), parts), self.grf_size)

    def stmt(
        self, a: Var, b: Var, c: Var, subtile: int, a_type: Type | None = None, b_type: Type | None = None
    ) -> Stmt:
        """C += A x B for one subtile. A type, if given, replaces that of the operand's elements."""
        steps = self._instructions(a_type or self.layouts["a"].type, b_type or self.layouts["b"].type)
        a_size, b_size = self.buffer_size("a"), self.buffer_size("b")
        offsets = [(0, 0, 0)]
        for kind in "bknm":
            moves = [self._offsets(kind, start) for start in self._starts(kind, subtile)]
            offsets = [(x + dx, y + dy, z + dz) for x, y, z in offsets for dx, dy, dz in moves]

        calls = []
        for a_offset, b_offset, c_offset in offsets:
            a_offset %= a_size
            b_arg = Ptr(b, Int(b_offset % b_size))
            for func in steps:
                a_arg, c_arg = Ptr(a, Int(a_offset)), Ptr(c, Int(c_offset))
                if isinstance(func, Mad):
                    calls.append(Call(func, (c_arg, c_arg, a_arg, b_arg)))
                else:
                    calls.append(Call(func, (c_arg, c_arg, b_arg, a_arg)))
                    a_offset += func.src2_size
                    c_offset += func.dst_size
        return seq(calls)

    def _starts(self, kind: str, subtile: int) -> range:
        operand = "b" if kind == "n" else "a"
        size, first = self.layouts[operand].elems(gemm_dim(operand, kind)), 0
        if kind == _SPLIT_KIND.get(self.split_operand):
            size //= self.split_factor
            first = subtile * size
        return range(first, first + size, self.block[kind])

    def _offsets(self, kind: str, position: int) -> tuple[int, ...]:
        return tuple([self.layouts[x].byte_index({gemm_dim(x, kind): position}) for x in "abc"])

    def _instructions(self, a_type: Type, b_type: Type) -> list[Mad] | list[Dpas]:
        c_type, block = self.layouts["c"].type, self.block
        if self.fma is Fma.MAD:
            a_stride = self.layouts["a"].blocks[0].stride if block["b"] * block["m"] > 1 else 0
            b_stride = self.layouts["b"].blocks[0].stride if block["b"] * block["n"] > 1 else 0
            return [Mad(max(block.values()), c_type, a_type, b_type, a_stride, b_stride)]
        rows = [min(_MAX_ROWS, block["m"] - done) for done in range(0, block["m"], _MAX_ROWS)]
        return [Dpas(block["n"], SYSTOLIC_DEPTH, count, c_type, b_type, a_type) for count in rows]


def plan_fma(cfg: Config, schedule: GemmSchedule, a_loaded: Layout, b_loaded: Layout) -> FmaPlan:
    a = schedule.to_bmnk("a", GEMM_DIMS["a"], a_loaded)
    b = schedule.to_bmnk("b", GEMM_DIMS["b"], b_loaded)
    block = dict.fromkeys("bmnk", 1)
    if cfg.fma is Fma.MAD:
        block[_vectorized_kind({"a": a, "b": b}, cfg.vec_size)] = cfg.vec_size
    else:
        _check_dpas_operands(a, b, cfg.simd)
        block.update(m=_dpas_rows(a), n=cfg.simd, k=SYSTOLIC_DEPTH * 4 // a.type.size)

    # C's blocks keep the strides that they have in A and B, and so interleave by them.
    c_type = accumulator_type(cfg, a.type, b.type)
    from_a = [block for block in a.blocks if block.dim != gemm_dim("a", "k")]
    from_b = [block for block in b.blocks if block.dim == gemm_dim("b", "n")]
    one_step = Layout.dense(c_type, [(gemm_dim("c", kind), block[kind]) for kind in "bnm"]).normalize()
    c = starting_with(Layout(c_type, (*from_a, *from_b), ndims=3).normalize(), one_step)

    n_dims = schedule.dims_of_kind("b", "n")
    columns = b_loaded.with_blocks([block for block in b_loaded.blocks if block.dim in n_dims], False)
    c_layout = schedule.from_bmnk("c", GEMM_DIMS["c"], c, {"a": a_loaded, "b": columns})
    return FmaPlan(cfg.fma, cfg.gpu.grf_size, {"a": a, "b": b, "c": c}, c_layout, block)


def _dpas_rows(a: Layout) -> int:
    """How many rows of M follow one another in A (`get_dpas_block_rcount`)."""
    if len(a.blocks) < 2 or a.blocks[0].size * a.type.size > 32 or a.blocks[1].dim != gemm_dim("a", "m"):
        return 1
    rows = a.blocks[1].size
    return rows if rows % _MAX_ROWS else _MAX_ROWS


def _check_dpas_operands(a: Layout, b: Layout, simd: int) -> None:
    for operand, layout in (("a", a), ("b", b)):
        wanted = dpas_operand_block(operand, layout.type, simd, gemm_dim(operand, "k"), gemm_dim("b", "n"))
        if not wanted.is_inner_part_of(layout) or a.type.size != b.type.size:
            raise BadConfig(f"dpas cannot read {operand.upper()} as {layout}")


def _vectorized_kind(layouts: Mapping[str, Layout], lanes: int) -> str:
    """The GEMM dimension that is innermost in every operand that has it, for `mad` to run along."""

    def holders(kind: str) -> list[tuple[Layout, str]]:
        return [(layout, dim) for operand, layout in layouts.items() if (dim := gemm_dim(operand, kind))]

    for kind in "bnm":
        if all(_starts_with_vector(layout, dim, lanes) for layout, dim in holders(kind)):
            return kind
    fitting = (kind for kind in "bnm" if all(layout.elems(dim) % lanes == 0 for layout, dim in holders(kind)))
    raise NotVectorizable(layouts["a"], layouts["b"], next(fitting, ""))


def _starts_with_vector(layout: Layout, dim: str, lanes: int) -> bool:
    strides = (1, 2) if layout.type.is_int and layout.type.bits == 16 else (1,)
    return lanes == 1 or any(
        block.dim == dim and block.size % lanes == 0 and block.stride == layout.blocks[0].stride in strides
        for block in layout.blocks[:2]  # the windows of a direct view can make two blocks start together
    )
