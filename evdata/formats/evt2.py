"""Prophesee EVT2: one 32-bit word an event."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evdata.core.jit import kernel
from evdata.core.model import Size
from evdata.core.samples import Rows
from evdata.formats.word_decoder import WordDecoder

CD_ON, TIME_HIGH, EXT_TRIGGER, _OTHERS = 0x1, 0x8, 0xA, 0xE

_WRAP_US = 1 << 34
_WRAP_DROP = 1 << 27


def decoder(size: Size) -> WordDecoder:
    return WordDecoder(_decode, "<u4", size)


@kernel
def _decode(
    words: NDArray[np.uint32],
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
        if words[used] >> 28 == TIME_HIGH:
            state.has_time, state.time_high = 1, words[used] & 0xFFFFFFF
        state.untimed_events += words[used] >> 28 <= CD_ON
        used += 1

    time_base = state.wrapped_us + (state.time_high << 6)
    stop = min(len(words), used + len(t))
    while used < stop:
        word = np.int64(words[np.uint64(used)])
        word_type, now = word >> 28, time_base + (word >> 22 & 0x3F)
        used += 1
        if word_type <= CD_ON:
            i = np.uint64(count)
            t[i], x[i], y[i], p[i] = now, word >> 11 & 0x7FF, word & 0x7FF, word_type
            count += 1
        elif word_type == TIME_HIGH:
            high = word & 0xFFFFFFF
            if state.time_high - high >= _WRAP_DROP:
                state.wrapped_us += _WRAP_US
            state.time_high, time_base = high, state.wrapped_us + (high << 6)
        elif word_type == EXT_TRIGGER:
            pulse = triggers[pulses]
            pulse.t, pulse.channel, pulse.value = now, word >> 8 & 0x1F, word & 1
            pulses += 1
            if pulses == len(triggers):
                break
        elif word_type < _OTHERS:
            state.undefined_words += 1
    return used, count, pulses
