"""The small pixel grid on which two cameras are compared."""

import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core.camera import Floats, pixel_grid
from evdata.core.model import Size
from evdata.store.recording import Recording

Picture = NDArray[np.float32]

_MAX_WIDTH = 640


class Grid:
    """A camera's pixels, in square cells."""

    def __init__(self, size: Size) -> None:
        self.cell = math.ceil(size[0] / _MAX_WIDTH)
        self.shape = math.ceil(size[1] / self.cell), math.ceil(size[0] / self.cell)

    def points(self) -> Floats:
        """(rows, columns, 2): the x and y of every cell."""
        return pixel_grid(self.shape[::-1])

    def pixels(self, points: Floats) -> Floats:
        return (points + 0.5) * self.cell - 0.5

    def cells(self, x: NDArray[np.uint16], y: NDArray[np.uint16]) -> NDArray[np.int32]:
        """The flat index of each pixel's cell."""
        return (y // self.cell).astype(np.int32) * self.shape[1] + x // self.cell

    def picture(self, cells: NDArray[np.int32], weights: Picture | None = None) -> Picture:
        return np.bincount(cells, weights, math.prod(self.shape)).reshape(self.shape).astype("f4")


class View:
    """Brings one camera's pictures to the width of another's grid.

    With a calibration or a shared lens they also land on that grid, up to parallax.
    """

    def __init__(self, recording: Recording, stream: str, onto: str) -> None:
        self.onto, self.size, self.grid = onto, recording[stream].size, Grid(recording[onto].size)
        self.shares_lens = recording.share_pixels(onto, stream)
        self.is_aligned = self.shares_lens or recording.is_calibrated(onto, stream)
        height, width = self.grid.shape
        if not self.shares_lens:
            height = max(round(self.size[1] * width / self.size[0]), 2)
        self._small = width, height
        self._lookup = None
        if self.is_aligned and not self.shares_lens:
            pixels = recording.rig.warp(onto, stream, self.grid.pixels(self.grid.points()))
            lookup = (pixels + 0.5) * np.divide(self._small, self.size) - 0.5
            self._lookup = np.nan_to_num(lookup, nan=-1e4).astype("f4")
        rows = (np.indices((height, width), np.float32)[0] + 0.5) / height - 0.5
        self.rows = self.place(rows)
        """The camera's row at each place, from -0.5 at its top to 0.5 at its bottom."""
        self.seen = self.place(np.ones_like(rows))

    def shrink(self, image: NDArray[Any]) -> NDArray[Any]:
        return cv2.resize(image, self._small, interpolation=cv2.INTER_AREA)

    def place(self, small: Picture) -> Picture:
        return small if self._lookup is None else sample(small, self._lookup)

    def own_pixels(self, points: Floats) -> Floats:
        """Of points in a picture that no calibration has moved."""
        return (points + 0.5) * np.divide(self.size, self._small) - 0.5


def blur(picture: Picture, sigma: float) -> Picture:
    return cv2.GaussianBlur(picture, (0, 0), sigma)


def sample(picture: Picture, points: Floats | Picture) -> Picture:
    """At (m, n, 2) points. It reads 0 outside."""
    return cv2.remap(picture, points.astype("f4", copy=False), None, cv2.INTER_LINEAR)
