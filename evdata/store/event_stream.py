"""Reads windows of stored events."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeVar

from evdata.core.errors import FormatError
from evdata.core.events import Events
from evdata.represent.base import Accumulator
from evdata.store import event_unpack as codec
from evdata.store.parts import PartReader
from evdata.store.stream import StreamReader

_Rendered = TypeVar("_Rendered")

_CHUNKS_PER_READ = 128


class EventStream(StreamReader):
    """Windows are half-open, `[t0, t1)`, in microseconds on the recording's clock."""

    def window(self, t0: int, t1: int) -> Events:
        ranges = self._ranges(t0, t1)
        events = Events.allocate(sum(stop - start for _, start, stop in ranges), self.size)
        done = 0
        for part, start, stop in ranges:
            part.read(start, stop, events[done : done + stop - start])
            done += stop - start
        if self.clock.offset_us or self.clock.drift_ppm:
            events.t = self.clock.to_recording(events.t)
        return events

    def render(self, representation: Callable[[Events], _Rendered], t0: int, t1: int) -> _Rendered:
        """`representation(window(t0, t1))`, fused with the read where it needs no timestamps."""
        if not isinstance(representation, Accumulator):
            return representation(self.window(t0, t1))
        state = representation.start(self.size)
        for part, start, stop in self._ranges(t0, t1):
            part.accumulate(start, stop, representation, state)
        return representation.finish(state)  # type: ignore[return-value]

    def count(self, t0: int, t1: int) -> int:
        return sum(stop - start for _, start, stop in self._ranges(t0, t1))

    def blocks(self) -> Iterator[Events]:
        """The whole stream, in pieces of bounded size."""
        for part in self._event_parts:
            rows = _CHUNKS_PER_READ // 4 * part.chunk_rows
            for start in range(0, part.count, rows):
                events = Events.allocate(min(rows, part.count - start), self.size)
                part.read(start, start + len(events), events)
                events.t = self.clock.to_recording(events.t)
                yield events

    @cached_property
    def _event_parts(self) -> list["_EventPart"]:
        return [_EventPart(part) for part in self._parts]

    @cached_property
    def _last_times(self) -> list[int]:
        return [part.t_last for part in self.record.parts]

    def _ranges(self, t0: int, t1: int) -> list[tuple["_EventPart", int, int]]:
        """The rows of each part that fall in a window."""
        if t0 != int(t0) or t1 != int(t1) or t1 < t0:
            raise FormatError(f"the window {t0} to {t1} must be whole microseconds, start first")
        t0, t1 = self.clock.first_device_time(int(t0)), self.clock.first_device_time(int(t1))
        first, last = bisect_left(self._last_times, t0), bisect_left(self._last_times, t1)
        ranges = [
            (p, p.count_before(t0), p.count_before(t1)) for p in self._event_parts[first : last + 1]
        ]
        return [(part, start, stop) for part, start, stop in ranges if start < stop]


class _EventPart:
    def __init__(self, reader: PartReader) -> None:
        self._reader, self._part = reader, reader.part
        self.count, self._x_bits = reader.part.count, reader.part.attributes["x_bits"]
        self._last_steps: tuple[int, Any] = (-1, None)

    @cached_property
    def chunk_rows(self) -> int:
        return self._reader["address"].chunk_rows

    def count_before(self, t: int) -> int:
        if t <= self._part.t_first or t > self._part.t_last:
            return self.count if t > self._part.t_last else 0
        chunk = bisect_left(self._chunk_t, t) - 1
        # Both ends of a short window often fall in one chunk.
        last, steps = self._last_steps
        if last != chunk:
            (steps,) = self._reader["step"].chunks(chunk, chunk + 1)
            self._last_steps = chunk, steps
        first = chunk * self.chunk_rows
        rows = min(self.chunk_rows, self.count - first)
        return first + codec.count_before(steps, self._chunk_t[chunk], rows, t)

    def read(self, start: int, stop: int, into: Events) -> None:
        pieces = zip(
            self._pieces("step", start, stop), self._pieces("address", start, stop), strict=True
        )
        done = 0
        for (chunk, skip, rows, steps), (*_, addresses) in pieces:
            t, x, y, p = into[done : done + rows].columns
            codec.unpack_times(steps, self._chunk_t[chunk], skip, t)
            codec.unpack_addresses(addresses, skip, self._x_bits, x, y, p)
            done += rows

    def accumulate(self, start: int, stop: int, representation: Accumulator, state: Any) -> None:
        _, x, y, p = Events.allocate(min(stop - start, self.chunk_rows), (0, 0)).columns
        for _, skip, rows, addresses in self._pieces("address", start, stop):
            columns = x[:rows], y[:rows], p[:rows]
            codec.unpack_addresses(addresses, skip, self._x_bits, *columns)
            representation.add(state, *columns)

    @cached_property
    def _chunk_t(self) -> list[int]:
        return self._reader["chunk_t"].rows().tolist()

    def _pieces(self, array: str, start: int, stop: int) -> Iterator[tuple[int, int, int, Any]]:
        """For each chunk in a range: its number, the rows to skip and to take, and its planes."""
        size = self.chunk_rows
        end = -(-stop // size)
        for first in range(start // size, end, _CHUNKS_PER_READ):
            planes_of = self._reader[array].chunks(first, min(first + _CHUNKS_PER_READ, end))
            for chunk, planes in enumerate(planes_of, first):
                skip = max(start - chunk * size, 0)
                yield chunk, skip, min(stop - chunk * size, size) - skip, planes
