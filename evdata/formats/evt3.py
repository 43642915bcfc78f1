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
_OFF_ANY_SENSOR = 0xF000
_BATCH_EVENTS = 2048


# The decoder keeps its state in one integer, with these fields. A "group" is that state with the
# mask of the columns that one word emits.
_Y_AT, _TIME_AT, _X_AT, _POLARITY_AT = 12, 23, 35, 62
_MASK, _Y, _TIME = 0xFFF, 0x7FF << _Y_AT, 0xFFF << _TIME_AT
_X, _POLARITY = (1 << _POLARITY_AT) - (1 << _X_AT), 1 << _POLARITY_AT


def _effects() -> NDArray[np.int64]:
    """What each word type does. Types follow each other unpredictably, so branching is slow.

    A word's value is its payload times `spread`, cut to `taken`, plus a `constant`. It joins the
    state's `shown` bits to make the group. Its `lasting` bits join the `kept` ones in the state.
    """
    column = 1 << _X_AT | 1 << _POLARITY_AT - 11, 0x7FF << _X_AT | _POLARITY
    origin, table = _X | _POLARITY, np.zeros((6, 16), np.int64)
    table[3:5] = -1
    for word_type, effect in {
        # spread, taken, constant, shown, kept, lasting
        ADDR_Y: (1 << _Y_AT, _Y, 0, -1, ~_Y, _Y),
        TIME_LOW: (1 << _TIME_AT, _TIME, 0, -1, ~_TIME, _TIME),
        VECT_BASE_X: (*column, 0, -1, ~origin, origin),
        ADDR_X: (*column, 1, ~origin, -1, 0),
        VECT_12: (1, 0xFFF, 12 << _X_AT, -1, -1, _X),
        VECT_8: (1, 0xFF, 8 << _X_AT, -1, -1, _X),
    }.items():
        table[:, word_type] = effect
    return table


_SPREAD, _TAKEN, _CONSTANT, _SHOWN, _KEPT, _LASTING = _effects()
_TABLED = sum(1 << word_type for word_type in np.flatnonzero(_SPREAD).tolist())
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
    state, groups = states[0], np.zeros(_BATCH_EVENTS + MAX_EVENTS_PER_WORD, np.int64)
    used = count = pulses = 0
    while used < len(words) and pulses < len(triggers) and count + MAX_EVENTS_PER_WORD < len(t):
        room = min(_BATCH_EVENTS, len(t) - count - MAX_EVENTS_PER_WORD)
        same_high = TIME_HIGH << 12 | state.time_high if state.has_time else -1
        taken, found, state.fields = _scan(words[used:], state.fields, same_high, groups, room)
        time_base = state.wrapped_us + (state.time_high << 12)
        _expand(groups[:found], time_base, t[count:], x[count:], y[count:], p[count:])
        used += taken
        if state.has_time:
            count += found
        else:
            state.untimed_events += found
        if used == len(words) or found >= room:
            continue
        word_type, payload = words[used] >> 12, words[used] & 0xFFF
        used += 1
        if word_type == TIME_HIGH:
            state.wrapped_us += _WRAP_US * (state.time_high - payload >= _WRAP_DROP)
            state.has_time, state.time_high, state.fields = 1, payload, state.fields & ~_TIME
        elif word_type != EXT_TRIGGER:
            state.undefined_words += 1
        elif state.has_time:
            pulse = triggers[pulses]
            pulse.t = time_base + (state.fields >> _TIME_AT & 0xFFF)
            pulse.channel, pulse.value = payload >> 8, payload & 1
            pulses += 1
    return used, count, pulses


@kernel
def _scan(
    words: NDArray[np.uint16], fields: int, same_high: int, groups: NDArray[np.int64], room: int
) -> tuple[int, int, int]:
    """Write each word's group at its first event, until there is no room or a rare word comes.

    Words that emit nothing write there too, and are then overwritten.
    """
    used = count = np.uint64(0)
    while used < np.uint64(len(words)) and count < np.uint64(room):
        word = words[used]
        kind = np.uint64(word >> 12)
        if not (_TABLED | _IGNORED) >> np.int64(kind) & 1 | (word == same_high):
            break
        value = np.int64(word & 0xFFF) * _SPREAD[kind] & _TAKEN[kind] | _CONSTANT[kind]
        lasting = value & _LASTING[kind]
        groups[count] = fields & _SHOWN[kind] | value ^ lasting
        fields = (fields & _KEPT[kind]) + lasting
        used += np.uint64(1)
        count += _BIT_COUNT[np.uint64(value & _MASK)]
    groups[count] = 0
    return int(np.int64(used)), int(np.int64(count)), fields


@kernel
def _expand(
    groups: NDArray[np.int64],
    time_base: int,
    t: NDArray[np.int64],
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
) -> None:
    """Give each event its group's next set bit, and leave `groups` zeroed."""
    group = 0
    for i in range(len(groups)):
        group = groups[i] | group & (group - 1) & -np.int64(groups[i] == 0)
        groups[i], x[i] = group, _LOWEST_BIT[np.uint64(group & _MASK)]
    for i in range(len(groups)):
        t[i] = time_base + (groups[i] >> _TIME_AT & 0xFFF)
    for i in range(len(groups)):
        x[i] += min((groups[i] & _X) >> _X_AT, _OFF_ANY_SENSOR)
    for i in range(len(groups)):
        y[i] = groups[i] >> _Y_AT & 0x7FF
    for i in range(len(groups)):
        p[i] = groups[i] >> _POLARITY_AT & 1
    groups[:] = 0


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
