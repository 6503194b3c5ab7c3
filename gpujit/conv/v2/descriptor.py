"""The kernel descriptor: all that fixes a v2 kernel, apart from the problem's attributes.

In oneDNN: `kernel_desc_t::init_parse_iface`, `kernel_desc_t::set_missing` (conv/jit/v2/kernel_desc.cpp).
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Final

from gpujit.conv.problem import LAYOUT_DIMS
from gpujit.conv.v2.dims import BWD_W, PROPAGATIONS, SHAPE_DIMS, TENSORS, Propagation
from gpujit.errors import BadConfig
from gpujit.hw import Arch
from gpujit.ir.layout import DIMS, Tile, format_tile, parse_sizes
from gpujit.ir.types import F32, S32, Type, find_type
from gpujit.kernel import Triple
from gpujit.tensor.tags import tag_blocks

_INSTRUCTION_SETS: Final = [arch.label.lower() for arch in Arch if arch >= Arch.XEHPC]
_REQUIRED: Final = ("prop", "src", "wei", "dst", "fma", "simd", "regs", "iter")
_DEFAULTS: Final = {  # in the order of oneDNN's `Command:`
    "hw": "", "prop": "", "dw": "0", "bias": "undef", "src": "", "wei": "", "dst": "", "fma": "", "simd": "",
    "regs": "", "iter": "", "iter_outer": "x", "tg": "x", "loop_desc": "", "stream-k": "0", "2d": "0",
    "prefetch": "x0", "spec": "", "ext": "x", "scales": "", "post_ops": "",
}  # fmt: skip
_MAX_TILE_ELEMS: Final = 1 << 20  # our limit on input: far more than any register file holds


@dataclass(frozen=True, slots=True)
class Tag:
    """The layout that the kernel expects of a tensor, which always has three spatial axes."""

    text: str
    type: Type
    is_strided: bool = False  # its strides are run-time arguments

    def blocks(self, tensor: str) -> list[tuple[str, int]]:
        """(dimension, size) from the innermost out; an outer block has size 0. Only weights have `g`."""
        dims = [dim for dim in LAYOUT_DIMS[tensor] if dim != "g" or tensor == "wei"]
        return [(dims[DIMS.index(letter)], size) for letter, size in tag_blocks(self.text, len(dims))]

    @property
    def is_blocked(self) -> bool:
        return not self.text.isalpha()

    def __str__(self) -> str:
        text = f"{self.text}:{self.type}"
        return f"{text}:1" if self.is_strided else text


@dataclass(frozen=True, slots=True)
class Descriptor:
    prop: Propagation
    tags: Mapping[str, Tag]
    fma: str
    simd: int
    regs: int
    iter: Tile
    loops: tuple[str, ...]  # innermost first
    hw: str = ""
    is_dw: bool = False
    bias: Type | None = None
    iter_outer: Tile = field(default_factory=dict)  # into how many parts one dimension of `iter` is cut
    tg: Tile = field(default_factory=dict)
    stream_k: bool = False
    use_2d: bool = False
    prefetch_distance: int = 0
    prefetched: str = ""  # "a", "b" or "ab"
    values: Mapping[str, int] = field(default_factory=dict)  # of the dimensions that are compiled in
    multiples: Mapping[str, int] = field(default_factory=dict)  # that dimensions are promised to be
    # Words that are only repeated: hints for oneDNN's planner, and its binary form of the attributes.
    notes: Mapping[str, str] = field(default_factory=dict)

    @property
    def acc_type(self) -> Type:
        return F32 if self.tags[self.prop.a].type.is_float else S32

    @property
    def reduces_bias(self) -> bool:
        return self.prop is BWD_W and self.bias is not None

    @property
    def threads(self) -> Triple:
        x, y, z = (prod(self.tg.get(dim, 1) for dim in axis) for axis in self.prop.thread_grid)
        return x, y, z

    @property
    def group_grid(self) -> tuple[tuple[str, ...], ...]:
        """The dimensions on each axis of the grid of groups. Stream-K puts all on one."""
        grid = self.prop.group_grid
        return (sum(grid, ()), (), ()) if self.stream_k else grid

    @property
    def group_tile(self) -> dict[str, int]:
        """What one thread group covers in one iteration."""
        return {dim: self.tg.get(dim, 1) * self.iter.get(dim, 1) for dim in self.prop.index_dims}

    def blocks(self, tensor: str) -> list[tuple[str, int]]:
        """`Tag.blocks`, with channels split into groups. Depthwise groups take the channels' blocks."""
        blocks = self.tags[tensor].blocks(tensor)
        if tensor == "wei":
            return blocks
        split = []
        for dim, size in blocks:
            if dim not in ("ic", "oc"):
                split.append((dim, size))
            elif self.is_dw:
                split += [(dim, 1), ("g", size)]
            else:
                split += [(dim, size)] if size else [(dim, 0), ("g", 0)]
        return split

    def _words(self) -> dict[str, str]:
        multiples = "".join(f"{dim}@{self.multiples[dim]}" for dim in sorted(self.multiples))
        operand = f".{self.prefetched}" if len(self.prefetched) == 1 else ""
        return {
            **_DEFAULTS,
            **{name: str(tag) for name, tag in self.tags.items()},
            **{"hw": self.hw, "prop": self.prop.name, "dw": f"{self.is_dw:d}", "fma": self.fma},
            **{"bias": str(self.bias or "undef"), "simd": str(self.simd), "regs": str(self.regs)},
            **{key: format_tile(getattr(self, key)) for key in ("iter", "iter_outer", "tg")},
            "loop_desc": "" if self.loops == self.prop.loops else ",".join(self.loops),
            **{"stream-k": f"{self.stream_k:d}", "2d": f"{self.use_2d:d}"},
            "prefetch": f"x{self.prefetch_distance}{operand}",
            "spec": (format_tile(self.values) if self.values else "") + multiples,
            **self.notes,
        }

    def __str__(self) -> str:
        return " ".join(f"--{key} {word}" for key, word in self._words().items() if word != _DEFAULTS[key])

    def dump(self) -> dict[str, str]:
        """The fields that oneDNN logs."""
        words, answer = self._words(), ("No", "Yes")
        tags = {name: f"{tag.text}:{tag.type}:{tag.is_strided:d}" for name, tag in self.tags.items()}
        fields = {
            "Propagation": self.prop.name.upper(),
            "Depthwise": str(self.is_dw),
            "Bias": f"Yes ({self.bias})" if self.bias else "No",
            "Source tag": tags["src"],
            "Weights tag": tags["wei"],
            "Destination tag": tags["dst"],
            "HW": self.hw,
            "FMA kind": self.fma,
            "SIMD": words["simd"],
            "Registers": words["regs"],
            "Iteration tile": words["iter"],
            "Iteration outer tile": words["iter_outer"],
            "Thread group tile": words["tg"],
            "Loop desc": ",".join(self.loops),
            "Use Stream-K": answer[self.stream_k],
            "Use block 2D access": answer[self.use_2d],
            "Prefetch": words["prefetch"],
            "Specialization": words["spec"],
            "Extensions": words["ext"],
            "Command": str(self),
        }
        return {name: value for name, value in fields.items() if value}


def parse_descriptor(text: str) -> Descriptor:
    """Read `--prop fwd --iter ic16oc16ow8 ...`, or `prop=fwd ...`. Of a repeated key the last counts."""
    words = _Words(text)
    prop = PROPAGATIONS[words.choice("prop", *PROPAGATIONS)]
    is_dw = words.flag("dw")
    distance, operands = words.match("prefetch", r"x(\d{1,2})(?:\.(a|b|ab))?", "x3 or x3.b").groups("ab")
    values, multiples = words.specialization()
    loops = tuple(words["loop_desc"].split(",")) if words["loop_desc"] else prop.loops
    if sorted(loops) != sorted(prop.loops):
        raise words.fault("loop_desc", f"{','.join(prop.loops)} in any order")
    iter_tile = words.tile("iter", prop.index_dims)
    outer = words.tile("iter_outer", tuple(dim for dim in iter_tile if prop.gemm_dim(dim) in "mn"))
    if len(outer) > 1 or any(iter_tile[dim] % parts for dim, parts in outer.items()):
        raise words.fault("iter_outer", "one dimension, and a divisor of its iteration tile")
    return Descriptor(
        prop=prop,
        tags={name: words.tag(name) for name in TENSORS},
        fma=words.choice("fma", "mad", "dpas"),
        simd=int(words.choice("simd", "16", "32")),
        regs=int(words.choice("regs", "128", "256")),
        iter=iter_tile,
        loops=loops,
        hw=words.choice("hw", *_INSTRUCTION_SETS) if words["hw"] else "",
        is_dw=is_dw,
        bias=None if words["bias"] == "undef" else words.type("bias", words["bias"]),
        iter_outer=outer,
        tg=words.tile("tg", sum(prop.thread_grid, ())),
        stream_k=words.flag("stream-k"),
        use_2d=words.flag("2d"),
        prefetch_distance=int(distance),
        prefetched=operands if int(distance) else "",
        values=values,
        multiples={dim: factor for dim, factor in multiples.items() if factor > 1},
        notes={key: words[key] for key in ("ext", "scales", "post_ops")},
    )


class _Words(dict[str, str]):
    """The value of each key, with a reader for each kind of value."""

    def __init__(self, text: str) -> None:
        super().__init__(_DEFAULTS)
        words = iter(text.split())
        for word in words:
            key, equals, value = word.removeprefix("--").partition("=")
            if key not in _DEFAULTS:
                raise BadConfig(f"a v2 descriptor has no '{word}'; its keys are {', '.join(_DEFAULTS)}")
            self[key] = value if equals else next(words, "")
        if missing := [f"--{key}" for key in _REQUIRED if not self[key]]:
            raise BadConfig(f"the v2 descriptor lacks {', '.join(missing)}")

    def fault(self, key: str, expected: str) -> BadConfig:
        return BadConfig(f"the v2 descriptor has --{key} '{self[key]}'; expected {expected}")

    def match(self, key: str, pattern: str, example: str) -> re.Match[str]:
        if (found := re.fullmatch(pattern, self[key], re.ASCII)) is None:
            raise self.fault(key, f"something like {example}")
        return found

    def choice(self, key: str, *choices: str) -> str:
        if self[key] not in choices:
            raise self.fault(key, " or ".join(choices))
        return self[key]

    def flag(self, key: str) -> bool:
        return self.choice(key, "0", "1") == "1"

    def type(self, key: str, name: str) -> Type:
        if (found := find_type(name)) is None or found.lanes > 1 or not (found.is_int or found.is_float):
            raise self.fault(key, "a type such as f32")
        return found

    def tile(self, key: str, dims: tuple[str, ...]) -> dict[str, int]:
        self.match(key, r"x|([a-z]+[1-9]\d{0,3})+", "ic16oc32")
        tile = dict(sorted(parse_sizes(self[key])))
        if not tile.keys() <= set(dims):
            raise self.fault(key, f"only the dimensions {', '.join(dims)}")
        if prod(tile.values()) > _MAX_TILE_ELEMS:
            raise self.fault(key, f"at most {_MAX_TILE_ELEMS} elements")
        return {dim: size for dim, size in tile.items() if size > 1}

    def tag(self, key: str) -> Tag:
        found = self.match(key, r"([a-fA-Fx]+(?:[1-9]\d{0,2}[a-f])*):(\w+)(?::([01]))?", "axb:f32")
        dims = DIMS[: 6 if key == "wei" else 5]
        blocks = tag_blocks(found[1], len(dims))
        if sorted(dim for dim, size in blocks if not size) != list(dims) or max(blocks)[0] not in dims:
            raise self.fault(key, f"a tag of {len(dims)} dimensions")
        return Tag(found[1], self.type(key, found[2]), found[3] == "1")

    def specialization(self) -> tuple[dict[str, int], dict[str, int]]:
        """Values such as `kd1`, and multiples such as `oc@64`."""
        self.match("spec", r"([a-z]+@?\d{1,9})*", "kd1oc@64")
        found = re.findall(r"([a-z]+)(@?)(\d+)", self["spec"])
        if any(dim not in SHAPE_DIMS for dim, _, _ in found):
            raise self.fault("spec", f"only the dimensions {', '.join(SHAPE_DIMS)}")
        values, multiples = ({d: int(n) for d, at, n in found if at == wanted} for wanted in ("", "@"))
        return values, multiples
