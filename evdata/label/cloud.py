"""The events around a moving box, each shifted along the track to where it belongs at one time."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core.boxes import OUTWARD, centres, clip, sides
from evdata.core.camera import Floats
from evdata.core.jit import kernel
from evdata.core.samples import Times
from evdata.store.event_stream import EventStream

_TRAVEL_PX, _TRAVEL_SIZES = 2.5, 0.03
_LONGEST_HALF_US = 160_000
_SHORTEST_HALF_US = 2_000
_MAX_EVENTS = 2_000_000


class Path(NamedTuple):
    """A box through time, with no long gap."""

    t: Times
    edges: Floats

    def at(self, t: Times) -> Floats:
        return np.stack([np.interp(t - self.t[0], self.t - self.t[0], e) for e in self.edges.T], -1)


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
    edges, rows = path.edges[row], _near(path.t, t0, t1)
    path = Path(path.t[rows], path.edges[rows])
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


def count_inside(events: EventStream, edges: Floats, t: int, period_us: int) -> int:
    window = events.window(t - period_us // 2, t + (period_us + 1) // 2)
    left, top, right, bottom = np.r_[np.floor(edges[:2]), np.ceil(edges[2:])].astype(int).tolist()
    return len(_rows_inside(window.x, window.y, left, top, right, bottom))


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


def _near(times: Times, t0: int, t1: int) -> slice:
    first, last = np.searchsorted(times, [t0, t1])
    return slice(max(first - 1, 0), last + 1)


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
