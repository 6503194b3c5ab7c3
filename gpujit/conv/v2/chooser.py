"""Our own descriptors, for a problem that comes with none. They are not oneDNN's, which a model picks."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from math import prod
from typing import Final

from gpujit.conv.problem import tensor_type
from gpujit.conv.v2.descriptor import Descriptor, Tag
from gpujit.conv.v2.dims import BWD_D, BWD_W, FWD, TENSORS
from gpujit.conv.v2.launch import tile_counts
from gpujit.conv.v2.problem import Problem
from gpujit.hw import Gpu

_SIMD: Final = 16
_LONG_REDUCTION: Final = 16  # our heuristic: iterations from which a reduction is worth sharing out


def ranked_descriptors(problem: Problem, gpu: Gpu) -> Iterator[Descriptor]:
    """Candidates for `fit`, the best first. The last takes any shape."""
    plain = _plain(problem, growth=2)
    if not problem.is_dw:
        n = next(dim for dim in plain.iter if plain.prop.gemm_dim(dim) == "n")
        shared = {n: 2} if problem.shape[n] >= 2 * plain.iter[n] else {}
        with_2d = replace(plain, use_2d=True)
        for desc in (replace(with_2d, tg=shared, prefetch_distance=2, prefetched="ab"), with_2d):
            yield from _with_reduction_split(desc, problem, gpu)
    for desc in (plain, _plain(problem, growth=1)):  # scattered bytes take many registers
        yield from _with_reduction_split(desc, problem, gpu)


def _plain(problem: Problem, growth: int) -> Descriptor:
    """One instruction's tile, grown along M and N where the problem is larger."""
    prop, shape = problem.prop, problem.shape
    types = {name: tensor_type(problem.original, name) for name in TENSORS}
    width = prop.positions[-1]
    pixels = "mb" if shape["mb"] > shape[width] else width
    is_systolic = types[prop.a].size < 4 and not problem.is_dw
    depth = 32 // types[prop.a].size

    def fitted(dim: str, small: int) -> int:
        return growth * small if shape[dim] > small else small

    if problem.is_dw:
        tile = {"g": fitted("g", _SIMD), pixels: 4}
    else:
        m, n, k = {FWD: (pixels, "oc", "ic"), BWD_D: (pixels, "ic", "oc"), BWD_W: ("ic", "oc", pixels)}[prop]
        tile = {m: fitted(m, 8), n: fitted(n, _SIMD), k: depth}
    tags = {"src": "axb", "wei": "axbc" if prop is BWD_D else "axcb", "dst": "axb"}
    return Descriptor(
        prop,
        {name: Tag(tags[name], types[name]) for name in TENSORS},
        "dpas" if is_systolic else "mad",
        _SIMD,
        regs=256,
        iter=dict(sorted(tile.items())),
        loops=prop.loops,
        is_dw=problem.is_dw,
    )


def _with_reduction_split(desc: Descriptor, problem: Problem, gpu: Gpu) -> Iterator[Descriptor]:
    """If `desc` leaves the GPU idle, variants that share out its long reduction; then `desc` itself."""
    counts, attrs = tile_counts(desc, problem.shape), problem.original.attrs
    tiles = prod(count for dim, count in counts.items() if dim not in desc.loops)
    is_idle = tiles < gpu.groups_per_wave(desc.regs, prod(desc.threads))
    if is_idle and prod(counts[dim] for dim in desc.loops) >= _LONG_REDUCTION:
        # oneDNN lets Stream-K scale each partial sum, which rounds integers many times over.
        if not (attrs.src_scales or attrs.wei_scales or attrs.dst_scales):
            sums = replace(desc.tags[desc.prop.c], type=desc.acc_type)
            yield replace(desc, stream_k=True, tags={**desc.tags, desc.prop.c: sums})
        if desc.prop is not BWD_W and counts[channels := desc.loops[-1]] > 1:
            yield replace(desc, tg={channels: 2}, prefetch_distance=0, prefetched="")
    yield desc
