"""Finds a board in one image, and follows it through many."""

from collections.abc import Iterator
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.calibrate.find.board_map import BoardMap
from evdata.calibrate.find.grids import find_grids, goes_on
from evdata.calibrate.find.growth import grow, spans_plane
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
_MIN_AGREEING = 0.7


class Finder:
    """Pixels are (points, 2), and NaN where a point is unseen."""

    def __init__(self, board: Board, blur_px: float = _BLUR_PX) -> None:
        self.board = board
        self._blur = cv2.getGaussianKernel(2 * round(2.5 * blur_px) + 1, blur_px, cv2.CV_32F)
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
        return cv2.sepFilter2D(image, cv2.CV_32F, self._blur, self._blur)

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
        reach_px = BoardMap(places, ahead[seen]).length(places, self.board.reach)
        missed = np.nanmedian(np.linalg.norm(found - ahead, axis=-1))
        return found if missed < 0.6 * np.median(reach_px) else None

    def _like_last(self, found: Floats) -> Floats:
        """Numbered as in the image before, where the board looks the same when turned."""
        options = [found[order] for order in self.board.symmetries]
        return min(options, key=lambda each: np.nansum((each - self._last) ** 2))

    def _search(self, image: NDArray[Any], picture: Picture) -> Floats | None:
        shrink = -(-max(image.shape) // _SEARCH_PX)
        small = to_bytes(image, shrink)
        for places, pixels, is_seed in self._candidates(small):
            pixels = (pixels + 0.5) * shrink - 0.5
            found = grow(picture, self.board, places[is_seed], pixels[is_seed])
            if found is None:
                continue
            mapping = BoardMap.through(self.board, found)
            if _agrees(self.board, mapping, places, pixels):
                is_part = isinstance(self.board, Checkerboard) and goes_on(
                    picture, self.board, mapping
                )
                return None if is_part else self._like_last(found)
            if self._reader:
                # Tags are not misread, so they are laid out otherwise than the target file says.
                break
        return None

    def _candidates(self, image: Image) -> Iterator[tuple[Floats, Floats, NDArray[np.bool_]]]:
        """Places on the board, their rough pixels, and which of them to start from."""
        board = self.board
        if self._reader and board.tags:
            for ids, corners in self._reader.attempts(image):
                places = board.tags.corners[ids]
                if (in_plane := _in_one_plane(places, corners)).sum() >= 2:
                    yield places.reshape(-1, 2), corners.reshape(-1, 2), in_plane.repeat(4)
        elif isinstance(board, Checkerboard | CircleGrid):
            for pixels in find_grids(image, board):
                yield board.points[:, :2], pixels, np.ones(len(pixels), bool)


def to_bytes(image: NDArray[Any], shrink: int = 1) -> Image:
    if shrink > 1:
        image = cv2.resize(image, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    if image.dtype == np.uint8:
        return image
    return cv2.normalize(image, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)


def _in_one_plane(places: Floats, corners: Floats) -> NDArray[np.bool_]:
    """The tags that lie where the others say they should, to within half their size."""
    side = np.median(np.linalg.norm(corners[:, 0] - corners[:, 1], axis=-1))
    inliers = cv2.findHomography(
        places.reshape(-1, 2), corners.reshape(-1, 2), cv2.RANSAC, side / 2
    )[1]
    return np.zeros(len(places), bool) if inliers is None else inliers.reshape(-1, 4).all(axis=1)


def _agrees(board: Board, mapping: BoardMap, places: Floats, pixels: Floats) -> bool:
    gaps = np.linalg.norm(mapping(places) - pixels, axis=-1)
    return bool(np.mean(gaps < mapping.length(places, 0.3 * board.pitch)) >= _MIN_AGREEING)
