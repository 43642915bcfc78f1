"""The median of the latest events in a region of interest. It gives no radius."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from evdata.core.camera import Floats
from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.samples import Rows
from evdata.tasks.ball.see.baselines.base import Baseline, Circle
from evdata.tasks.ball.see.rivals import DETECTION, TICK_US

_EVENTS_PER_RADIUS = 8


class MedianFilter(Baseline):
    step_us = 16 * TICK_US

    def follow(self, t: int, events: Events, circle: Circle, is_new: bool) -> tuple[Rows, bool]:
        if is_new:
            self._window: Floats = np.repeat([circle[:2]], round(_EVENTS_PER_RADIUS * circle[2]), 0)
        found = np.zeros(self.step_us // TICK_US, DETECTION)
        found = found[: _follow(events.columns, self._window, 2 * circle[2] + 3, found)]
        found["radius"] = np.nan
        return found, len(found) > 0


@kernel
def _follow(events: tuple[NDArray[Any], ...], window: Floats, reach: float, found: Rows) -> int:
    (t, x, y, _), count, is_fresh = events, 0, False
    middle = np.median(window[:, 0]), np.median(window[:, 1])
    for i in range(len(t)):
        if abs(x[i] - middle[0]) < reach and abs(y[i] - middle[1]) < reach:
            for row in range(len(window) - 1):
                window[row, 0], window[row, 1] = window[row + 1, 0], window[row + 1, 1]
            window[-1, 0], window[-1, 1], is_fresh = x[i], y[i], True
        if is_fresh and (i + 1 == len(t) or t[i + 1] // TICK_US > t[i] // TICK_US):
            middle = np.median(window[:, 0]), np.median(window[:, 1])
            found[count].t = (t[i] // TICK_US + 1) * TICK_US
            found[count].x, found[count].y = middle
            count, is_fresh = count + 1, False
    return count
