"""Prophesee EVT3: 16-bit words that each update a time, a row or a column, or emit events."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.model import Size
from evdata.core.samples import Rows
from evdata.formats.word_decoder import MAX_EVENTS_PER_WORD, WordDecoder

ADDR_Y, ADDR_X, VECT_BASE_X, VECT_12, VECT_8 = 0x0, 0x2, 0x3, 0x4, 0x5
TIME_LOW, TIME_HIGH, EXT_TRIGGER = 0x6, 0x8, 0xA
_CONTINUED_4, _OTHERS, _CONTINUED_12 = 0x7, 0xE, 0xF

_WRAP_US = 1 << 24
_WRAP_DROP = 2048
"""A smaller drop of TIME_HIGH is a glitch, not a wrap."""
_MAX_SIDE = 2048
_BATCH_EVENTS = 4096


def _by_type(values: dict[int, int]) -> NDArray[np.int64]:
    return np.array([values.get(word_type, 0) for word_type in range(16)])


# Word types follow each other unpredictably, so the decoder looks up what a type does instead of
# branching on it. A mask of -1 means "take this word's payload".
_SETS_Y = _by_type({ADDR_Y: -1})
_SETS_TIME = _by_type({TIME_LOW: -1})
_SETS_ORIGIN = _by_type({VECT_BASE_X: -1})
_IS_SINGLE = _by_type({ADDR_X: -1})
_VECTOR_BITS = _by_type({VECT_12: 0xFFF, VECT_8: 0xFF})
_VECTOR_STEP = _by_type({VECT_12: 12 << 1, VECT_8: 8 << 1})
_COMMON = sum(1 << word_type for word_type in range(7) if word_type != 1)
_IGNORED = 1 << _CONTINUED_4 | 1 << _OTHERS | 1 << _CONTINUED_12
_BIT_COUNT = np.bitwise_count(np.arange(4096))
_LOWEST_BIT = np.bitwise_count((np.arange(4096) & -np.arange(4096)) - 1)


def decoder(size: Size) -> WordDecoder:
    return WordDecoder(_decode, "<u2", size)


@kernel
def _decode(
    words: NDArray[np.uint16],
    states: NDArray[Any],
    t: NDArray[np.int64],
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
    triggers: Rows,
) -> tuple[int, int, int]:
    state = states[0]
    used = count = pulses = 0
    while not state.has_time and used < len(words):
        word_type, payload = words[used] >> 12, words[used] & 0xFFF
        if word_type == TIME_HIGH:
            state.has_time, state.time_high = 1, payload
        elif word_type == ADDR_Y:
            state.y = payload
        state.untimed_events += _BIT_COUNT[payload & _VECTOR_BITS[word_type]]
        state.untimed_events += word_type == ADDR_X
        used += 1

    groups = np.zeros(_BATCH_EVENTS + MAX_EVENTS_PER_WORD, np.int64)
    while used < len(words) and pulses < len(triggers) and count + MAX_EVENTS_PER_WORD < len(t):
        room = min(_BATCH_EVENTS, len(t) - count - MAX_EVENTS_PER_WORD)
        taken, found, fired = _scan(
            words[used:], states, t[count:], groups, room, triggers[pulses:]
        )
        _expand(groups, found, t[count:], x[count:], y[count:], p[count:])
        used, count, pulses = used + taken, count + found, pulses + fired
    return used, count, pulses


@kernel
def _scan(
    words: NDArray[np.uint16],
    states: NDArray[Any],
    t: NDArray[np.int64],
    groups: NDArray[np.int64],
    room: int,
    triggers: Rows,
) -> tuple[int, int, int]:
    """Write each emitting word's time and `origin << 24 | y << 12 | mask` at its first event.

    An origin is `x << 1 | polarity`. Other words write there too, and are then overwritten.
    """
    state = states[0]
    time_base, time_low = state.wrapped_us + (state.time_high << 12), state.time_low
    row, vector_origin = state.y, state.vector_origin
    used = count = pulses = 0
    while used < len(words) and count < room:
        word = np.int64(words[np.uint64(used)])
        word_type, payload = np.uint64(word >> 12), word & 0xFFF
        used += 1
        if _COMMON >> (word >> 12) & 1:
            origin = (payload & 0x7FF) << 1 | payload >> 11
            row ^= (row ^ payload) & _SETS_Y[word_type]
            time_low ^= (time_low ^ payload) & _SETS_TIME[word_type]
            vector_origin ^= (vector_origin ^ origin) & _SETS_ORIGIN[word_type]
            single = _IS_SINGLE[word_type]
            mask = payload & _VECTOR_BITS[word_type] | single & 1
            first = vector_origin ^ (vector_origin ^ origin) & single
            vector_origin += _VECTOR_STEP[word_type]
            t[np.uint64(count)] = time_base + time_low
            groups[np.uint64(count)] = first << 24 | row << 12 | mask
            count += _BIT_COUNT[np.uint64(mask)]
        elif word_type == TIME_HIGH:
            if payload != state.time_high:
                if state.time_high - payload >= _WRAP_DROP:
                    state.wrapped_us += _WRAP_US
                state.time_high, time_low = payload, 0
                time_base = state.wrapped_us + (payload << 12)
        elif word_type == EXT_TRIGGER:
            pulse = triggers[pulses]
            pulse.t, pulse.channel, pulse.value = time_base + time_low, payload >> 8, payload & 1
            pulses += 1
            if pulses == len(triggers):
                break
        elif not _IGNORED >> (word >> 12) & 1:
            state.undefined_words += 1
    state.time_low, state.y, state.vector_origin = time_low, row, vector_origin
    groups[count] = 0
    return used, count, pulses


@kernel
def _expand(
    groups: NDArray[np.int64],
    count: int,
    t: NDArray[np.int64],
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
) -> None:
    """Give each event its group's next set bit, and leave `groups` zeroed."""
    group = now = 0
    for i in range(count):
        continues = -np.int64(groups[i] == 0)
        group = groups[i] | group & (group - 1) & continues
        now = t[i] ^ (t[i] ^ now) & continues
        groups[i], t[i] = group, now
        x[i] = min((group >> 25) + _LOWEST_BIT[np.uint64(group & 0xFFF)], 0xFFFF)
    for i in range(count):
        y[i] = groups[i] >> 12 & 0x7FF
        p[i] = groups[i] >> 24 & 1
    groups[:count] = 0


class Encoder:
    """Encodes time-ordered events, block after block."""

    def __init__(self) -> None:
        self._now_and_row = np.full(2, -1)

    def encode(self, events: Events) -> bytes:
        if not len(events):
            return b""
        previous = self._now_and_row[0]
        if max(events.size) > _MAX_SIDE or (np.diff(events.t, prepend=max(previous, 0)) < 0).any():
            raise FormatError(
                f"EVT3 holds events in time order from 0, on up to {_MAX_SIDE} pixels a side"
            )
        # A reader can only count wraps if TIME_HIGH keeps ticking through silences.
        ticks = (events.t[-1] >> 12) - (max(previous, 0) >> 12) + 1
        words = np.empty(3 * len(events) + ticks, "<u2")
        return words[: _encode(*events.columns, self._now_and_row, words)].tobytes()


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
