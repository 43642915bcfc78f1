"""A filter holds only its settings. What it remembers of a stream is in a `Running`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.core.model import Size
from evdata.core.words import dimensions
from evdata.represent.checks import check_number, check_order
from evdata.represent.selection import Keep, select

Stamps = NDArray[np.uint32]
"""Times since an origin that moves along, shifted up by `FLAG_BITS`. 0 is long ago.

At half the size of int64, twice as much of a sensor stays in the processor's cache.
"""

FLAG_BITS = 2
MAX_INTERVAL_US = 60_000_000
_LONG_AGO_US = 1 << 26
_ERA_US = (1 << 32 - FLAG_BITS) - 1


def check_interval(name: str, value: object) -> None:
    check_number(name, value, 1, MAX_INTERVAL_US)


class Filter(ABC):
    def __call__(self, events: Events) -> Events:
        """Filter a whole stream. For one that comes in blocks, use `start` or `filtered`."""
        return self.start(events.size)(events)

    def start(self, size: Size) -> "Running":
        """A function to call on each block of one stream."""
        return Running(self, size)

    @property
    @abstractmethod
    def memory_us(self) -> float:
        """How far back an event can decide the fate of another."""

    def _blank(self, width: int, height: int) -> Stamps:
        return np.zeros((height, width), np.uint32)

    @abstractmethod
    def _judge(self, stamps: Stamps, events: Events, origin: int, keep: Keep) -> None: ...


class Running:
    def __init__(self, settings: Filter, size: Size) -> None:
        self._filter, self._size = settings, (size[0], size[1])
        self._stamps = settings._blank(*size)
        self._origin = 0
        self._latest: int | None = None

    def __call__(self, events: Events) -> Events:
        return select(events, self.keeps(events))

    def keeps(self, events: Events) -> Keep:
        """Which of the next block's events pass. Call either this or the filter itself."""
        if events.size != self._size:
            raise FormatError(
                f"the events are {dimensions(events.size)}, and the filter was started for "
                f"{dimensions(self._size)}; start one for each stream"
            )
        keep, start = np.empty(len(events), np.bool_), 0
        if not len(events):
            return keep
        if not self._filter.memory_us:
            self._filter._judge(self._stamps, events, 0, keep)
            return keep
        check_order(events.t, self._latest)
        if self._latest is None:
            self._origin = int(events.t[0]) - _LONG_AGO_US
        self._latest = int(events.t[-1])
        while self._latest - self._origin >= _ERA_US:
            stop = int(events.t.searchsorted(self._origin + _ERA_US))
            self._filter._judge(self._stamps, events[start:stop], self._origin, keep[start:stop])
            self._move_origin(int(events.t[stop]) - _LONG_AGO_US)
            start = stop
        self._filter._judge(
            self._stamps, events[start:] if start else events, self._origin, keep[start:]
        )
        return keep

    def _move_origin(self, origin: int) -> None:
        shift = np.uint32(min(origin - self._origin, _ERA_US) << FLAG_BITS)
        self._stamps -= np.minimum(self._stamps, shift)
        self._origin = origin


def filtered(blocks: Iterable[Events], *filters: Filter) -> Iterator[Events]:
    """The blocks of one stream, through each filter in turn."""
    running: list[Running] = []
    for block in blocks:
        running = running or [each.start(block.size) for each in filters]
        for run in running:
            block = run(block)
        yield block
