"""Finds a board in one image, and follows it through many."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.calibrate.find.growth import BoardMap, grow, spans_plane
from evdata.calibrate.find.symmetry import Picture
from evdata.calibrate.find.tags import TagReader
from evdata.core.camera import Floats
from evdata.core.samples import Image
from evdata.formats.calibration.boards import Board, Checkerboard, CircleGrid
from evdata.represent.brightness import grey

_SEARCH_PX = 1300
"""Larger images are searched at a smaller size, and measured at their own."""
_BLUR_PX = 0.8
_FOLLOWED_IMAGES = 12
_MAX_PAUSE = 6
_MIN_AGREEING_TAGS = 0.7
_QUICK_CHECKERBOARD = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_FAST_CHECK


class Finder:
    """Pixels are (points, 2), and NaN where a point is unseen."""

    def __init__(self, board: Board, blur_px: float = _BLUR_PX) -> None:
        self.board, self._blur_px = board, blur_px
        self._reader = TagReader(board.tags) if board.tags else None
        self._recent: list[Floats] = []
        self._last = np.zeros((len(board.points), 2))
        self._until_search = self._pause = 0

    def find(self, image: NDArray[Any]) -> Floats | None:
        found = self._search(image := grey(image), self._picture(image))
        self._last = self._last if found is None else found
        return found

    def follow(self, image: NDArray[Any]) -> Floats | None:
        """For the frames of a video. It keeps a board that is partly hidden or hard to read."""
        picture = self._picture(image := grey(image))
        found = self._predicted(picture)
        self._until_search -= 1
        if self._until_search <= 0 or (found is None and self._recent):
            searched = self._search(image, picture)
            found = found if searched is None else searched
            # A search that fails is slow, so they thin out while the board is away.
            self._pause = min(self._pause + 1, _MAX_PAUSE) if found is None else 0
            self._until_search = self._pause or _FOLLOWED_IMAGES
        self._last = self._last if found is None else found
        self._recent = [] if found is None else [*self._recent[-1:], found]
        if len(self._recent) == 1:
            self._until_search = 0
        return found

    def _picture(self, image: NDArray[Any]) -> Picture:
        return cv2.GaussianBlur(image.astype(np.float32), (0, 0), self._blur_px)

    def _predicted(self, picture: Picture) -> Floats | None:
        if not self._recent:
            return None
        ahead = 2 * self._recent[-1] - self._recent[0]
        places = self.board.points[seen := np.isfinite(ahead[:, 0]), :2]
        if not spans_plane(places, self.board.pitch):
            return None
        found = grow(picture, self.board, places, ahead[seen])
        if found is None or np.isfinite(found[:, 0]).sum() < 0.6 * seen.sum():
            return None
        # A slip to the next corner or disc would look just as good.
        mapping = BoardMap(places, ahead[seen])
        reach_px = np.linalg.norm(
            mapping(places + self.board.reach / 2**0.5) - ahead[seen], axis=-1
        )
        missed = np.nanmedian(np.linalg.norm(found - ahead, axis=-1))
        return found if missed < 0.6 * np.median(reach_px) else None

    def _like_last(self, found: Floats) -> Floats:
        """Numbered as in the image before, where the board looks the same when turned."""
        options = [found[order] for order in self.board.symmetries]
        return min(options, key=lambda each: np.nansum((each - self._last) ** 2))

    def _search(self, image: NDArray[Any], picture: Picture) -> Floats | None:
        shrink = -(-max(image.shape) // _SEARCH_PX)
        small = to_bytes(image, shrink)
        for places, pixels in self._seeds(small):
            pixels = (pixels + 0.5) * shrink - 0.5
            found = grow(picture, self.board, places, pixels)
            if found is not None and self._agrees(found, places, pixels):
                return self._like_last(found)
        return None

    def _agrees(self, found: Floats, places: Floats, pixels: Floats) -> bool:
        flat, seen = self.board.points[:, :2], np.isfinite(found[:, 0])
        mapping = BoardMap(flat[seen], found[seen])
        allowed = np.linalg.norm(mapping(places + self.board.reach) - mapping(places), axis=-1)
        return bool(np.median(np.linalg.norm(mapping(places) - pixels, axis=-1) / allowed) < 0.5)

    def _seeds(self, image: Image) -> Iterator[tuple[Floats, Floats]]:
        """Places on the board with their rough pixels, the likeliest and cheapest first."""
        board = self.board
        if self._reader and board.tags:
            for ids, corners in self._reader.attempts(image):
                agreed = _agreeing(board.tags.corners[ids], corners)
                if agreed.sum() >= max(2, _MIN_AGREEING_TAGS * len(ids)):
                    yield (
                        board.tags.corners[ids[agreed]].reshape(-1, 2),
                        corners[agreed].reshape(-1, 2),
                    )
        elif isinstance(board, Checkerboard | CircleGrid):
            for pixels in _grids(image, board):
                yield (
                    board.points[:, :2],
                    _seen_from_front(board, pixels.reshape(-1, 2).astype(float)),
                )


def to_bytes(image: NDArray[Any], shrink: int = 1) -> Image:
    if shrink > 1:
        image = cv2.resize(image, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    if image.dtype == np.uint8:
        return image
    return cv2.normalize(image, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def _agreeing(places: Floats, corners: Floats) -> NDArray[np.bool_]:
    """The tags that lie where the others say they should, to within half their size."""
    side = np.median(np.linalg.norm(corners[:, 0] - corners[:, 1], axis=-1))
    inliers = cv2.findHomography(
        places.reshape(-1, 2), corners.reshape(-1, 2), cv2.RANSAC, side / 2
    )[1]
    return np.zeros(len(places), bool) if inliers is None else inliers.reshape(-1, 4).all(axis=1)


def _grids(image: Image, board: Checkerboard | CircleGrid) -> Iterator[Floats]:
    shape = board.target_cols, board.target_rows
    if min(shape) < 3:
        return
    if isinstance(board, Checkerboard):
        for search, flags in (
            (cv2.findChessboardCorners, _QUICK_CHECKERBOARD),
            (cv2.findChessboardCornersSB, 0),
        ):
            is_found, pixels = search(image, shape, flags=flags)
            if is_found:
                yield pixels
        return
    settings = cv2.SimpleBlobDetector.Params()
    settings.minArea, settings.maxArea = 12, image.size / len(board.points)
    settings.minConvexity, settings.minDistBetweenBlobs = 0.85, 4
    settings.minThreshold, settings.maxThreshold, settings.thresholdStep = 30, 230, 20
    blobs = cv2.SimpleBlobDetector.create(settings)
    layout = cv2.CALIB_CB_ASYMMETRIC_GRID if board.asymmetric_grid else cv2.CALIB_CB_SYMMETRIC_GRID
    stretched = cv2.normalize(image, None, 0, 255, cv2.NORM_MINMAX)
    for shown, flags in product(
        (stretched, ~stretched), (layout, layout | cv2.CALIB_CB_CLUSTERING)
    ):
        is_found, pixels = cv2.findCirclesGrid(shown, shape, flags=flags, blobDetector=blobs)
        if is_found:
            yield pixels


def _seen_from_front(board: Checkerboard | CircleGrid, pixels: Floats) -> Floats:
    """A grid's rows can be found in either order, of which one is the board's mirror image."""
    linear = np.linalg.lstsq(np.c_[board.points[:, :2], np.ones(len(pixels))], pixels)[0][:2]
    if np.linalg.det(linear) < 0:
        return pixels
    return pixels.reshape(board.target_rows, -1, 2)[::-1].reshape(-1, 2)
