"""A plan in the text of oneDNN's log.

In oneDNN: `plan_t` (conv/jit/v2/plan.hpp).
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from textwrap import indent
from typing import Final

from gpujit.arith import div_up
from gpujit.conv.v2.plan import Fetch, Plan, Product
from gpujit.conv.v2.sends import SendPlan
from gpujit.ir.expr import ZERO, Expr
from gpujit.ir.layout import Layout, format_tile

_EMPTY: Final = "(empty)"
_WEIGHT_LETTERS: Final = {"g": "g", "oc": "o", "ic": "i", "kd": "d", "kh": "h", "kw": "w"}
_LETTERS: Final = {"mb": "n", "g": "g", "oc": "c", "ic": "c", "kd": "z", "kh": "y", "kw": "x"}
_LETTERS.update({side + axis: axis for side in "io" for axis in "dhw"})


def format_plan(plan: Plan, grf_size: int) -> str:
    prop = plan.desc.prop
    texts = {
        operand: _Text(_WEIGHT_LETTERS if getattr(prop, operand) == "wei" else _LETTERS, grf_size)
        for operand in "abc"
    }
    prefetches = [
        _section(
            f"{name}_prefetch",
            texts[name].send(plan.prefetches[name]) if name in plan.prefetches else [_EMPTY],
        )
        for name in "ab"
    ]
    steps = [
        _section(f"x2r_{i}", _fetch(step, texts[step.operand]))
        if isinstance(step, Fetch)
        else _section(f"fma_{i}", _product(plan, step, texts))
        for i, step in enumerate(plan.steps)
    ]
    sections = [
        _section("prefetch", prefetches if plan.prefetches else [_EMPTY]),
        _section("x2r_fma", [*steps, f"c_layout: {texts['c'].layout(plan.sums)}"]),
        _section("epilogue", _slm_reduction(plan, texts["c"])),
    ]
    return _section("Plan", sections)


def _section(title: str, lines: Iterable[str]) -> str:
    text = "\n".join(lines)
    return f"{title}:\n{indent(text, '  ')}" if text else f"{title}: {_EMPTY}"


def _listed(exprs: Iterable[Expr]) -> str:
    return f"[{', '.join(map(str, exprs))}]"


@dataclass(frozen=True, slots=True)
class _Text:
    letters: dict[str, str]
    grf_size: int

    def layout(self, layout: Layout) -> str:
        text, dense = "", 1
        for dim, size, stride in layout.blocks:
            gap = "" if stride == dense else "*"
            text = f"{size}{self.letters[dim]}{gap}{text}"
            dense = size * stride
        base = "" if layout.offset is ZERO else "\n" + _section("base", [str(layout.offset)])
        return f"{text or '(scalar)'}:{layout.type}{base}"

    def sized(self, layout: Layout) -> str:
        size = layout.size_bytes()
        return f"{self.layout(layout)} ({size} bytes, {div_up(size, self.grf_size)} regs)"

    def pair(self, src: Layout, dst: Layout) -> list[str]:
        return [f"src_layout: {self.layout(src)}", f"dst_layout: {self.layout(dst)}"]

    def send(self, plan: SendPlan) -> list[str]:
        send, surface = plan.send, plan.surface
        masks = [
            _section(
                f"#{number}", [f"[{mask.dim}] {mask.start} < {mask.bound}", f"slot_incs: {_listed(shifts)}"]
            )
            for number, mask, shifts in plan.masks
        ]
        if surface and (block := send.block_2d):
            address = f"base = {plan.base}\nx_base = {surface.x}\ny_base = {surface.y}"
            name = f"{send.op.value}_2d.{block.count}x{block.height}x{block.width}"
            if block.vnni:
                name += ".v"
        else:
            address = _section("addr", [f"base: {plan.base}", f"slot_incs: {_listed(plan.slot_shifts)}"])
            name = f"{send.op.value}.b{send.type.size}"
            if send.slots > 1:
                name += f"x{send.slots}"
        lines = [address, _section("mask", masks), f"reg_layout = {self.sized(plan.layout)}", name]
        for i, (coord, shift, mask_shifts) in enumerate(plan.messages):
            registers = f"reg[{plan.layout.byte_index(coord)}]"
            if surface:
                lines.append(
                    f"  #{i} {registers} x_inc = {coord[surface.x_dim]} y_inc = {coord[surface.y_dim]}"
                )
            else:
                lines.append(f"  #{i} mem[{shift}] {registers} mask{_listed(mask_shifts)}")
        return lines


def _fetch(fetch: Fetch, text: _Text) -> list[str]:
    name = fetch.operand
    lines = [f"{name}_layout: {text.layout(fetch.layout)}", _section(f"{name}_load", text.send(fetch.load))]
    if fetch.reordered:
        lines.append(_section(f"{name}_reorder", text.pair(fetch.load.layout, fetch.reordered)))
    return lines


def _product(plan: Plan, product: Product, texts: dict[str, _Text]) -> list[str]:
    layouts = [
        f"{name}_layout: {texts[name].sized(layout)}" for name, layout in zip("abc", product, strict=True)
    ]
    desc = plan.desc
    return [
        *layouts,
        f"fma: {desc.fma}",
        f"simd: {desc.simd}",
        f"inst_tile: {format_tile(plan.multiply.tile)}",
    ]


def _slm_reduction(plan: Plan, text: _Text) -> list[str]:
    if (slm := plan.slm) is None:
        return []
    text = _Text({**text.letters, slm.dim: "k"}, text.grf_size)
    lines = [
        _section("store", text.send(slm.store)),
        _section("load", text.send(slm.load)),
        _section("reduce", text.pair(slm.load.layout, plan.result)),
        f"c_layout: {text.layout(plan.result)}",
        "c_coord:  " + ", ".join(f"{dim}: {at}" for dim, at in plan.result_start.items()),
    ]
    return [_section("slm_reduce", lines)]
