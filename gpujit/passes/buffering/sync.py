"""Where the threads of a group meet, so that none reads an SLM buffer before all have filled it.

A step loads from global memory, multiplies out of one SLM buffer, then stores into another. With one buffer
the builder's two barriers around the store remain. With more, the schemes below apply.

In oneDNN: `slm_sync_manager_t` (conv/jit/pipeline.cpp).
"""

from __future__ import annotations

from enum import Enum
from typing import Final

from gpujit.errors import BadConfig
from gpujit.ir.funcs import Builtin
from gpujit.ir.stmt import Call, Stmt, seq
from gpujit.passes.conv_options import ConvOptions


def _calls(*builtins: Builtin) -> Stmt:
    return seq([Call(builtin) for builtin in builtins])


class Sync(Enum):
    """The values are those of `s=vN`. Each method makes new calls, since tokens follow identity."""

    NONE = 0
    BARRIER_AFTER_STORE = 1
    WAIT_AFTER_LOAD = 2  # and signal before the store
    WAIT_BEFORE_LOAD = 3  # likewise
    WAIT_BEFORE_STORE = 4  # and signal after it

    @staticmethod
    def of(options: ConvOptions) -> Sync:
        allowed = _SCHEMES.get(options.slm_bufs, (Sync.NONE,))
        for scheme in allowed:
            if options.slm_sync_version in (-1, scheme.value):
                return scheme
        versions = ", ".join(sorted(f"v{scheme.value}" for scheme in allowed))
        raise BadConfig(f"{options.slm_bufs} SLM buffers take {versions}, not v{options.slm_sync_version}")

    @property
    def is_split(self) -> bool:
        return self in _SCHEMES[3]

    def before_loop(self) -> Stmt:
        return _calls(Builtin.SIGNAL) if self.is_split else _calls()

    def before_load(self) -> Stmt:
        return _calls(Builtin.BARRIER_WAIT) if self is Sync.WAIT_BEFORE_LOAD else _calls()

    def after_load(self) -> Stmt:
        return _calls(Builtin.BARRIER_WAIT) if self is Sync.WAIT_AFTER_LOAD else _calls()

    def before_store(self, multiplied: bool, is_last: bool = False) -> Stmt:
        if self is Sync.WAIT_BEFORE_STORE:
            return _calls(Builtin.BARRIER_WAIT)
        if not self.is_split:
            return _calls()
        builtins = []
        if not multiplied:  # or the multiply's SLM loads have flushed earlier stores, as a fence would
            builtins.append(Builtin.SLM_FENCE)
        if not is_last:
            builtins.append(Builtin.SIGNAL)
        return _calls(*builtins)

    def after_store(self, signals: bool = True) -> Stmt:
        if self is Sync.BARRIER_AFTER_STORE:
            return _calls(Builtin.BARRIER)
        if self is Sync.WAIT_BEFORE_STORE and signals:
            return _calls(Builtin.SLM_FENCE, Builtin.SIGNAL)
        return _calls()

    def after_loop(self) -> Stmt:
        if self is Sync.WAIT_BEFORE_STORE:
            return _calls(Builtin.BARRIER_WAIT)
        return _calls(Builtin.BARRIER_WAIT, Builtin.BARRIER) if self.is_split else _calls()


# By the number of SLM buffers, the default first.
_SCHEMES: Final = {
    2: (Sync.BARRIER_AFTER_STORE,),
    3: (Sync.WAIT_BEFORE_STORE, Sync.WAIT_AFTER_LOAD, Sync.WAIT_BEFORE_LOAD),
}
