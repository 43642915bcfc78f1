"""Prophesee EVT3: 16-bit words that each update a time, a row or a column, or emit events."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evdata.core.jit import kernel
from evdata.core.model import Size
from evdata.core.samples import Rows
from evdata.formats.word_decoder import Encoding, WordDecoder

ADDR_Y, ADDR_X, VECT_BASE_X, VECT_12, VECT_8 = 0x0, 0x2, 0x3, 0x4, 0x5
TIME_LOW, TIME_HIGH, EXT_TRIGGER = 0x6, 0x8, 0xA
_CONTINUED_4, _OTHERS, _CONTINUED_12 = 0x7, 0xE, 0xF

WRAP_US = 1 << 24
_WRAP_DROP = 2048
"""A smaller drop of TIME_HIGH is a glitch, not a wrap."""
MAX_EVENTS_PER_WORD = 12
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
    return WordDecoder(EVT3, size)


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
            state.wrapped_us += WRAP_US * (state.time_high - payload >= _WRAP_DROP)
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


@kernel
def _deciding_tail(words: NDArray[np.uint16], time_high: int) -> int:
    """From the earliest word that the state still depends on; 0 if time may wrap on the way."""
    same = lowest = highest = np.uint16(TIME_HIGH << 12 | time_high)
    has_vectors = False
    for i in range(len(words)):
        word = words[i]
        high = word if word >> 12 == TIME_HIGH else same
        lowest, highest = min(lowest, high), max(highest, high)
        has_vectors |= np.uint16(word - (VECT_BASE_X << 12)) < 3 << 12
    start, wanted = len(words), 1 << ADDR_Y | 1 << TIME_LOW | has_vectors << VECT_BASE_X
    while start and wanted:
        start -= 1
        word_type = words[start] >> 12
        # Whether a TIME_HIGH clears the low time depends on the TIME_HIGH before it.
        wanted |= (wanted >> TIME_LOW & (word_type == TIME_LOW)) << TIME_HIGH
        wanted &= ~(1 << word_type)
    return start if highest - lowest < _WRAP_DROP else 0


EVT3 = Encoding("<u2", MAX_EVENTS_PER_WORD, _decode, _deciding_tail)
