"""Carries one stream from its queue to the disk, on a thread of its own."""

import queue
import threading
import time
from collections.abc import Callable

import numpy as np

from evdata.capture.device import Samples, extent
from evdata.core.errors import one_line
from evdata.core.events import Events
from evdata.core.samples import Frame
from evdata.formats.checking import EventCheck
from evdata.formats.ordering import EventOrder
from evdata.formats.source import StreamInfo
from evdata.store.records import Stream
from evdata.store.takes.records import BadInterval
from evdata.store.takes.writer import TakeWriter

QUEUE_BYTES = 1 << 29
"""For each stream: 0.8 s at 50 M events/s, or 6 s of 720p colour."""

_FLUSH_EVERY_S = 0.2
_EVENT_BYTES = 13
_PACKET_BYTES = 1024
"""What even the smallest packet costs in Python objects."""


class Spooler(threading.Thread):
    def __init__(
        self, name: str, stream: Stream, take: TakeWriter, report: Callable[[BadInterval], None]
    ) -> None:
        super().__init__(name=name, daemon=True)
        self._take, self._report, self.failure = take, report, ""
        self._queue: queue.SimpleQueue[Samples | None] = queue.SimpleQueue()
        # Each is changed by one thread only.
        self._bytes_in = self._bytes_out = 0
        self._info = StreamInfo(stream.kind, stream.size)
        self._check = EventCheck(name, self._info)
        self._order, self._written_until = EventOrder(self._check), -(1 << 62)

    @property
    def fill(self) -> float:
        return (self._bytes_in - self._bytes_out) / QUEUE_BYTES

    def put(self, samples: Samples) -> bool:
        if self.fill >= 1:
            return False
        self._bytes_in += _bytes(samples)
        self._queue.put(samples)
        return True

    def finish(self) -> None:
        self._queue.put(None)
        self.join()

    def run(self) -> None:
        try:
            self._spool()
        except Exception as error:  # a full disk, mostly; the journal has all that came before
            self.failure = f"{self.name} could not be stored: {_why(error)}"

    def _spool(self) -> None:
        flushed = time.monotonic()
        while True:
            try:
                if (samples := self._queue.get(timeout=_FLUSH_EVERY_S)) is None:
                    return self._flush_all()
            except queue.Empty:
                self._flush_all()
                continue
            self._write(samples)
            self._bytes_out += _bytes(samples)
            if time.monotonic() - flushed > _FLUSH_EVERY_S:
                self._take.flush(self.name)
                flushed = time.monotonic()

    def _write(self, samples: Samples) -> None:
        if isinstance(samples, Events):
            rejected, (first, last, _) = self._info.rejected, extent(samples)
            self._write_events(self._order.push(samples))
            self._refuse(first, last, self._info.rejected - rejected)
        elif isinstance(samples, Frame) and samples.t <= self._written_until:
            self._refuse(self._written_until, self._written_until, 1)
        else:
            self._take.append(self.name, samples)
            self._written_until = extent(samples)[1]

    def _flush_all(self) -> None:
        """With the events that were held back in case of stragglers."""
        held, self._order = self._order.finish(), EventOrder(self._check)
        self._write_events(held)
        self._take.flush(self.name)

    def _write_events(self, blocks: list[Events]) -> None:
        for block in blocks:
            if late := int(np.searchsorted(block.t, self._written_until)):
                self._refuse(int(block.t[0]), int(block.t[late - 1]), late)
            if late < len(block):
                self._take.append(self.name, block[late:])
                self._written_until = int(block.t[-1])

    def _refuse(self, first: int, last: int, count: int) -> None:
        if count:
            self._report(
                BadInterval(stream=self.name, cause="dropped", t0=first, t1=last + 1, lost=count)
            )


def _bytes(samples: Samples) -> int:
    if isinstance(samples, Events):
        return _PACKET_BYTES + _EVENT_BYTES * len(samples)
    return _PACKET_BYTES + (samples.pixels if isinstance(samples, Frame) else samples).nbytes


def _why(error: Exception) -> str:
    return getattr(error, "strerror", None) or one_line(error) or type(error).__name__
