"""Writes the words that `evt3` reads."""

import numpy as np
from numpy.typing import NDArray

from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.samples import Rows
from evdata.formats.prophesee.evt3 import (
    ADDR_X,
    ADDR_Y,
    EXT_TRIGGER,
    TIME_HIGH,
    TIME_LOW,
    VECT_12,
    VECT_BASE_X,
)

_MAX_SIDE, _CHANNELS = 2048, 16
_MAX_SPAN_US = 48 * 3600 * 10**6


class Encoder:
    """Encodes time-ordered events and triggers, block after block, less `offset_us`."""

    def __init__(self, offset_us: int = 0) -> None:
        self._offset_us = offset_us
        self._now_and_row = np.full(2, -1)

    def encode(self, events: Events, triggers: Rows | None = None) -> bytes:
        pieces, done = [], 0
        for t, channel, value in () if triggers is None else triggers.tolist():
            if channel >= _CHANNELS:
                raise FormatError(f"EVT3 has trigger channels up to {_CHANNELS - 1}, not {channel}")
            stop = int(np.searchsorted(events.t, t))
            pieces.append(self._words(events[done:stop]))
            # A stand-in event brings the time up, and the trigger takes its last word's place.
            pieces.append(self._words(Events([t], [0], [0], [0], events.size)))
            pieces[-1][-1], done = EXT_TRIGGER << 12 | channel << 8 | value, stop
        return np.concatenate([*pieces, self._words(events[done:])]).tobytes()

    def _words(self, events: Events) -> NDArray[np.uint16]:
        t, previous = events.t - self._offset_us, max(self._now_and_row[0], 0)
        steps = np.diff(t, prepend=previous)
        if max(events.size) > _MAX_SIDE or (steps < 0).any() or steps.sum() > _MAX_SPAN_US:
            raise FormatError(
                f"EVT3 holds events in time order, with no silence of days, on up to {_MAX_SIDE} "
                "pixels a side"
            )
        # A reader can only count wraps if TIME_HIGH keeps ticking through silences.
        words = np.empty(3 * len(t) + (steps.sum() >> 12) + 2, "<u2")
        return words[: _encode(t, events.x, events.y, events.p, self._now_and_row, words)]


@kernel
def _encode(
    t: NDArray[np.int64],
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
    now_and_row: NDArray[np.int64],
    words: NDArray[np.uint16],
) -> int:
    now, row = now_and_row
    i = count = 0
    while i < len(t):
        if t[i] != now:
            for high in range((now >> 12) + 1, (t[i] >> 12) + 1):
                words[count] = TIME_HIGH << 12 | high & 0xFFF
                count += 1
            now = t[i]
            words[count] = TIME_LOW << 12 | now & 0xFFF
            count += 1
        if y[i] != row:
            row = y[i]
            words[count] = ADDR_Y << 12 | row
            count += 1
        mask, end = 1, i + 1
        while end < len(t) and (t[end], y[end], p[end]) == (now, row, p[i]):
            if not x[end - 1] < x[end] < x[i] + 12:
                break
            mask |= 1 << (x[end] - x[i])
            end += 1
        words[count] = (ADDR_X if mask == 1 else VECT_BASE_X) << 12 | p[i] << 11 | x[i]
        count += 1
        if mask != 1:
            words[count] = VECT_12 << 12 | mask
            count += 1
        i = end
    now_and_row[:] = now, row
    return count
