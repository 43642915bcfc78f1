"""The streaming loop that Prophesee's word-based encodings share."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from evdata.core.events import Events
from evdata.core.model import Size
from evdata.core.samples import TRIGGER, Rows

_COUNTERS = ("untimed_events", "undefined_words")
STATE = np.dtype([(n, "i8") for n in ("has_time", "wrapped_us", "time_high", "fields", *_COUNTERS)])

_BLOCK_EVENTS = 1 << 19
_BLOCK_TRIGGERS = 1 << 12
MAX_EVENTS_PER_WORD = 12

Kernel = Callable[..., tuple[int, int, int]]
"""`(words, state, t, x, y, p, triggers)` to the words used, events and triggers written."""


class WordDecoder:
    """Decodes a byte stream that may be cut anywhere, even inside a word."""

    def __init__(self, decode: Kernel, word_type: str, size: Size) -> None:
        self._decode, self._word, self._size = decode, np.dtype(word_type), size
        self._state = np.zeros(1, STATE)
        self.leftover = b""

    @property
    def state(self) -> Any:
        return self._state[0]

    def feed(self, data: bytes) -> Iterator[tuple[Events, Rows]]:
        data = self.leftover + data
        words = np.frombuffer(data, self._word, len(data) // self._word.itemsize)
        self.leftover = data[words.nbytes :]
        while len(words):
            room = min(_BLOCK_EVENTS, (len(words) + 1) * MAX_EVENTS_PER_WORD)
            events, triggers = Events.allocate(room, self._size), np.empty(_BLOCK_TRIGGERS, TRIGGER)
            used, count, pulses = self._decode(words, self._state, *events.columns, triggers)
            words = words[used:]
            yield events[:count], triggers[:pulses].copy()
