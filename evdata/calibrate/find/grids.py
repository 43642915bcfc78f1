"""Whole checkerboards and circle grids, by OpenCV's searches."""

from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from evdata.calibrate.find.board_map import BoardMap
from evdata.calibrate.find.growth import centres_near, is_point
from evdata.calibrate.find.symmetry import Picture, find_centres
from evdata.core.camera import Floats
from evdata.core.samples import Image
from evdata.formats.calibration.boards import Checkerboard, CircleGrid

_QUICK = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_FAST_CHECK
_MIN_DISC_PX, _MAX_PITCH_RADII = 20, 14
_DISC_MISMATCHES = 0.06, 0.3
"""The first keeps out clutter; the second lets in circles on an uneven ground."""


def find_grids(image: Image, board: Checkerboard | CircleGrid) -> Iterator[Floats]:
    """Rough pixels of all the points, the cheapest search first."""
    shape = board.target_cols, board.target_rows
    if min(shape) < 3:
        return
    searches = _squares(image, shape) if isinstance(board, Checkerboard) else _circles(image, board)
    for is_found, pixels in searches:
        if is_found:
            yield _seen_from_front(board, pixels.reshape(-1, 2).astype(float))


def goes_on(picture: Picture, board: Checkerboard, mapping: BoardMap) -> bool:
    """Whether there are corners beyond an edge, so that this is only a part of a larger board."""
    cell = np.array([board.col_spacing_meters, board.row_spacing_meters])
    grid = board.points[:, :2].reshape(board.target_rows, -1, 2)
    across, up = np.diag(cell)
    sides = grid[0] - up, grid[-1] + up, grid[:, 0] - across, grid[:, -1] + across
    return any(is_point(centres_near(picture, board, mapping, side)).mean() > 0.7 for side in sides)


def _squares(image: Image, shape: tuple[int, int]) -> Iterator[tuple[bool, Floats]]:
    yield cv2.findChessboardCorners(image, shape, flags=_QUICK)
    yield cv2.findChessboardCornersSB(image, shape)


def _circles(image: Image, board: CircleGrid) -> Iterator[tuple[bool, Floats]]:
    shape, count = (board.target_cols, board.target_rows), len(board.points)
    layout = cv2.CALIB_CB_ASYMMETRIC_GRID if board.asymmetric_grid else cv2.CALIB_CB_SYMMETRIC_GRID
    smooth = cv2.GaussianBlur(image, (0, 0), 1.2)
    for shown, windows in product((smooth, ~smooth), (5, 14)):
        centres, radii, mismatch = _discs(shown, max(image.shape) // windows | 3)
        for limit, extra in product(_DISC_MISMATCHES, (0, cv2.CALIB_CB_CLUSTERING)):
            chosen = _crowded(centres[mismatch < limit], radii[mismatch < limit]).astype("f4")
            # OpenCV's search slows steeply with the number of candidates.
            if count <= len(chosen) <= 2 * count + 20:
                settings = cv2.CirclesGridFinderParameters()
                yield cv2.findCirclesGrid(chosen[:, None], shape, layout | extra, None, settings)


def _discs(image: Image, window: int) -> tuple[Floats, Floats, Floats]:
    """The centres and radii of dark blobs, and how far from symmetric their surroundings are."""
    margin = np.ptp(image) / 10
    ink = cv2.adaptiveThreshold(
        image, 1, cv2.ADAPTIVE_THRESH_MEAN_C, cv2.THRESH_BINARY_INV, window, margin
    )
    _, _, boxes, centres = cv2.connectedComponentsWithStats(ink)
    sides, areas = boxes[:, 2:4], boxes[:, 4]
    is_blob = (
        (areas >= _MIN_DISC_PX)
        & (areas > 0.5 * sides.prod(axis=1))
        & (sides.max(axis=1) < 2 * window)
    )
    windows = np.zeros((is_blob.sum(), 5, 2))
    windows[:, [0, 1], [0, 1]] = 0.75 * sides[is_blob]
    found = find_centres(image.astype(np.float32), centres[is_blob], windows, discs=True)
    good = np.isfinite(found.pixels[:, 0]) & (found.likeness > 0.5)
    return found.pixels[good], np.sqrt(areas[is_blob][good] / np.pi), found.mismatch[good]


def _crowded(centres: Floats, radii: Floats) -> Floats:
    """Those with two or more neighbours of their own size, as every circle of a grid has."""
    alike = np.abs(np.log(radii[:, None] / radii)) < np.log(1.3)
    near = cdist(centres, centres) < _MAX_PITCH_RADII * radii[:, None]
    return centres[(alike & near).sum(axis=1) > 2]


def _seen_from_front(board: Checkerboard | CircleGrid, pixels: Floats) -> Floats:
    """A grid's rows can be found in either order, of which one is the board's mirror image."""
    linear = np.linalg.lstsq(np.c_[board.points[:, :2], np.ones(len(pixels))], pixels)[0][:2]
    if np.linalg.det(linear) < 0:
        return pixels
    return pixels.reshape(board.target_rows, -1, 2)[::-1].reshape(-1, 2)
