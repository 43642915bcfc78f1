"""Prophesee EVT2, with one 32-bit word an event, and EVT2.1, which adds a mask of 32 columns."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from evdata.core.jit import kernel
from evdata.core.model import Size
from evdata.core.samples import Rows
from evdata.formats.prophesee.word_decoder import Encoding, WordDecoder, lowest_bit

CD_ON, TIME_HIGH, EXT_TRIGGER, _OTHERS = 0x1, 0x8, 0xA, 0xE

_WRAP_US = 1 << 34
_WRAP_DROP = 1 << 27
_MASK_BITS = 32
_SHORTEST_RUN, _LONGEST_RUN = 16, 256


def decoder(size: Size) -> WordDecoder:
    return WordDecoder(EVT2, size)


@kernel
def _decode(
    head_at: int,
    mask_at: int,
    words: NDArray[Any],
    states: NDArray[Any],
    t: NDArray[np.int64],
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
    triggers: Rows,
) -> tuple[int, int, int]:
    """A word holds an EVT2 word from bit `head_at`, and in EVT2.1 a mask from bit `mask_at`."""
    state = states[0]
    used = count = pulses = 0
    time_base = state.wrapped_us + (state.time_high << 6)
    room = len(t) - (_MASK_BITS if words.itemsize == 8 else 0)
    next_try = 0
    while used < len(words) and count < room:
        if words.itemsize == 4 and used >= next_try:
            ahead = words[used : used + min(_LONGEST_RUN, room - count)]
            run = _unpack_run(ahead, time_base, t[count:], x[count:], y[count:], p[count:])
            used, count = used + run, count + run
            # In a sparse stream, runs are too short to be worth looking for.
            next_try = used + (_LONGEST_RUN if run < _SHORTEST_RUN else run < len(ahead))
            continue
        whole = np.int64(words[np.uint64(used)])
        word = whole >> head_at & 0xFFFFFFFF if words.itemsize == 8 else whole
        word_type, now = word >> 28, time_base + (word >> 22 & 0x3F)
        used += 1
        if word_type <= CD_ON:
            mask = whole >> mask_at & 0xFFFFFFFF if words.itemsize == 8 else np.int64(1)
            while mask:
                i, column = np.uint64(count), (word >> 11 & 0x7FF) + lowest_bit(mask)
                t[i], x[i], y[i], p[i] = now, column, word & 0x7FF, word_type
                count, mask = count + 1, mask & (mask - 1)
        elif word_type == TIME_HIGH:
            if not state.has_time:
                state.has_time, state.untimed_events, count = 1, state.untimed_events + count, 0
            high = word & 0xFFFFFFF
            if state.time_high - high >= _WRAP_DROP:
                state.wrapped_us += _WRAP_US
            state.time_high, time_base = high, state.wrapped_us + (high << 6)
        elif word_type == EXT_TRIGGER and state.has_time:
            pulse = triggers[pulses]
            pulse.t, pulse.channel, pulse.value = now, word >> 8 & 0x1F, word & 1
            pulses += 1
            if pulses == len(triggers):
                break
        elif word_type < _OTHERS:
            state.undefined_words += 1
    if not state.has_time:
        state.untimed_events, count = state.untimed_events + count, 0
    return used, count, pulses


@kernel
def _unpack_run(
    words: NDArray[Any],
    time_base: int,
    t: NDArray[np.int64],
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
) -> int:
    """Write all of EVT2's words as if they were events. Return how many are, from the start."""
    run = np.uint32(len(words))
    for i in range(len(words)):
        word = np.uint32(words[i])
        run = min(run, np.uint32(i | -np.int64(word >> 28 <= CD_ON)))
        t[i] = time_base + (word >> 22 & 0x3F)
    for i in range(len(words)):
        x[i], y[i], p[i] = words[i] >> 11 & 0x7FF, words[i] & 0x7FF, words[i] >> 28
    return int(np.int64(run))


EVT2 = Encoding("<u4", 1, partial(_decode, 0, 0))
EVT21 = Encoding("<i8", _MASK_BITS, partial(_decode, 32, 0))
EVT21_LEGACY = Encoding("<i8", _MASK_BITS, partial(_decode, 0, 32))
"""The two halves of each word change places."""
