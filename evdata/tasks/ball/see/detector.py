"""The pipeline for one event camera: filters, EROS, Hough circles, and a fit on the events."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from evdata.core.events import Events
from evdata.core.model import Size
from evdata.core.samples import Rows
from evdata.represent.selection import Keep, select
from evdata.tasks.ball.see import rivals
from evdata.tasks.ball.see.edges import Box, Points
from evdata.tasks.ball.see.hough import LARGEST_PX, SMALLEST_PX, find_circles
from evdata.tasks.ball.see.outlines import LONGEST_LIT_US, Bursts, Cleaner, Outlines
from evdata.tasks.ball.see.rivals import COUNT, DETECTION, LONG_AGO, TICK_US, Rivals

SLICE_US = 16 * TICK_US

Judge = Callable[[int, Rows], None]
"""Is shown the time and the rings once a slice, and may set their `belief` and `correction`."""

_LOST_AFTER_US, _RECOVERY_US = 500, 30_000
_SEARCH_US, _RARE_SEARCH_US = 2 * SLICE_US, 8 * SLICE_US
_SURE_QUALITY = 0.7
_BUSY_PER_US = 0.8
"""A search costs more with more filtered events, so above this rate they come less often."""
_AGES_US = 3000, 3000, LONGEST_LIT_US
"""Searches take turns. Only fast things have a whole outline in the last 3 ms."""


class Search(NamedTuple):
    region: Box
    age_us: int
    radii: tuple[float, float] = SMALLEST_PX, LARGEST_PX


class Follower:
    """The detecting half of the pipeline."""

    def __init__(self, size: Size, judge: Judge | None = None) -> None:
        self._size, self._judge, self._rivals = size, judge, Rivals.none(size)
        self._searched, self._searches, self._marked = LONG_AGO, 0, 0

    def follow(self, events: Events, marks: Keep, until: int) -> Rows:
        """The detections up to `until`, before which no more events will come."""
        self._marked += int(np.count_nonzero(marks))
        ticks = (until - int(events.t[0])) // TICK_US if len(events) else 0
        found = np.empty(min(ticks, len(events)) + 3, DETECTION)
        return found[: rivals.follow(self._rivals, events.columns, marks, until, found)]

    def consult(self, t: int) -> None:
        if self._judge and (count := self._rivals.numbers[COUNT]):
            self._judge(t, self._rivals.rings[:count])

    def due(self, t: int) -> Search | None:
        """Where to look for circles now: at times everywhere, and near a ball just lost."""
        seen, _, x, y, radius, speed, _, quality = self._rivals.seen.item()
        (width, height), is_lost = self._size, t - seen > _LOST_AFTER_US
        is_sure = not is_lost and quality > _SURE_QUALITY
        is_busy = self._marked > _BUSY_PER_US * (t - self._searched) ** 2 / _SEARCH_US
        if t - self._searched >= (_RARE_SEARCH_US if is_sure or is_busy else _SEARCH_US):
            self._searched, self._searches, self._marked = t, self._searches + 1, 0
            return Search((0, 0, width, height), _AGES_US[self._searches % len(_AGES_US)])
        if not is_lost or t - seen > _RECOVERY_US:
            return None
        reach = 4 * radius + speed * (t - seen) / 1000
        corner = max(int(x - reach), 0), max(int(y - reach), 0)
        opposite = min(int(x + reach), width), min(int(y + reach), height)
        return Search((*corner, *opposite), LONGEST_LIT_US, (radius / 1.42, radius * 1.42))

    def search(self, points: Points, search: Search) -> None:
        rivals.adopt(self._rivals, find_circles(points, *search))


class Detector:
    """Call it on each packet of one camera. However they are cut, the detections are the same."""

    def __init__(self, size: Size, judge: Judge | None = None, bursts: Bursts = "trail") -> None:
        self._clean, self._outlines = Cleaner(size, bursts), Outlines(size)
        self._follower = Follower(size, judge)
        self._slice_end: int | None = None

    def __call__(self, events: Events) -> Rows:
        """The `DETECTION`s that these events complete. Each rests on events before its time."""
        marks, found, start = self._clean(events), [], 0
        follower, outlines = self._follower, self._outlines
        while start < len(events):
            if self._slice_end is None:
                self._slice_end = (int(events.t[start]) // SLICE_US + 1) * SLICE_US
            stop = int(events.t.searchsorted(end := self._slice_end))
            piece, own, start = events[start:stop], marks[start:stop], stop
            outlines.update(select(piece, own))
            found.append(follower.follow(piece, own, min(end, int(events.t[-1]))))
            if stop < len(events):
                self._slice_end = None
                follower.consult(end)
                if search := follower.due(end):
                    follower.search(outlines.lit(end), search)
        return joined(found)


def joined(pieces: list[Rows]) -> Rows:
    return np.frombuffer(bytearray().join(piece.data for piece in pieces), DETECTION)
