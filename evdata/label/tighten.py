"""Fits carried boxes to the events, which removes parallax and a detector's slack."""

from functools import lru_cache

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core import progress
from evdata.core.boxes import area, centres, clip, corners, sides, tracks, with_corners
from evdata.core.camera import Floats
from evdata.core.events import Events
from evdata.core.samples import Rows, Times
from evdata.store.event_stream import EventStream

_MIN_PIXELS = 12
_SLACK_SHARE, _SLACK_PX = 0.15, 2
_MAX_CLUTTER_SHARE = 0.15
_NEIGHBOURS = 5
_MIN_SIDE_SHARE = 0.2


def tighten(
    boxes: Rows, events: EventStream, window_us: int, parallax_px: float
) -> tuple[Rows, int]:
    """The fitted boxes, and how many had events to fit to. The others stay as they are."""
    edges = corners(boxes)
    corrections = _measure_all(boxes, events, window_us, parallax_px) - edges
    for rows in tracks(boxes):
        corrections[rows] = _smoothed(corrections[rows], boxes["t"][rows], window_us)
    # An edge moves outward only as far as parallax explains. Beyond that lie other things' events.
    outward = np.array([-1, -1, 1, 1])
    corrections = outward * np.minimum(outward * corrections, parallax_px)
    fitted = clip(edges + corrections, events.size)
    is_fitted = (area(fitted) > 0) & (sides(fitted) >= _MIN_SIDE_SHARE * sides(edges)).all(axis=1)
    return with_corners(boxes, np.where(is_fitted[:, None], fitted, edges)), int(is_fitted.sum())


def _measure_all(boxes: Rows, events: EventStream, window_us: int, parallax_px: float) -> Floats:
    edges, velocities = corners(boxes), np.zeros((len(boxes), 2))
    for rows in tracks(boxes):
        elapsed = boxes["t"][rows] - boxes["t"][rows[0]]
        if len(rows) > 1 and np.diff(elapsed).all():
            velocities[rows] = np.gradient(centres(edges[rows]), elapsed, axis=0)
    window = lru_cache(1)(lambda t: events.window(t - window_us // 2, t + window_us // 2))
    measured = np.empty_like(edges)
    for row in progress.track(np.argsort(boxes["t"]), "tighten"):
        t = int(boxes["t"][row])
        measured[row] = _measure(window(t), t, edges[row], velocities[row], parallax_px)
    return measured


def _measure(
    events: Events, t: int, edges: Floats, velocity: Floats, parallax_px: float
) -> Floats | float:
    """The extent of the events near a box, or NaN where they are too few or not one object's."""
    slack = _SLACK_SHARE * sides(edges) + _SLACK_PX
    reach = np.minimum(parallax_px, sides(edges).max())
    margin = reach + 2 * slack
    origin = np.floor(edges[:2] - margin)
    width, height = np.ceil(edges[2:] + margin - origin).astype(int)
    counts = _sharpened(events, t, velocity, origin, width, height)
    # Noise and hot pixels stand alone.
    active = (counts > 0).astype(np.float32)
    active *= cv2.boxFilter(active, -1, (3, 3), normalize=False) >= 3

    # The box, with its slack, goes where it holds the most activity within parallax of its place.
    size = np.minimum(np.ceil(sides(edges) + 2 * slack).astype(int), (width, height))
    held = cv2.matchTemplate(active, np.ones(size[::-1], np.float32), cv2.TM_CCORR)
    rows, columns = np.indices(held.shape)
    away = np.hypot(columns - (held.shape[1] - 1) / 2, rows - (held.shape[0] - 1) / 2)
    top, left = np.unravel_index(
        np.where(away <= reach + 1, held - away / 8, -np.inf).argmax(), held.shape
    )
    inside = (counts * active)[top : top + size[1], left : left + size[0]]
    pixels = np.count_nonzero(inside)
    if pixels < _MIN_PIXELS or active.sum() - pixels > _MAX_CLUTTER_SHARE * pixels:
        return np.nan
    (x0, x1), (y0, y1) = _extent(inside.sum(axis=0)), _extent(inside.sum(axis=1))
    return np.array([x0, y0, x1, y1]) + np.tile(origin + (left, top), 2)  # noqa: RUF005


def _sharpened(
    events: Events, t: int, velocity: Floats, origin: Floats, width: int, height: int
) -> NDArray[np.float32]:
    """Event counts in a patch, each event moved along the track to its place at `t`."""
    smear = np.abs(velocity) * (events.t[-1] - events.t[0] if len(events) else 0)
    (left, top), (right, bottom) = origin - smear, origin + smear + (width, height)
    near = events[(events.x >= left) & (events.x < right) & (events.y >= top) & (events.y < bottom)]
    x, y = (np.stack([near.x, near.y], -1) + 0.5 - np.outer(near.t - t, velocity) - origin).T
    return np.histogram2d(y, x, (height, width), ((0, height), (0, width)))[0].astype(np.float32)


def _extent(counts: NDArray[np.float32]) -> Floats:
    running = np.r_[0, counts.cumsum()]
    return np.interp([0.004 * running[-1], 0.996 * running[-1]], running, np.arange(len(running)))


def _smoothed(corrections: Floats, times: Times, step_us: int) -> Floats:
    """Medians over neighbours, since an edge that moves along itself fires no events."""
    reach = (_NEIGHBOURS + 0.5) * step_us
    starts, stops = np.searchsorted(times, times - reach), np.searchsorted(times, times + reach)
    smoothed = np.full_like(corrections, np.nan)
    for row, (start, stop) in enumerate(zip(starts, stops, strict=True)):
        near = corrections[start:stop]
        near = near[~np.isnan(near[:, 0])]
        if 3 * len(near) >= stop - start:
            smoothed[row] = np.median(near, axis=0)
    return smoothed
