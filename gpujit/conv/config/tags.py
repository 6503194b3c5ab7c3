"""The format tags that the kernel computes in, and those that it asks of the user.

From `init_data_tags` in conv/jit/config.cpp. The block sizes are oneDNN's heuristics.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Final, NamedTuple, TypeAlias

from gpujit.arith import round_up_pow2
from gpujit.conv.config.fields import Fma
from gpujit.conv.problem import (
    Conv,
    default_mad_block,
    is_small,
    tensor_dims,
    tensor_type,
    unswapped_operands,
)
from gpujit.emit.send.block_2d import is_legal_surface
from gpujit.errors import Declined
from gpujit.hw import Arch, Gpu
from gpujit.ir.layout import Layout
from gpujit.ir.types import Type
from gpujit.tensor.tags import matches_tag

GivenLayouts: TypeAlias = Mapping[str, Layout | None]  # of src, wei and dst; None for `any`
AS_GIVEN: Final = "user"  # the tag of a tensor whose strides no tag describes


class Tags(NamedTuple):
    compute: str
    user: str


def choose_tags(conv: Conv, gpu: Gpu, fma: Fma, vec_size: int, given: GivenLayouts) -> dict[str, Tags]:
    """For src, dst and wei. Where a tensor's two tags differ, the host reorders it."""
    tags = _activations_tags(conv, gpu, fma, given)
    channels_last = all(_plain_tag(conv, name, given[name]) == "axb" for name in ("src", "dst"))
    tags["wei"] = _weights_tags(
        conv, gpu, fma, vec_size, _plain_tag(conv, "wei", given["wei"]), channels_last
    )
    for name, layout in given.items():
        if layout and has_gaps(layout):
            if name == "wei" and conv.original.has_groups and not conv.is_dw:
                raise Declined("grouped weights cannot have gaps between their elements")
            tags[name] = Tags(AS_GIVEN, AS_GIVEN)
    return tags


def _activations_tags(conv: Conv, gpu: Gpu, fma: Fma, given: GivenLayouts) -> dict[str, Tags]:
    tags = {name: _tags_by_itself(conv, gpu, fma, name, given[name]) for name in ("src", "dst")}
    is_used_as_given = any(_matches(conv, name, given[name], tags[name].compute) for name in tags)
    if _too_small_to_reorder(conv) and not is_used_as_given:
        tags = {name: Tags(user, user) for name, (_, user) in tags.items()}
    if not conv.is_bwd_w:
        # A plain output needs no reorder if the threads' tiles run along its dense dimension.
        source, output = ("src", "dst") if conv.is_fwd else ("dst", "src")
        compute, user = tags[output]
        is_tiled_by_columns = tags[source].compute == "abx" or "A" not in compute
        if user == "axb" or (user == "abx" and is_tiled_by_columns):
            tags[output] = Tags(user, user)
    return tags


def _tags_by_itself(conv: Conv, gpu: Gpu, fma: Fma, name: str, given: Layout | None) -> Tags:
    """The tags of src or dst, before the other one is considered."""
    blocked, plain = _blocked_activations_tag(conv, gpu, fma, name), _plain_tag(conv, name, given)
    if _matches(conv, name, given, blocked):
        return Tags(blocked, blocked)
    if plain == "abx":
        is_loaded_as_is = name != conv.operands[2] and loads_nchw(conv, gpu, name, given)
        return Tags("abx" if is_loaded_as_is else blocked, "abx")
    channels = conv.ic if name == "src" else conv.oc
    if conv.g == 1 and is_small(conv.original.src_type, channels):
        return Tags(blocked, plain or "axb")  # blocks would mostly be padding, so users are spared them
    return Tags("axb", "axb") if plain == "axb" else Tags(blocked, blocked)


def has_gaps(layout: Layout) -> bool:
    """Whether the strides span other than exactly the elements."""
    return max([1, *[size * stride for _, size, stride in layout.blocks if size > 1]]) != layout.elems()


def loads_nchw(conv: Conv, gpu: Gpu, name: str, given: Layout | None) -> bool:
    """Whether an input is NCHW and 2D messages can load it as it is (`is_nchw_ok`)."""
    if not gpu.has_block_2d or conv.w.kernel != 1 or conv.w.stride != 1:
        return False
    if _plain_tag(conv, name, given) != "abx":
        return False
    d, h, w = (axis.input if name == "src" else axis.output for axis in conv.axes.values())
    size, channels = tensor_type(conv.original, name).size, tensor_dims(conv.original, name)[1]
    pitch = d * h * w
    return is_legal_surface(gpu, size, w, channels, pitch) and pitch * size % gpu.block_2d_base_alignment == 0


def _matches(conv: Conv, name: str, given: Layout | None, tag: str) -> bool:
    return given is not None and matches_tag(given, tag, tensor_dims(conv.original, name))


def _plain_tag(conv: Conv, name: str, given: Layout | None) -> str | None:
    """Which plain tag, if any, the user gave. For weights it is spelled without the groups."""
    if given and has_gaps(given):
        return AS_GIVEN
    spellings = {"axb": "axb", "abx": "abx"}
    if name == "wei":
        tags = ("abcx", "abxc", "axcb") if conv.original.has_groups else ("abx", "axb", "xba")
        spellings = dict(zip(tags, ("abx", "axb", "xba"), strict=True))
    return next((short for tag, short in spellings.items() if _matches(conv, name, given, tag)), None)


def _too_small_to_reorder(conv: Conv) -> bool:
    return conv.g == conv.ksp == 1 and max(conv.mb, conv.ic, conv.oc) < 4


def _spell(dims: str, blocks: list[tuple[int, str]]) -> str:
    """The tag with outer dimensions `dims` around `blocks`, or channels-last if no block is over 1."""
    blocks = [(size, dim) for size, dim in blocks if size != 1]
    if not blocks:
        return "axb"
    outer = "".join(dim.upper() if any(dim == d for _, d in blocks) else dim for dim in dims)
    return outer + "".join(f"{size}{dim}" for size, dim in blocks)


def _channel_block(dot_product: bool, type_: Type, channels: int) -> int:
    """How many channels a layout keeps together (`get_default_block`)."""
    if not dot_product:
        return 1 if is_small(type_, channels) else default_mad_block(type_)
    return max(round_up_pow2(channels), 32 // type_.bits) if is_small(type_, channels) else 32 // type_.size


def _blocked_activations_tag(conv: Conv, gpu: Gpu, fma: Fma, name: str) -> str:
    """The layout that suits the instruction best (`nc_block_t::get_default_blocking`)."""
    is_output = name == conv.operands[2]
    # oneDNN reads these types as if A and B were never swapped.
    unswapped = zip(unswapped_operands(conv.original), (conv.a_type, conv.b_type, conv.c_type), strict=True)
    type_ = next(type_ for tensor, type_ in unswapped if tensor == name)
    channels = conv.ic if name == "src" else conv.oc
    # An output is laid out for the instruction that the next convolution is likely to use.
    likely_dot_product = type_.size == 1 or (type_.size == 2 and gpu.arch > Arch.XELP)
    dot_product = likely_dot_product if is_output and not conv.is_dw else fma.is_dot_product
    block = _channel_block(dot_product, type_, conv.g if conv.is_dw else channels)
    if conv.g > 1 and not conv.is_dw:
        ungrouped = _channel_block(likely_dot_product, type_, conv.g * channels)
        if ungrouped % channels == 0 and conv.g % (ungrouped // channels) == 0:
            block = ungrouped
        elif channels % block:
            block = 1
    return _spell("abx", [(_batch_block(type_, conv.mb, block), "a"), (block, "b")])


def _batch_block(type_: Type, images: int, channel_block: int) -> int:
    full = 32 if type_.size <= 2 else 16
    if channel_block > 1 and images >= full:
        return full
    return 16 if channel_block >= 8 and images >= 16 else 1


def _weights_tags(
    conv: Conv, gpu: Gpu, fma: Fma, vec_size: int, plain: str | None, channels_last: bool
) -> Tags:
    if gpu.arch >= Arch.XEHPC and channels_last and conv.g == 1 and conv.ic % 16 == conv.oc % 16 == 0:
        # 2D messages load plain weights.
        tags = Tags("xab" if conv.is_bwd_d else "xba", plain or "xba")
    else:
        blocked = _blocked_weights_tag(conv, fma, vec_size)
        tags = Tags(blocked, plain or blocked)
    if conv.original.has_groups and not conv.is_dw:
        shift = str.maketrans("abAB", "bcBC")
        return Tags(*("a" + tag.translate(shift) for tag in tags))
    return tags


def _blocked_weights_tag(conv: Conv, fma: Fma, vec_size: int) -> str:
    """The layout that the instruction reads as it is (`goi_block_t::get_default_blocking`)."""
    if conv.is_dw:
        return _spell("abcx", [(vec_size, "a")])
    type_ = conv.c_type if conv.is_bwd_w else conv.b_type
    oc, ic = (conv.oc, "a"), (conv.ic, "b")
    (n, n_dim), (k, k_dim) = (ic, oc) if conv.is_bwd_d else (oc, ic)
    if fma is Fma.MAD:
        swapped = conv.ab_swap and not conv.is_bwd_w
        blocks = [] if swapped else [(_channel_block(False, type_, k), k_dim), (vec_size, n_dim)]
    else:
        packed, depth = 32 // type_.bits, 8 if k * type_.size >= 32 else 1
        if conv.ab_swap:
            blocks = [(round_up_pow2(n), n_dim), (depth * packed, k_dim)]
        else:
            blocks = [(depth, k_dim), (vec_size, n_dim), (packed, k_dim)]
    # With few channels, ic goes inside kw as it does in src, so that the two can be summed as one.
    is_fused = conv.is_fwd and conv.is_small_ic and not conv.ab_swap
    return _spell("axb" if is_fused else "abx", blocks)
