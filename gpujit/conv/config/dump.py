"""A configuration in the words of oneDNN's log: `config_t::str` in conv/jit/config.cpp."""

from __future__ import annotations

from math import prod

from gpujit.conv.config.fields import BwdDOptimize, Config, Prefetch, Slm, Subtiles
from gpujit.conv.config.walk_order import format_walk_order
from gpujit.conv.problem import Conv
from gpujit.emit.occupancy import describe_threads
from gpujit.problem import Axis


def dump_config(cfg: Config, estimated_regs: int) -> dict[str, str]:
    dump = {"Exec config": cfg.gpu.describe(cfg.simd, cfg.regs), "Problem": _problem(cfg.conv)}
    for title, tensor in (("Source", cfg.src), ("Weights", cfg.wei), ("Destination", cfg.dst)):
        user = "" if tensor.user.is_equal_normalized(tensor.compute) else f" (user: {tensor.user})"
        dump[f"{title} layout"] = f"{tensor.compute}{user}"
    for dim in cfg.conv.shape:
        if cfg.tiling.group_block(dim) > 1:
            loop, tg, iter_ = (level[dim] for level in cfg.tiling)
            dump[f"Dimension {dim}"] = (
                f"(grid:{cfg.grid[dim]:5}) x (tg:{tg:5}) x (loop:{loop:5}) x (iter:{iter_:5})"
            )
    return dump | {
        "Kernel grid": " x ".join(map(str, cfg.kernel_grid)),
        "Thread group": " x ".join(map(str, cfg.tg_grid)),
        "Threads": describe_threads(cfg.gpu, cfg.regs, prod(cfg.kernel_grid), prod(cfg.tg_grid)),
        "FMA kind": cfg.fma.value,
        "SLM buffering": f"A: {cfg.slm.a}, B: {cfg.slm.b}, buffers: {cfg.slm.bufs}, pad: {cfg.pad_slm}",
        "GRF buffers for GMEM load": str(cfg.slm.gmem_bufs),
        "Prefetch": f"{cfg.prefetch.bufs > 0}, buffers: {cfg.prefetch.bufs}",
        "Do pipeline unroll": str(cfg.pipeline.unroll),
        "Reuse headers": str(cfg.pipeline.reuse_headers),
        "Subtiles": f"A: {cfg.subtiles.a}, B: {cfg.subtiles.b}",
        "Estimated GRF usage": str(estimated_regs),
        "AB Swap Transpose": str(cfg.conv.ab_swap),
        "Kernel grid walk order": format_walk_order(cfg.walk_order),
        "Configuration line": _line(cfg),
    }


def _problem(conv: Conv) -> str:
    """`problem_t::desc_str`, which leaves out the axes that repeat another."""
    d, h, w = conv.d, conv.h, conv.w
    cubic, square = d == h == w, d == Axis() and h == w
    shown = {"d": d != Axis(), "h": h != Axis() and not cubic, "w": not cubic and not square}
    axes = [(x, axis) for x, axis in conv.axes.items() if shown[x]]

    def each(letter: str, name: str, omitted: int | None = None) -> str:
        return "".join(
            f"{letter}{x}{getattr(axis, name)}" for x, axis in axes if getattr(axis, name) != omitted
        )

    groups = f"g{conv.g}" if conv.g > 1 else ""
    sizes = f"ic{conv.ic}{each('i', 'input')}oc{conv.oc}{each('o', 'output')}{each('k', 'kernel')}"
    return (
        f"mb{conv.mb}{groups}{sizes}{each('s', 'stride', 1)}{each('d', 'dilation', 0)}{each('p', 'padding')}"
    )


def _operands(buffering: Slm | Prefetch) -> str:
    if buffering.a == buffering.b:
        return ""
    return ".a" if buffering.a else ".b"


def _line(cfg: Config) -> str:
    words = [f"regs={cfg.regs} simd={cfg.simd} fma={cfg.fma.value} {cfg.tiling}"]
    words.append(f"P={cfg.pipeline}")
    if cfg.prefetch.bufs:
        words.append(f"p=x{cfg.prefetch.bufs}{_operands(cfg.prefetch)}")
    if cfg.slm.bufs:
        version = f".v{cfg.slm.sync_version}" if cfg.slm.sync_version >= 0 else ""
        words.append(f"s=x{cfg.slm.bufs}.g{cfg.slm.gmem_bufs}{version}{_operands(cfg.slm)}")
    for name, tensor in (("src", cfg.src), ("wei", cfg.wei), ("dst", cfg.dst)):
        user = "" if tensor.user_tag == tensor.compute_tag else f".{tensor.user_tag}"
        words.append(f"{name}={tensor.compute_tag}{user}")
    words.append(f"bia=a walk-order={format_walk_order(cfg.walk_order)}")
    if cfg.unroll:
        words.append(f"u={cfg.unroll}")
    if cfg.subtiles != Subtiles():
        words.append(f"S=a{cfg.subtiles.a}" if cfg.subtiles.a > 1 else f"S=b{cfg.subtiles.b}")
    if not cfg.pad_slm:
        words.append("pad-slm=0")
    if cfg.bwd_d_optimize is not BwdDOptimize.NONE:
        words.append(f"bwd-d-optimize={cfg.bwd_d_optimize.value}")
    if not cfg.global_reduction:
        words.append("global-reduction=0")
    return " ".join(words)
