"""The overlay video of `predict ball`: each camera's latest events, with the ball and its trail."""

from collections import deque
from collections.abc import Mapping
from functools import partial

import cv2
import numpy as np

from evdata.core.events import Events
from evdata.core.model import Size
from evdata.core.samples import Image, Rows
from evdata.represent import Preview, drawing
from evdata.tasks.ball.see.detector import joined
from evdata.tasks.overlay import RATE_HZ, OverlayVideo, picture_size

_EXPOSURE_US, _TRAIL_US, _HOLD_US = 2000, 100_000, 1000
_HISTORY_US = 40_000
"""Cameras' packets come in turn, and no further apart than this."""
_SUBPIXEL_BITS = 4
_CIRCLE_RGB, _TRAIL_RGB = drawing.CLASS_RGB[:2]

_View = tuple[Size, list[Events], list[Rows]]


class Overlay:
    def __init__(self, video: OverlayVideo, cameras: Mapping[str, Size], slowed: float) -> None:
        self._video, self._cameras, self._step_us = video, cameras, 1e6 / RATE_HZ / slowed
        self._events = {name: deque[Events]() for name in cameras}
        self._found = {name: deque[Rows]() for name in cameras}
        self._start: int | None = None
        self._drawn = 0

    def add(self, camera: str, events: Events, found: Rows) -> None:
        now, recent, trail = int(events.t[-1]), self._events[camera], self._found[camera]
        self._start = int(events.t[0]) if self._start is None else self._start
        recent.append(events)
        trail.extend([found] if len(found) else [])
        # Every camera has come as far as the start of this packet.
        self._draw_until(now if len(self._cameras) == 1 else int(events.t[0]))
        while recent[0].t[-1] < now - _HISTORY_US:
            recent.popleft()
        while trail and trail[0]["t"][-1] < now - _HISTORY_US - _TRAIL_US:
            trail.popleft()

    def _draw_until(self, now: int) -> None:
        assert self._start is not None
        views = [(s, [*self._events[n]], [*self._found[n]]) for n, s in self._cameras.items()]
        self._drawn = max(self._drawn, int((now - _HISTORY_US - self._start) / self._step_us))
        while (t := self._start + round((self._drawn + 1) * self._step_us)) <= now:
            self._video.add(t, partial(_picture, views, t, self._start))
            self._drawn += 1


def _picture(views: list[_View], t: int, start: int) -> Image:
    panels = [_panel(*view, t) for view in views]
    width = max(panel.shape[1] for panel in panels)
    picture = np.vstack([np.pad(p, ((0, 0), (0, width - p.shape[1]), (0, 0))) for p in panels])
    drawing.write(picture, f"{(t - start) / 1e6:.3f} s", (8, len(picture) - 10))
    return picture


def _panel(sensor: Size, packets: list[Events], found: list[Rows], t: int) -> Image:
    shown = [each[slice(*each.t.searchsorted([t - _EXPOSURE_US, t]))] for each in packets]
    image, size = Preview()(Events.concatenate(shown, sensor)), picture_size(sensor)
    picture = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_NEAREST_EXACT), np.uint8)
    trail = joined(found)
    trail = trail[(trail["t"] > t - _TRAIL_US) & (trail["t"] <= t)]
    scale, fine = size[0] / sensor[0], 2**_SUBPIXEL_BITS
    points = np.rint(((np.c_[trail["x"], trail["y"]] + 0.5) * scale - 0.5) * fine).astype(np.int32)
    lines = np.split(points, np.flatnonzero(np.diff(trail["track_id"])) + 1) if len(trail) else []
    cv2.polylines(picture, lines, False, _TRAIL_RGB, 1, cv2.LINE_AA, _SUBPIXEL_BITS)
    if len(trail) and trail["t"][-1] > t - _HOLD_US:
        radius = round(trail["radius"][-1] * scale * fine)
        cv2.circle(
            picture, points[-1].tolist(), radius, _CIRCLE_RGB, 2, cv2.LINE_AA, _SUBPIXEL_BITS
        )
    return picture
