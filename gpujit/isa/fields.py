"""Named runs of bits in an instruction or a descriptor."""

from __future__ import annotations

from functools import cache


class Field:
    """Pieces of `(lowest bit, width)`, the least significant first. With no piece it reads as 0."""

    __slots__ = ("mask", "pieces", "width")

    def __init__(self, *pieces: tuple[int, int]) -> None:
        self.pieces = pieces
        self.width = sum(width for _, width in pieces)
        self.mask = sum((1 << width) - 1 << low for low, width in pieces)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Field) and self.pieces == other.pieces

    def __hash__(self) -> int:
        return hash(self.pieces)

    def __add__(self, higher: Field) -> Field:
        return Field(*self.pieces, *higher.pieces)

    def read(self, word: int) -> int:
        value = 0
        for low, width in reversed(self.pieces):
            value = value << width | word >> low & (1 << width) - 1
        return value

    def read_signed(self, word: int) -> int:
        value = self.read(word)
        return value - (value >> self.width - 1 << self.width)


@cache
def bits(low: int, width: int = 1) -> Field:
    return Field((low, width))
