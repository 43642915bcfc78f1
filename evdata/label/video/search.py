"""Shows a detector whole frames, tiles and close-ups, and returns its boxes in frame pixels."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from numpy.typing import NDArray

from evdata.core import progress
from evdata.core.boxes import (
    BOX,
    OUTWARD,
    Origin,
    area,
    centres,
    clip,
    corners,
    paired_iou,
    shared_area,
    sides,
    with_corners,
)
from evdata.core.camera import Floats
from evdata.core.samples import Image, Rows
from evdata.label.classes import is_guess, map_classes
from evdata.label.detectors import Detector, View
from evdata.label.stages import LabelDetect
from evdata.store.frame_stream import FrameStream

_Window = NDArray[np.int_]
"""Left, top, right and bottom."""

_DUPLICATE_IOU = 0.5
_TINY_PX, _TOUCH_PX, _PEER_SHARE = 20, 3, 0.8
_TILE_OVERLAP = 0.2
_CLOSE_UP_PX, _CLOSE_UP_SIZES = 160, 4
_CUT_OFF_PX = 2


class Search:
    def __init__(self, detector: Detector, frames: FrameStream, options: LabelDetect) -> None:
        self._detector, self._frames, self._options = detector, frames, options
        self.classes, self._class_ids = map_classes(options.classes, detector.classes)
        self.is_guess = [
            is_guess(np.array(detector.classes)[self._class_ids == number].tolist())
            for number in range(len(self.classes))
        ]
        self.calls = self.close_ups = 0

    def whole(self, numbers: Sequence[int]) -> Iterator[tuple[View, Rows | None]]:
        """Each frame, with its boxes unless the detector cannot judge it."""
        batch, whole = self._detector.batch, np.array([0, 0, *self._frames.size])
        for start in progress.track(range(0, len(numbers), batch), "detect"):
            views = [View(n, self._frames[n]) for n in numbers[start : start + batch]]
            self.calls += len(views)
            for view, boxes in zip(views, self._detector.find(views), strict=True):
                if boxes is not None:
                    pieces = [self._placed(boxes, whole), *self._in_windows(view, self._tiles())]
                    boxes = self._merged(np.concatenate(pieces), view.number)
                yield view, boxes

    def close_up(self, view: View, edges: Floats) -> Rows:
        """The boxes in the surroundings of a place."""
        size = np.array(self._frames.size)
        side = np.minimum(max(_CLOSE_UP_PX, int(_CLOSE_UP_SIZES * sides(edges).max())), size)
        origin = np.clip(centres(edges).astype(int) - side // 2, 0, size - side)
        self.close_ups += 1
        (boxes,) = self._in_windows(view, [np.r_[origin, origin + side]])
        return self._merged(boxes, view.number)

    def _tiles(self) -> list[_Window]:
        if (count := self._options.tiles) == 1:
            return []
        size = np.array(self._frames.size)
        side = np.ceil(size / (count - (count - 1) * _TILE_OVERLAP)).astype(int)
        origins = product(*np.linspace(0, size - side, count).astype(int).T)
        return [np.r_[origin, origin + side] for origin in origins]

    def _in_windows(self, view: View, windows: list[_Window]) -> Iterator[Rows]:
        for start in range(0, len(windows), self._detector.batch):
            some = windows[start : start + self._detector.batch]
            crops = [View(view.number, _cropped(view.pixels, window)) for window in some]
            for window, boxes in zip(some, self._detector.find(crops), strict=True):
                yield np.empty(0, BOX) if boxes is None else self._placed(boxes, window)

    def _placed(self, boxes: Rows, window: _Window) -> Rows:
        """In the frame and the user's classes, without what the window has cut in two."""
        edges = clip(corners(boxes) + np.tile(window[:2], 2), self._frames.size)
        is_inner = window != (0, 0, *self._frames.size)
        is_cut = (is_inner & ((window - edges) * OUTWARD < _CUT_OFF_PX)).any(axis=1)
        boxes = with_corners(boxes, edges)
        boxes["class_id"] = self._class_ids[boxes["class_id"]]
        return boxes[(boxes["class_id"] >= 0) & (area(edges) > 0) & ~is_cut]

    def _merged(self, boxes: Rows, number: int) -> Rows:
        """One box an object. A detector splits its belief among duplicates, so those add up."""
        boxes = boxes[np.argsort(-boxes["score"], kind="stable")]
        edges, is_left, kept = corners(boxes), np.ones(len(boxes), bool), []
        for row in range(len(boxes)):
            if is_left[row]:
                same = is_left & (boxes["class_id"] == boxes["class_id"][row])
                same &= (paired_iou(edges[row], edges) > _DUPLICATE_IOU) | _are_crumbs(
                    edges[row], edges
                )
                scores = boxes["score"][same]
                peers = edges[same][scores >= _PEER_SHARE * scores[0]]
                if sides(edges[row]).max() < _TINY_PX:
                    edges[row] = *peers[:, :2].min(axis=0), *peers[:, 2:].max(axis=0)
                boxes["score"][row] = 1 - np.prod(1 - scores)
                is_left &= ~same
                kept.append(row)
        boxes = with_corners(boxes, edges)[kept]
        boxes["t"], boxes["origin"] = self._frames.times[number], Origin.DETECTED
        return boxes[boxes["score"] >= self._options.min_score]


def _are_crumbs(box: Floats, others: Floats) -> NDArray[np.bool_]:
    """A network scatters boxes over a tiny object and its parts. Those that touch are one."""
    is_tiny = np.maximum(sides(box).max(), sides(others).max(axis=1)) < _TINY_PX
    return is_tiny & (shared_area(box + _TOUCH_PX * OUTWARD, others) > 0)


def _cropped(image: Image, window: _Window) -> Image:
    return np.ascontiguousarray(image[window[1] : window[3], window[0] : window[2]])
