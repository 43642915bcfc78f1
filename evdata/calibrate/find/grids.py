"""Whole checkerboards and circle grids, by OpenCV's searches."""

from collections.abc import Iterator
from itertools import product

import cv2
import numpy as np

from evdata.calibrate.find.growth import BoardMap, centres_near, is_point
from evdata.calibrate.find.symmetry import Picture
from evdata.core.camera import Floats
from evdata.core.samples import Image
from evdata.formats.calibration.boards import Checkerboard, CircleGrid

_QUICK = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_FAST_CHECK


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
    settings = cv2.SimpleBlobDetector.Params()
    settings.minArea, settings.maxArea = 12, image.size / len(board.points)
    settings.minConvexity, settings.minDistBetweenBlobs = 0.85, 4
    settings.minThreshold, settings.maxThreshold, settings.thresholdStep = 30, 230, 20
    blobs, shape = cv2.SimpleBlobDetector.create(settings), (board.target_cols, board.target_rows)
    layout = cv2.CALIB_CB_ASYMMETRIC_GRID if board.asymmetric_grid else cv2.CALIB_CB_SYMMETRIC_GRID
    stretched = cv2.normalize(image, None, 0, 255, cv2.NORM_MINMAX)
    for shown, extra in product((stretched, ~stretched), (0, cv2.CALIB_CB_CLUSTERING)):
        yield cv2.findCirclesGrid(shown, shape, flags=layout | extra, blobDetector=blobs)


def _seen_from_front(board: Checkerboard | CircleGrid, pixels: Floats) -> Floats:
    """A grid's rows can be found in either order, of which one is the board's mirror image."""
    linear = np.linalg.lstsq(np.c_[board.points[:, :2], np.ones(len(pixels))], pixels)[0][:2]
    if np.linalg.det(linear) < 0:
        return pixels
    return pixels.reshape(board.target_rows, -1, 2)[::-1].reshape(-1, 2)
