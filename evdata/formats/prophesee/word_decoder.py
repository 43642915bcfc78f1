"""The streaming loop that Prophesee's word-based encodings share."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.model import Size
from evdata.core.samples import TRIGGER, Rows
from evdata.core.threads import map_ahead

_COUNTERS = ("untimed_events", "undefined_words")
STATE = np.dtype([(n, "i8") for n in ("has_time", "wrapped_us", "time_high", "fields", *_COUNTERS)])

_BLOCK_EVENTS = 1 << 19
_BLOCK_TRIGGERS = 1 << 12

Decoded = tuple[Events, Rows]


class Encoding(NamedTuple):
    word_type: str
    max_events_per_word: int
    decode: Callable[..., tuple[int, int, int]]
    """`(words, state, t, x, y, p, triggers)` to the words used, events and triggers written."""
    deciding_tail: Callable[[NDArray[Any], int], int] | None = None
    """`(words, time_high)` to a start from which decoding ends in the same state as from 0.

    It lets blocks be decoded side by side, which pays only where decoding is slower than copying.
    """


class WordDecoder:
    """Decodes a byte stream that may be cut anywhere, even inside a word."""

    def __init__(self, encoding: Encoding, size: Size, offset_us: int = 0) -> None:
        self._encoding, self._size = encoding, size
        self._state = np.zeros(1, STATE)
        self._state["wrapped_us"] = offset_us
        self.leftover = b""

    @property
    def state(self) -> Any:
        return self._state[0]

    def feed(self, data: bytes) -> Iterator[Decoded]:
        data, word = self.leftover + data, np.dtype(self._encoding.word_type)
        words = np.frombuffer(data, word, len(data) // word.itemsize)
        self.leftover = data[words.nbytes :]
        return self._decode(words)

    def feed_all(self, blocks: Iterable[NDArray[Any]], side_by_side: bool) -> Iterator[Decoded]:
        """Decode blocks of whole words, in turn or on several cores."""
        if not (side_by_side and self._encoding.deciding_tail):
            for words in blocks:
                yield from self._decode(words)
            return
        counts = np.zeros(len(_COUNTERS), np.int64)
        for fork, decoded in map_ahead(_decode_fork, map(self._fork, blocks)):
            counts += [fork.state[name] for name in _COUNTERS]
            yield from decoded
        for name, count in zip(_COUNTERS, counts, strict=True):
            self._state[name] = count

    def _fork(self, words: NDArray[Any]) -> tuple["WordDecoder", NDArray[Any]]:
        """A decoder for these words. This one skips past them, reading only their last few."""
        assert self._encoding.deciding_tail
        fork = copy(self)
        fork._state = self._state.copy()
        fork._state[list(_COUNTERS)] = 0
        tail = self._encoding.deciding_tail(words, self.state["time_high"])
        for _ in self._decode(words[tail if self.state["has_time"] else 0 :]):
            pass
        return fork, words

    def _decode(self, words: NDArray[Any]) -> Iterator[Decoded]:
        while len(words):
            room = min(_BLOCK_EVENTS, (len(words) + 1) * self._encoding.max_events_per_word)
            events, triggers = Events.allocate(room, self._size), np.empty(_BLOCK_TRIGGERS, TRIGGER)
            used, count, pulses = self._encoding.decode(
                words, self._state, *events.columns, triggers
            )
            words = words[used:]
            yield events[:count], triggers[:pulses].copy()


def _decode_fork(job: tuple[WordDecoder, NDArray[Any]]) -> tuple[WordDecoder, list[Decoded]]:
    return job[0], list(job[0]._decode(job[1]))


@kernel
def lowest_bit(mask: Any) -> int:
    """Of 32. A power of two's float has its position in the exponent, and that vectorises."""
    return (np.float32(np.int32(mask & -mask)).view(np.int32) >> 23 & 0xFF).item() - 127
