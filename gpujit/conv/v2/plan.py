"""The plan of a descriptor: its messages, register layouts and multiplies, before any statement exists.

In oneDNN: `plan_builder_t` (conv/jit/v2/plan.cpp).
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from gpujit.conv.v2.descriptor import Descriptor
from gpujit.conv.v2.dims import TENSORS
from gpujit.conv.v2.indices import Indices
from gpujit.conv.v2.multiply import Multiply
from gpujit.conv.v2.registers import corner, extended
from gpujit.conv.v2.sends import SendPlan, plan_1d, plan_2d
from gpujit.conv.v2.surfaces import requirements_of, suits_2d
from gpujit.conv.v2.tensors import Shape, Tensor, bias_tensor, make_tensor
from gpujit.conv.v2.view import ThreadShare, View
from gpujit.emit.send.block_2d import DpasOperand
from gpujit.errors import BadConfig, OverBudget
from gpujit.hw import CACHE_LINE, Gpu
from gpujit.ir.expr import ZERO, Expr, Var
from gpujit.ir.funcs import SendOp
from gpujit.ir.layout import Layout, format_tile


class Fetch(NamedTuple):
    """Part of A or B, from memory to where the multiply reads it."""

    operand: str
    load: SendPlan
    reordered: Layout | None
    bias: Layout | None = None  # where the sums of this part of B go

    @property
    def layout(self) -> Layout:
        return self.reordered or self.load.layout


class Product(NamedTuple):
    a: Layout
    b: Layout
    c: Layout


class SlmReduction(NamedTuple):
    """Each thread stores its partial sums, then adds up all threads' sums for its share of the tile."""

    dim: str
    store: SendPlan
    load: SendPlan
    size: int


@dataclass(frozen=True, slots=True)
class Plan:
    desc: Descriptor
    shape: Shape
    indices: Indices
    multiply: Multiply
    thread_lets: Mapping[Var, Expr]  # parts of the thread's index
    prefetches: Mapping[str, SendPlan]  # by operand
    steps: tuple[Fetch | Product, ...]  # of one iteration
    sums: Layout
    slm: SlmReduction | None
    result: Layout  # what is left for this thread to store
    result_start: Mapping[str, Expr]
    store: SendPlan
    bias_sums: Layout | None
    bias_store: SendPlan | None


def make_plan(desc: Descriptor, gpu: Gpu) -> Plan:
    """Raises `BadConfig` if the descriptor makes no kernel."""
    if (threads := prod(desc.tg.values())) > (limit := gpu.max_tg_size(desc.regs, desc.simd)):
        raise BadConfig(f"a group of {threads} threads is more than the {limit} that {gpu.name} allows")
    for tensor in (desc.prop.a, desc.prop.b, desc.prop.c):
        elems = prod(
            desc.iter.get(dim, 1) // desc.iter_outer.get(dim, 1) for dim in desc.prop.tile_dims(tensor)
        )
        if elems * desc.tags[tensor].type.size > desc.regs * gpu.grf_size:
            raise OverBudget(f"tile {format_tile(desc.iter)} of {tensor} is larger than the register file")
    plan = _Planner(desc, gpu).plan()
    _check_budget(plan, gpu, threads)
    return plan


def _check_budget(plan: Plan, gpu: Gpu, threads: int) -> None:
    regs, grf_size = plan.desc.regs, gpu.grf_size
    fetched = {
        step.operand: step.load.register_bytes(grf_size)
        + (step.reordered.size_bytes(grf_size) if step.reordered else 0)
        for step in plan.steps
        if isinstance(step, Fetch)
    }
    if (needed := (plan.sums.size_bytes(grf_size) + sum(fetched.values())) // grf_size) > regs:
        raise OverBudget(f"the main loop needs {needed} registers of {regs}")
    if plan.slm and plan.slm.size > (limit := gpu.slm_share(regs, threads)):
        raise OverBudget(f"the partial sums need {plan.slm.size} bytes of SLM, and a group has {limit}")


class _Planner:
    def __init__(self, desc: Descriptor, gpu: Gpu) -> None:
        self.desc, self.gpu = desc, gpu
        self.reqs = requirements_of(desc, gpu)
        self.shape = Shape(desc.values)
        self.indices = Indices(desc, self.shape)
        self.tensors = {name: make_tensor(desc, self.shape, name) for name in TENSORS}
        self.multiply = Multiply.of(desc)
        self.thread_lets: dict[Var, Expr] = {}

    def plan(self) -> Plan:
        desc, start = self.desc, self.indices.start()
        steps, sums, bias_sums = self._main_loop(start)
        prefetches = {operand: self._prefetch(getattr(desc.prop, operand)) for operand in desc.prefetched}
        slm, result, result_start = None, sums, start
        if shared := [dim for dim in desc.tg if desc.prop.gemm_dim(dim) == "k"]:
            slm, share = self._slm_reduction(shared[0], sums)
            result = corner(slm.load.layout, share.tile)
            result_start = {dim: at + share.coord.get(dim, ZERO) for dim, at in start.items()}
        store = self._write(desc.prop.c, View.of(self.tensors[desc.prop.c], result_start, result.tile))
        bias_store = None
        if desc.bias and bias_sums:
            bias_store = self._write("", View.of(bias_tensor(desc.bias, self.shape), start, desc.iter))
        return Plan(
            desc, self.shape, self.indices, self.multiply, self.thread_lets, prefetches, tuple(steps), sums,
            slm, result, result_start, store, bias_sums, bias_store,
        )  # fmt: skip

    def _main_loop(self, start: dict[str, Expr]) -> tuple[list[Fetch | Product], Layout, Layout | None]:
        """An iteration in parts: the operand that `iter_outer` cuts is fetched again for each."""
        desc = self.desc
        cut, parts = next(iter(desc.iter_outer.items()), ("", 1))
        tile = {dim: size // parts if dim == cut else size for dim, size in desc.iter.items()}
        refetched = "a" if cut and desc.prop.gemm_dim(cut) == "m" else "b"
        steps: list[Fetch | Product] = []
        held: dict[str, Layout] = {}
        bias = None
        for part in range(parts):
            coord = {**start, cut: start[cut] + tile[cut] * part} if cut else start
            for operand in refetched if part else "ab":
                fetch = self._fetch(operand, coord, tile)
                if operand == "b" and desc.reduces_bias:
                    bias = self.multiply.bias_layout(fetch.layout)
                    fetch = fetch._replace(bias=bias.with_offset(part * bias.elems()))
                held[operand] = fetch.layout
                steps.append(fetch)
            sums = self.multiply.result_layout(held["a"], held["b"])
            steps.append(Product(held["a"], held["b"], sums.with_offset(part * sums.elems())))
        if bias and refetched == "b":
            bias = extended(bias, [(cut, parts)])
        return steps, extended(sums, [(cut, parts)]), bias

    def _fetch(self, operand: str, coord: dict[str, Expr], tile: dict[str, int]) -> Fetch:
        desc, name = self.desc, getattr(self.desc.prop, operand)
        dpas = DpasOperand(operand == "b", desc.simd, desc.loops) if desc.fma == "dpas" else None
        load = self._send(name, View.of(self.tensors[name], coord, tile), SendOp.LOAD, dpas)
        return Fetch(operand, load, self.multiply.operand_layout(operand, load.layout))

    def _write(self, name: str, view: View) -> SendPlan:
        if not self.desc.stream_k:
            return self._send(name, view, SendOp.STORE)
        if view.tensor.type is not self.desc.acc_type:
            raise BadConfig(f"Stream-K adds up {self.desc.acc_type} in memory, not {view.tensor.type}")
        op = SendOp.ATOMIC_FADD if view.tensor.type.is_float else SendOp.ATOMIC_ADD
        return self._send(name, view, op)

    def _send(self, name: str, view: View, op: SendOp, dpas: DpasOperand | None = None) -> SendPlan:
        unmasked = self._unmasked(view)
        if not (name and self.desc.use_2d and suits_2d(self.desc, name)):
            return plan_1d(self.gpu, view, op, self.reqs, unmasked)
        if (plan := plan_2d(self.gpu, view, op, self.reqs, unmasked, dpas)) is None:
            raise BadConfig(f"no 2D message can {op.value} tile {format_tile(view.tile)} of {name}")
        return plan

    def _unmasked(self, view: View) -> set[str]:
        """The dimensions that whole groups are known to cover exactly."""
        tile = self.desc.group_tile
        return {
            mask.dim
            for mask in view.masks
            if mask.dim not in view.tensor.windows and self.reqs.divides(tile[mask.dim], mask.bound)
        }

    def _share(
        self, threads: Mapping[str, Var], tensor: Tensor, coord: Mapping[str, Expr], tile: dict[str, int]
    ) -> tuple[View, ThreadShare]:
        share = ThreadShare([(var, self.desc.tg[dim]) for dim, var in threads.items()])
        view = share.split(tensor, coord, tile)
        self.thread_lets = share.lets | self.thread_lets  # the order of the hash tables that oneDNN uses
        return view, share

    def _prefetch(self, name: str) -> SendPlan:
        """Each thread asks for a share of what its group will load."""
        dims, start, tile = (
            self.desc.prop.tile_dims(name),
            self.indices.start(of_group=True),
            self.desc.group_tile,
        )
        view, _ = self._share(
            self.indices.thread, self.tensors[name], {d: start[d] for d in dims}, {d: tile[d] for d in dims}
        )
        unmasked = self._unmasked(view)
        if suits_2d(self.desc, name) and (
            plan := plan_2d(self.gpu, view, SendOp.PREFETCH, self.reqs, unmasked)
        ):
            return plan
        if (lines := view.sampled(CACHE_LINE // view.tensor.type.size, self.reqs)) is None:
            raise BadConfig(f"prefetching {name} needs 2D messages, or rows that are whole cache lines")
        return plan_1d(self.gpu, lines, SendOp.PREFETCH, self.reqs, unmasked)

    def _slm_reduction(self, dim: str, sums: Layout) -> tuple[SlmReduction, View]:
        """The reduction over the threads along `dim`, and the thread's share of `sums` afterwards."""
        threads, thread = self.desc.tg[dim], self.indices.thread[dim]
        if len(self.desc.tg) > 1:
            raise BadConfig(f"threads that share {dim} cannot share another dimension too")
        all_sums = Tensor.of(extended(sums, [(dim, threads)]))
        share, digits = self._share({dim: thread}, Tensor.of(sums), {}, sums.tile)
        stored = View.of(all_sums, {dim: thread}, sums.tile)
        loaded = View.of(all_sums, share.coord, {**share.tile, dim: threads}, digits.limits)
        store, load = (
            plan_1d(self.gpu, view, op, self.reqs, self._unmasked(view) | {dim}, slm=True)
            for view, op in ((stored, SendOp.STORE), (loaded, SendOp.LOAD))
        )
        return SlmReduction(dim, store, load, store.layout.size_bytes(self.gpu.grf_size) * threads), share
