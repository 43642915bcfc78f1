"""ECF, the codec of the event chunks in Prophesee's HDF5 files.

A chunk has a count, a first time and runs of equal times. Addresses follow in one of three layouts.
"""

import struct

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.samples import Times
from evdata.formats.source import UNKNOWN_SIZE

FILTER_ID = 36559

_HEADER = struct.Struct("<Iq")
_MAX_EVENTS = 65535
_PACKED_YXP, _PACKED_XP = 2, 1
_SLACK = 16
"""Spare bytes and events, so that the loops check their bounds once a group."""
_Bytes = NDArray[np.uint8]
_Pixels = NDArray[np.uint16]


def decode(chunks: list[bytes]) -> tuple[Events, bool]:
    """The events of chunks up to any damaged one, and whether there was none."""
    headers = [_HEADER.unpack_from(chunk.ljust(_HEADER.size)) for chunk in chunks]
    counts = [min(info >> 2, _MAX_EVENTS) for info, _ in headers]
    events, done = Events.allocate(sum(counts) + _SLACK, UNKNOWN_SIZE), 0
    for chunk, (info, first_t), count in zip(chunks, headers, counts, strict=True):
        data = np.frombuffer(chunk + bytes(_SLACK), np.uint8)
        if (
            _decode(data, info, first_t, count, *events[done:].columns) > len(chunk)
            or count < info >> 2
        ):
            return events[:done], False
        done += count
    return events[:done], True


@kernel
def _decode(
    data: _Bytes, info: int, first_t: int, count: int, t: Times, x: _Pixels, y: _Pixels, p: _Bytes
) -> int:
    """Each step returns where it ended, which is past the end if the data ran out."""
    at = _times(data, 12, first_t, count, t)
    if info & _PACKED_YXP:
        return _packed(data, at, 24, count, x, y, p)
    at = _runs(data, at, 5, count, y)
    if info & _PACKED_XP:
        return _packed(data, at, 12, count, x, np.empty(count + _SLACK, np.uint16), p)
    return _runs(data, _masked_columns(data, at, count, x), 7, count, p)


@kernel
def _times(data: _Bytes, at: int, now: int, count: int, t: Times) -> int:
    done = shift = 0
    while done < count and at <= len(data) - _SLACK:
        step, run = data[at] >> 4, np.int64(data[at] & 15).item()
        at += 1
        if step == 15:  # one digit of a long step
            now, shift = now + (run << shift), min(shift + 4, 60)
            continue
        if run == 15:
            run, at = _number(data, at, 2), at + 2
        now, shift, run = now + step, 0, min(run, count - done)
        _fill(t, done, run, now)
        done += run
    return at


@kernel
def _runs(data: _Bytes, at: int, length_bits: int, count: int, values: _Pixels | _Bytes) -> int:
    """A value above a length, in a word of the values' size. The longest length says "more"."""
    done, longest = 0, (1 << length_bits) - 1
    while done < count and at <= len(data) - _SLACK:
        word, at = _number(data, at, values.itemsize), at + values.itemsize
        run = word & longest
        if run == longest:
            run, at = _number(data, at, 2), at + 2
        run = min(run, count - done)
        _fill(values, done, run, word >> length_bits)
        done += run
    return at


@kernel
def _masked_columns(data: _Bytes, at: int, count: int, x: _Pixels) -> int:
    """A column, and a bit for each of the five to its right."""
    done = 0
    while done < count and at <= len(data) - _SLACK:
        word, at = _number(data, at, 2), at + 2
        for step in range(6):
            x[np.uint64(done)] = (word >> 5) + step
            done += (word | 32) >> 5 - step & 1
    return at


@kernel
def _packed(data: _Bytes, at: int, bits: int, count: int, x: _Pixels, y: _Pixels, p: _Bytes) -> int:
    """Four addresses in three words."""
    size, third = bits // 6, bits // 3
    for done in range(0, count, 4):
        if at > len(data) - _SLACK:
            return at
        a, b, c = (
            _number(data, at, size),
            _number(data, at + size, size),
            _number(data, at + 2 * size, size),
        )
        at += 3 * size
        second = a & (1 << third) - 1 | b >> 2 * third << third
        last_but_one = b & (1 << 2 * third) - 1 | c >> bits << 2 * third
        for step, value in enumerate((a >> third, second, last_but_one, c & (1 << bits) - 1)):
            i = np.uint64(done + step)
            y[i], x[i], p[i] = value >> 12 & 0x7FF, value >> 1 & 0x7FF, value & 1
    return at


@kernel
def _number(data: _Bytes, at: int, size: int) -> int:
    """Little-endian, of up to four bytes."""
    i = np.uint64(at)
    word = (
        data[i]
        | data[i + np.uint64(1)] << 8
        | data[i + np.uint64(2)] << 16
        | data[i + np.uint64(3)] << 24
    )
    return np.int64(word).item() & (1 << 8 * size) - 1


@kernel
def _fill(values: Times | _Pixels | _Bytes, start: int, run: int, value: int) -> None:
    # Most runs are short, and writing past their end costs less than a branch on their length.
    for i in range(4):
        values[np.uint64(start + i)] = value
    for i in range(4, run):
        values[np.uint64(start + i)] = value
