"""How the camera turns from frame to frame, as homographies fitted to tracked corners."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core.camera import Floats
from evdata.core.samples import Image
from evdata.represent.brightness import grey

_Points = NDArray[np.float32]
_Chosen = NDArray[np.bool_]

_WORKING_WIDTH_PX = 320
_CORNERS, _MIN_CORNERS = 80, 12
_MIN_CORNER_STRENGTH = 1e-4
_STILL_PX, _INLIER_PX = 0.2, 0.7
_MIN_STILL_SHARE, _MIN_INLIER_SHARE, _RENEW_SHARE = 0.3, 0.4, 0.7
_MIN_SPREAD = 0.5
"""Of the frame's width or height. Corners that lie closer together may all be one object's."""
_CUT_CELLS, _SAME_CORRELATION, _MIN_SAME_CELLS = 8, 0.6, 0.1
_BLANK_ANCHOR_FRAMES = 10


def camera_path(images: Iterable[Image]) -> Iterator[tuple[Floats, bool]]:
    """For each frame `world_from_frame`, and whether a cut has just started a new world.

    Where corners do not tell, the camera is taken to stand still.
    """
    anchor, world_from_anchor, previous = None, np.eye(3), None
    for image in images:
        small, full_from_small = _shrunk(image)
        # Frames are matched to an anchor, not to each other, so that errors do not add up.
        anchor = anchor or _Anchor(small, np.eye(3))
        is_cut = not anchor.locate(small) and previous is not None and _differ(previous, small)
        world = np.eye(3) if is_cut else world_from_anchor @ np.linalg.inv(anchor.frame_from_anchor)
        if anchor.is_spent:
            anchor = _Anchor(small, np.eye(3) if is_cut else anchor.step)
            world_from_anchor = world / np.cbrt(np.linalg.det(world))
        previous = small
        yield full_from_small @ world @ np.linalg.inv(full_from_small), is_cut


def leftover(image: Image, nearly: Image) -> Floats:
    """`nearly_from_image`, for a picture that the path has laid over another but for its drift."""
    small, full_from_small = _shrunk(image)
    anchor = _Anchor(small, np.eye(3))
    anchor.locate(_shrunk(nearly)[0])
    return full_from_small @ anchor.frame_from_anchor @ np.linalg.inv(full_from_small)


def moved(points: Floats, homography: Floats) -> Floats:
    flat = np.reshape(points, (-1, 1, 2))
    return cv2.perspectiveTransform(flat, homography).reshape(points.shape)


def _shrunk(image: Image) -> tuple[Image, Floats]:
    shrink = max(image.shape[1] // _WORKING_WIDTH_PX, 1)
    small = cv2.resize(grey(image), None, None, 1 / shrink, 1 / shrink, cv2.INTER_AREA)
    offset = (shrink - 1) / 2
    return small, np.array([[shrink, 0, offset], [0, shrink, offset], [0, 0, 1]])


def _differ(a: Image, b: Image) -> bool:
    """By their detail, cell by cell: skies are all alike, and a large mover changes most cells."""
    first, second = (_detail(each).astype(np.float32) - 128 for each in (a, b))
    shared, energy = (
        cv2.resize(each, (_CUT_CELLS, _CUT_CELLS), interpolation=cv2.INTER_AREA)
        for each in (2 * first * second, first**2 + second**2)
    )
    return bool(np.mean(shared > _SAME_CORRELATION * energy) < _MIN_SAME_CELLS)


def _detail(image: Image) -> Image:
    """Without overall brightness, which exposure changes and the tracker takes for motion."""
    return cv2.addWeighted(image, 1, cv2.blur(image, (15, 15)), -1, 128)


class _Anchor:
    def __init__(self, image: Image, step: Floats) -> None:
        self.frame_from_anchor, self.step, self.is_spent = np.eye(3), step, False
        self._image, self._size, self._age = _detail(image), np.array(image.shape[::-1]), 0
        # Far apart, so that one busy object cannot outvote a plain background.
        found = cv2.goodFeaturesToTrack(self._image, _CORNERS, 0.002, self._size.max() / 16)
        corners = np.empty((0, 2), np.float32) if found is None else found.reshape(-1, 2)
        x, y = corners.astype(int).T
        self._corners = corners[cv2.cornerMinEigenVal(self._image, 3)[y, x] > _MIN_CORNER_STRENGTH]

    def locate(self, image: Image) -> bool:
        """Update `frame_from_anchor`. Returns whether the anchor's scene is still in view."""
        self._age += 1
        if len(self._corners) < _MIN_CORNERS or not self._spread(self._corners).any():
            self.is_spent = self._age > _BLANK_ANCHOR_FRAMES
            return True
        found, is_found, _ = cv2.calcOpticalFlowPyrLK(
            self._image,
            _detail(image),
            self._corners,
            moved(self._corners, self.step @ self.frame_from_anchor),
            winSize=(11, 11),
            flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        )
        before, after = (points[is_found.ravel() > 0] for points in (self._corners, found))
        fitted, agrees = self._fit(before, after)
        share = agrees.sum() / len(self._corners)
        is_sound = share >= _MIN_INLIER_SHARE and self._spread(before[agrees]).any()
        is_sound = is_sound and np.linalg.det(fitted) > 0
        self.is_spent = bool(share < _RENEW_SHARE or not is_sound)
        fitted = fitted if is_sound else self.frame_from_anchor
        self.step, self.frame_from_anchor = fitted @ np.linalg.inv(self.frame_from_anchor), fitted
        return bool(is_sound)

    def _fit(self, before: _Points, after: _Points) -> tuple[Floats, _Chosen]:
        """The simplest motion that explains the corners, and which of them it does."""
        shifts = np.linalg.norm(after - before, axis=1)
        still, is_still = (np.eye(3), shifts < _INLIER_PX), shifts < _STILL_PX
        if len(before) < _MIN_CORNERS or (
            is_still.mean() >= _MIN_STILL_SHARE and self._spread(before[is_still]).any()
        ):
            return still
        # Under an empty sky the corners lie in a strip, which does not fix a perspective.
        if self._spread(before).all():
            fitted, agrees = cv2.findHomography(before, after, cv2.RANSAC, _INLIER_PX)
        else:
            fitted, agrees = cv2.estimateAffinePartial2D(
                before, after, ransacReprojThreshold=_INLIER_PX
            )
        return still if fitted is None else (np.vstack([fitted, [0, 0, 1]])[:3], agrees.ravel() > 0)

    def _spread(self, points: _Points) -> _Chosen:
        return np.ptp(points, axis=0) > _MIN_SPREAD * self._size
