"""What a v2 kernel is given for one problem: its shape as scalars, its grid, and the layouts of its tensors."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Final

from gpujit.arith import div_up
from gpujit.conv.problem import tensor_dims, tensor_type, unswapped_operands
from gpujit.hw import Gpu
from gpujit.ir.layout import DIMS, Layout
from gpujit.ir.types import Type
from gpujit.kernel import Argument, Launch, Triple
from gpujit.problem import Axis, BinaryPostOp, ConvProblem
from gpujit.tensor.operands import masked_sizes
from gpujit.tensor.reshape import rename_dims
from gpujit.tensor.tags import matches_tag, tag_layout

# By the name of the output: the dimensions along each axis, fastest first.
GROUP_GRIDS: Final = {
    "dst": (("oc",), ("g", "ow", "oh", "od"), ("mb",)),
    "src": (("ic",), ("g", "iw", "ih", "id"), ("mb",)),
    "wei": (("oc",), ("ic", "kw", "kh", "kd"), ("g",)),
}
THREAD_GRIDS: Final = {
    "dst": (("oc",), ("mb", "ow"), ("ic",)),
    "src": (("ic",), ("mb", "iw"), ("oc",)),
    "wei": (("oc",), ("ic",), ("kh",)),
}


@dataclass(frozen=True, slots=True)
class LaunchFacts:
    """The part of a kernel descriptor that the host needs."""

    simd: int
    regs: int
    iteration_tile: Mapping[str, int]
    group_tile: Mapping[str, int]
    loop_dims: Sequence[str]
    stream_k: bool
    tags: Mapping[str, tuple[str, Type]]  # of src, wei and dst. That of wei always counts a group dimension
    bias_type: Type | None = None


def normalized_shape(problem: ConvProblem) -> dict[str, int]:
    """Channels count within a group, absent axes move out to d and h, and a dense 1x1 problem is flat."""
    axes = [axis for axis in problem.axes if axis != Axis()]
    if all(axis.kernel == axis.stride == 1 and axis.input == axis.output for axis in axes):
        size = prod(axis.input for axis in axes)
        axes = [Axis(size, size)]
    g = problem.groups
    shape = {"mb": problem.mb, "g": g, "ic": problem.ic // g, "oc": problem.oc // g}
    for x, axis in zip("dhw", [*[Axis()] * (3 - len(axes)), *axes], strict=True):
        sizes = (axis.input, axis.output, axis.kernel, axis.stride, axis.padding, axis.dilation)
        shape |= {letter + x: size for letter, size in zip("iokspd", sizes, strict=True)}
    return shape


def make_launch(problem: ConvProblem, gpu: Gpu, facts: LaunchFacts, groups: Triple | None = None) -> Launch:
    """`groups` is for a kernel whose grid is known already; Stream-K divides its work over any grid."""
    shape, output = normalized_shape(problem), unswapped_operands(problem)[2]
    tiles = {
        dim: div_up(size, facts.iteration_tile.get(dim, 1) * facts.group_tile.get(dim, 1))
        for dim, size in shape.items()
    }
    grid = _grid(GROUP_GRIDS[output], tiles)
    threads = _grid(THREAD_GRIDS[output], facts.group_tile)
    scalars = shape | {f"{dim}_grid_size": tiles[dim] for dims in GROUP_GRIDS[output] for dim in dims}
    if facts.stream_k:
        iterations = prod(tiles[dim] for dim in facts.loop_dims)
        if groups is None:
            inputs = sum(
                _layout(problem, name, facts).size_bytes() for name in unswapped_operands(problem)[:2]
            )
            batches = min(iterations, div_up(2 * inputs, gpu.l3_bytes))
            wave = gpu.groups_per_wave(facts.regs, prod(threads))
            groups = min(div_up(prod(grid) * (iterations // batches), 2), wave), batches, 1
        across, batches, _ = groups
        scalars["sk_k_batches"] = batches
        main = iterations // batches
        for part, per_tile in (("main", main), ("tail", iterations - main * (batches - 1))):
            scalars[f"sk_iters_per_tile_{part}"] = per_tile
            scalars[f"sk_total_iters_{part}"] = prod(grid) * per_tile
            scalars[f"sk_iters_per_tg_{part}"] = div_up(prod(grid) * per_tile, across)
    return Launch(gpu, facts.simd, facts.regs, groups or grid, threads, scalars=scalars)


def _grid(axes: Sequence[Sequence[str]], sizes: Mapping[str, int]) -> Triple:
    x, y, z = (prod(sizes.get(dim, 1) for dim in dims) for dims in axes)
    return x, y, z


def make_arguments(problem: ConvProblem, facts: LaunchFacts) -> dict[str, Argument]:
    output = unswapped_operands(problem)[2]
    arguments = {}
    for name, tag in (("src", problem.src_tag), ("wei", problem.wei_tag), ("dst", problem.dst_tag)):
        layout, type_, sizes = (
            _layout(problem, name, facts),
            tensor_type(problem, name),
            tensor_dims(problem, name),
        )
        user = layout.retype(type_) if tag == "any" else tag_layout(type_, sizes, tag)
        reordered = layout.type is not type_ or not (tag == "any" or matches_tag(layout, tag, sizes))
        arguments[name] = Argument(layout, user if reordered else None, facts.stream_k and name == output)
    if facts.bias_type:
        zeroed = facts.stream_k and output == "wei"
        arguments["bias"] = Argument(tag_layout(facts.bias_type, [problem.oc], "a"), zeroed=zeroed)
    for index, op in enumerate(problem.attrs.post_ops):
        if isinstance(op, BinaryPostOp):
            sizes = tuple(masked_sizes(problem.dst_shape, op.mask))
            arguments[f"binary_{index}"] = Argument(tag_layout(op.type, sizes, "axb"))
    return arguments


def _layout(problem: ConvProblem, name: str, facts: LaunchFacts) -> Layout:
    (tag, type_), sizes = facts.tags[name], tensor_dims(problem, name)
    if name != "wei" or problem.has_groups:
        return tag_layout(type_, sizes, tag)
    return rename_dims(
        tag_layout(type_, (1, *sizes), tag), dict(zip(DIMS[1:], DIMS, strict=False)), len(sizes)
    )
