"""Prophesee EVT3: 16-bit words that each update a time, a row or a column, or emit events."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evdata.core.jit import kernel
from evdata.core.model import Size
from evdata.core.samples import Rows
from evdata.formats.prophesee.word_decoder import Encoding, WordDecoder, lowest_bit

ADDR_Y, ADDR_X, VECT_BASE_X, VECT_12, VECT_8 = 0x0, 0x2, 0x3, 0x4, 0x5
TIME_LOW, TIME_HIGH, EXT_TRIGGER = 0x6, 0x8, 0xA
_UNDEFINED, _OTHERS = 0x1, 0xE

WRAP_US = 1 << 24
_WRAP_DROP = 2048
"""A smaller drop of TIME_HIGH is a glitch, not a wrap."""
MAX_EVENTS_PER_WORD = 12
_BATCH_WORDS = 512

# The decoder keeps its state in one integer. From the lowest bit: the latest word's payload and
# what it emits, then the payloads of the latest row, low time and vector base, then how far
# vectors have moved on from that base. Distances count fours of columns.
_EMITS_AT, _Y_AT, _TIME_AT, _BASE_AT, _MOVED_AT = 12, 14, 26, 38, 50
_ONE_EVENT, _EIGHT_COLUMNS, _TWELVE_COLUMNS = 1, 2, 3
_PAYLOAD = 0xFFF


def _effects() -> NDArray[np.int64]:
    """What each word type does. Types follow each other unpredictably, so branching is slow.

    The next state is `(state & kept) + (word + constant) * factor`.
    """
    table = np.zeros((3, 16), np.int64)
    table[0] = -1 << _Y_AT
    for word_type, (position, cleared, added) in {
        ADDR_Y: (_Y_AT, _PAYLOAD << _Y_AT, 0),
        TIME_LOW: (_TIME_AT, _PAYLOAD << _TIME_AT, 0),
        VECT_BASE_X: (_BASE_AT, -1 << _BASE_AT, 0),
        ADDR_X: (0, 0, _ONE_EVENT << _EMITS_AT),
        VECT_8: (0, 0, _EIGHT_COLUMNS << _EMITS_AT | _EIGHT_COLUMNS << _MOVED_AT),
        VECT_12: (0, 0, _TWELVE_COLUMNS << _EMITS_AT | _TWELVE_COLUMNS << _MOVED_AT),
    }.items():
        kept = table[0, word_type] & ~cleared
        table[:, word_type] = kept, 1 << position, added - (word_type << 12)
    return table


def _events_by_word() -> NDArray[np.uint8]:
    counts, payloads = np.zeros((16, 4096), np.uint8), np.arange(4096)
    counts[ADDR_X], counts[[VECT_12, VECT_8]] = 1, np.bitwise_count([payloads, payloads & 0xFF])
    return counts.ravel()


_KEPT, _FACTOR, _CONSTANT = _effects()
_EVENTS = _events_by_word()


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
    state, groups = states[0], np.zeros(_BATCH_WORDS * MAX_EVENTS_PER_WORD + 1, np.int64)
    used = count = pulses = 0
    while used < len(words) and pulses < len(triggers) and count + MAX_EVENTS_PER_WORD <= len(t):
        batch = words[used : used + min(_BATCH_WORDS, (len(t) - count) // MAX_EVENTS_PER_WORD)]
        taken = _before_rare(batch, TIME_HIGH << 12 | state.time_high if state.has_time else 0)
        found, state.fields = _scan(batch[:taken], state.fields, groups)
        time_base = state.wrapped_us + (state.time_high << 12)
        _expand(groups[:found], time_base, t[count:], x[count:], y[count:], p[count:])
        used += taken
        if state.has_time:
            count += found
        else:
            state.untimed_events += found
        if taken == len(batch):
            continue
        word_type, payload = words[used] >> 12, words[used] & 0xFFF
        used += 1
        if word_type == TIME_HIGH:
            state.wrapped_us += WRAP_US * (state.time_high - payload >= _WRAP_DROP)
            state.has_time, state.time_high = 1, payload
            state.fields &= ~(_PAYLOAD << _TIME_AT)
        elif word_type != EXT_TRIGGER:
            state.undefined_words += 1
        elif state.has_time:
            pulse = triggers[pulses]
            pulse.t = time_base + (state.fields >> _TIME_AT & 0xFFF)
            pulse.channel, pulse.value = payload >> 8, payload & 1
            pulses += 1
    return used, count, pulses


@kernel
def _before_rare(words: NDArray[np.uint16], same_high: int) -> int:
    """How many words come before a new TIME_HIGH, a trigger or an undefined word."""
    first, usual = np.uint16(len(words)), np.uint16(same_high)
    for i in range(len(words)):
        word = words[i]
        is_high = np.uint16(word - (TIME_HIGH << 12)) < _OTHERS - TIME_HIGH << 12
        is_rare = (is_high & (word != usual)) | (word >> 12 == _UNDEFINED)
        first = min(first, np.uint16(i | -np.int64(not is_rare)))
    return np.int64(first).item()


@kernel
def _scan(words: NDArray[np.uint16], fields: int, groups: NDArray[np.int64]) -> tuple[int, int]:
    """Write the state after each word at the place of its first event.

    Words that emit nothing write there too, and are then overwritten.
    """
    count = np.uint64(0)
    for i in range(len(words)):
        word = words[i]
        kind = np.uint64(word >> 12)
        fields = (fields & _KEPT[kind]) + (word + _CONSTANT[kind]) * _FACTOR[kind]
        groups[count] = fields
        count += _EVENTS[word]
    groups[count] = 0
    return np.int64(count).item(), fields & -1 << _Y_AT


@kernel
def _expand(
    groups: NDArray[np.int64],
    time_base: int,
    t: NDArray[np.int64],
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
) -> None:
    """Give each event of a vector the next set bit of its mask, and leave `groups` zeroed."""
    group = 0
    for i in range(len(groups)):
        group = groups[i] | group & (group - 1) & -np.int64(groups[i] == 0)
        groups[i] = group
    for i in range(len(groups)):
        t[i] = time_base + (groups[i] >> _TIME_AT & _PAYLOAD)
    for i in range(len(groups)):
        low, high = np.int32(groups[i]), np.int32(groups[i] >> _BASE_AT)
        emits = low >> _EMITS_AT & 3
        is_vector = emits != _ONE_EVENT
        origin = high if is_vector else low
        along = 4 * ((high >> _MOVED_AT - _BASE_AT) - emits) + lowest_bit(low)
        x[i], p[i] = (origin & 0x7FF) + along * is_vector, origin >> 11 & 1
        y[i] = low >> _Y_AT & 0x7FF
    groups[:] = 0


@kernel
def _deciding_tail(words: NDArray[np.uint16], time_high: int) -> int:
    """From the earliest word that the state still depends on; 0 if time may wrap on the way."""
    same = lowest = highest = np.uint16(TIME_HIGH << 12 | time_high)
    has_vectors: Any = False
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
