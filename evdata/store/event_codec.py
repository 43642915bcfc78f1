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
    """Write events into one chunk's planes, from column `start` on."""
    values = np.empty(len(t), np.uint32)
    values[0] = t[0] - previous
    for i in range(len(t) - 1):
        values[i + 1] = t[i + 1] - t[i]
    _to_planes(values, steps, start)
    for i in range(len(t)):
        values[i] = (y[i] << 1 | p[i]) << x_bits | x[i]
    _to_planes(values, addresses, start)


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
    now = chunk_t - _step(steps, 0)
    for i in range(start):
        now += _step(steps, i)
    wanted = steps[:, start:]
    for i in range(len(t)):
        now += _step(wanted, i)
        t[i] = now


@kernel
def count_before(steps: Planes, chunk_t: int, count: int, t: int) -> int:
    """How many of a chunk's first `count` events are earlier than `t`."""
    now = chunk_t - _step(steps, 0)
    for i in range(count):
        now += _step(steps, i)
        if now >= t:
            return i
    return count


@kernel
def _step(steps: Planes, i: int) -> int:
    return np.int64(steps[0, i] | steps[1, i] << 8 | steps[2, i] << 16).item()
