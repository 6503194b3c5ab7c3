"""From descriptors to messages. The formats are those of nGEN's `ngen_core.hpp`.

There are three: the legacy data ports, LSC from XeHPG on, and LSC in the 64 bits of Xe3p's `sendg`.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Final, NamedTuple

from gpujit.arith import div_up
from gpujit.errors import Unimplemented
from gpujit.isa.fields import Field, bits
from gpujit.isa.message import Action, Descriptor, Message, Shape, Space

_ADDRESS_REGISTERS: Final = bits(25, 4)
_RESULT_REGISTERS: Final = bits(20, 5)
_SIGNAL_BARRIER: Final = 4
_SLM_SURFACE: Final = 0xFE
_STATELESS_SURFACES: Final = (0xFD, 0xFF)


class Send(NamedTuple):
    """What the instruction adds to its descriptor."""

    lanes: int
    grf_size: int
    has_result: bool
    ends_thread: bool
    data_registers: int
    # Only `sendg` has these outside the descriptor.
    address_registers: int = 0
    base_at: int | None = None


@lru_cache(maxsize=4096)
def decode_send(descriptor: Descriptor, send: Send) -> Message:
    """The message of a `send`."""
    word = descriptor.bits
    message = Message(
        Action.LOAD,
        descriptor,
        address_registers=_ADDRESS_REGISTERS.read(word),
        data_registers=send.data_registers,
        result_registers=_RESULT_REGISTERS.read(word),
    )
    if descriptor.unit in ("dc0", "dc1"):
        return _mark_prefetch(_legacy(message), send)
    if descriptor.unit not in ("ugm", "slm"):
        return _gateway(message, send, word & 7)

    message = _lsc(message, send, _SEND)
    if message.action is Action.FENCE:
        return message
    model, extended = bits(29, 2).read(word), descriptor.extended
    if model == 3 and extended >> 24 in _STATELESS_SURFACES:
        message = message._replace(space=Space.INDIRECT, offset=bits(12, 12).read_signed(extended))
    elif model != 0:
        raise _lacking(descriptor, "a surface")
    elif message.shape is Shape.BLOCK_2D:
        x, y = bits(12, 10).read_signed(extended), bits(22, 10).read_signed(extended)
        return message._replace(x_offset=x, y_offset=y)
    else:
        message = message._replace(offset=bits(12, 20).read_signed(extended))
    address_size = bits(7, 2).read(word)
    if address_size < 2:
        raise _lacking(descriptor, "16-bit addresses")
    return message._replace(address_bytes=1 << address_size)


@lru_cache(maxsize=4096)
def decode_sendg(descriptor: Descriptor, send: Send) -> Message:
    """The message of a `sendg` or `sendgx`. A 2D load states no length: only its header tells."""
    word = descriptor.bits
    message = Message(Action.LOAD, descriptor, send.address_registers, send.data_registers)
    if descriptor.unit not in ("ugm", "slm"):
        return _gateway(message, send, word & 63)

    message = _lsc(message, send, _SENDG)
    if message.action is Action.FENCE:
        return message
    if message.shape is Shape.BLOCK_2D:
        x, y = bits(22, 12).read_signed(word), bits(34, 12).read_signed(word)
        return message._replace(x_offset=x, y_offset=y)
    address_kind, scale = bits(14, 2).read(word), bits(44, 2).read(word)
    if address_kind == 3:
        raise _lacking(descriptor, "a surface")
    return message._replace(
        result_registers=div_up(message.count * message.stride, send.grf_size) if send.has_result else 0,
        address_bytes=8 if address_kind == 2 else 4,
        address_is_signed=address_kind == 1,
        scale=message.count * message.element_bytes << scale - 1 if scale else 1,
        offset=bits(22, 22).read_signed(word) * message.element_bytes,
        base_at=send.base_at,
    )


def _lacking(descriptor: Descriptor, what: str) -> Unimplemented:
    return Unimplemented(f"send.{descriptor.unit} {descriptor.bits:#x}, a message with {what}")


def _mark_prefetch(message: Message, send: Send) -> Message:
    if message.action is Action.LOAD and not send.has_result:
        return message._replace(action=Action.PREFETCH)
    return message


def _gateway(message: Message, send: Send, function: int) -> Message:
    unit = message.descriptor.unit
    if send.ends_thread and unit in ("gtwy", "ts"):
        return message._replace(action=Action.END)
    if unit == "gtwy" and function == _SIGNAL_BARRIER:
        return message._replace(action=Action.BARRIER)
    raise _lacking(message.descriptor, f"function {function}")


# LSC


class _LscFields(NamedTuple):
    data_size: Field
    vector_size: Field
    transposed: Field
    vnni: Field


_SEND: Final = _LscFields(data_size=bits(9, 3), vector_size=bits(12, 3), transposed=bits(15), vnni=bits(7))
_SENDG: Final = _LscFields(data_size=bits(11, 3), vector_size=bits(7, 3), transposed=bits(10), vnni=bits(9))

_LSC_TRANSFERS: Final = {0: Action.LOAD, 4: Action.STORE}
_LSC_2D_TRANSFERS: Final = {3: Action.LOAD, 7: Action.STORE}
_LSC_ATOMICS: Final = {0x0C: "iadd", 0x12: "cmpxchg", 0x13: "fadd", 0x17: "fcmpxchg", 0x21: "bfadd"}
_LSC_FENCE: Final = 0x1F
_DATA_SIZES: Final = {0: (1, 1), 1: (2, 2), 2: (4, 4), 3: (8, 8), 4: (1, 4), 5: (2, 4)}  # memory, register
_VECTOR_SIZES: Final = (1, 2, 3, 4, 8, 16, 32, 64)


def _lsc(message: Message, send: Send, fields: _LscFields) -> Message:
    """All but the addressing, which is where the two formats differ."""
    descriptor = message.descriptor
    word = descriptor.bits
    operation = word & 63
    space = Space.SLM if descriptor.unit == "slm" else Space.GLOBAL
    if operation == _LSC_FENCE:
        return message._replace(action=Action.FENCE, space=space)
    if (data_size := fields.data_size.read(word)) not in _DATA_SIZES:
        raise _lacking(descriptor, f"data size {data_size}")
    size, slot = _DATA_SIZES[data_size]
    message = message._replace(space=space, element_bytes=size, slot_bytes=slot, alignment=size)
    transposed = bool(fields.transposed.read(word))

    if operation in _LSC_2D_TRANSFERS:
        action, vnni = _LSC_2D_TRANSFERS[operation], bool(fields.vnni.read(word))
        message = message._replace(action=action, shape=Shape.BLOCK_2D, transposed=transposed, vnni=vnni)
        return _mark_prefetch(message, send)
    if operation in _LSC_ATOMICS:
        message = message._replace(action=Action.ATOMIC, atomic=_LSC_ATOMICS[operation])
    elif operation in _LSC_TRANSFERS:
        message = _mark_prefetch(message._replace(action=_LSC_TRANSFERS[operation]), send)
    else:
        raise _lacking(descriptor, f"operation {operation:#x}")
    count = _VECTOR_SIZES[fields.vector_size.read(word)]
    if transposed:
        return message._replace(shape=Shape.BLOCK, count=count, stride=slot)
    return message._replace(count=count, stride=max(send.lanes, send.grf_size // 4) * slot)


# The legacy data ports, which only GPUs with 32-byte registers are sent

_LEGACY_ATOMICS: Final = {7: "iadd", 14: "cmpxchg"}
_LEGACY_STORES: Final = {"dc0": (0x08, 0x09, 0x0B, 0x0C), "dc1": (0x09, 0x15, 0x1A)}


def _legacy(message: Message) -> Message:
    descriptor = message.descriptor
    unit, word = descriptor.unit, descriptor.bits
    kind, surface = bits(14, 5).read(word), word & 0xFF
    if surface == _SLM_SURFACE:
        message = message._replace(space=Space.SLM, address_bytes=4)
    if (unit, kind) == ("dc0", 0x07):
        return message._replace(action=Action.FENCE)
    if surface not in (_SLM_SURFACE, *_STATELESS_SURFACES):
        raise _lacking(descriptor, "a surface")
    if surface != _SLM_SURFACE and (unit == "dc0" or kind < 0x10):
        message = message._replace(space=Space.INDIRECT, address_bytes=4)
    if kind in _LEGACY_STORES[unit]:
        message = message._replace(action=Action.STORE)

    pieces = 1 << bits(10, 2).read(word)
    match unit, kind:
        case "dc0", 0x00 | 0x08:
            return _legacy_block(message, 16)._replace(address_at=8, scale=16, alignment=16)
        case "dc0", 0x01 | 0x09 if not bits(13).read(word):
            return _legacy_block(message, 16)._replace(address_at=8, alignment=4)
        case "dc1", 0x14 | 0x15:
            subtype = bits(11, 2).read(word)
            block = _legacy_block(message, 32 if subtype == 3 else 16)
            return block._replace(alignment=4 if subtype == 1 else 16)
        case "dc0", 0x04 | 0x0C:
            return _byte_scatter(message, pieces, 8 << bits(8).read(word))
        case "dc0", 0x03 | 0x0B:
            return _scatter(message, 4, pieces, 8 << bits(8).read(word))._replace(scale=4)
        case "dc1", 0x10 | 0x1A if (subtype := bits(8, 2).read(word)) != 3:
            lanes = 8 << bits(12).read(word)
            if subtype == 0:
                return _byte_scatter(message, pieces, lanes)
            return _scatter(message, 2 << subtype, pieces, lanes)
        case "dc1", 0x01 | 0x09 if bits(8, 4).read(word) == 0b1110:  # only the first channel
            return _scatter(message, 4, 1, 16 if bits(12, 2).read(word) == 1 else 8)
        case "dc1", 0x12 if (operation := bits(8, 4).read(word)) in _LEGACY_ATOMICS:
            message = message._replace(action=Action.ATOMIC, atomic=_LEGACY_ATOMICS[operation])
            return _scatter(message, 4 << bits(12).read(word), 1, 8)
    raise _lacking(descriptor, f"type {kind:#x}")


def _legacy_block(message: Message, unit_bytes: int) -> Message:
    code = bits(8, 3).read(message.descriptor.bits)
    if code == 1 and unit_bytes == 16:
        raise _lacking(message.descriptor, "the upper half of a register")
    size = unit_bytes << max(code - 1, 0)
    return message._replace(
        shape=Shape.LEGACY_BLOCK, element_bytes=4, count=size // 4, slot_bytes=4, stride=4
    )


def _scatter(message: Message, size: int, count: int, lanes: int) -> Message:
    return message._replace(
        element_bytes=size, count=count, slot_bytes=size, stride=lanes * size, alignment=size
    )


def _byte_scatter(message: Message, size: int, lanes: int) -> Message:
    return message._replace(element_bytes=size, slot_bytes=4, stride=lanes * 4, zero_extends=False)
