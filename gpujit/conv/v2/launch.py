"""What a v2 kernel is given for one problem: its grid, its shape, and the layouts of its tensors.

In oneDNN: `init_kernel_info` (conv/jit/v2/kernel_desc.cpp).
"""

from __future__ import annotations

from collections.abc import Mapping
from math import prod

from gpujit.arith import div_up
from gpujit.conv.problem import tensor_type
from gpujit.conv.v2.descriptor import Descriptor
from gpujit.conv.v2.dims import TENSORS
from gpujit.conv.v2.problem import Problem, is_ordered_as, kernel_layout
from gpujit.conv.v2.stream_k import stream_k_arguments
from gpujit.hw import Gpu
from gpujit.kernel import Argument, Launch, Triple
from gpujit.passes.fixup_idiv import magic_name, magic_value
from gpujit.problem import BinaryPostOp
from gpujit.tensor.operands import masked_sizes
from gpujit.tensor.tags import tag_layout, user_layout


def tile_counts(desc: Descriptor, shape: Mapping[str, int]) -> dict[str, int]:
    """How many group tiles cover each dimension."""
    return {dim: div_up(shape[dim], size) for dim, size in desc.group_tile.items()}


def make_launch(desc: Descriptor, problem: Problem, gpu: Gpu, groups: Triple | None = None) -> Launch:
    """`groups` gives a Stream-K kernel another grid, such as a logged one. Any grid covers all the work."""
    counts = tile_counts(desc, problem.shape)
    x, y, z = (prod(counts[dim] for dim in dims) for dims in desc.group_grid)
    grid_sizes = {f"{dim}_grid_size": counts[dim] for dims in desc.group_grid for dim in dims}
    scalars = {**problem.shape, **grid_sizes}
    divisors = {magic_name(name): scalars[name] for name in ("sw", *grid_sizes)}
    if desc.stream_k:
        iterations = prod(counts[dim] for dim in desc.loops)
        y = (
            groups[1]
            if groups
            else min(iterations, div_up(2 * _input_bytes(desc, problem.shape), gpu.l3_bytes))
        )
        wave = groups[0] if groups else gpu.groups_per_wave(desc.regs, prod(desc.threads))
        x, shares = stream_k_arguments(x, iterations, y, wave)
        scalars |= shares
        divisors |= {magic_name(name): value for name, value in shares.items() if "_per_" in name}
        divisors |= {magic_name(dim, desc.group_tile[dim]): counts[dim] for dim in desc.loops}
    scalars |= {name: magic_value(divisor) for name, divisor in divisors.items()}
    return Launch(gpu, desc.simd, desc.regs, groups or (x, y, z), desc.threads, scalars=scalars)


def _input_bytes(desc: Descriptor, shape: Mapping[str, int]) -> int:
    """The size of A and B together. As in oneDNN, activations count only the channels of one group."""
    total = 0
    for name in (desc.prop.a, desc.prop.b):
        tag = desc.tags[name]
        blocks, elems = tag.blocks(name), 1
        for dim in {dim for dim, _ in blocks}:
            block = prod(size for found, size in blocks if found == dim and size)
            elems *= div_up(shape[dim], block) * block
        total += elems * tag.type.size
    return total


def make_arguments(desc: Descriptor, problem: Problem) -> dict[str, Argument]:
    original, arguments = problem.original, {}
    for name in TENSORS:
        layout = kernel_layout(original, name, desc.tags[name])
        user = problem.given[name] or layout.retype(tensor_type(original, name))
        zeroed = desc.stream_k and name == desc.prop.c
        is_usable = user.type is layout.type and is_ordered_as(user, layout)
        arguments[name] = Argument(user, None, zeroed) if is_usable else Argument(layout, user, zeroed)
    if desc.bias and original.bia_type:
        layout, user = (tag_layout(type_, [original.oc], "a") for type_ in (desc.bias, original.bia_type))
        arguments["bias"] = Argument(layout, None if user == layout else user, desc.stream_k)
    for index, op in enumerate(original.attrs.post_ops):
        if isinstance(op, BinaryPostOp):
            sizes = masked_sizes(original.dst_shape, op.mask)
            arguments[f"binary_{index}"] = Argument(user_layout(op.type, sizes, "axb"))
    return arguments
