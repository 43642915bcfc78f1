"""The paper's pipeline: EROS, and OpenCV's Hough circles over the image and then in a region."""

import cv2
import numpy as np

from evdata.core.events import Events
from evdata.core.model import Size
from evdata.core.samples import Image, Rows
from evdata.represent.eros import Eros
from evdata.tasks.ball.see.baselines.base import Baseline, Circle
from evdata.tasks.ball.see.hough import LARGEST_PX, SMALLEST_PX
from evdata.tasks.ball.see.rivals import DETECTION

EROS_RADIUS = 10

_BLUR, _STEP, _EDGE, _VOTES = 0.6, 1.0, 100, 8
"""The most accurate of a grid of settings on simulated rallies, HOUGH_GRADIENT_ALT's included."""
_PATIENCE = 8


def blurred(surface: Image) -> Image:
    return np.asarray(cv2.GaussianBlur(surface, (5, 5), _BLUR), np.uint8)


def lately(eros: Eros, events: Events) -> Image:
    """EROS keeps noise for ever, which makes a search of all of it a hundred times slower."""
    surface = np.zeros(eros.size[::-1], np.uint8)
    surface[events.y, events.x] = eros.at(events.x, events.y)
    return surface


def hough_circles(image: Image, smallest: float, largest: float) -> list[Circle]:
    """The most votes first."""
    radii = int(smallest), int(largest) + 1
    found = cv2.HoughCircles(image, cv2.HOUGH_GRADIENT, _STEP, 20, None, _EDGE, _VOTES, *radii)
    return [] if found is None else found[0].tolist()


class OpenCvHough(Baseline):
    step_us, retry_us, memory_us = 240, 10_000, 4000

    def __init__(self, size: Size) -> None:
        super().__init__(size)
        self.eros, self._misses = Eros(size, EROS_RADIUS), 0

    def see(self, events: Events) -> None:
        super().see(events)
        self.eros.update(events)

    def find(self) -> Circle | None:
        """The circle that is busiest for its size."""
        x, y = self._latest.x, self._latest.y

        def activity(circle: Circle) -> float:
            return (np.hypot(x - circle[0], y - circle[1]) < circle[2] + 1).sum() / circle[2] ** 2

        circles = hough_circles(
            blurred(lately(self.eros, self._latest)), SMALLEST_PX + 1, LARGEST_PX - 4
        )
        return max(circles[:100], key=activity, default=None)

    def follow(self, t: int, events: Events, circle: Circle, is_new: bool) -> tuple[Rows, bool]:
        (x, y, radius), reach = circle, 2 * circle[2] + 8
        left, top = max(int(x - reach), 0), max(int(y - reach), 0)
        right, bottom = min(int(x + reach), self.size[0]), min(int(y + reach), self.size[1])
        is_near = (abs(events.x - x) < reach) & (abs(events.y - y) < reach)
        circles = []
        if is_near.any():
            region = self.eros.at(np.arange(left, right), np.arange(top, bottom)[:, None])
            sizes = max(0.7 * radius, SMALLEST_PX + 1), min(1.3 * radius, LARGEST_PX)
            circles = hough_circles(blurred(region), *sizes)[:1]
        self._misses = 0 if circles else 1 + self._misses * (not is_new)
        rows = [(t, left + x, top + y, radius, 0, 0, 1, 0) for x, y, radius in circles]
        return np.array(rows, DETECTION), self._misses < _PATIENCE
