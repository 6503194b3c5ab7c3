"""From a layout over the problem's own dimensions to one with groups and three spatial axes.

From `normalize_layout` and `normalize_mask` in conv/jit/normalization.cpp.
"""

from __future__ import annotations

from gpujit.conv.problem import Conv
from gpujit.errors import BadConfig
from gpujit.ir.layout import DIMS, Block, Layout
from gpujit.tensor.reshape import rename_dims


def normalize_layout(layout: Layout, conv: Conv, tensor: str) -> Layout:
    """Give the layout of `src`, `wei`, `dst` or `bia` the dimensions that `LAYOUT_DIMS` lists."""
    if tensor == "bia":
        return _split_groups(rename_dims(layout, {"a": "b"}, 2), "a", "b", conv.g)
    if tensor == "wei":
        return rename_dims(layout, _normalized_names(conv, "abc" if conv.original.has_groups else "bc"), 6)
    channels = conv.ic if tensor == "src" else conv.oc
    return normalize_activations(layout, conv, layout.elems("b") // channels if conv.g > 1 else 1)


def normalize_activations(layout: Layout, conv: Conv, groups: int) -> Layout:
    """Normalise a layout that is shaped like src or dst, and may be broadcast along any dimension."""
    if conv.is_dw or layout.elems("b") == 1:
        groups = layout.elems("b")
    return _split_groups(rename_dims(layout, _normalized_names(conv, "ac"), 6), "b", "c", groups)


def normalize_mask(mask: int, conv: Conv) -> list[str]:
    """The dimensions of normalised dst that oneDNN takes a mask to select.

    A reproduced fault: it loses the minibatch, and any axis that several selected axes were flattened into.
    """
    names = _normalized_names(conv, "ac").values()
    selected = [dim for axis, dim in enumerate(names) if axis and mask >> axis & 1]
    dims = [dim for dim in selected if selected.count(dim) == 1]
    return ["b", *dims] if "c" in dims else dims


def _normalized_names(conv: Conv, leading: str) -> dict[str, str]:
    spatial = ["def"[axis] for axis in conv.dhw_map[-len(conv.original.axes) :]]
    return dict(zip(DIMS, [*leading, *spatial], strict=False))


def _split_groups(layout: Layout, group_dim: str, channel_dim: str, groups: int) -> Layout:
    """Make the outer part of the channels a dimension of its own."""
    channels, rest = divmod(layout.elems(channel_dim), groups)
    blocks: list[Block] = []
    for block in layout.blocks:
        if block.dim != channel_dim:
            blocks.append(block)
        elif block.size % channels == 0:
            blocks.append(block._replace(size=channels))
            blocks.append(Block(group_dim, block.size // channels, block.stride * channels))
            channels = 1
        else:
            blocks.append(block)
            rest, channels = rest or channels % block.size, channels // block.size
        if rest:
            raise BadConfig(f"the blocks of {layout} straddle its {groups} groups")
    outermost = {block.dim: index for index, block in enumerate(blocks)}
    kept = [block for index, block in enumerate(blocks) if block.size > 1 or outermost[block.dim] == index]
    return layout.with_blocks(kept, normalize=False)
