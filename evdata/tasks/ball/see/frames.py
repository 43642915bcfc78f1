"""The ball in a frame camera, by frame differencing and the shape of what differs."""

from collections import deque
from typing import NamedTuple

import cv2
import numpy as np

from evdata.core.samples import Image, Rows
from evdata.represent.brightness import grey
from evdata.tasks.ball.see.evidence import LEAST_PACE
from evdata.tasks.ball.see.hough import LARGEST_PX, SMALLEST_PX
from evdata.tasks.ball.see.rivals import DETECTION

_PAST_US = 20_000, 40_000
"""What differs from the frames this long ago, both of them, is here now and was not there then."""
_THRESHOLD = 16
_LONGEST_BLUR = 2.0
_WORST_MISFIT, _WORST_FIRST_MISFIT = 0.2, 0.1
_MOST_PACE, _MOST_BLOBS = 2.0, 200
_MARGIN_PX = 3
_GAMMA = 2.2


class _Blob(NamedTuple):
    x: float
    y: float
    radius: float
    misfit: float
    """The share of its area by which it differs from an ellipse."""


class FrameDetector:
    """Call it on each frame in turn. It takes two frames in a row to tell that a blob flies."""

    def __init__(self) -> None:
        self._past: deque[tuple[int, Image]] = deque()
        self._blobs: list[_Blob] = []
        self._ball: _Blob | None = None
        self._velocity, self._track = 0j, 0

    def __call__(self, t: int, frame: Image) -> Rows:
        """No `DETECTION`, or one."""
        frame, past = grey(frame), self._past
        if frame.dtype != np.uint8:
            frame = (frame >> 8).astype(np.uint8)
        while len(past) > 2 and t - past[1][0] >= _PAST_US[1]:
            past.popleft()
        found = []
        if len(past) > 1:
            nearer = min(list(past)[1:], key=lambda then: abs(t - then[0] - _PAST_US[0]))
            blobs = _blobs(frame, past[0][1], nearer[1])
            found, self._blobs = self._choose(blobs, t, (t - past[-1][0]) / 1000), blobs
        past.append((t, frame))
        return np.array(found, DETECTION)

    def _choose(self, blobs: list[_Blob], t: int, ms: float) -> list[tuple[float, ...]]:
        """Of the steps from a blob to a like one, that which goes on as before, or the roundest."""
        best, least = None, np.inf
        for blob, before in ((a, b) for a in blobs for b in self._blobs):
            velocity = complex(blob.x - before.x, blob.y - before.y) / ms
            pace, growth = abs(velocity) / blob.radius, abs(np.log(blob.radius / before.radius))
            turn = abs(velocity - self._velocity) / (abs(velocity) + abs(self._velocity) + 1e-9)
            goes_on = before is self._ball and turn < 0.6
            is_new = 3 * LEAST_PACE < pace < _MOST_PACE and blob.misfit < _WORST_FIRST_MISFIT
            cost = (
                (blob.misfit + before.misfit + growth) / np.sqrt(pace + 1e-9) * (1 - 0.7 * goes_on)
            )
            if growth < 0.15 and (is_new or (goes_on and pace > LEAST_PACE)) and cost < least:
                best, least = (blob, velocity, goes_on), cost
        self._ball = None
        if best is None:
            return []
        self._ball, self._velocity, goes_on = best
        self._track += not goes_on
        (x, y, radius, misfit), velocity = self._ball, 1000 * self._velocity
        return [(t, x, y, radius, velocity.real, velocity.imag, misfit * radius, self._track)]


def _blobs(frame: Image, older: Image, nearer: Image) -> list[_Blob]:
    change = cv2.min(cv2.absdiff(frame, older), cv2.absdiff(frame, nearer))
    mask = cv2.threshold(cv2.blur(change, (3, 3)), _THRESHOLD, 1, cv2.THRESH_BINARY)[1]
    blobs, (height, width) = [], frame.shape
    for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
        x, y, w, h = cv2.boundingRect(contour)
        left, top, right, bottom = (
            x - _MARGIN_PX,
            y - _MARGIN_PX,
            x + w + _MARGIN_PX,
            y + h + _MARGIN_PX,
        )
        is_inside = min(left, top) >= 0 and right <= width and bottom <= height
        is_sized = min(w, h) > 2 * SMALLEST_PX and max(w, h) < 2 * LARGEST_PX * _LONGEST_BLUR
        if is_inside and is_sized and cv2.contourArea(contour) > 0.4 * w * h:
            region = slice(top, bottom), slice(left, right)
            inside = cv2.fillConvexPoly(0 * mask[region], cv2.convexHull(contour) - (left, top), 1)
            if blob := _measured(frame[region], older[region], nearer[region], inside):
                blobs.append(blob._replace(x=blob.x + left, y=blob.y + top))
    return sorted(blobs, key=lambda blob: blob.misfit)[:_MOST_BLOBS]


def _measured(frame: Image, older: Image, nearer: Image, inside: Image) -> _Blob | None:
    """From the share of each pixel that the blob covers, which is linear in light."""
    behind = np.where(cv2.absdiff(frame, older) < cv2.absdiff(frame, nearer), older, nearer)
    now, then = ((image / np.float32(255)) ** _GAMMA for image in (frame, behind))
    contrast = np.median(now[inside > 0]) - then
    # Where the ball looks like what is behind it, only the outline as a whole can tell.
    is_plain = abs(contrast) > 0.25 * np.median(abs(contrast))
    cover = np.divide(now - then, contrast, cv2.erode(inside, None).astype("f4"), where=is_plain)
    cover = (1.4 * cover - 0.2).clip(0, 1) * cv2.dilate(inside, None)
    moments = cv2.moments(cover)
    if (area := moments["m00"]) < np.pi * SMALLEST_PX**2:
        return None
    centre = moments["m10"] / area, moments["m01"] / area
    spread = (
        np.array([[moments["mu20"], moments["mu11"]], [moments["mu11"], moments["mu02"]]]) / area
    )
    short, long = 2 * np.sqrt(np.linalg.eigvalsh(spread).clip(1e-6))
    if not (short > SMALLEST_PX and short < LARGEST_PX and long < _LONGEST_BLUR * short):
        return None
    offsets = np.moveaxis(np.indices(cover.shape)[::-1], 0, -1) - centre
    distance = np.sqrt(((offsets @ np.linalg.inv(spread)) * offsets).sum(-1)) / 2
    ellipse = (0.5 + (1 - distance) * short).clip(0, 1)
    misfit = abs(cover - ellipse).sum() / area + 0.1 * (long / short - 1)
    return _Blob(*centre, short, misfit) if misfit < _WORST_MISFIT else None
