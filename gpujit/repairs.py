"""The faults of oneDNN's that the builders reproduce on purpose, and can leave out.

A failure is one of these faults only if the kernel is right without it. Inside `repairing`, the builders
change as little as that takes, so any other fault stays where it is. Outside, they are oneDNN's.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from enum import StrEnum
from typing import Final


class Repair(StrEnum):
    """The values are what a finding's rule gives as `repair`."""

    DROP_DEAD_LOADS = "drop-dead-loads"
    CUT_WHOLE_VECTORS = "cut-whole-vectors"
    NARROW_GROUPS_EVENLY = "narrow-groups-evenly"
    ALIGN_STORED_TILES = "align-stored-tiles"
    CLEAR_POOLED_PADDING = "clear-pooled-padding"
    REORDER_POOLED_RESULTS = "reorder-pooled-results"
    CLEAR_DST_BEFORE_POOLING = "clear-dst-before-pooling"
    BOUND_BY_BOTH_OPERANDS = "bound-by-both-operands"
    INDEX_LEFT_PADDING = "index-left-padding"
    MASK_POINTWISE_PADDING = "mask-pointwise-padding"
    SCALE_BY_NARROW_ZERO_POINT = "scale-by-narrow-zero-point"
    PASS_ZERO_POINT_AS_INTEGER = "pass-zero-point-as-integer"
    INDEX_BY_SUMMED_CHANNEL = "index-by-summed-channel"
    NO_TABLE_FOR_DECONVOLUTION = "no-table-for-deconvolution"
    ALIGN_BY_OFFSET = "align-by-offset"
    ALIGN_BY_START = "align-by-start"
    ALIGN_SCATTERED_QWORDS = "align-scattered-qwords"
    FORGET_SPLIT_OF_B = "forget-split-of-b"
    KEEP_STORES_AFTER_LOADS = "keep-stores-after-loads"
    CLEAR_AFTER_DST_ZERO_POINT = "clear-after-dst-zero-point"
    CLEAR_BATCH_OF_ANY_OUTPUT = "clear-batch-of-any-output"
    LOOK_PAST_PRELU = "look-past-prelu"
    READ_PRELU_CHANNELS_LAST = "read-prelu-channels-last"
    REORDER_OLD_DST = "reorder-old-dst"
    KEEP_COLUMNS_IN_ORDER = "keep-columns-in-order"
    KEEP_OVERLAPPING_WINDOWS_WHOLE = "keep-overlapping-windows-whole"
    STORE_UNSHARED_BIAS = "store-unshared-bias"
    REORDER_SWAPPED_K = "reorder-swapped-k"
    WAIT_AFTER_LAST_MULTIPLY = "wait-after-last-multiply"
    DELAY_MULTIPLY_INDICES = "delay-multiply-indices"
    KEEP_LOOP_STEP = "keep-loop-step"
    FILL_SLM_BEFORE_PREFETCH = "fill-slm-before-prefetch"
    SPLIT_SUM_BUFFER = "split-sum-buffer"
    SUM_4_BIT_WEIGHTS_IN_F32 = "sum-4-bit-weights-in-f32"
    V2_KEEP_AXES = "v2-keep-axes"
    V2_OWN_OPERAND_STRIDES = "v2-own-operand-strides"
    V2_GROUPED_WEIGHT_STRIDES = "v2-grouped-weight-strides"
    V2_SHORTEN_PITCH = "v2-shorten-pitch"
    V2_WIDEN_FP8 = "v2-widen-fp8"
    V2_WAIT_AFTER_PARTIAL_SUMS = "v2-wait-after-partial-sums"

    @property
    def is_on(self) -> bool:
        return self in _made.get()


_made: Final[ContextVar[frozenset[Repair]]] = ContextVar("repairs", default=frozenset())


@contextmanager
def repairing(repairs: Iterable[Repair]) -> Iterator[None]:
    """Kernels that are built inside the block have these repairs."""
    token = _made.set(frozenset(repairs))
    try:
        yield
    finally:
        _made.reset(token)
