"""What oneDNN's host code and nested kernels do before and after the main kernel."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Final

import numpy as np

from gpujit.arith import round_up
from gpujit.conv.problem import zero_point_problem
from gpujit.errors import Unimplemented
from gpujit.ir.layout import DIMS, Layout
from gpujit.ir.types import F4_E2M1, F32, S32
from gpujit.kernel import Argument, Kernel
from gpujit.lowering import lower
from gpujit.problem import ConvProblem, PoolProblem, Problem, Quantization
from gpujit.sim import Buffer, Fault, Kind, Tensor
from gpujit.tensor.tags import tag_layout
from harness.execute.buffers import input_buffer, output_shape
from harness.reference import output_types
from harness.reference.compute import ARBITER
from harness.reference.patterns import Inputs, whole
from harness.reference.tensors import per_channel

_IMPLIED_TYPES: Final = {"sround_seed": S32}
_V2_NAMES: Final = {"bia": "bias"}


@dataclass(frozen=True, slots=True)
class Bindings:
    """A launch's arguments, by the kernel's names for them."""

    buffers: dict[str, Buffer]
    scalars: dict[str, float]


def kernel_name(problem: Problem, kernel: Kernel, name: str) -> str:
    """The kernel may be that of another problem, and v2 spells some arguments differently."""
    name = lower(problem).renamed.get(name, name)
    other = _V2_NAMES.get(name, name.replace("binary_rhs_", "binary_"))
    return other if other in kernel.arguments else name


def kernel_shape(problem: Problem, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The kernel's layouts for pooling always have five dimensions."""
    return (*shape[:2], *[1] * (5 - len(shape)), *shape[2:]) if isinstance(problem, PoolProblem) else shape


def bind_arguments(problem: Problem, kernel: Kernel, inputs: Inputs) -> Bindings:
    """Raises `Fault` if a layout of the kernel cannot hold its tensor."""
    bindings, outputs = Bindings({}, {}), output_types(problem)
    for name, values in inputs.items():
        quantization: Quantization | None = getattr(problem.attrs, name, None)
        if quantization and quantization.host_scalar:
            bindings.scalars[name] = whole(values).item()
        elif name not in outputs:
            if (argument := kernel.arguments.get(kernel_name(problem, kernel, name))) is None:
                type_ = quantization.type if quantization else _IMPLIED_TYPES.get(name, F32)
                argument = Argument(tag_layout(type_, values.shape, "a" if values.ndim == 1 else "axb"))
            tensor = _tensor(problem, name, argument, values.shape)
            bindings.buffers[kernel_name(problem, kernel, name)] = input_buffer(tensor, values)
    for name in outputs:
        if (argument := kernel.arguments.get(kernel_name(problem, kernel, name))) is None:
            raise Fault(Kind.MALFORMED, f"the kernel has no argument {name}")
        tensor = _tensor(problem, name, argument, output_shape(problem, name))
        if argument.zeroed:
            buffer = Buffer(tensor, np.zeros(tensor.size, np.uint8))
        elif name in inputs and not argument.loses_old_values:
            buffer = input_buffer(tensor, inputs[name])
        else:
            buffer = Buffer(tensor, None)
        bindings.buffers[kernel_name(problem, kernel, name)] = replace(
            buffer,
            is_output=True,
            must_be_written=not argument.zeroed,
            padding_must_be_zero=argument.user_layout is None,  # a reorder would skip it
        )
    if kernel.zero_point_table:
        _bind_table(problem, kernel, inputs, bindings)
    return bindings


def _tensor(problem: Problem, name: str, argument: Argument, shape: tuple[int, ...]) -> Tensor:
    if argument.layout.type.bits < 8 and argument.layout.type is not F4_E2M1:
        raise Unimplemented(f"the simulator has no {argument.layout.type}")
    tensor = Tensor(_user_dims(problem, name, argument.layout), kernel_shape(problem, shape))
    if not tensor.fits:
        raise Fault(Kind.MALFORMED, f"the layout {argument.layout} cannot hold {name}, of shape {shape}")
    return tensor


def _user_dims(problem: Problem, name: str, layout: Layout) -> Layout:
    """The same bytes, with the dimensions in the order of the user's tensor."""
    if (pair := lower(problem).transposed.get(name)) is None:
        return layout
    first, second = (DIMS[index] for index in pair)
    swap = {first: second, second: first}
    blocks = [block._replace(dim=swap.get(block.dim, block.dim)) for block in layout.blocks]
    return layout.with_blocks(blocks, normalize=False)


def _bind_table(problem: Problem, kernel: Kernel, inputs: Inputs, bindings: Bindings) -> None:
    """The table is the stride-1 convolution of a constant image no larger than one window."""
    lowering, table, weights = lower(problem), kernel.zero_point_table, kernel.arguments["wei"]
    assert table and isinstance(lowering.problem, ConvProblem), "only a convolution has a table"
    nested = zero_point_problem(lowering.problem)
    (output,) = nested.outputs
    source = "src" if output == "dst" else "dst"
    image = np.ones(nested.tensors[source].shape)
    if not table.bytes_after_weights:
        image *= per_channel(whole(inputs["src_zero_points"]), image.ndim)
    wei = whole(inputs["wei"]).swapaxes(*lowering.transposed.get("wei", (0, 0)))
    sums = ARBITER.compute(nested, {source: image, "wei": wei})[output]
    tensor = _tensor(problem, "the zero-point table", Argument(table.layout), sums.shape)
    data = tensor.pack(sums, table.bytes_after_weights)
    if not table.bytes_after_weights:
        bindings.scalars.pop("src_zero_points", None)
        bindings.buffers["src_zero_points"] = Buffer(tensor, data)
        return
    # It follows the user's weights, which are an argument of their own if the kernel reads a reordered copy.
    holder = _tensor(problem, "wei", Argument(weights.user_layout or weights.layout), inputs["wei"].shape)
    packed = holder.pack(whole(inputs["wei"]), round_up(holder.layout.size_bytes(), F32.size))
    bindings.buffers["wei_user" if weights.user_layout else "wei"] = Buffer(
        holder, np.concatenate([packed, data])
    )
