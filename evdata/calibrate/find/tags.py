"""Reads the tags of an AprilGrid or a ChArUco board.

An AprilGrid's tags touch the squares between them, so outlines are traced on thinned ink, and the
cells are then read from the image as it came.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core.camera import Floats, pixel_grid
from evdata.core.samples import Image
from evdata.formats.calibration.boards import Tags

_MIN_SIDE_PX = 9
_MAX_QUADS = 4000
_UNIT_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
_ATTEMPTS = ((1, 2, 12), (1, 3, 24), (2, 4, 24), (1, 5, 8), (2, 2, 12), (0.5, 3, 12))
"""The zoom, the thinning in pixels, and how many threshold windows fit across the image."""


class TagReader:
    def __init__(self, tags: Tags) -> None:
        self._side, edge = tags.cells.shape[1], tags.border
        self._is_code = np.pad(np.ones((self._side - 2 * edge,) * 2, bool), edge).ravel()
        turned = np.stack([np.rot90(tags.cells, -turn, (1, 2)) for turn in range(4)], 1)
        self._codes = np.where(turned.reshape(-1, self._side**2)[:, self._is_code], 1.0, -1.0)
        self._allowed_errors = max(0, (int(self._is_code.sum()) - 18) // 6)
        centres = (pixel_grid((self._side, self._side)).reshape(-1, 2) + 0.5) / self._side
        self._cell_centres = np.c_[centres, np.ones(len(centres))].T

    def read(self, image: Image) -> dict[int, Floats]:
        """Every tag that any attempt finds: its (4, 2) corners, by id."""
        attempts = reversed(list(self.attempts(image)))
        return {int(n): quad for found in attempts for n, quad in zip(*found, strict=True)}

    def attempts(self, image: Image) -> Iterator[tuple[NDArray[np.intp], Floats]]:
        """Ids and their (4, 2) corners in pixels, found in a different way each time."""
        for zoom, thinning, windows in _ATTEMPTS:
            zoomed = image if zoom == 1 else cv2.resize(image, None, fx=zoom, fy=zoom)
            quads = (_quads(zoomed, thinning, windows) + 0.5) / zoom - 0.5
            if len(quads) and len((found := self._read(image, quads))[0]):
                yield found

    def _read(self, image: Image, quads: Floats) -> tuple[NDArray[np.intp], Floats]:
        warps = [cv2.getPerspectiveTransform(_UNIT_SQUARE, quad) for quad in quads.astype("f4")]
        x, y, w = np.moveaxis(np.array(warps) @ self._cell_centres, 1, 0).astype(np.float32)
        with np.errstate(all="ignore"):
            cells = cv2.remap(image, x / w, y / w, cv2.INTER_LINEAR).astype(float)
        # Blur mixes each cell with its neighbours; take some of that back.
        square = np.pad(cells.reshape(-1, self._side, self._side), ((0, 0), (1, 1), (1, 1)), "edge")
        around = (
            square[:, :-2, 1:-1] + square[:, 2:, 1:-1] + square[:, 1:-1, :-2] + square[:, 1:-1, 2:]
        )
        code = (cells - 0.1 * around.reshape(cells.shape))[:, self._is_code]
        agreement = np.sign(code - code.mean(axis=1, keepdims=True)) @ self._codes.T
        best = agreement.argmax(axis=1)
        errors = (code.shape[1] - agreement.max(axis=1)) / 2
        has_border = cells[:, ~self._is_code].mean(axis=1) < cells[:, self._is_code].mean(axis=1)
        (read,) = np.nonzero((errors <= self._allowed_errors) & has_border)
        ids, turns = np.divmod(best[read], 4)
        corners = quads[read[:, None], (np.arange(4) + turns[:, None]) % 4]
        once = np.bincount(ids)[ids] == 1
        return ids[once], corners[once]


def _quads(image: Image, thinning: int, windows: int) -> Floats:
    """The dark quadrilaterals, (n, 4, 2), clockwise."""
    window = max(image.shape) // windows | 1
    low, high = cv2.minMaxLoc(image)[:2]
    ink = cv2.adaptiveThreshold(
        image,
        1,
        cv2.ADAPTIVE_THRESH_MEAN_C,
        cv2.THRESH_BINARY_INV,
        max(window, 3),
        (high - low) / 40,
    )
    ink = cv2.erode(ink, np.ones((thinning, thinning), np.uint8))
    quads = []
    for outline in cv2.findContours(ink, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]:
        # Holes run the other way round, which makes their area positive.
        if len(outline) >= 4 and (area := -cv2.contourArea(outline, True)) >= _MIN_SIDE_PX**2:
            hull = cv2.convexHull(outline)
            if len(hull) >= 4 and area > 0.7 * cv2.contourArea(hull):
                quad = cv2.approxPolyN(hull.astype(np.float32), 4).reshape(-1, 2)
                if len(quad) == 4 and area > 0.65 * cv2.contourArea(quad):
                    quads.append(quad)
    corners = np.array(quads[:_MAX_QUADS], float).reshape(-1, 4, 2)
    # Undo the thinning, which is one-sided where it is even.
    outward = corners - corners.mean(axis=1, keepdims=True)
    outward *= 0.5**0.5 * thinning / np.linalg.norm(outward, axis=-1, keepdims=True)
    return corners + outward - (1 - thinning % 2) / 2
