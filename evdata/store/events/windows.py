"""Ways to cut an event stream: by duration, by count, and at given instants."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Literal, TypeVar

from evdata.core.errors import FormatError, suggest
from evdata.core.events import Events
from evdata.represent.checks import check_duration, check_whole
from evdata.represent.filters import Filter, filtered

if TYPE_CHECKING:
    from evdata.store.events.stream import EventStream

Rendered = TypeVar("Rendered")
Align = Literal["start", "centre", "end"]

_HALVES_BEFORE: dict[Align, int] = {"start": 0, "centre": 1, "end": 2}


@dataclass(frozen=True)
class Window:
    """The events numbered `start` to `stop` in a stream. Nothing is read until it is asked for."""

    stream: "EventStream"
    start: int
    stop: int
    span: tuple[int, int] | None = None
    """The half-open time window, where it was cut by duration."""

    def __len__(self) -> int:
        return self.stop - self.start

    def events(self, filters: Sequence[Filter] = ()) -> Events:
        """Filters first see the events just before the window, as they would in the stream."""
        events = self.stream.rows(self.start, self.stop)
        if not (filters and len(events)):
            return events
        memory_us = math.ceil(sum(each.memory_us for each in filters))
        first = self.stream.count_before(int(events.t[0]) - memory_us)
        _, events = filtered([self.stream.rows(first, self.start), events], *filters)
        return events

    def render(
        self, representation: Callable[[Events], Rendered], filters: Sequence[Filter] = ()
    ) -> Rendered:
        if filters:
            return representation(self.events(filters))
        return self.stream.render_rows(representation, self.start, self.stop)


@dataclass(frozen=True)
class Cut:
    """How long a window is, and where its instant lies in it."""

    duration_us: float | None = None
    count: int | None = None
    align: Align = "centre"

    def __post_init__(self) -> None:
        if (self.duration_us is None) == (self.count is None):
            raise FormatError("a window needs a length; give one of duration_us and count")
        if self.count is None:
            check_duration("duration_us", self.duration_us)
        else:
            check_whole("count", self.count, 1, 2**40)
        if self.align not in _HALVES_BEFORE:
            raise FormatError(f"align is {self.align!r}; {suggest(self.align, _HALVES_BEFORE)}")

    def at(self, stream: "EventStream", t: int, stretch: float = 1) -> Window:
        length = max(round(stretch * (self.count or self.duration_us or 0)), 1)
        before = length * _HALVES_BEFORE[self.align] // 2
        if self.count is None:
            return _between(stream, t - before, t - before + length)
        start = stream.count_before(t) - before
        return Window(stream, max(start, 0), min(start + length, len(stream)))

    def throughout(
        self, stream: "EventStream", step: float | None, span: tuple[int, int] | None
    ) -> Iterator[Window]:
        t0, t1 = span or stream.span
        if self.count:
            check_whole("step", step := self.count if step is None else step, 1, 2**40)
            first, end = stream.count_before(t0), stream.count_before(t1)
            starts = range(first, end, int(step))
            return (Window(stream, start, min(start + self.count, end)) for start in starts)
        check_duration("step", step := self.duration_us if step is None else step)
        # Edges come from the window's number, in exact fractions, so 30 Hz never drifts.
        length, pitch = (Fraction(float(us or 0)) for us in (self.duration_us, step))
        origin = t0 if span else t0 // pitch * pitch
        edges = (origin + n * pitch for n in range(math.ceil((t1 - origin) / pitch)))
        return (
            _between(stream, round(edge), min(round(edge + length), t1 if span else 2**63 - 1))
            for edge in edges
            if round(edge) < t1
        )


def _between(stream: "EventStream", t0: int, t1: int) -> Window:
    return Window(stream, stream.count_before(t0), stream.count_before(t1), (t0, t1))
