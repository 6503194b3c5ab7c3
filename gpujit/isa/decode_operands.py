"""The operands of instructions that compute."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any, NamedTuple

from gpujit.errors import Unimplemented
from gpujit.hw import Arch
from gpujit.isa import encoding as enc
from gpujit.isa.encoding import OperandFields
from gpujit.isa.instruction import (
    SOURCE_COUNTS,
    File,
    Immediate,
    Opcode,
    Operand,
    Register,
)


class OperandPart(NamedTuple):
    """`decode` needs only the bits of `mask`, and remembers its answers."""

    mask: int
    decode: Callable[[int], Any]


@cache
def operand_parts(
    arch: Arch, opcode: Opcode, first_is_immediate: bool, last_is_immediate: bool
) -> tuple[OperandPart, ...]:
    count = SOURCE_COUNTS[opcode]
    if count == 3:
        form = enc.long_form(arch, opcode, first_is_immediate, last_is_immediate)
    else:
        form = enc.short_form(arch, opcode, first_is_immediate if count == 1 else last_is_immediate)
    is_macro = opcode in enc.WITH_EXTRA_BITS
    dst = form[0]
    return tuple(_operand_part(fields, dst if fields.is_scalar.width else None, is_macro) for fields in form)


@cache
def _operand_part(fields: OperandFields, like: OperandFields | None, is_macro: bool) -> OperandPart:
    """`like` is the destination, for a source whose step follows from that."""

    @lru_cache(maxsize=1 << 14)
    def decode_operand(word: int) -> Operand:
        if fields.immediate.width:
            return _immediate(fields, word)
        register = _register(fields, word)
        if register.file is File.NULL:
            return register
        if is_macro:
            return register._replace(offset=0, vertical=1, macro=fields.subregister.read(word))
        if like is None:
            return _with_region(register, fields, word)
        if fields.is_scalar.read(word):
            return register
        dst = _with_region(_register(like, word), like, word)
        return register._replace(vertical=max(dst.vertical * dst.type.bits // register.type.bits, 1))

    return OperandPart(fields.mask | like.mask if like else fields.mask, decode_operand)


def _immediate(fields: OperandFields, word: int) -> Immediate:
    if (code := fields.type.read(word)) == enc.PACKED_FLOATS:
        raise Unimplemented("operands of type vf")
    type_ = enc.look_up(enc.IMMEDIATE_TYPES, code, "type")
    return Immediate(fields.immediate.read(word) % (1 << 8 * type_.size), type_)


def _register(fields: OperandFields, word: int) -> Register:
    type_ = enc.look_up(enc.REGISTER_TYPES, fields.type.read(word), "type")
    if precision := fields.precision.read(word):
        if (type_, precision) not in enc.SUB_BYTE_TYPES:
            raise Unimplemented("dpas of 2-bit integers")
        type_ = enc.SUB_BYTE_TYPES[type_, precision]
    file, number = File.GRF, fields.number.read(word)
    offset = fields.subregister.read(word) * fields.subregister_unit
    if fields.is_indirect.read(word):
        if not fields.displacement.width or fields.vertical.read(word) == (1 << fields.vertical.width) - 1:
            raise Unimplemented("an indirect destination, or an address for each row")
        file, number = File.INDIRECT, fields.address_register.read(word)
        offset = fields.displacement.read_signed(word) * fields.subregister_unit
    elif not fields.is_general.read(word):
        file, number = enc.look_up(enc.SPECIAL_FILES, number >> 4, "register file"), number & 15
    if file is File.NULL:
        return Register(file, 0, 0, type_)
    offset += fields.odd_byte.read(word)
    modifiers = fields.modifiers.read(word)
    return Register(file, number, offset, type_, negated=modifiers >= 2, absolute=modifiers % 2 == 1)


def _with_region(register: Register, fields: OperandFields, word: int) -> Register:
    step = 1 << fields.horizontal.read(word) >> 1
    if fields.width.width:
        vertical, width = 1 << fields.vertical.read(word) >> 1, 1 << fields.width.read(word)
        return register._replace(vertical=vertical, width=width, horizontal=step)
    if fields.log_step.width:
        return register._replace(vertical=1 << fields.log_step.read(word))
    return register._replace(vertical=step or (0, 1, 4, 8)[fields.short_vertical.read(word)])
