"""Events as byte planes.

An event is a time step from the event before, and an address `y << (b + 1) | p << b | x`. Both are
little-endian integers, stored one byte plane after another. Counting needs only the addresses.
"""

import numpy as np
from numpy.typing import NDArray

from evdata.core.jit import kernel
from evdata.core.model import Size

CHUNK_EVENTS = 1 << 13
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
