"""The paper's stand-in for an event sensor, its equation 3."""

import numpy as np

from evdata.core.events import Events
from evdata.simulate.sensor import LogImage
from evdata.simulate.stages import SensorOptions


class DifferenceOfLogs:
    """Counts the whole thresholds between two images, and forgets what is left over.

    It has no noise, and its events all lie halfway between the images.
    """

    def __init__(self, t: int, image: LogImage, options: SensorOptions) -> None:
        self._t, self._image, self._threshold = t, image, options.threshold

    def advance(self, t: int, image: LogImage) -> Events:
        counts = ((image - self._image) / self._threshold).astype(np.int32).ravel()
        pixels = np.flatnonzero(counts)
        pixels = np.repeat(pixels, np.abs(counts[pixels]))
        y, x = np.divmod(pixels, image.shape[1])
        times = np.full(len(pixels), (self._t + t) // 2)
        self._t, self._image = t, image
        return Events(times, x, y, counts[pixels] > 0, (image.shape[1], image.shape[0]))
