"""The machine's messages: every access to global memory and SLM, with its checks.

This is numba code. `m`, `buffer` and `message` point to the records of `bytecode.py`. Each function
returns a `Stop`, as an integer; after anything but 0 the machine's record says where.
"""

from __future__ import annotations

from typing import Any, Final

from gpujit.sim.machine import bytecode as bc
from gpujit.sim.machine.bytecode import Stop
from gpujit.sim.machine.intrinsics import (
    CLAIM_WIDTH,
    FOREIGN,
    UNWRITTEN,
    add_atomically,
    claim_if_free,
    copy_bytes,
    doubles,
    floats,
    inlined,
    ints,
    jitted,
    octets,
    stamp_read,
    stamp_write,
    survey_owners,
    swap_atomically,
    tags,
    warm_cache,
    words,
)

_FAR: Final = 1 << 30  # bytes: only wrapping sends an address so far astray
_SCRAMBLE: Final = 0x9E3779B1  # spreads the pages of any stride over the hash table


@jitted
def _stop_at(m: Any, reason: int, offset: int, detail: int) -> int:
    m[bc.FAULT_OFFSET] = offset
    m[bc.FAULT_DETAIL] = detail
    return reason


@jitted
def _is_aligned_enough(m: Any, buffer: Any, message: Any, offset: int) -> bool:
    """For an offset short of its natural alignment, which oneDNN allows itself in some messages."""
    m[bc.UNALIGNED_LINE] = m[bc.CURRENT_LINE]
    return bool(offset & (message[bc.LEAST_ALIGNMENT] - 1) == 0 or buffer[bc.MAY_MISALIGN] != 0)


@jitted
def _note_stray(m: Any, buffer: Any, offset: int, kind: int) -> None:
    if kind > buffer[bc.STRAY_KIND]:
        buffer[bc.STRAY_LINE] = m[bc.CURRENT_LINE]
        buffer[bc.STRAY_THREAD] = m[bc.THREAD]
        buffer[bc.STRAY_OFFSET] = offset
        buffer[bc.STRAY_KIND] = kind


@jitted
def _outside(m: Any, buffer: Any, action: int, offset: int) -> int:
    """Real kernels read a little past their inputs, so a load gets junk there and the run goes on."""
    first = offset if offset < 0 else max(offset, buffer[bc.SIZE])
    is_far = first < -_FAR or first > buffer[bc.SIZE] + _FAR
    overflow_line = words(m[bc.FRAME] + bc.OVERFLOW_SLOT)[0]
    if overflow_line and (is_far or offset < 0 < buffer[bc.SIZE] - _FAR):
        return _stop_at(m, Stop.ADDRESS_OVERFLOW.value, first, overflow_line)
    is_forgiven = action == bc.PREFETCH or (action == bc.LOAD and not is_far)
    if buffer[bc.KIND] == bc.SHARED_LOCAL or not is_forgiven:
        return _stop_at(m, Stop.OUT_OF_BOUNDS.value, first, action)
    _note_stray(m, buffer, first, bc.READ_OUTSIDE if action == bc.LOAD else bc.PREFETCH_OUTSIDE)
    return 0


@jitted
def _update(m: Any, action: int, memory: int, regs: int, size: int) -> None:
    """An atomic on each element."""
    if action == bc.ADD_F32 and not m[bc.IS_CONCURRENT]:
        for i in range(size >> 2):
            floats(memory)[i] += floats(regs)[i]
        return
    for at in range(0, size, 8 if action == bc.ADD_F64 or action == bc.SWAP_64 else 4):
        place, value = memory + at, regs + at
        if action == bc.ADD_F32:
            add_atomically(place, floats(value)[0])
        elif action == bc.ADD_F64:
            add_atomically(place, doubles(value)[0])
        elif action == bc.ADD_S32:
            add_atomically(place, ints(value)[0])
        elif action == bc.SWAP_32:
            ints(value)[0] = swap_atomically(place, ints(value)[0], ints(value + bc.SWAP_PLANE)[0])
        else:
            words(value)[0] = swap_atomically(place, words(value)[0], words(value + bc.SWAP_PLANE)[0])


@inlined
def _claim(owners: int, count: int, tag: int) -> int:
    """Returns the first granule that another thread owns, or `count`."""
    start = 0
    while start + CLAIM_WIDTH <= count and claim_if_free(owners + 2 * start, tag):
        start += CLAIM_WIDTH
    while start < count and (tags(owners)[start] <= bc.EARLIER_TAG or tags(owners)[start] == tag):
        tags(owners)[start] = tag
        start += 1
    return start


@jitted
def _halve_granules(buffer: Any) -> None:
    """Each stamp of SLM becomes two."""
    buffer[bc.GRANULE_SHIFT] -= 1
    for plane in range(3):
        stamps = ints(buffer[bc.SHADOW] + plane * (buffer[bc.SHADOW_BYTES] // 3))
        for i in range(buffer[bc.SIZE] >> buffer[bc.GRANULE_SHIFT], 0, -1):
            stamps[i] = stamps[i >> 1]


@inlined
def _access_slm(m: Any, buffer: Any, action: int, offset: int, regs: int, size: int) -> int:
    while (offset | size) & (1 << buffer[bc.GRANULE_SHIFT]) - 1:
        _halve_granules(buffer)
    shift, memory = buffer[bc.GRANULE_SHIFT], buffer[bc.ADDRESS] + offset
    shadow, plane = buffer[bc.SHADOW] + 4 * (offset >> shift), buffer[bc.SHADOW_BYTES] // 3
    if action == bc.LOAD:
        other = stamp_read(shadow, plane, size >> shift, m[bc.STAMP], m[bc.ORDERED_BELOW])
        copy_bytes(regs, memory, size)
    else:
        other = stamp_write(shadow, plane, size >> shift, m[bc.STAMP], m[bc.ORDERED_BELOW])
        copy_bytes(memory, regs, size)
    if other > UNWRITTEN and not buffer[bc.MAY_RACE]:
        return _stop_at(m, Stop.SLM_RACE.value, offset, other)
    if other == UNWRITTEN:
        _note_stray(m, buffer, offset, bc.READ_UNWRITTEN)
    return 0


@jitted
def _poison_racing(m: Any, buffer: Any, offset: int, held_at: int, regs: int, size: int) -> None:
    """What a load gets of another thread's write depends on timing. Kernels may load it, then drop it."""
    for i in range(size):
        owner = tags(buffer[bc.SHADOW])[held_at + i >> buffer[bc.GRANULE_SHIFT]]
        if owner > bc.EARLIER_TAG and owner != m[bc.TAG] and owner != m[bc.READABLE_TAG]:
            octets(regs)[i] = m[bc.POISON]
            _note_stray(m, buffer, offset + i, bc.READ_RACING)


@inlined
def _access_global(m: Any, buffer: Any, action: int, offset: int, held_at: int, regs: int, size: int) -> int:
    """Bytes within the buffer. `held_at` is their offset in its memory, which differs if it has pages."""
    if buffer[bc.KIND] == bc.HOLLOW:
        return 0
    memory, shift = buffer[bc.ADDRESS] + held_at, buffer[bc.GRANULE_SHIFT]
    if action == bc.LOAD:
        copy_bytes(regs, memory, size)
    if buffer[bc.KIND] != bc.OUTPUT:
        return 0 if action == bc.LOAD else _stop_at(m, Stop.READ_ONLY.value, offset, action)
    first = held_at >> shift
    owners, count = buffer[bc.SHADOW] + 2 * first, ((held_at + size - 1) >> shift) - first + 1
    tag = bc.ATOMIC_TAG if action > bc.PREFETCH else m[bc.TAG]
    found = 0 if action == bc.STORE else survey_owners(owners, count, tag, m[bc.READABLE_TAG])
    if found == UNWRITTEN and buffer[bc.STARTS_UNDEFINED]:
        _note_stray(m, buffer, offset, bc.READ_UNWRITTEN)
    if action == bc.LOAD:
        if found == FOREIGN:
            _poison_racing(m, buffer, offset, held_at, regs, size)
        return 0
    taken, buffer[bc.FREE_BYTES] = _claim(owners, count, tag), 0
    if taken < count:
        return _stop_at(m, Stop.WRITE_RACE.value, ((offset >> shift) + taken) << shift, action)
    if 0 <= m[bc.WATCHED_ADDRESS] - buffer[bc.BASE] - offset < size:
        m[bc.WATCHED_THREAD] = m[bc.THREAD]
        m[bc.WATCHED_LINE] = m[bc.CURRENT_LINE]
    if action == bc.STORE:
        copy_bytes(memory, regs, size)
    else:
        _update(m, action, memory, regs, size)
    return 0


@jitted
def _page_number(m: Any, page: int) -> int:
    """A page that is new gets the next number, or -1 if none is left."""
    slot = page * _SCRAMBLE >> 20
    while True:
        entry = words(m[bc.PAGE_TABLE] + 16 * (slot & m[bc.PAGE_TABLE_MASK]))
        if entry[0] == page:
            return int(entry[1])
        if entry[0] == 0:
            if m[bc.PAGES_USED] == m[bc.PAGE_LIMIT]:
                return -1
            entry[0], entry[1] = page, m[bc.PAGES_USED]
            m[bc.PAGES_USED] += 1
        else:
            slot += 1


@jitted
def _transfer(m: Any, buffer: Any, action: int, offset: int, regs: int, size: int) -> int:
    """One contiguous piece of any message."""
    end = offset + size
    if offset < 0 or offset > buffer[bc.SIZE] - size:
        stop = _outside(m, buffer, action, offset)
        if stop or action == bc.PREFETCH:
            return stop
        for i in range(size):
            octets(regs)[i] = m[bc.POISON]
        regs, offset, end = regs - min(offset, 0), max(offset, 0), min(end, buffer[bc.SIZE])
    if action == bc.PREFETCH:
        return 0
    if buffer[bc.KIND] == bc.SHARED_LOCAL:
        return _access_slm(m, buffer, action, offset, regs, size)
    while offset < end:
        held_at, piece = offset, end - offset
        if buffer[bc.HAS_PAGES]:
            number, within = (
                _page_number(m, buffer[bc.BASE] + offset >> bc.PAGE_SHIFT),
                offset & bc.PAGE_BYTES - 1,
            )
            if number < 0:
                return Stop.OUT_OF_PAGES.value
            held_at, piece = (number << bc.PAGE_SHIFT) + within, min(piece, bc.PAGE_BYTES - within)
        stop = _access_global(m, buffer, action, offset, held_at, regs, piece)
        if stop:
            return stop
        offset, regs = offset + piece, regs + piece
    return 0


@inlined
def _next_step(m: Any, offset: int) -> int:
    """How far this send moved since it last ran, for the last iteration or for the last thread."""
    index = bc.LAST_OFFSETS + (m[bc.CURRENT_LINE] & bc.REMEMBERED_SENDS - 1)
    step, m[index] = offset - m[index], offset
    return int(step)


@inlined
def send_block(m: Any, buffer: Any, message: Any, where: int, regs: int, mask: int) -> int:
    lanes, size = message[bc.MASK_LANES], message[bc.SLOT_BYTES]
    offset = words(where)[0] - buffer[bc.BASE]
    if offset & (message[bc.ALIGNMENT] - 1) and not _is_aligned_enough(m, buffer, message, offset):
        return _stop_at(m, Stop.MISALIGNED.value, offset, message[bc.LEAST_ALIGNMENT])
    piece = size if mask == (1 << lanes) - 1 else message[bc.SLOT_STRIDE]
    start, lane, stop = 0, 0, 0
    while start < size and stop == 0:
        if mask >> lane & 1:
            stop = _transfer(m, buffer, message[bc.ACTION], offset + start, regs + start, piece)
        start += piece
        lane = 0 if lane + 1 == lanes else lane + 1
    return stop


@inlined
def send_scattered(m: Any, buffer: Any, message: Any, where: int, regs: int, mask: int) -> int:
    size, stride, action = message[bc.SLOT_BYTES], message[bc.SLOT_STRIDE], message[bc.ACTION]
    base, memory, misaligned = buffer[bc.BASE], buffer[bc.ADDRESS], message[bc.ALIGNMENT] - 1
    last_free, fills = buffer[bc.FREE_BYTES] - size if action == bc.LOAD else -1, message[bc.FILLS_SLOT]
    addresses, slot = words(where), 0
    while mask >> slot:
        if not mask >> slot & 1:
            slot += 1
            continue
        offset, payload = addresses[slot] - base, regs + slot * stride
        if offset & misaligned and not _is_aligned_enough(m, buffer, message, offset):
            return _stop_at(m, Stop.MISALIGNED.value, offset, message[bc.LEAST_ALIGNMENT])
        if fills:
            ints(payload)[0] = message[bc.SLOT_FILL]
        slot += 1
        if not 0 <= offset <= last_free:
            joined = size  # slots that follow each other both in memory and in registers go as one
            while size == stride and mask >> slot & 1 and addresses[slot] - base == offset + joined:
                slot, joined = slot + 1, joined + size
            stop = _transfer(m, buffer, action, offset, payload, joined)
            if stop:
                return stop
        elif size == 4:  # a constant size makes the copy one instruction
            copy_bytes(payload, memory + offset, 4)
        elif size == 8:
            copy_bytes(payload, memory + offset, 8)
        else:
            copy_bytes(payload, memory + offset, size)
    return 0


@inlined
def _broken_rule(message: Any, base: int, header: Any) -> int:
    """An index into RULES_2D, or -1."""
    width, height, pitch = header[2] + 1, header[3] + 1, header[4] + 1
    if base & (message[bc.BASE_ALIGNMENT] - 1):
        return 0
    if min(width, pitch) < 64 or height < 1 or max(width, height, pitch) > 1 << 24:
        return 1
    if (width | header[5] * message[bc.ELEMENT_BYTES]) & 3:
        return 2
    if pitch < width:
        return 3
    if pitch & (message[bc.PITCH_ALIGNMENT] - 1):
        return 4
    if pitch > message[bc.MAX_PITCH]:
        return 6
    shape = (message[bc.COUNT] - 1 << 16) + (message[bc.HEIGHT] - 1 << 8) + message[bc.WIDTH] - 1
    return -1 if header[7] == shape else 5


@inlined
def _load_rows(regs: int, row_stride: int, memory: int, pitch: int, rows: int, size: int, step: int) -> None:
    for row in range(rows):
        warm_cache(memory + row * pitch + step)
        copy_bytes(regs + row * row_stride, memory + row * pitch, size)


@inlined
def send_2d(m: Any, buffer: Any, message: Any, where: int, regs: int) -> int:
    """Moves plain rows; the lowering interleaves or transposes them."""
    header, base = ints(where), words(where)[0] - buffer[bc.BASE]
    rule = _broken_rule(message, base, header)
    if rule >= 0:
        return _stop_at(m, Stop.ILLEGAL_2D.value, base, rule)
    width, height, pitch = header[2] + 1, header[3] + 1, header[4] + 1
    x, y, action = header[5] * message[bc.ELEMENT_BYTES], header[6] + 0, message[bc.ACTION]
    row_bytes, row_stride = message[bc.WIDTH] * message[bc.ELEMENT_BYTES], message[bc.ROW_STRIDE]
    step = _next_step(m, base + y * pitch + x)
    top, bottom = max(0, -y), min(message[bc.HEIGHT], height - y)
    for block in range(message[bc.COUNT]):
        start, payload = x + block * row_bytes, regs + block * message[bc.BLOCK_STRIDE]
        left, right = max(0, -start), min(row_bytes, width - start)
        if action == bc.LOAD and (right - left < row_bytes or bottom - top < message[bc.HEIGHT]):
            for i in range(message[bc.HEIGHT] * row_stride):
                octets(payload)[i] = 0
        if left >= right or top >= bottom:
            continue
        offset, size = base + (y + top) * pitch + start + left, right - left
        payload += top * row_stride + left
        reach = size + (bottom - top - 1) * pitch
        if action == bc.LOAD and 0 <= offset <= buffer[bc.FREE_BYTES] - reach:
            memory = buffer[bc.ADDRESS] + offset
            if size == 64:  # a constant size makes each copy one instruction
                _load_rows(payload, row_stride, memory, pitch, bottom - top, 64, step)
            elif size == 32:
                _load_rows(payload, row_stride, memory, pitch, bottom - top, 32, step)
            else:
                _load_rows(payload, row_stride, memory, pitch, bottom - top, size, step)
        elif action != bc.PREFETCH or not 0 <= offset <= buffer[bc.SIZE] - reach:
            for row in range(bottom - top):
                ahead = offset + row * pitch + step
                warm_cache(buffer[bc.ADDRESS] + ahead)
                warm_cache(buffer[bc.SHADOW] + 2 * (ahead >> buffer[bc.GRANULE_SHIFT]))
                stop = _transfer(m, buffer, action, offset + row * pitch, payload + row * row_stride, size)
                if stop:
                    return stop
    return 0
