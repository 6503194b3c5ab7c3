"""The named buffers of a kernel, each as large as the most that was asked of it.

From `buffer_manager_t` in dsl/ir/ir.hpp.
"""

from __future__ import annotations

from collections.abc import Callable

from gpujit.ir.expr import Var, buffer
from gpujit.ir.stmt import Alloc, Memory, Stmt


class Buffers:
    def __init__(self) -> None:
        self._by_name: dict[str, Var] = {}
        self.sizes: dict[Var, int] = {}
        self.permutations: dict[Var, tuple[tuple[int, int], ...]] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._by_name

    def get(self, name: str, size: int = 0) -> Var:
        """The buffer called `name`, grown to `size` bytes."""
        if (buf := self._by_name.get(name)) is None:
            buf = self._by_name[name] = buffer(name)
        self.sizes[buf] = max(self.sizes.get(buf, 0), size)
        return buf

    def allocate(self, body: Stmt, wanted: Callable[[str], bool]) -> Stmt:
        """Wrap `body` in the wanted buffers, the first in alphabetical order innermost."""
        for name, buf in sorted(self._by_name.items()):
            if wanted(name):
                memory = Memory.SLM if "slm" in name else Memory.GRF
                body = Alloc(buf, self.sizes[buf], memory, body, permutation=self.permutations.get(buf, ()))
        return body
