"""A wand's markers in events: the pixels that turn on at its frequency."""

from itertools import combinations

import cv2
import numpy as np

from evdata.calibrate.find.moving import STEP_US
from evdata.calibrate.track import Track
from evdata.core import progress
from evdata.core.camera import Floats
from evdata.core.events import Events
from evdata.formats.calibration.boards import Wand
from evdata.store.events.stream import EventStream

_PERIODS = 6
_PERIOD_TOLERANCE = 0.15
_MIN_HITS, _MAX_BLOBS = 6, 6
_MAX_BEND = 0.04
"""How far the middle marker may lie off the line, as a share of the wand's length in pixels."""


def track_wand(stream: EventStream, wand: Wand) -> Track:
    period_us = 1e6 / wand.frequency_hz
    window_us = round(_PERIODS * period_us)
    starts = progress.track(
        range(*stream.span, max(STEP_US, window_us)), f"find the wand in {stream.name}"
    )
    found = (_markers(stream.window(t0, t0 + window_us), t0, period_us, wand) for t0 in starts)
    return Track.of(found, stream.size, from_events=True)


def _markers(events: Events, t0: int, period_us: float, wand: Wand) -> tuple[float, Floats | None]:
    hits = _hits(events, t0, period_us)
    if len(hits) < 3 * _MIN_HITS:
        return t0, None
    x, y = hits[:, :2].astype(np.intp).T
    lit = np.zeros(events.size[::-1], np.uint8)
    lit[y, x] = 1
    blob = cv2.connectedComponents(cv2.dilate(lit, np.ones((2, 2), np.uint8)))[1][y, x]
    sizes = np.bincount(blob)
    largest = [n for n in np.argsort(-sizes)[:_MAX_BLOBS] if sizes[n] >= _MIN_HITS]
    instant = float(hits[:, 2].mean())
    centres = [_centre(hits[blob == n], instant, period_us) for n in largest]
    lines = [_in_order(np.array(three), wand) for three in combinations(centres, 3)]
    # With a reflection in view there can be two wands, and no telling which is real.
    fitting = [line for line in lines if line is not None]
    return t0 + instant, fitting[0] if len(fitting) == 1 else None


def _hits(events: Events, t0: int, period_us: float) -> Floats:
    """x, y and the middle time of each cycle from one turning-on of a pixel to its next."""
    pixel = events.y.astype(np.int32) * events.size[0] + events.x
    order = np.argsort(pixel, kind="stable")
    pixel, p, t = pixel[order], events.p[order], events.t[order] - t0
    (rises,) = np.nonzero((pixel[1:] == pixel[:-1]) & (p[1:] > p[:-1]))
    pixel, t = pixel[rises + 1], t[rises + 1]
    is_cycle = (np.diff(pixel) == 0) & (np.abs(np.diff(t) / period_us - 1) < _PERIOD_TOLERANCE)
    y, x = np.divmod(pixel[1:][is_cycle], events.size[0])
    return np.c_[x, y, t[1:][is_cycle] - period_us / 2]


def _centre(hits: Floats, instant: float, period_us: float) -> Floats:
    """Of a marker that moves at a steady speed."""
    cycles, mean = (hits[:, 2] - instant) / period_us, hits[:, :2].mean(axis=0)
    around = cycles - cycles.mean()
    return mean - cycles.mean() * (around @ hits[:, :2]) / (around @ around + 1)


def _in_order(centres: Floats, wand: Wand) -> Floats | None:
    opposite = np.linalg.norm(centres[[1, 2, 0]] - centres[[2, 0, 1]], axis=1)
    first, middle, last = np.roll(centres, 1 - int(opposite.argmax()), axis=0) @ [1, 1j]
    place, share = (middle - first) / (last - first), wand.marker_spacings[0] / wand.span
    if (place.real < 0.5) != (share < 0.5):
        first, last, place = last, first, 1 - place
    # Perspective moves the middle marker, but near halfway the ends can no longer be told apart.
    if abs(place.imag) > _MAX_BEND or abs(place.real - share) > 0.75 * abs(0.5 - share):
        return None
    return np.array([[marker.real, marker.imag] for marker in (first, middle, last)])
