"""A problem as v2 sees it: whether v2 takes it, its run-time shape, and the descriptor fitted to it.

In oneDNN: `is_supported` (conv/jit_v2.cpp); `is_compatible`, `fit_to_impl` (conv/jit/v2/kernel_desc.cpp).
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Final

from gpujit.conv.config.canonical import fold_axes
from gpujit.conv.config.from_problem import given_layout
from gpujit.conv.config.tags import has_gaps
from gpujit.conv.problem import LAYOUT_DIMS, tensor_dims, tensor_type
from gpujit.conv.v2.descriptor import Descriptor, Tag
from gpujit.conv.v2.dims import BWD_D, FWD, TENSORS, Propagation, propagation_of, stride_name
from gpujit.conv.v2.surfaces import requirements_of
from gpujit.errors import BadConfig, Declined
from gpujit.hw import Gpu
from gpujit.ir.layout import DIMS, Layout
from gpujit.ir.types import BF16, F16, F32, S8, S32, U8
from gpujit.problem import Axis, BinaryPostOp, ConvProblem, PreluPostOp
from gpujit.repairs import Repair
from gpujit.tensor.operands import binary_layout, masked_sizes
from gpujit.tensor.tags import matches_tag, user_layout

_INPUT_TYPES: Final = (S8, U8, F16, BF16, F32)


@dataclass(frozen=True, slots=True)
class Problem:
    original: ConvProblem
    prop: Propagation
    shape: Mapping[str, int]  # every run-time size
    given: Mapping[str, Layout | None]  # the user's layouts; None leaves the weights to the kernel
    strided: frozenset[str]  # the tensors with gaps

    @property
    def is_dw(self) -> bool:
        return self.shape["g"] > 1 and self.shape["ic"] == self.shape["oc"] == 1

    @property
    def obstacle_to_stream_k(self) -> str:
        """Partial sums are added in memory in any order, so nothing may come after them."""
        attrs = self.original.attrs
        if attrs.post_ops or (self.prop is FWD and self.original.bia_type):
            return "post-ops or a bias"
        return "the deterministic mode" if attrs.deterministic else ""


def read_problem(problem: ConvProblem, gpu: Gpu) -> Problem:
    """Raises `Declined` if no v2 kernel of oneDNN's takes `problem`."""
    prop = propagation_of(problem.direction)
    for reasons in (_convolution(problem, prop, gpu), _types(problem, prop), _attributes(problem, prop)):
        for reason in reasons:
            raise Declined(reason)
    given = {
        "src": given_layout(problem, "src", _channels_last(problem.src_tag), problem.src_strides),
        "wei": given_layout(problem, "wei", problem.wei_tag, problem.wei_strides),
        "dst": given_layout(problem, "dst", _channels_last(problem.dst_tag), problem.dst_strides),
    }
    for reason in _memory(problem, given):
        raise Declined(reason)
    strided = frozenset(
        name
        for name in TENSORS
        if getattr(problem, f"{name}_strides") and (found := given[name]) and has_gaps(found)
    )
    return Problem(problem, prop, _shape(problem, strided), given, strided)


def _channels_last(tag: str) -> str:
    return "axb" if tag == "any" else tag


def _convolution(problem: ConvProblem, prop: Propagation, gpu: Gpu) -> Iterator[str]:
    if not gpu.has_block_2d:
        yield f"the v2 generator has no kernels for {gpu.name}"
    if problem.alg not in ("direct", "auto"):
        yield f"the algorithm is {problem.alg}, not direct"
    if 0 in problem.src_shape + problem.wei_shape + problem.dst_shape:
        yield "a tensor is empty"
    if prop is BWD_D and any(axis.stride != 1 for axis in problem.axes):
        yield "the v2 generator has no strided backward by data"


def _types(problem: ConvProblem, prop: Propagation) -> Iterator[str]:
    a, b, c = (tensor_type(problem, name) for name in (prop.a, prop.b, prop.c))
    if a.size != b.size or a.is_float != b.is_float or (a not in _INPUT_TYPES and a.bits > 8) or c.size > 4:
        yield f"the v2 generator has no kernel that makes {c} from {a} and {b}"
    if any(type_.bits < 8 for type_ in (a, b, c)):
        yield "the v2 generator has no 4-bit types"
    if prop is not FWD and a.size == 1:
        yield f"the v2 generator has no backward kernel for {a}"
    if prop is BWD_D and a is not c:
        yield "the v2 generator's backward by data needs src and dst of one type"


def _attributes(problem: ConvProblem, prop: Propagation) -> Iterator[str]:
    attrs = problem.attrs
    if attrs.src_zero_points or attrs.wei_zero_points or attrs.dst_zero_points:
        yield "the v2 generator takes no zero points"
    if attrs.stochastic:
        yield "the v2 generator does not round stochastically"
    if attrs.acc_mode not in ("strict", "relaxed", "any"):
        yield f"the accumulation mode is {attrs.acc_mode}"
    if attrs.fpmath.endswith(":true") and not attrs.fpmath.startswith("strict"):
        yield "the v2 generator does not apply fpmath to integers"
    masks = {"src": 0, "wei": 3 if problem.has_groups else 1, "dst": 2}
    scales = {name: found for name in TENSORS if (found := getattr(attrs, f"{name}_scales"))}
    if prop is not FWD and (scales or attrs.post_ops):
        yield "a backward convolution takes no post-ops or scales"
    for name, found in scales.items():
        if found.host_scalar:
            yield "the v2 generator takes no host scalars"
        if found.mask not in (0, masks[name]):
            yield f"{name} scales cannot have mask {found.mask}"
    for op in attrs.post_ops:
        if isinstance(op, PreluPostOp) or (isinstance(op, BinaryPostOp) and op.alg == "select"):
            yield "the v2 generator has no argument for the operand of a prelu or select post-op"


def _memory(problem: ConvProblem, given: Mapping[str, Layout | None]) -> Iterator[str]:
    layouts = [
        given[name] or user_layout(tensor_type(problem, name), tensor_dims(problem, name), "abx")
        for name in TENSORS
    ]
    for op in problem.attrs.post_ops:
        if isinstance(op, BinaryPostOp):
            layouts.append(binary_layout(op, problem.dst_shape, layouts[2]))
            is_blocked = len(layouts[-1].blocks) > layouts[-1].ndims
            if is_blocked or not matches_tag(layouts[-1], "axb", masked_sizes(problem.dst_shape, op.mask)):
                yield "the v2 generator needs the operand of a binary post-op to be channels-last"
    if any(layout.size_bytes() > S32.max for layout in layouts):
        yield "the v2 generator takes no tensor of 2 GiB or more"


def _shape(problem: ConvProblem, strided: frozenset[str]) -> dict[str, int]:
    g = problem.groups
    shape = {"mb": problem.mb, "g": g, "ic": problem.ic // g, "oc": problem.oc // g}
    axes = [*[Axis()] * (3 - len(problem.axes)), *problem.axes]
    varies_in_space = any(isinstance(op, BinaryPostOp) and op.mask >> 2 for op in problem.attrs.post_ops)
    if not (strided or (varies_in_space and Repair.V2_KEEP_AXES.is_on)):
        axes = fold_axes(problem, {})[0]
    for name, axis in zip("dhw", axes, strict=True):
        sizes = axis.input, axis.output, axis.kernel, axis.stride, axis.padding, axis.dilation
        shape |= {kind + name: size for kind, size in zip("iokspd", sizes, strict=True)}
    for name in strided:
        shape |= {stride_name(name, dim): stride for dim, stride in _strides(problem, name, shape).items()}
    return shape


def _strides(problem: ConvProblem, name: str, shape: Mapping[str, int]) -> dict[str, int]:
    """oneDNN numbers the weights' first dimensions as if they had groups, and their last as if not."""
    given = zip(tensor_dims(problem, name), getattr(problem, f"{name}_strides"), strict=True)
    steps = [0 if size == 1 else stride for size, stride in given]
    rank, (first, second, third, d, h, w) = 2 + len(problem.axes), LAYOUT_DIMS[name]
    leading = 3 if name == "wei" else 2
    if name == "wei" and Repair.V2_GROUPED_WEIGHT_STRIDES.is_on:
        steps, rank = steps if problem.has_groups else [0, *steps], rank + 1
    spatial = {dim: steps[rank - 1 - i] if leading + i < rank else 0 for i, dim in enumerate((w, h, d))}
    if name == "wei":
        return {first: steps[0] * problem.has_groups, second: steps[1], third: steps[2], **spatial}
    return {first: steps[0], second: steps[1] * shape[third], third: steps[1], **spatial}


def fit(desc: Descriptor, problem: Problem, gpu: Gpu) -> Descriptor:
    """`desc` with the problem's GPU and types, and without the axes that it lacks. Or else `BadConfig`."""
    original = problem.original
    for misfit in _misfits(desc, problem):
        raise BadConfig(f"the v2 descriptor does not fit this problem: {misfit}")
    tags = {}
    for name, tag in desc.tags.items():
        is_strided = name in problem.strided
        holds_sums = desc.stream_k and name == desc.prop.c and not is_strided
        tags[name] = Tag(tag.text, tag.type if holds_sums else tensor_type(original, name), is_strided)
    values = _absent_axes(problem.shape) | dict(desc.values)
    if desc.is_dw:
        values.update(ic=1, oc=1)
    if desc.prop is BWD_D:
        values.update(sd=1, sh=1, sw=1)
    desc = replace(desc, hw=gpu.arch.label.lower(), tags=tags, values=values)
    desc = replace(desc, bias=original.bia_type and (desc.acc_type if desc.stream_k else original.bia_type))
    for unmet in requirements_of(desc, gpu).unmet(problem.shape):
        raise BadConfig(f"the v2 descriptor does not fit this problem: {unmet}")
    return desc


def _misfits(desc: Descriptor, problem: Problem) -> Iterator[str]:
    if desc.prop is not problem.prop:
        yield f"it is for {desc.prop.name}, not {problem.prop.name}"
    if desc.is_dw != problem.is_dw:
        yield f"--dw must be {problem.is_dw:d}"
    if desc.bias and not problem.original.bia_type:
        yield "the problem has no bias"
    if desc.stream_k and problem.obstacle_to_stream_k:
        yield f"Stream-K rules out {problem.obstacle_to_stream_k}"
    yield from misordered(desc, problem)


def misordered(desc: Descriptor, problem: Problem) -> Iterator[str]:
    """A tensor with gaps is never reordered for the kernel."""
    for name in sorted(problem.strided):
        if not is_ordered_as(problem.given[name], kernel_layout(problem.original, name, desc.tags[name])):
            yield f"{name} has gaps, so it must be in the order {desc.tags[name].text}"
        elif problem.shape[stride_name(name, inner := desc.blocks(name)[0][0])] != 1:
            yield f"{name} has gaps, so its {inner} must have a stride of 1"


def _absent_axes(shape: Mapping[str, int]) -> dict[str, int]:
    """A problem with no depth gets a kernel with none, and then also with no height or groups."""
    values: dict[str, int] = {}
    for axis in "dh":
        absent = {kind + axis: int(kind not in "pd") for kind in "iokspd"}
        if any(shape[dim] != value for dim, value in absent.items()):
            break
        values |= absent | ({"g": 1} if shape["g"] == 1 else {})
    return values


def kernel_layout(problem: ConvProblem, name: str, tag: Tag) -> Layout:
    """`tag` over the problem's own dimensions."""
    dims = LAYOUT_DIMS[name]
    leading = [dim for dim in dims[:3] if dim != "g" or (name == "wei" and problem.has_groups)]
    letters = dict(zip([*leading, *dims[-len(problem.axes) :]], DIMS, strict=False))
    text = "".join(f"{size or ''}{letters[dim]}" for dim, size in tag.blocks(name)[::-1] if dim in letters)
    return user_layout(tag.type, tensor_dims(problem, name), text)


def is_ordered_as(layout: Layout | None, model: Layout) -> bool:
    """Whether the two differ in nothing but strides and type."""
    return layout is not None and [b[:2] for b in layout.normalize().blocks] == [
        b[:2] for b in model.normalize().blocks
    ]
