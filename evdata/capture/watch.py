"""Follows a stream as it arrives: its rate, and the intervals that cannot be trusted."""

from collections import deque
from collections.abc import Callable
from statistics import median

import numpy as np

from evdata.capture.device import Samples, extent
from evdata.core.events import Events
from evdata.core.samples import Kind
from evdata.store.takes.records import BadInterval, Cause

_STALL_US, _STALL_EVENTS = 100_000, 1000
"""A silence is a stall if it is this long, and the usual rate would have put this many in it."""
_BURST_FACTOR, _BURST_EVENTS_PER_US = 10, 0.1
_WINDOW_US, _MIN_WINDOWS, _WINDOWS = 20_000, 10, 100
_SKIP_PERIODS, _MIN_PERIODS = 1.75, 3
_LATE_US = 150_000
_MAX_DRIFT = 1e-3


class Watch:
    """Times are the stream's own."""

    def __init__(self, stream: str, kind: Kind, report: Callable[[BadInterval], None]) -> None:
        self.stream, self.kind, self._report = stream, kind, report
        self.count, self.last_t, self.has_overflowed = 0, 0, False
        self._usual = deque[float](maxlen=_WINDOWS)
        """Events per microsecond in the recent windows, or the recent frame periods."""
        self._window_t = self._window_count = 0
        self._quickest = np.inf

    def see(self, samples: Samples, now_us: int) -> None:
        first, last, count = extent(samples)
        if not self.count:
            self.last_t = self._window_t = first
        if self.has_overflowed:
            self.mark("skipped", self.last_t + 1, first)
            self.has_overflowed, self.last_t = False, first
        if isinstance(samples, Events):
            self._see_events(samples, first, last)
        elif self.kind in ("frames", "depth") and first > self.last_t:
            self._see_frame(first)
        if self.kind in ("events", "frames", "depth"):
            self._see_delay(now_us - last, last)
        self.count, self.last_t = self.count + count, last

    def mark(self, cause: Cause, t0: int, t1: int, lost: int | None = None) -> None:
        t1 = max(t1, t0 + 1)
        self._report(BadInterval(stream=self.stream, cause=cause, t0=t0, t1=t1, lost=lost))

    def _see_events(self, events: Events, first: int, last: int) -> None:
        is_known = len(self._usual) >= _MIN_WINDOWS
        if is_known and last - self.last_t >= _STALL_US:
            t = np.r_[self.last_t, events.t]
            least = max(_STALL_US, _STALL_EVENTS / median(self._usual))
            for before in np.flatnonzero(np.diff(t) >= least):
                self.mark("stall", int(t[before]) + 1, int(t[before + 1]))
        self._window_count += len(events)
        if last - self._window_t >= _WINDOW_US:
            rate = self._window_count / (last - self._window_t)
            is_high = rate > _BURST_EVENTS_PER_US
            if is_known and is_high and rate > _BURST_FACTOR * median(self._usual):
                self.mark("burst", self._window_t, last + 1)
            self._usual.append(rate)
            self._window_t, self._window_count = last, 0

    def _see_frame(self, t: int) -> None:
        step = t - self.last_t
        if len(self._usual) >= _MIN_PERIODS:
            period = median(self._usual)
            if step > _SKIP_PERIODS * period:
                self.mark("skipped", self.last_t + 1, t, round(step / period) - 1)
        self._usual.append(step)

    def _see_delay(self, delay_us: int, last: int) -> None:
        # The quickest delivery ages, so that a drifting clock never looks late.
        self._quickest = min(self._quickest + _MAX_DRIFT * (last - self.last_t), delay_us)
        if (lateness := delay_us - self._quickest) > _LATE_US:
            self.mark("late", self.last_t + 1, last + int(lateness), 0)
