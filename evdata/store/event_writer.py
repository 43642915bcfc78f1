"""Writes a stream of time-ordered events as parts, compressing on all cores."""

import os
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from evdata.core.events import Events
from evdata.store import event_codec as codec
from evdata.store.event_codec import CHUNK_EVENTS, STEP_BYTES
from evdata.store.parts import PartWriter
from evdata.store.records import Part
from evdata.store.shards import compress

PART_EVENTS = 1 << 26
"""Bounds a part's index, and so the cost of the first read, however long the stream."""

_BATCH_CHUNKS = 16
_THREADS = min(os.cpu_count() or 1, 4)


class EventWriter:
    def __init__(self, new_part: Callable[[], PartWriter]) -> None:
        self._new_part = new_part
        self._pool = ThreadPoolExecutor(_THREADS)
        self._open: _OpenPart | None = None
        self._sealing: list[Future[Part]] = []

    def append(self, events: Events) -> None:
        while len(events):
            part = self._open = self._open or _OpenPart(self._new_part(), events, self._pool)
            fitting = codec.count_before_gap(events.t[: PART_EVENTS - part.count], part.t_last)
            part.append(events[:fitting])
            if fitting < len(events) or part.count == PART_EVENTS:
                self._seal()
            events = events[fitting:]

    def close(self) -> tuple[Part, ...]:
        self._seal()
        return tuple(part.result() for part in self._sealing)

    def stop(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _seal(self) -> None:
        if self._open:
            self._open.flush()
            # Sealing waits for the disk, and decoding need not.
            self._sealing.append(self._pool.submit(self._open.seal))
            self._open = None


class _OpenPart:
    _batch: list[codec.Planes]
    _batched: int

    def __init__(self, part: PartWriter, first: Events, pool: ThreadPoolExecutor) -> None:
        self._part, self._pool = part, pool
        self._x_bits, self._address_bytes = codec.address_layout(first.size)
        self._arrays = [
            part.array(name, np.uint8, (CHUNK_EVENTS, width), planar=True)
            for name, width in (("step", STEP_BYTES), ("address", self._address_bytes))
        ]
        self.count, self.t_last = 0, int(first.t[0])
        self._chunk_t: list[int] = []
        self._compressing: deque[tuple[Future[list[list[bytes]]], int]] = deque()
        self._start_batch()

    def append(self, events: Events) -> None:
        done = 0
        while done < len(events):
            chunk, start = divmod(self._batched, CHUNK_EVENTS)
            piece = events[done : done + CHUNK_EVENTS - start]
            if start == 0:
                self._chunk_t.append(int(piece.t[0]))
            steps, addresses = (planes[chunk] for planes in self._batch)
            codec.pack(*piece.columns, self.t_last, self._x_bits, steps, addresses, start)
            self.t_last = int(piece.t[-1])
            done, self._batched = done + len(piece), self._batched + len(piece)
            if self._batched == _BATCH_CHUNKS * CHUNK_EVENTS:
                self._submit(backlog=2 * _THREADS)
        self.count += len(events)

    def flush(self) -> None:
        chunk, start = divmod(self._batched, CHUNK_EVENTS)
        for planes in self._batch:
            planes[chunk, :, start:] = 0
        self._submit(backlog=0)

    def seal(self) -> Part:
        self._part.write("chunk_t", np.array(self._chunk_t, np.int64))
        t_first = self._chunk_t[0]
        return self._part.seal(self.count, t_first, self.t_last, kind="events", x_bits=self._x_bits)

    def _start_batch(self) -> None:
        self._batched = 0
        self._batch = [
            np.empty((_BATCH_CHUNKS, width, CHUNK_EVENTS), np.uint8)
            for width in (STEP_BYTES, self._address_bytes)
        ]

    def _submit(self, backlog: int) -> None:
        chunks = -(-self._batched // CHUNK_EVENTS)
        filled = [planes[:chunks] for planes in self._batch]
        self._compressing.append((self._pool.submit(_compress, filled), self._batched))
        self._start_batch()
        while len(self._compressing) > backlog:
            compressed, rows = self._compressing.popleft()
            for array, frames in zip(self._arrays, compressed.result(), strict=True):
                array.append_compressed(frames, rows)


def _compress(columns: list[codec.Planes]) -> list[list[bytes]]:
    steps, addresses = columns
    # The upper bytes of the steps are nearly all zero, so they share one section.
    return [
        [compress(planes[0], planes[1:].reshape(-1)) for planes in steps],
        [compress(*planes) for planes in addresses],
    ]
