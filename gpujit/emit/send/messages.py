"""The messages that each GPU offers, and how a run of bytes or slots is cut into them.

The sizes are hardware limits, as `get_max_block_size` and `get_max_slots` (jit/ir/send_plan.cpp) have them.
"""

from __future__ import annotations

from gpujit.arith import is_pow2, round_down_pow2, round_up_pow2
from gpujit.emit.send.plan import Access
from gpujit.hw import Arch
from gpujit.ir.funcs import ALL_SLOTS, Block2d, Send, SendOp
from gpujit.ir.types import BYTE, DWORD, HWORD, OWORD, QWORD, Type


def mask_lanes(send: Send) -> int:
    """A non-LSC block has a lane for each dword, and goes round again after 16."""
    return min(16, send.type.size // 4) if send.is_block and not send.lsc else send.slots


def message_2d(access: Access, type_: Type, block: Block2d) -> Send:
    return Send(access.op, type_, lsc=True, fill=access.fill, block_2d=block, cache_hint=access.cache_hint)


def _message(access: Access, type_: Type, slots: int = 1, slot_mask: int = ALL_SLOTS) -> Send:
    lsc = access.gpu.arch >= Arch.XEHPG
    return Send(access.op, type_, slots, access.slm, lsc, access.fill, slot_mask, None, access.cache_hint)


def _largest_block(access: Access) -> int:
    if access.gpu.arch >= Arch.XEHPC:
        return 512
    return 128 if access.slm and access.gpu.arch is Arch.XELP else 256


def block_messages(access: Access, size: int) -> list[Send]:
    """Cover `size` contiguous bytes, the largest messages first."""
    arch, largest = access.gpu.arch, _largest_block(access)
    sends = []
    while size:
        chunk = round_down_pow2(min(size, largest))
        needs_hwords = chunk == 256 and arch < Arch.XEHPC and not access.slm
        sends.append(_message(access, HWORD.x(8) if needs_hwords else OWORD.x(chunk // 16)))
        size -= chunk
    return sends


def slot_limit(access: Access) -> int:
    if access.gpu.arch >= Arch.XEHPC:
        return 32
    return 8 if access.op is SendOp.ATOMIC_FADD else 16


def scattered_messages(access: Access, slot_size: int, slots: int) -> list[Send]:
    if access.gpu.arch >= Arch.XEHPC:
        type_ = Type(f"u{slot_size * 8}")
    elif slot_size == 8:
        type_ = QWORD
    else:
        type_ = DWORD if access.op is SendOp.ATOMIC_FADD and slot_size == 4 else BYTE.x(slot_size)
    full, tail = divmod(slots, slot_limit(access))
    sends = [_message(access, type_, slot_limit(access))] * full
    if tail:
        sends.append(
            _message(access, type_, round_up_pow2(tail), ALL_SLOTS if is_pow2(tail) else (1 << tail) - 1)
        )
    return sends
