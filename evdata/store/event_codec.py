"""Events to and from byte planes.

An event is a time step from the event before, and an address `y << (b + 1) | p << b | x`. Both are
little-endian integers, stored one byte plane after another. Counting needs only the addresses.
"""

import numpy as np
from numpy.typing import NDArray

from evdata.core.jit import kernel
from evdata.core.model import Size

CHUNK_EVENTS = 1 << 14
STEP_BYTES = 3
MAX_STEP_US = (1 << 8 * STEP_BYTES) - 1
_STRIDE = 512

Planes = NDArray[np.uint8]
"""(bytes of each value, events)."""


def address_layout(size: Size) -> tuple[int, int]:
    """The bits of x, and the bytes of an address."""
    return (11, 3) if size[0] <= 1 << 11 and size[1] <= 1 << 12 else (15, 4)


@kernel
def count_before_gap(t: NDArray[np.int64], previous: int) -> int:
    """How many of the sorted times follow each other closely enough to be stored as steps."""
    if t[-1] - previous > MAX_STEP_US:
        for i, now in enumerate(t):
            if now - previous > MAX_STEP_US:
                return i
            previous = now
    return len(t)


@kernel
def pack(
    t: NDArray[np.int64],
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
    previous: int,
    x_bits: int,
    steps: Planes,
    addresses: Planes,
    start: int,
) -> None:
    """Write events into the planes of successive chunks, from event `start` on."""
    values, done = np.empty(CHUNK_EVENTS, np.uint32), 0
    while done < len(t):
        chunk, column = divmod(start + done, CHUNK_EVENTS)
        count = min(CHUNK_EVENTS - column, len(t) - done)
        times, columns, rows, signs = t[done:], x[done:], y[done:], p[done:]
        values[0] = times[0] - previous
        for i in range(count - 1):
            values[i + 1] = times[i + 1] - times[i]
        _to_planes(values[:count], steps[chunk], column)
        for i in range(count):
            values[i] = (rows[i] << 1 | signs[i]) << x_bits | columns[i]
        _to_planes(values[:count], addresses[chunk], column)
        done, previous = done + count, times[count - 1]


@kernel
def _to_planes(values: NDArray[np.uint32], planes: Planes, start: int) -> None:
    for byte in range(len(planes)):
        plane = planes[byte, start:]
        for i in range(len(values)):
            plane[i] = values[i] >> 8 * byte


@kernel
def unpack_addresses(
    planes: Planes,
    start: int,
    x_bits: int,
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
) -> None:
    """Fill the columns from the events at `start` and after."""
    low, middle, high = planes[0, start:], planes[1, start:], planes[2, start:]
    if x_bits == 11:
        for i in range(len(x)):
            x[i] = (middle[i] & 0x7) << 8 | low[i]
            y[i] = high[i] << 4 | middle[i] >> 4
            p[i] = middle[i] >> 3 & 1
    else:
        top = planes[3, start:]
        for i in range(len(x)):
            x[i] = (middle[i] & 0x7F) << 8 | low[i]
            y[i] = top[i] << 8 | high[i]
            p[i] = middle[i] >> 7


@kernel
def unpack_times(steps: Planes, chunk_t: int, start: int, t: NDArray[np.int64]) -> None:
    """Fill `t` from the events at `start` and after. `chunk_t` is the chunk's first time."""
    now = chunk_t - _step(steps, 0) + _sum(steps, 0, start)
    wanted = steps[:, start:]
    for i in range(len(t)):
        now += _step(wanted, i)
        t[i] = now


@kernel
def count_before(steps: Planes, chunk_t: int, count: int, t: int) -> int:
    """How many of a chunk's first `count` events are earlier than `t`."""
    now, first = chunk_t - _step(steps, 0), 0
    while first + _STRIDE < count:
        stride = _sum(steps, first, first + _STRIDE)
        if now + stride >= t:
            break
        now, first = now + stride, first + _STRIDE
    for i in range(first, count):
        now += _step(steps, i)
        if now >= t:
            return i
    return count


@kernel
def _sum(steps: Planes, start: int, stop: int) -> int:
    """Plane by plane, which vectorises."""
    total = 0
    for byte in range(STEP_BYTES):
        plane, subtotal = steps[byte, start:stop], 0
        for i in range(len(plane)):
            subtotal += plane[i]
        total += subtotal << 8 * byte
    return total


@kernel
def _step(steps: Planes, i: int) -> int:
    return np.int64(steps[0, i] | steps[1, i] << 8 | steps[2, i] << 16).item()
