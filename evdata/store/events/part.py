"""Reads rows of one part of an event stream, in the device's own time."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from evdata.core.errors import CorruptError
from evdata.core.events import Events
from evdata.core.model import Size
from evdata.core.samples import Times
from evdata.store.events import unpack as codec
from evdata.store.events.codec import Planes
from evdata.store.parts import PartReader
from evdata.store.shard_reader import ArrayReader

_UNTIMED_CHUNKS = 4


class EventPart:
    def __init__(self, reader: PartReader) -> None:
        self._part, self._x_bits = reader.part, reader.part.attributes["x_bits"]
        self._steps, self._addresses = reader["step"], reader["address"]
        self._chunk_t = reader["chunk_t"].rows()
        self.chunk_rows = self._addresses.chunk_rows

    def count_before(self, t: int) -> int:
        if t <= self._part.t_first:
            return 0
        chunk = int(self._chunk_t.searchsorted(t)) - 1
        first = chunk * self.chunk_rows
        rows = min(self.chunk_rows, self._part.count - first)
        steps = _recent_chunk(self._steps, chunk)
        return first + codec.count_before(steps, self._chunk_t.item(chunk), rows, t)

    def read_times(self, start: int, stop: int, t: Times) -> None:
        done = 0
        for chunk, skip, rows, steps in self._chunks(self._steps, start, stop):
            codec.unpack_times(steps, self._chunk_t.item(chunk), skip, t[done : done + rows])
            done += rows

    def read_addresses(self, start: int, stop: int, into: Events, at: int) -> None:
        for _, skip, rows, planes in self._chunks(self._addresses, start, stop):
            codec.unpack_addresses(planes, skip, rows, self._x_bits, into.x, into.y, into.p, at)
            at += rows

    def untimed(self, start: int, stop: int, size: Size) -> Iterator[Events]:
        """Small blocks whose times are not filled in."""
        while start < stop:
            rows = min(stop - start, _UNTIMED_CHUNKS * self.chunk_rows - start % self.chunk_rows)
            block = Events.allocate(rows, size)
            self.read_addresses(start, start + rows, block, 0)
            yield block
            start += rows

    def count_into(self, counts: NDArray[np.uint8], start: int, stop: int) -> None:
        """The commonest read, in one call for each chunk."""
        for _, skip, rows, planes in self._chunks(self._addresses, start, stop):
            if not codec.count_addresses(planes, skip, rows, self._x_bits, counts):
                raise CorruptError(f"{self._part.path} has events off its sensor; ingest it again")

    def _chunks(
        self, array: ArrayReader, start: int, stop: int
    ) -> Iterator[tuple[int, int, int, Planes]]:
        """For each chunk in a range: its number, the rows to skip and to take, and its planes."""
        size = self.chunk_rows
        first, end = start // size, -(-stop // size)
        found = array.chunks(first, end) if end - first > 1 else [_recent_chunk(array, first)]
        for chunk, planes in enumerate(found, first):
            skip = max(start - chunk * size, 0)
            yield chunk, skip, min(stop - chunk * size, size) - skip, planes


@lru_cache(8)
def _recent_chunk(array: ArrayReader, number: int) -> Planes:
    """Both ends of a short window often fall in one chunk, and so does the next window."""
    (planes,) = array.chunks(number, number + 1)
    return planes
