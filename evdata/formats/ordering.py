"""Turns decoded events into a stream that is on the sensor and in time order."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from evdata.core.errors import FormatError
from evdata.core.events import Events, check_size
from evdata.core.jit import kernel
from evdata.core.model import Size
from evdata.formats.source import StreamInfo

MAX_LATENESS_US = 100_000
"""Sensors deliver events a little out of order. A longer step back is a clock reset."""
MAX_REJECTED_SHARE = 0.01
_MAX_HELD_EVENTS = 1 << 22
_JUDGED_AFTER_EVENTS = 1 << 20


class EventOrder:
    """Holds recent blocks back, so that late events can still take their place."""

    def __init__(self, origin: str, size: Size, info: StreamInfo) -> None:
        try:
            self._origin, self._size, self._info = origin, check_size(size), info
        except FormatError as error:
            raise FormatError(f"{origin}: {error}") from None
        self._held: deque[Events] = deque()
        self._held_count = 0
        self._released_until = np.iinfo(np.int64).min
        self._off_sensor = 0
        self._extent = (0, 0)

    def push(self, block: Events) -> list[Events]:
        """Take a block, and return those that no later event can precede."""
        self._info.read += len(block)
        block = self._on_sensor(block)
        if len(block):
            self._hold(block)
        released = []
        while len(self._held) > 1 and (
            self._held_count > _MAX_HELD_EVENTS
            or self._held[0].t[-1] < self._held[-1].t[-1] - MAX_LATENESS_US
        ):
            released.append(self._held.popleft())
            self._held_count -= len(released[-1])
            self._released_until = released[-1].t[-1]
        return released

    def finish(self) -> list[Events]:
        self._check_rejected()
        if self._held and not self._info.size:
            self._info.size = self._extent
        return list(self._held)

    def _on_sensor(self, block: Events) -> Events:
        if not len(block):
            return block
        width, height = int(block.x.max()) + 1, int(block.y.max()) + 1
        if width > self._size[0] or height > self._size[1]:
            inside = (block.x < self._size[0]) & (block.y < self._size[1])
            outside = len(block) - int(inside.sum())
            self._off_sensor += outside
            self._info.rejected += outside
            if self._info.read >= _JUDGED_AFTER_EVENTS:
                self._check_rejected()
            return self._on_sensor(block[inside])
        self._extent = max(self._extent[0], width), max(self._extent[1], height)
        return Events.unchecked(*block.columns, self._size)

    def _check_rejected(self) -> None:
        read = self._info.read
        if self._off_sensor > MAX_REJECTED_SHARE * read:
            raise FormatError(
                f"{self._origin}: of {read:,} events read, {self._info.rejected:,} were rejected "
                f"and {read - self._info.rejected:,} kept; {self._off_sensor / read:.0%} lie off "
                f"the {self._size[0]}x{self._size[1]} sensor, so the file is damaged or the "
                "sensor is larger (give --size)"
            )

    def _hold(self, block: Events) -> None:
        latest = self._held[-1].t[-1] if self._held else block.t[0]
        lateness = _longest_step_back(block.t, latest)
        self._held_count += len(block)
        if not lateness:
            self._held.append(block)
            return
        earliest = block.t.min()
        if lateness > MAX_LATENESS_US or earliest < self._released_until:
            raise FormatError(
                f"{self._origin}: time runs back by {lateness / 1e6:.6f} s near {earliest} us; "
                "sort the events, or split the file where the camera's clock was reset"
            )
        overlapping = [block]
        while self._held and self._held[-1].t[-1] > earliest:
            last = self._held.pop()
            cut = np.searchsorted(last.t, earliest, "right")
            overlapping.insert(0, last[cut:])
            if cut:
                self._held.append(last[:cut])
        merged = Events.concatenate(overlapping, self._size) if len(overlapping) > 1 else block
        if not _insertion_sort(*merged.columns):
            merged = merged.in_time_order()
        self._held.append(merged)


@kernel
def _longest_step_back(t: NDArray[np.int64], latest: int) -> int:
    # Most blocks are in order, and this first loop vectorises.
    backward = t[0] < latest
    for i in range(len(t) - 1):
        backward |= t[i + 1] < t[i]
    longest = 0
    if backward:
        for now in t:
            latest = max(latest, now)
            longest = max(longest, latest - now)
    return longest


@kernel
def _insertion_sort(
    t: NDArray[np.int64], x: NDArray[np.uint16], y: NDArray[np.uint16], p: NDArray[np.uint8]
) -> bool:
    """Sort in place, or give up as soon as the disorder would make that slow."""
    moves_left = 4 * len(t)
    for i in range(1, len(t)):
        if t[i] < t[i - 1]:
            event, j = (t[i], x[i], y[i], p[i]), i
            while j and t[j - 1] > event[0]:
                t[j], x[j], y[j], p[j] = t[j - 1], x[j - 1], y[j - 1], p[j - 1]
                j -= 1
            t[j], x[j], y[j], p[j] = event
            moves_left -= i - j
            if moves_left < 0:
                return False
    return True
