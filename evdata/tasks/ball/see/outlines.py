"""From a camera's events to the present outlines of whatever moves."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.model import Size
from evdata.represent.eros import Eros
from evdata.represent.filters import BackgroundActivity, Stc, Trail
from evdata.represent.selection import Keep, select
from evdata.tasks.ball.see.edges import Points

Bursts = Literal["trail", "stc"]

LONGEST_LIT_US = 12_000

_BURST_US = 20_000
_SUPPORT_US = 8000
_EROS_RADIUS, _EROS_DECAY, _LEAST_LEVEL = 5, 0.9, 32
"""An outline's pixel stays lit until the outline is about 1.5 pixels further on."""
_MOST_WAITING = 64


class Cleaner:
    """Marks one event for each time that an edge crosses a pixel, and none for lone noise."""

    def __init__(self, size: Size, bursts: Bursts = "trail") -> None:
        self._bursts = (Stc if bursts == "stc" else Trail)(_BURST_US).start(size)
        self._support = BackgroundActivity(_SUPPORT_US).start(size)

    def __call__(self, events: Events) -> Keep:
        marks = self._bursts.keeps(events)
        _narrow(marks, self._support.keeps(select(events, marks)))
        return marks


class Outlines:
    """EROS, with a list of the pixels that fired lately, so that nothing reads the whole image."""

    def __init__(self, size: Size) -> None:
        self._eros = Eros(size, _EROS_RADIUS, _EROS_DECAY)
        self._recent: list[Events] = []

    def update(self, events: Events) -> None:
        if len(events):
            self._eros.update(events)
            self._recent.append(events)
            if len(self._recent) > _MOST_WAITING:
                self.lit(int(events.t[-1]))

    def lit(self, t: int) -> Points:
        recent = Events.concatenate(self._recent, self._eros.size)
        points = _keep_lit(recent.columns, self._eros.at(recent.x, recent.y), t)
        self._recent = [recent[: points.shape[1]]]
        return points


@kernel
def _narrow(marks: Keep, of_marked: Keep) -> None:
    seen = 0
    for i in range(len(marks) if len(of_marked) else 0):
        is_marked = marks[i]
        marks[i] = is_marked & of_marked[min(seen, len(of_marked) - 1)]
        seen += is_marked


@kernel
def _keep_lit(events: tuple[NDArray[Any], ...], levels: NDArray[np.uint8], now: int) -> Points:
    """Move the events whose pixels are still lit to the front, and return them as points."""
    t, x, y, _ = events
    points, count = np.empty((3, len(t)), np.int32), 0
    for i in range(len(t)):
        t[count], x[count], y[count] = t[i], x[i], y[i]
        points[0, count], points[1, count], points[2, count] = x[i], y[i], now - t[i]
        count += (levels[i] >= _LEAST_LEVEL) & (now - t[i] <= LONGEST_LIT_US)
    return points[:, :count].copy()
