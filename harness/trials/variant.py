"""A case that can be changed a step at a time."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Final

from gpujit.hw import Gpu
from gpujit.problem import Axis, Problem
from harness.corpus import format_problem, parse_entry
from harness.errors import InputError

TILING_KEYS: Final = ("l", "T", "i", "cuts")


@dataclass(frozen=True, slots=True)
class Variant:
    problem: Problem
    gpu: Gpu
    cfg: str = ""

    @property
    def settings(self) -> dict[str, str]:
        """The cfg's `key=value` words. A v2 descriptor is one whole, and has none."""
        if "--" in self.cfg:
            return {}
        words = (word.partition("=") for word in self.cfg.split())
        return {key: value for key, _, value in words}

    def command(self, options: Sequence[str] = ()) -> str:
        """A shell line, which a batch file also takes as it is. `options` are those of `gpujit run`."""
        words = ["gpujit", "run", *options, "--gpu", self.gpu.name]
        if self.cfg:
            words += ["--cfg", self.cfg]
        return shlex.join([*words, *format_problem(self.problem).split()])

    def with_settings(self, settings: dict[str, str]) -> Variant:
        return replace(self, cfg=" ".join(f"{key}={value}" for key, value in settings.items()))

    def without(self, *keys: str) -> Variant:
        return self.with_settings({key: value for key, value in self.settings.items() if key not in keys})

    def untiled(self) -> Variant:
        """With the tiling left to whoever builds it."""
        return self.without(*TILING_KEYS)

    def having(self, **fields: Any) -> Variant:
        return replace(self, problem=replace(self.problem, **fields))

    def with_attributes(self, **fields: Any) -> Variant:
        return self.having(attrs=replace(self.problem.attrs, **fields))

    def with_window(self, index: int, right_padding: int | None = None, **fields: int) -> Variant:
        """Changes one of `problem.windows`. Its input follows, so that no step adds padding on the right."""
        old = self.problem.windows[index]
        new = replace(old, **fields)
        left, right = new.padding, old.right_padding if right_padding is None else right_padding
        if max(old.padding, old.right_padding) < old.extent:  # every window still touches the input
            left, right = min(left, new.extent - 1), min(right, new.extent - 1)
        size = (new.output - 1) * new.stride + new.extent - left - max(right, 1 - new.stride)
        window = Axis(max(size, 1), new.output, new.kernel, new.stride, left, new.dilation)
        axes = list(self.problem.axes)
        axes[index] = window.transposed if self.problem.is_transposed else window
        return self.having(axes=tuple(axes))

    def checked(self) -> Variant | None:
        """As its command would be read, or None if oneDNN would refuse it."""
        try:
            entry = parse_entry(format_problem(self.problem))
        except InputError:
            return None
        return None if entry.status else replace(self, problem=entry.problem)
