"""Depth as another camera of the rig would have measured it."""

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core.errors import NotReadyError
from evdata.store.recording import Recording

Depth = NDArray[np.float32]
"""(h, w) metres along the optical axis, and NaN where unknown."""


class DepthView:
    """Each point moves by its own parallax, and the nearest one on a pixel hides the others."""

    def __init__(self, recording: Recording, depth: str, camera: str) -> None:
        self._is_same = recording.share_pixels(depth, camera)
        if self._is_same:
            return
        if not recording.is_calibrated(depth, camera):
            raise NotReadyError(
                f"the rig of {recording.name} does not place {depth} and {camera}; "
                "run `evdata calibrate` or `evdata rig import`"
            )
        source, self._camera = recording.rig[depth], recording.rig[camera]
        transform = recording.rig.transform(depth, camera)
        pixels = np.stack(np.meshgrid(*map(np.arange, source.size)), -1).reshape(-1, 2)
        rays = source.unproject(pixels)
        self._rays, self._shift = rays / rays[:, 2:] @ transform[:3, :3].T, transform[:3, 3]
        # A coarser depth pixel must cover several of ours, or the background shows through.
        self._side = int(np.ceil(self._camera.matrix[0, 0] / source.matrix[0, 0] - 0.01))

    def __call__(self, depth: Depth) -> Depth:
        if self._is_same:
            return depth
        points = self._rays * depth.reshape(-1, 1) + self._shift
        points = points[points[:, 2] > 0]
        side, (width, height) = self._side, self._camera.size
        first = np.rint(self._camera.project(points) - (side - 1) / 2) + side
        is_seen = ((first >= 0) & (first < (width + side, height + side))).all(-1)
        x, y = first[is_seen].astype(int).T
        nearest = np.full((height + side, width + side), np.inf, np.float32)
        np.minimum.at(nearest, (y, x), points[is_seen, 2].astype(np.float32))
        square = np.ones((side, side), np.uint8)
        spread = cv2.erode(nearest, square, anchor=(side - 1, side - 1))[side:, side:]
        return np.where(spread < np.finfo(np.float32).max, spread, np.float32(np.nan))
