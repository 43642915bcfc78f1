"""Writes a stream of time-ordered events as parts, compressing on all cores."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from evdata.core.events import Events
from evdata.core.threads import thread_count
from evdata.store.events import codec
from evdata.store.events.codec import CHUNK_EVENTS, STEP_BYTES
from evdata.store.parts import PartWriter
from evdata.store.records import Part
from evdata.store.shards import compress

PART_EVENTS = 1 << 26
"""Bounds a part's index, and so the cost of the first read, however long the stream."""

_BATCH_EVENTS = 32 * CHUNK_EVENTS
_ENCODERS = thread_count()
_MAX_QUEUED = 4 * _ENCODERS


class _Encoded(NamedTuple):
    rows: int
    chunk_t: list[int]
    t_last: int
    steps: list[bytes]
    addresses: list[bytes]


class EventWriter:
    """The caller only cuts batches. A pool encodes them, and one thread writes them in order."""

    def __init__(self, new_part: Callable[[], PartWriter]) -> None:
        self._new_part = new_part
        self._encoders, self._disk = ThreadPoolExecutor(_ENCODERS), ThreadPoolExecutor(1)
        self._sealer = ThreadPoolExecutor(1)
        self._queued: deque[Future[Any]] = deque()
        self._sealed: list[Future[Part]] = []
        self._part: _OpenPart | None = None
        self._batch: list[Events] = []
        self._in_part = self._before_batch = self._latest = 0

    def append(self, events: Events) -> None:
        while len(events):
            if self._part is None:
                self._part, self._in_part = _OpenPart(self._new_part(), events), 0
                self._before_batch = self._latest = int(events.t[0])
            room = min(PART_EVENTS - self._in_part, _BATCH_EVENTS - self._in_part % _BATCH_EVENTS)
            fitting = codec.count_before_gap(events.t[:room], self._latest)
            if fitting:
                self._batch.append(events[:fitting])
                self._in_part, self._latest = self._in_part + fitting, int(events.t[fitting - 1])
            if fitting < min(room, len(events)) or self._in_part == PART_EVENTS:
                self._seal()
            elif fitting == room:
                self._submit()
            events = events[fitting:]

    def flush(self) -> Events:
        """Write all whole chunks now. Return the events that are left, which stay in the batch."""
        size, left = self._batch[0].size if self._batch else (1, 1), deque[Events]()
        wanted = self._in_part % CHUNK_EVENTS if self._part else 0
        while wanted:
            block = self._batch.pop()
            if len(block) > wanted:
                self._batch.append(block[:-wanted])
            left.appendleft(block[-wanted:])
            wanted -= len(left[0])
        self._submit()
        self._wait(0)
        rest = Events.concatenate(left, size)
        self._batch = [rest] if len(rest) else []
        return rest

    def close(self) -> tuple[Part, ...]:
        self._seal()
        self._wait(0)
        return tuple(part.result() for part in self._sealed)

    def stop(self) -> None:
        self._disk.shutdown(cancel_futures=True)
        self._encoders.shutdown(cancel_futures=True)
        self._sealer.shutdown(cancel_futures=True)

    def _submit(self) -> None:
        if self._part and self._batch:
            encoded = self._encoders.submit(_encode, self._batch, self._before_batch)
            self._queued.append(self._disk.submit(self._part.write, encoded))
            self._batch, self._before_batch = [], int(self._batch[-1].t[-1])
            self._wait(_MAX_QUEUED)

    def _seal(self) -> None:
        if self._part:
            self._submit()
            # Sealing waits for the drive, and the next part need not.
            self._wait(0)
            self._sealed.append(self._sealer.submit(self._part.seal, self._latest))
            self._part = None

    def _wait(self, still_queued: int) -> None:
        while len(self._queued) > still_queued:
            self._queued.popleft().result()


class _OpenPart:
    def __init__(self, part: PartWriter, first: Events) -> None:
        self._part = part
        self._x_bits, address_bytes = codec.address_layout(first.size)
        self._steps = part.array("step", np.uint8, (CHUNK_EVENTS, STEP_BYTES), planar=True)
        self._addresses = part.array(
            "address", np.uint8, (CHUNK_EVENTS, address_bytes), planar=True
        )
        self._chunk_t: list[int] = []

    def write(self, encoding: Future[_Encoded]) -> None:
        batch = encoding.result()
        self._steps.append_compressed(batch.steps, batch.rows)
        self._addresses.append_compressed(batch.addresses, batch.rows)
        self._chunk_t += batch.chunk_t
        self._part.written(batch.rows, batch.chunk_t, batch.t_last)

    def seal(self, t_last: int) -> Part:
        self._part.write("chunk_t", np.array(self._chunk_t, np.int64))
        count, t_first = self._steps.rows, self._chunk_t[0]
        return self._part.seal(count, t_first, t_last, kind="events", x_bits=self._x_bits)


def warm_up(events: Events) -> None:
    """Load the kernels, for a writer that cannot wait for them later."""
    codec.count_before_gap(events.t, 0)
    _encode([events], 0)


def _encode(blocks: list[Events], previous: int) -> _Encoded:
    x_bits, address_bytes = codec.address_layout(blocks[0].size)
    count = sum(map(len, blocks))
    chunks = -(-count // CHUNK_EVENTS)
    steps, addresses = (
        np.empty((chunks, n, CHUNK_EVENTS), "u1") for n in (STEP_BYTES, address_bytes)
    )
    steps[-1] = addresses[-1] = 0
    done, chunk_t = 0, []
    for block in blocks:
        codec.pack(*block.columns, previous, x_bits, steps, addresses, done)
        chunk_t += block.t[-done % CHUNK_EVENTS :: CHUNK_EVENTS].tolist()
        done, previous = done + len(block), int(block.t[-1])
    return _Encoded(
        count,
        chunk_t,
        previous,
        [compress(planes, CHUNK_EVENTS) for planes in steps],
        [compress(planes, CHUNK_EVENTS) for planes in addresses],
    )
