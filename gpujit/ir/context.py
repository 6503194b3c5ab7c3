"""What the builder and the passes of one kernel share.

In oneDNN: `ir_context_t` (gemm/jit/dsl/ir/ir.hpp).
"""

from __future__ import annotations

from dataclasses import dataclass, field

from gpujit.hw import Gpu
from gpujit.ir.expr import Expr, Var
from gpujit.ir.ranges import UNCONSTRAINED, Constraints
from gpujit.ir.types import POINTER, S32, Type


@dataclass(slots=True)
class Context:
    gpu: Gpu
    simd: int
    regs: int
    constraints: Constraints = UNCONSTRAINED
    names: set[str] = field(default_factory=set)  # of the temporaries made so far
    _suffixes: dict[str, int] = field(default_factory=dict)

    @property
    def grf_size(self) -> int:
        return self.gpu.grf_size

    def assume(self, *conditions: Expr) -> None:
        self.constraints = self.constraints.assume(*conditions)

    def new_name(self, prefix: str = "tmp") -> str:
        """`tmp`, then `tmp_1`, `tmp_2` and so on."""
        name, suffix = prefix, self._suffixes.get(prefix, 0)
        while name in self.names:
            suffix += 1
            name = f"{prefix}_{suffix}"
        self._suffixes[prefix] = suffix
        self.names.add(name)
        return name

    def new_var(self, type_: Type = S32, prefix: str = "tmp") -> Var:
        return Var(self.new_name(prefix), type_)

    def new_buffer(self, prefix: str = "tmp") -> Var:
        return self.new_var(POINTER, prefix)
