"""Puts late events in their place: in a stream of blocks, or in one growing set of columns."""

from collections import deque

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.formats.checking import MAX_LATENESS_US, EventCheck
from evdata.formats.source import UNKNOWN_SIZE

_MAX_HELD_EVENTS = 1 << 22
_GROWTH = 3


class EventOrder:
    """Holds recent blocks back, so that late events can still take their place."""

    def __init__(self, check: EventCheck) -> None:
        self._check = check
        self._held: deque[Events] = deque()
        self._held_count = 0
        self._released_until = np.iinfo(np.int64).min

    def push(self, block: Events) -> list[Events]:
        """Take a block, and return those that no later event can precede."""
        block, lateness = self._check(block)
        self._held_count += len(block)
        if len(block):
            self._held.append(self._merged(block, lateness) if lateness else block)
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
        self._check.finish()
        return list(self._held)

    def _merged(self, block: Events, lateness: int) -> Events:
        """Sorted together with the held events that it reaches back into."""
        earliest, overlapping = block.t.min(), [block]
        if earliest < self._released_until:
            raise self._check.clock_reset(block, lateness)
        while self._held and self._held[-1].t[-1] > earliest:
            last = self._held.pop()
            cut = np.searchsorted(last.t, earliest, "right")
            overlapping.insert(0, last[cut:])
            if cut:
                self._held.append(last[:cut])
        merged = Events.concatenate(overlapping, block.size) if len(overlapping) > 1 else block
        _sort(merged)
        return merged


class EventCollector:
    """Copies each block while it is still in the cache. Room that stays unused costs no memory."""

    def __init__(self, check: EventCheck, room: int) -> None:
        self._check, self._events, self._count = check, Events.allocate(room, UNKNOWN_SIZE), 0

    def push(self, block: Events) -> None:
        block, lateness = self._check(block)
        start, self._count = self._count, self._count + len(block)
        if self._count > len(self._events):
            earlier = self._events[:start]
            self._events = Events.allocate(_GROWTH * self._count, UNKNOWN_SIZE)
            self._put(earlier, 0)
        self._put(block, start)
        if lateness:
            _sort(
                self._events[np.searchsorted(self._events.t[:start], block.t.min()) : self._count]
            )

    def finish(self) -> Events:
        self._check.finish()
        for column in self._events.columns:
            column.resize(self._count, refcheck=False)
        return self._events

    def _put(self, block: Events, start: int) -> None:
        for column, values in zip(self._events.columns, block.columns, strict=True):
            column[start : start + len(block)] = values


def _sort(events: Events) -> None:
    if not _insertion_sort(*events.columns):
        for column, ordered in zip(events.columns, events.in_time_order().columns, strict=True):
            column[:] = ordered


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
