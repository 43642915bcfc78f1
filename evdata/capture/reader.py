"""Reads one device on a thread of its own, and never waits for those that it feeds."""

import threading
from collections.abc import Callable

from evdata.capture.device import Overflow, Reading, Samples, extent, host_us
from evdata.capture.setup import Attached
from evdata.capture.watch import Watch
from evdata.core.errors import one_line
from evdata.store.takes.journal import HostTime
from evdata.store.takes.records import BadInterval, joined

_PAIR_EVERY_US = 1_000_000
_PULSE_EVERY_US = 1_500_000
"""Leaves room for a pulse per second."""

Note = BadInterval | HostTime


class Reader(threading.Thread):
    def __init__(
        self, attached: Attached, put: Callable[[str, Samples], bool], note: Callable[[Note], None]
    ) -> None:
        """`put` takes a stream's samples, or refuses them at once."""
        super().__init__(name=attached.name, daemon=True)
        self.attached, self._put, self._note = attached, put, note
        self._streams = attached.streams
        self.watches = {name: Watch(name, s.kind, self.report) for name, s in self._streams.items()}
        self.on_samples: Callable[[str, Samples], None] | None = None
        self.recent: tuple[BadInterval, ...] = ()
        """The last few bad intervals, for the live view."""
        self.lost = dict.fromkeys(self._streams, 0)
        self.failure = ""
        self.start_us, self.stop_us = 0, 1 << 62
        self._quickest: dict[str, HostTime] = {}
        self._paired_at: dict[str, int] = {}
        self._offsets: dict[str, int] = {}
        self._pulse_us = 0

    def run(self) -> None:
        self._pulse_us = self.start_us
        try:
            for reading in self.attached.device.read(self.start_us):
                now = reading.host_us if reading else host_us()
                if reading:
                    self._take(reading)
                self._check_pulses(now)
                if now >= self.stop_us:
                    break
        except Exception as error:  # whatever a driver raises, the take must be saved
            self.failure = f"{self.name} failed: {one_line(error) or type(error).__name__}"
        for pair in self._quickest.values():
            self._note(pair)

    def report(self, interval: BadInterval) -> None:
        self.lost[interval.stream] += interval.lost or 0
        recent = sorted(joined([*self.recent, interval]), key=lambda each: each.t1)
        self.recent = tuple(recent[-3:])
        self._note(interval)

    def mark_unplugged(self, until_us: int) -> None:
        for name, watch in self.watches.items():
            if watch.count:
                end = until_us - self._offsets[self._streams[name].device]
                watch.mark("unplugged", watch.last_t + 1, end)

    def _take(self, reading: Reading) -> None:
        name, samples = self.attached.names[reading.stream], reading.samples
        watch = self.watches[name]
        if isinstance(samples, Overflow):
            watch.has_overflowed = bool(watch.count)
            return
        first, last, count = extent(samples)
        self._pair(self._streams[name].device, last, reading.host_us)
        watch.see(samples, host_us())
        if not self._put(name, samples):
            watch.mark("dropped", first, last + 1, count)
        if watch.kind == "triggers":
            self._pulse_us = reading.host_us
        if self.on_samples:
            self.on_samples(name, samples)

    def _pair(self, clock: str, own_us: int, at_us: int) -> None:
        """Keep each second's quickest delivery."""
        best = self._quickest.get(clock)
        if best is None or at_us - own_us < best.host_us - best.own_us:
            self._quickest[clock] = HostTime(device=clock, own_us=own_us, host_us=at_us)
            self._offsets[clock] = at_us - own_us
        if at_us - self._paired_at.get(clock, 0) >= _PAIR_EVERY_US:
            self._note(self._quickest.pop(clock))
            self._paired_at[clock] = at_us

    def _check_pulses(self, now_us: int) -> None:
        if self.attached.device.settings.expect_triggers:
            offset = self._offsets.get(self._streams[self.name].device)
            is_last = now_us >= self.stop_us and self._pulse_us == self.start_us
            if offset is not None and (is_last or now_us - self._pulse_us > _PULSE_EVERY_US):
                self.watches[self.name].mark("no pulses", self._pulse_us - offset, now_us - offset)
                self._pulse_us = max(self._pulse_us, now_us - _PULSE_EVERY_US + 200_000)
