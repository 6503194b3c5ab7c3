"""The scoreboard field, whose meaning depends on the opcode: `SWSBInfo12` and `SWSBInfoXeHPC` in nGEN."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Final

from gpujit.hw import Arch
from gpujit.isa import encoding as enc
from gpujit.isa.instruction import (
    DPAS,
    SENDS,
    Opcode,
    Pipe,
    Scoreboard,
    TokenUse,
)

_NO_ACCUMULATOR_TOKEN: Final = 0xF0  # a scoreboard field that stands for the option NoAccSBSet

ScoreboardDecoder = Callable[[int], tuple[Scoreboard, frozenset[str]]]  # also gives options


@cache
def scoreboard_decoder(arch: Arch, opcode: Opcode, has_token: bool) -> ScoreboardDecoder:
    field = enc.controls(arch).scoreboard

    @cache
    def decode_scoreboard(word: int) -> tuple[Scoreboard, frozenset[str]]:
        code = field.read(word)
        if arch < Arch.XEHPC:
            return _narrow_scoreboard(code, arch, opcode, has_token), frozenset()
        if code == _NO_ACCUMULATOR_TOKEN:
            return Scoreboard(), frozenset({"NoAccSBSet"})
        return _wide_scoreboard(code, opcode), frozenset()

    return decode_scoreboard


def _narrow_scoreboard(code: int, arch: Arch, opcode: Opcode, has_token: bool) -> Scoreboard:
    token, mode = code & 15, code >> 4 & 7
    if code >> 7:
        pipe = Pipe.ALL if opcode in SENDS and arch > Arch.XELP else Pipe.OWN
        return Scoreboard(mode, pipe, token, TokenUse.SET if has_token else TokenUse.DESTINATION)
    if 2 <= mode <= 4:
        return Scoreboard(token=token, use=(TokenUse.DESTINATION, TokenUse.SOURCE, TokenUse.SET)[mode - 2])
    pipe = enc.look_up(enc.PIPES_BEFORE_XEHPC, code >> 3, "pipe")
    return Scoreboard(code & 7, pipe if arch > Arch.XELP else Pipe.OWN)


_TOKEN_USES: Final = {0: TokenUse.DESTINATION, 1: TokenUse.SOURCE, 2: TokenUse.SET}
# What the three modes that have both a token and a distance mean.
_SEND_MODES: Final = ((Pipe.ALL, TokenUse.SET), (Pipe.FLOAT, TokenUse.SET), (Pipe.INTEGER, TokenUse.SET))
_DPAS_MODES: Final = ((Pipe.OWN, TokenUse.SET), (Pipe.OWN, TokenUse.SOURCE), (Pipe.OWN, TokenUse.DESTINATION))
_OTHER_MODES: Final = (
    (Pipe.OWN, TokenUse.DESTINATION),
    (Pipe.OWN, TokenUse.SOURCE),
    (Pipe.ALL, TokenUse.DESTINATION),
)


def _wide_scoreboard(code: int, opcode: Opcode) -> Scoreboard:
    token, mode = code & 31, code >> 8
    if mode:
        modes = _DPAS_MODES if opcode in DPAS else _OTHER_MODES
        pipe, use = (_SEND_MODES if opcode in SENDS else modes)[mode - 1]
        return Scoreboard(code >> 5 & 7, pipe, token, use)
    if code >> 7:
        return Scoreboard(token=token, use=enc.look_up(_TOKEN_USES, code >> 5 & 3, "use of a token"))
    return Scoreboard(code & 7, enc.look_up(enc.PIPES, code >> 3, "pipe"))
