"""Reads windows of stored events."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import accumulate

from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.represent.base import Accumulator
from evdata.represent.histogram import Histogram
from evdata.store.events.part import EventPart
from evdata.store.events.windows import Align, Cut, Rendered, Window
from evdata.store.stream import StreamReader

_BLOCK_EVENTS = 1 << 19


class EventStream(StreamReader):
    """Windows are half-open, `[t0, t1)`, in microseconds on the recording's clock."""

    def window(self, t0: int, t1: int) -> Events:
        return self.rows(*self._rows_in(t0, t1))

    def render(self, representation: Callable[[Events], Rendered], t0: int, t1: int) -> Rendered:
        """`representation(window(t0, t1))`, fused with the read where it needs no timestamps."""
        return self.render_rows(representation, *self._rows_in(t0, t1))

    def count(self, t0: int, t1: int) -> int:
        start, stop = self._rows_in(t0, t1)
        return stop - start

    def windows(
        self,
        duration_us: float | None = None,
        *,
        count: int | None = None,
        at: Iterable[int] | None = None,
        align: Align = "centre",
        step: float | None = None,
        span: tuple[int, int] | None = None,
    ) -> Iterator[Window]:
        """Windows of one duration or one count, either `at` some instants or one after another.

        Those start every `step` microseconds or events, by default where the last one ended.
        Without a `span` to cover, windows by duration start on multiples of the step.
        """
        cut = Cut(duration_us, count, align)
        if at is None:
            return cut.throughout(self, step, span)
        if step is not None or span is not None:
            raise FormatError("windows at given instants have no step or span; leave those out")
        return (cut.at(self, _whole_us(t)) for t in at)

    def blocks(self) -> Iterator[Events]:
        """The whole stream, in pieces of bounded size."""
        return (window.events() for window in self.windows(count=_BLOCK_EVENTS))

    def count_before(self, t: int) -> int:
        """How many events are earlier than `t`, which is the number of the next one."""
        t = self.clock.first_device_time(_whole_us(t))
        number = bisect_left(self._last_times, t)
        within = self._part(number).count_before(t) if number < len(self._last_times) else 0
        return self._starts[number] + within

    def rows(self, start: int, stop: int) -> Events:
        """The events numbered from `start` up to `stop`."""
        pieces = self._pieces(start, stop)
        events, done = Events.allocate(stop - start, self.size), 0
        for part, first, end in pieces:
            part.read_times(first, end, events.t[done:])
            part.read_addresses(first, end, events, done)
            done += end - first
        if self.clock.drift_ppm:
            events.t = self.clock.to_recording(events.t)
        elif self.clock.offset_us:
            events.t += self.clock.offset_us
        return events

    def render_rows(
        self, representation: Callable[[Events], Rendered], start: int, stop: int
    ) -> Rendered:
        if not isinstance(representation, Accumulator):
            return representation(self.rows(start, stop))
        state = representation.start(self.size)
        for part, first, end in self._pieces(start, stop):
            if isinstance(representation, Histogram) and not representation.view:
                part.count_into(state, first, end)
            else:
                for untimed in part.untimed(first, end, self.size):
                    representation.add(state, untimed)
        return representation.finish(state)  # type: ignore[return-value]

    @cached_property
    def _last_times(self) -> list[int]:
        return [part.t_last for part in self.record.parts]

    @cached_property
    def _starts(self) -> list[int]:
        return [0, *accumulate(part.count for part in self.record.parts)]

    @cached_property
    def _opened(self) -> dict[int, EventPart]:
        return {}

    def _part(self, number: int) -> EventPart:
        if number not in self._opened:
            self._opened[number] = EventPart(self._parts[number])
        return self._opened[number]

    def _rows_in(self, t0: int, t1: int) -> tuple[int, int]:
        if t1 < t0:
            raise FormatError(f"the window {t0} to {t1} must be whole microseconds, start first")
        return self.count_before(t0), self.count_before(t1)

    def _pieces(self, start: int, stop: int) -> list[tuple[EventPart, int, int]]:
        """The parts that hold some events, and their rows in each."""
        starts = self._starts
        if not 0 <= start <= stop <= starts[-1]:
            raise FormatError(f"no events {start} to {stop} in {self.name}, which has {len(self)}")
        return [
            (self._part(n), max(start - starts[n], 0), min(stop, starts[n + 1]) - starts[n])
            for n in range(bisect_right(starts, start) - 1, bisect_left(starts, stop))
            if start < stop
        ]


def _whole_us(t: float) -> int:
    if not (abs(t) < 2**63 and t == int(t)):
        raise FormatError(f"the time {t} must be whole microseconds")
    return int(t)
