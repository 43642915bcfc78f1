"""The events around a moving box, each shifted along the track to where it belongs at one time."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core import progress
from evdata.core.boxes import OUTWARD, centres, clip, corners, sides
from evdata.core.camera import Floats
from evdata.core.jit import kernel
from evdata.core.samples import Rows, Times
from evdata.store.events.stream import EventStream

_TRAVEL_PX, _TRAVEL_SIZES = 2.5, 0.03
_LONGEST_HALF_US = 160_000
_SHORTEST_HALF_US = 2_000
_MAX_EVENTS = 2_000_000


class Path(NamedTuple):
    """A box through time, with no long gap."""

    t: Times
    edges: Floats

    def at(self, t: Times) -> Floats:
        first, last = np.searchsorted(self.t, [t.min(), t.max()])
        near = slice(max(first - 1, 0), last + 1)
        elapsed, own = t - self.t[0], self.t[near] - self.t[0]
        return np.stack([np.interp(elapsed, own, side) for side in self.edges[near].T], -1)


class Cloud(NamedTuple):
    points: Floats
    """(n, 2), with pixel edges on integers."""
    weights: Floats
    """Near 0 for noise and hot pixels, which stand alone."""


def gather(events: EventStream, path: Path, row: int, region: Floats, period_us: int) -> Cloud:
    """From just long enough a window for the outline to have crossed a few pixels."""
    t0, t1 = _window(path, row, period_us)
    while events.count(t0, t1) > _MAX_EVENTS and t1 - t0 > period_us:
        t0, t1 = (t0 + int(path.t[row])) // 2, (t1 + int(path.t[row])) // 2
    edges = path.edges[row]
    travel = np.abs(path.at(np.array([t0, t1])) - edges).max()
    left, top, right, bottom = clip(region + (travel + 1) * OUTWARD, events.size)
    window = events.window(t0, t1)
    near = window[_rows_inside(window.x, window.y, int(left), int(top), int(right), int(bottom))]
    if not len(near):
        return Cloud(np.empty((0, 2)), np.empty(0))
    then = path.at(near.t)
    points = np.stack([near.x, near.y], -1) + 0.5
    points = centres(edges) + (points - centres(then)) * (sides(edges) / sides(then))
    return Cloud(points, _company(near.x - near.x.min(), near.y - near.y.min()))


def count_inside(events: EventStream, boxes: Rows, period_us: int) -> NDArray[np.int_]:
    """The events in each box, during a period that is centred on its time."""
    window = lru_cache(1)(lambda t: events.window(t - period_us // 2, t + (period_us + 1) // 2))
    edges, counts = corners(boxes), np.zeros(len(boxes), int)
    pixels = np.c_[np.floor(edges[:, :2]), np.ceil(edges[:, 2:])].astype(int).tolist()
    for row in progress.track(np.argsort(boxes["t"]), "count events"):
        near = window(int(boxes["t"][row]))
        counts[row] = len(_rows_inside(near.x, near.y, *pixels[row]))
    return counts


def _window(path: Path, row: int, period_us: int) -> tuple[int, int]:
    t, edges = int(path.t[row]), path.edges[row]
    if len(path.t) == 1:
        return t - period_us // 2, t + period_us // 2
    first, last = max(row - 1, 0), min(row + 1, len(path.t) - 1)
    travel = np.linalg.norm(centres(path.edges[last] - path.edges[first]))
    wanted = _TRAVEL_PX + _TRAVEL_SIZES * sides(edges).min()
    half = wanted / 2 * (path.t[last] - path.t[first]) / max(travel, 1e-6)
    half = int(np.clip(half, _SHORTEST_HALF_US, _LONGEST_HALF_US))
    # Where the object was before and after its track is not known.
    t0 = max(min(t - half, int(path.t[-1]) - 2 * half), int(path.t[0]))
    return t0, min(t0 + 2 * half, int(path.t[-1]))


def _company(x: NDArray[np.uint16], y: NDArray[np.uint16]) -> Floats:
    """A pixel counts for no more than its neighbours together."""
    width, height = int(x.max()) + 1, int(y.max()) + 1
    pixels = y.astype(np.intp) * width + x
    counts = np.bincount(pixels, minlength=width * height).astype(np.float32).reshape(height, width)
    block = cv2.boxFilter(counts, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
    return np.minimum(block.ravel()[pixels] / counts.ravel()[pixels] - 1, 1).astype(float)


@kernel
def _rows_inside(
    x: NDArray[np.uint16], y: NDArray[np.uint16], left: int, top: int, right: int, bottom: int
) -> NDArray[np.intp]:
    rows, count = np.empty(len(x), np.intp), 0
    for i in range(len(x)):
        rows[count] = i
        count += (left <= x[i]) & (x[i] < right) & (top <= y[i]) & (y[i] < bottom)
    return rows[:count]
