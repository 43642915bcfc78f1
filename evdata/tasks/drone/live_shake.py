"""Takes camera shake out of a live device's windows."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

import numpy as np

from evdata.core.camera import Camera
from evdata.core.errors import EvdataError
from evdata.core.events import Events
from evdata.core.samples import Rows
from evdata.represent.steadying import Gyroscope, Mount, steadied
from evdata.tasks.drone.gyro_fit import Fit, fit_mount

_MEMORY_US, _REFIT_US = 2_000_000, 10_000_000
_MEMORY_EVENTS = 20_000_000


class LiveSteadier:
    """Fits to the last seconds on a thread of its own. Until one fit holds, nothing changes."""

    def __init__(self, camera: Camera | None) -> None:
        self.mount: Mount | None = None
        self._camera, self._thread = camera, ThreadPoolExecutor(1)
        self._recent: deque[tuple[int, Events, Rows]] = deque()
        self._fitting: Future[Fit] | None = None
        self._last_try: int | None = None
        self._refusal = "it has no gyroscope"
        self._frames = self._steadied = 0

    def __call__(self, events: Events, t: int, imu: Rows) -> Events:
        """`imu` holds the readings of the same window."""
        self._frames += 1
        self._remember(events, t, imu)
        if self.mount is None or len(imu) < 2:
            return events
        with suppress(EvdataError):
            rows = np.concatenate([each for _, _, each in list(self._recent)[-2:]])
            events = steadied(events, t, Gyroscope(rows), self.mount)
            self._steadied += 1
        return events

    @property
    def note(self) -> str:
        if self._steadied:
            return f"steadied in {self._steadied:,} of {self._frames:,} frames"
        return f"not steadied, since {self._refusal}"

    def _remember(self, events: Events, t: int, imu: Rows) -> None:
        self._recent.append((t, events, imu))
        while len(self._recent) > 1 and (
            t - self._recent[0][0] > _MEMORY_US
            or sum(len(each) for _, each, _ in self._recent) > _MEMORY_EVENTS
        ):
            self._recent.popleft()
        if self._fitting and self._fitting.done():
            try:
                self.mount = self._fitting.result().mount
            except EvdataError as refusal:
                self._refusal = str(refusal)
            self._fitting = None
        if self._last_try is None and len(imu):
            self._last_try, self._refusal = t, "it ended before a first fit"
        wait = _REFIT_US if self.mount else _MEMORY_US
        if self._last_try is not None and t - self._last_try >= wait and not self._fitting:
            self._last_try, self._fitting = t, self._thread.submit(self._fit, list(self._recent))

    def _fit(self, recent: list[tuple[int, Events, Rows]]) -> Fit:
        times, windows, readings = zip(*recent, strict=True)
        events = _InMemory(Events.concatenate(windows, windows[0].size))
        gyroscope = Gyroscope(np.concatenate(readings))
        return fit_mount(events, (times[0], times[-1]), gyroscope, self._camera, likely_delay_us=0)


class _InMemory:
    def __init__(self, events: Events) -> None:
        self._events, self.size = events, events.size

    def window(self, t0: int, t1: int) -> Events:
        return self._events[self.count_before(t0) : self.count_before(t1)]

    def count_before(self, t: int) -> int:
        return int(self._events.t.searchsorted(t))
