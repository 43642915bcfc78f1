"""What the baselines share: even steps, and a blob detector to start from."""

from abc import ABC, abstractmethod

import cv2
import numpy as np

from evdata.core.events import Events
from evdata.core.model import Size
from evdata.core.samples import Rows
from evdata.represent.selection import select
from evdata.tasks.ball.see.detector import joined
from evdata.tasks.ball.see.evidence import LEAST_PACE
from evdata.tasks.ball.see.hough import LARGEST_PX, SMALLEST_PX
from evdata.tasks.ball.see.outlines import Cleaner
from evdata.tasks.ball.see.rivals import DETECTION

Circle = tuple[float, float, float]

_CHECK_US = 10_000
_CLOSING = np.ones((3, 3), np.uint8)


class Baseline(ABC):
    """It sees the same filtered events as the pipeline, and lets go of what hardly moves."""

    step_us: int
    retry_us, memory_us = 4000, 2000

    def __init__(self, size: Size) -> None:
        self.size, self._clean = size, Cleaner(size)
        self._held = self._latest = Events.allocate(0, size)
        self._circle: Circle | None = None
        self._is_new = True
        self._anchor, self._anchored, self._track = (0.0, 0.0), -self.retry_us, 0

    def __call__(self, events: Events) -> Rows:
        events = Events.concatenate([self._held, select(events, self._clean(events))], self.size)
        found, start = [], 0
        for stop in np.flatnonzero(np.diff(events.t // self.step_us)).tolist():
            t = (int(events.t[stop]) // self.step_us + 1) * self.step_us
            found.append(self._step(t, events[start : stop + 1]))
            start = stop + 1
        self._held = events[start:]
        return joined(found)

    def see(self, events: Events) -> None:
        """Take one step's events, whether or not there is a ball."""
        latest = self._latest[int(self._latest.t.searchsorted(events.t[-1] - self.memory_us)) :]
        self._latest = Events.concatenate([latest, events], self.size)

    def find(self) -> Circle | None:
        """The fullest compact blob in a frame of the latest events."""
        events, image = self._latest, np.zeros(self.size[::-1], np.uint8)
        image[events.y, events.x] = 1
        best, most = None, 0.0
        for contour in cv2.findContours(cv2.dilate(image, _CLOSING), cv2.RETR_EXTERNAL, 2)[0]:
            (x, y), sides, _ = cv2.minAreaRect(contour)
            radius, fullness = min(sides) / 2 - 0.5, cv2.contourArea(contour) / (np.prod(sides) + 1)
            if SMALLEST_PX < radius < LARGEST_PX and max(sides) < 6 * radius and fullness > 0.6:
                near = np.hypot(events.x - x, events.y - y) < max(sides) / 2
                if (density := near.sum() / radius**2) > most:
                    last = np.flatnonzero(near)[-round(6 * radius) :]
                    best, most = (events.x[last].mean(), events.y[last].mean(), radius), density
        return best

    @abstractmethod
    def follow(self, t: int, events: Events, circle: Circle, is_new: bool) -> tuple[Rows, bool]:
        """A step's detections, of which `t`, `x`, `y` and `radius` count, and whether to go on."""

    def _step(self, t: int, events: Events) -> Rows:
        self.see(events)
        if self._circle is None:
            if abs(t - self._anchored) >= self.retry_us:
                self._circle, self._anchored, self._is_new = self.find(), t, True
                self._anchor = self._circle[:2] if self._circle else self._anchor
                self._track += 1
            return np.empty(0, DETECTION)
        found, goes_on = self.follow(t, events, self._circle, self._is_new)
        found["track_id"], self._is_new = self._track, False
        x, y, radius = self._circle
        if len(found):
            x, y, radius = (
                found["x"][-1],
                found["y"][-1],
                np.nan_to_num(found["radius"][-1], nan=radius),
            )
        if t - self._anchored >= _CHECK_US:
            moved = np.hypot(x - self._anchor[0], y - self._anchor[1])
            goes_on &= bool(moved > 2 * LEAST_PACE * radius * (t - self._anchored) / 1000)
            self._anchor, self._anchored = (x, y), t
        self._circle = (x, y, radius) if goes_on else None
        return found
