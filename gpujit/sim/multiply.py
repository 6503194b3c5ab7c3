"""Runs of mad and dpas to instructions, for both front ends. A run's operands are widened once for all of it.

No call of a run may write what another multiplies. Its operands are frame offsets, checked by the front end.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import zip_longest
from operator import itemgetter
from typing import Final, NamedTuple

from gpujit.errors import Unimplemented
from gpujit.ir.funcs import Dpas, Mad
from gpujit.ir.types import BF16, F4_E2M1, F32, S8, S16, S32, U8, Type
from gpujit.sim.assembler import Assembler
from gpujit.sim.faults import Kind
from gpujit.sim.machine import bytecode as bc
from gpujit.sim.machine.bytecode import OPCODES
from gpujit.sim.machine.loader import compiled_machine
from gpujit.sim.nibbles import widen_halves
from gpujit.sim.patterns import strided

_DP4A_LANES: Final = {"s32": S8, "u32": U8}
_WIDEST_GAP: Final = 128  # bytes between operands that cost less to widen than another instruction does


class Rows(NamedTuple):
    """Rows of a dpas whose sums lie together. `acc` is negative if they start from zero."""

    call: int  # its index in the run
    first: int
    number: int
    dst: int
    acc: int


def _widen(
    asm: Assembler, starts: Sequence[int], span: int, step: int, src: Type, dst: Type
) -> Sequence[int]:
    """Operands of `span` bytes, whose elements are `step` bytes apart, as dense elements of `dst`."""
    if src is dst and step == src.size:
        return starts
    moved: dict[int, int] = {}
    for cluster in _clusters(starts, span, step):
        low = cluster[0]
        count = (cluster[-1] + span - low - src.size) // step + 1
        wide = asm.convert(asm.gather(low, strided(src.size, (count, step))), src, dst, count)
        moved.update({start: wide + (start - low) // step * dst.size for start in cluster})
    return [moved[start] for start in starts]


def _clusters(starts: Sequence[int], span: int, step: int) -> list[list[int]]:
    """Operands that are near each other, and whole steps apart."""
    clusters: list[list[int]] = []
    latest: dict[int, list[int]] = {}
    for start in sorted(set(starts)):
        cluster = latest.get(start % step)
        if cluster is None or start > cluster[-1] + span + _WIDEST_GAP:
            clusters.append(cluster := [])
            latest[start % step] = cluster
        cluster.append(start)
    return clusters


def mad_lanes(mad: Mad) -> int:
    """The lanes of the instruction that runs such mads, or 0 if none does."""
    kind = "s32" if mad.dst_type.kind == "u32" else mad.dst_type.kind
    if not (mad.src1_stride or mad.src2_stride):
        return 0
    if any(type_.is_int != mad.dst_type.is_int for type_ in (mad.src1_type, mad.src2_type)):
        return 0
    return next((lanes for other, lanes in bc.MAD_SHAPES if other == kind and mad.simd % lanes == 0), 0)


def emit_mads(
    asm: Assembler, mad: Mad, sums: Sequence[tuple[int, int]], src1: Sequence[int], src2: Sequence[int]
) -> None:
    """`sums` has the dst and the acc of each. A negative acc is zero."""
    lanes, kind = mad_lanes(mad), "s32" if mad.dst_type.is_int else mad.dst_type.kind
    factors = [(mad.src1_stride, mad.src1_type, src1), (mad.src2_stride, mad.src2_type, src2)]
    factors.sort(key=lambda factor: factor[0] > 0)
    columns = []
    for stride, type_, starts in factors:
        span = ((mad.simd - 1) * stride + 1) * type_.size
        columns.append(_widen(asm, starts, span, max(1, stride) * type_.size, type_, mad.dst_type))
    piece, a_moves = lanes * mad.dst_type.size, factors[0][0] > 0
    chains, pieces = _Chains(piece), range(0, mad.dst_size, piece)
    for (dst, acc), a, b in zip(sums, *columns, strict=True):
        for at in pieces:
            chains.add(dst + at, bc.ZERO_SLOT if acc < 0 else acc + at, a + at if a_moves else a, b + at)
    for ways, batch in chains.batches(a_is_scalar=not a_moves):
        table = asm.table_of(field for chain in batch for field in chain)
        asm.emit(OPCODES["mad", kind, lanes, int(a_moves), ways], n=len(batch), aux=table)


class _Chains:
    """Joins mads on one dst whose operands move by constant steps. A chain is the machine's table entry."""

    def __init__(self, dst_size: int) -> None:
        self.dst_size = dst_size
        self.in_order: list[list[int]] = []
        self.by_dst: dict[int, list[list[int]]] = {}
        self.independent = True  # no mad so far touches the dst of another chain

    def add(self, dst: int, acc: int, a: int, b: int) -> None:
        if dst % self.dst_size or 0 <= acc != dst:
            self.independent = False
        earlier = self.by_dst.setdefault(dst, [])
        if earlier and acc == dst and self.independent:
            _, _, links, first_a, first_b, a_step, b_step = chain = earlier[-1]
            if links == 1:
                chain[2], chain[5], chain[6] = 2, a - first_a, b - first_b
                return
            if a == first_a + links * a_step and b == first_b + links * b_step:
                chain[2] += 1
                return
        earlier.append([dst, acc, 1, a, b, 0, 0])
        self.in_order.append(earlier[-1])

    def batches(self, a_is_scalar: bool) -> Iterator[tuple[int, list[list[int]]]]:
        """Like chains run several abreast, since each link of one must wait for the last."""
        if not self.independent:
            yield 1, self.in_order
            return
        for turn in zip_longest(*self.by_dst.values()):
            chains = list(filter(None, turn))
            sharing: list[list[int]] = []
            if a_is_scalar:
                sharing, chains = _in_teams(chains, bc.SHARING_WAYS, itemgetter(2, 4, 5, 6))
            abreast, alone = _in_teams(chains, bc.MAD_WAYS, itemgetter(2, 5, 6))
            batches = (bc.SHARING_WAYS, sharing), (bc.MAD_WAYS, abreast), (1, alone)
            yield from [(ways, batch) for ways, batch in batches if batch]


def _in_teams(
    chains: list[list[int]], size: int, key: Callable[[list[int]], Hashable]
) -> tuple[list[list[int]], list[list[int]]]:
    """As many as make whole teams of one key each, and the rest."""
    alike: dict[Hashable, list[list[int]]] = {}
    for chain in chains:
        alike.setdefault(key(chain), []).append(chain)
    teams, rest = [], []
    for members in alike.values():
        spare = len(members) % size
        rest += members[:spare]
        teams += members[spare:]
    return teams, rest


def _factor_types(dpas: Dpas) -> tuple[Type, Type]:
    first, second = dpas.src1_type, dpas.src2_type
    if dpas.is_dp4a:
        return _DP4A_LANES.get(first.kind, first), _DP4A_LANES.get(second.kind, second)
    return first, second


def _dpas_name(dpas: Dpas, src1_type: Type) -> tuple[str | int, ...]:
    wide = S16 if src1_type.is_int else F32
    return "dpas", wide.kind, 4 // src1_type.size, dpas.depth, dpas.simd


def check_dpas(asm: Assembler, dpas: Dpas) -> None:
    types = _factor_types(dpas)
    if dpas.dst_type not in (F32, S32):
        raise Unimplemented(f"the simulator has no dpas that accumulates in {dpas.dst_type}")
    if any(type_.bits < 8 and type_ is not F4_E2M1 for type_ in types):
        raise Unimplemented(f"the simulator has no dpas of {types[0]} and {types[1]}")
    if (
        _dpas_name(dpas, types[0]) not in OPCODES
        or types[0].bits != types[1].bits
        or any(type_.is_int != dpas.dst_type.is_int for type_ in types)
        or not 1 <= dpas.rows <= 8
        or (dpas.is_dpasw and dpas.rows % 2)
    ):
        raise asm.fault(Kind.MALFORMED, "no dpas has this shape and these types")


def emit_dpases(
    asm: Assembler, dpas: Dpas, results: Sequence[Rows], src1: Sequence[int], src2: Sequence[int]
) -> None:
    """`dpas` has passed `check_dpas`, and has the most rows of any in the run."""
    types, row_bytes = _factor_types(dpas), 4 * dpas.depth
    if dpas.is_dpasw:
        src2 = _share(asm, src2, dpas.src2_size)
    if types[0] is F4_E2M1:
        return _emit_4_bit_dpases(asm, dpas, results, src1, src2)
    features = compiled_machine().features
    if set(types) == {BF16} and features.bf16_product:
        opcode = OPCODES["dot", "bf16", dpas.depth, dpas.simd]
    elif set(types) == {S8, U8} and features.dot_product:
        opcode = OPCODES["dot", "src1" if types[0] is S8 else "src2", dpas.depth, dpas.simd]
    else:
        opcode, wide = OPCODES[_dpas_name(dpas, types[0])], S16 if types[0].is_int else F32
        src1 = _widen(asm, src1, dpas.src1_size, types[0].size, types[0], wide)
        src2 = _widen(asm, src2, row_bytes * dpas.rows, types[1].size, types[1], wide)
        row_bytes = row_bytes // types[1].size * wide.size
    entries: list[int] = []
    for call, first, number, dst, acc in results:
        entries += (
            dst,
            bc.ZERO_SLOT if acc < 0 else acc,
            acc >= 0,
            number,
            src1[call],
            src2[call] + first * row_bytes,
        )
    asm.emit(opcode, n=len(results), aux=asm.table_of(entries))


def _emit_4_bit_dpases(
    asm: Assembler, dpas: Dpas, results: Sequence[Rows], src1: Sequence[int], src2: Sequence[int]
) -> None:
    """As two of bytes: one multiplies the low halves, and one adds the products of the high halves."""
    opcode, row_bytes = OPCODES[_dpas_name(dpas, F4_E2M1)], 4 * dpas.depth
    weights = {start: widen_halves(asm, start, dpas.src1_size) for start in set(src1)}
    rows = {start: widen_halves(asm, start, row_bytes * dpas.rows) for start in set(src2)}
    entries: list[int] = []
    for call, first, number, dst, acc in results:
        (low1, high1), (low2, high2) = weights[src1[call]], rows[src2[call]]
        skipped = first * row_bytes * F32.size
        entries += dst, bc.ZERO_SLOT if acc < 0 else acc, acc >= 0, number, low1, low2 + skipped
        entries += dst, dst, True, number, high1, high2 + skipped
    asm.emit(opcode, n=2 * len(results), aux=asm.table_of(entries))


def _share(asm: Assembler, starts: Sequence[int], half: int) -> list[int]:
    """Join each half of a dpasw's src2 with the other thread's."""
    distinct = sorted(set(starts))
    joined = asm.temporary(2 * half * len(distinct))
    first = 0
    for last, start in enumerate(distinct):
        if distinct[last + 1 : last + 2] != [start + half]:
            asm.emit(bc.EXCHANGE, joined + 2 * half * first, distinct[first], half, n=last + 1 - first)
            first = last + 1
    return [joined + 2 * half * distinct.index(start) for start in starts]
