"""One pass over an event stream, which gathers all that the checks and the report need of it."""

import heapq
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from evdata.core import progress
from evdata.core.events import Events
from evdata.represent.filters import Flicker, HotPixels, filtered
from evdata.store.events.stream import EventStream

_BIN_US, _MAX_BINS = 10_000, 1 << 21
_BLOCK_EVENTS = 1 << 19
_MIN_SILENCE_US, _NEIGHBOURS, _MIN_MISSED_EVENTS = 5000, 50, 200
_MARK_EVERY, _MARK_EVENTS, _MAX_MARKS = 2048, 64, 2000
_MARK_FACTORS = np.random.PCG64(0).random_raw(3 * _MARK_EVENTS)


class Survey:
    def __init__(self, stream: EventStream) -> None:
        self.start, stop = stream.span
        self.bin_us = max(_BIN_US, -((self.start - stop) // _MAX_BINS))
        self.counts = np.zeros(-((self.start - stop) // self.bin_us), np.int64)
        """Events in each bin of time."""
        self.flickering = np.zeros_like(self.counts)
        self.silences: list[tuple[int, int]] = []
        """Where a busy sensor stops dead, and starts again as busy."""
        self.marks: list[tuple[int, int]] = []
        """Digests of short runs of events, with their times. Any cut of the data has the same."""
        self._steady_by_pixel = np.zeros(stream.size[::-1], np.int64)
        self._tail = np.zeros(0, np.int64)

        blocks = progress.track(stream.blocks(), stream.name, -(-len(stream) // _BLOCK_EVENTS))
        # A blinking light is busy too, so hot pixels are sought among the other events.
        self.hot = HotPixels.find(self._steady(filtered(self._all(blocks), Flicker()))).mask
        self.hot_counts = self._steady_by_pixel[self.hot]
        self.flickering += self.counts

    def times(self, bins: NDArray[np.int64]) -> NDArray[np.int64]:
        return self.start + bins * self.bin_us

    def _all(self, blocks: Iterable[Events]) -> Iterator[Events]:
        for block in blocks:
            self._count(self.counts, block, 1)
            self._find_silences(block)
            self.marks = heapq.nsmallest(_MAX_MARKS, [*self.marks, *_marks(block)])
            yield block

    def _steady(self, blocks: Iterable[Events]) -> Iterator[Events]:
        for block in blocks:
            if len(block):
                self._count(self.flickering, block, -1)
                cells = block.y * np.intp(block.size[0]) + block.x
                np.add.at(self._steady_by_pixel.reshape(-1), cells, 1)
            yield block

    def _count(self, counts: NDArray[np.int64], block: Events, sign: int) -> None:
        first, last = (block.t[[0, -1]] - self.start) // self.bin_us
        edges = np.searchsorted(block.t, self.times(np.arange(first, last + 2)))
        counts[first : last + 1] += sign * np.diff(edges)

    def _find_silences(self, block: Events) -> None:
        t, n = np.concatenate([self._tail, block.t]), _NEIGHBOURS
        self._tail = t[-2 * n - 1 :]
        at = n + np.flatnonzero(np.diff(t[n:-n]) >= _MIN_SILENCE_US)
        pace_us = np.maximum(t[at] - t[at - n], t[at + 1 + n] - t[at + 1]) / n
        at = at[t[at + 1] - t[at] >= _MIN_MISSED_EVENTS * pace_us]
        self.silences += zip((t[at] + 1).tolist(), t[at + 1].tolist(), strict=True)


def _marks(block: Events) -> Iterator[tuple[int, int]]:
    """The events themselves choose where a run starts, so trimming or shifting changes none."""
    x, y, n = block.x, block.y, _MARK_EVENTS
    mixed = (x[:-n] * 40503 + y[:-n] * 9973) ^ (x[n:] * 25033 + y[n:] * 50021)
    at = np.flatnonzero(mixed // (2**16 // _MARK_EVERY) == 1)[:_MAX_MARKS]
    rows = at[:, None] + np.arange(n)
    words = np.hstack([x[rows], y[rows], block.t[rows] - block.t[at, None]]).astype(np.uint64)
    return zip(((words @ _MARK_FACTORS) >> 16).tolist(), block.t[at].tolist(), strict=True)
