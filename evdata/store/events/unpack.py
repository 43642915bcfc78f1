"""Events from byte planes. `codec` has the layout."""

import numpy as np
from numpy.typing import NDArray

from evdata.core.jit import kernel
from evdata.represent.histogram import STRIDE_EVENTS, count_events
from evdata.store.events.codec import STEP_BYTES, Planes

_STRIDE = 512


@kernel
def unpack_addresses(
    planes: Planes,
    start: int,
    count: int,
    x_bits: int,
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
    at: int,
) -> None:
    """Write `count` events, from `start` in the planes, to the columns from `at` on."""
    x, y, p = x[at : at + count], y[at:], p[at:]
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
def count_addresses(planes: Planes, start: int, count: int, x_bits: int, counts: Planes) -> bool:
    """Add events straight to a histogram. Return whether they all fit."""
    x, y = np.empty(STRIDE_EVENTS, np.uint16), np.empty(STRIDE_EVENTS, np.uint16)
    p = np.empty(STRIDE_EVENTS, np.uint8)
    for done in range(0, count, STRIDE_EVENTS):
        rows = min(STRIDE_EVENTS, count - done)
        unpack_addresses(planes, start + done, rows, x_bits, x, y, p, 0)
        if not count_events(counts, x[:rows], y, p):
            return False
    return True


@kernel
def unpack_times(steps: Planes, chunk_t: int, start: int, t: NDArray[np.int64]) -> None:
    """Fill `t` from the events at `start` and after. `chunk_t` is the chunk's first time."""
    now = chunk_t - _step(steps, 0) + _sum(steps, 0, start)
    low, middle, high = steps[0, start:], steps[1, start:], steps[2, start:]
    for i in range(len(t)):
        t[i] = low[i] | middle[i] << 8 | high[i] << 16
    for i in range(len(t)):
        now += t[i]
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
