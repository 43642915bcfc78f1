"""Finds what moves against the background of a fixed or panning camera. It needs no download."""

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core.boxes import OUTWARD, area, centres, corners, from_corners, shared_area
from evdata.core.samples import Image, Rows
from evdata.label.detectors import Detector, View
from evdata.label.stages import LabelDetect
from evdata.label.video.background import Background, levelled
from evdata.represent.brightness import grey
from evdata.store.label_sets import UNNAMED_CLASS

_MIN_CONTRAST, _MAX_THRESHOLD = 14, 60
_NOISE_MULTIPLE = 6
_EDGE_TOLERANCE = 0.3
_MIN_AREA_PX = 9
_JOIN_SHARE_OF_WIDTH = 0.012
_SLIVER_PX, _SLIVER_SHARE = 4, 0.15
_MAX_BLOBS = 200
_GRID = 8
_MAX_CHANGED_CELLS = 0.6


def open_motion(background: Background, options: LabelDetect) -> Detector:
    return Detector([UNNAMED_CLASS], lambda views: [find_moving(v, background) for v in views])


def find_moving(view: View, background: Background) -> Rows | None:
    """`None` where the background does not fit the frame."""
    if not background.knows(view.number):
        return None
    image = view.pixels
    behind = levelled(background.behind(*view), image)
    change = np.maximum.reduce(cv2.split(cv2.absdiff(image, behind)))
    outlines = _edges(behind)
    threshold = max(_MIN_CONTRAST, _NOISE_MULTIPLE * float(np.median(change[::4, ::4])))
    # When the camera travels, edges change all over the picture, and nothing can be told.
    moved = _occupied_cells(change > threshold + outlines)[
        _occupied_cells(outlines > 2 * _MIN_CONTRAST)
    ]
    if threshold > _MAX_THRESHOLD or (len(moved) > 2 * _GRID and moved.mean() > _MAX_CHANGED_CELLS):
        return None
    # Shake and compression disturb the background's own edges most.
    changed = change > threshold + _EDGE_TOLERANCE * outlines
    reach = max(round(_JOIN_SHARE_OF_WIDTH * image.shape[1]), 2) | 1
    joined = cv2.morphologyEx(changed.view("u1"), cv2.MORPH_CLOSE, np.ones((reach, reach), "u1"))
    blobs = cv2.connectedComponentsWithStats(joined)[2][1:]
    if len(blobs := blobs[blobs[:, cv2.CC_STAT_AREA] >= _MIN_AREA_PX]) > _MAX_BLOBS:
        return None
    edges, scores = [], []
    for x, y, w, h, _ in blobs:
        region = np.s_[y : y + h, x : x + w]
        strength = change[region] * changed[region]
        peak = float(np.percentile(strength[changed[region]], 90)) if strength.any() else 0
        if peak > 2 * threshold and not _is_vacated(image, outlines, region):
            # Blur leaves a faint halo, which is no part of the object.
            left, top, width, height = cv2.boundingRect((strength > peak / 4).view("u1"))
            edges.append([x + left, y + top, x + left + width, y + top + height])
            scores.append(1 - threshold / peak)
    return _without_fragments(from_corners(edges, t=0, score=np.array(scores)))


def _without_fragments(boxes: Rows) -> Rows:
    """A blob centred in a larger one's box, or a sliver at its side, is part of the same object."""
    edges = corners(boxes)
    middle, size = centres(edges)[:, None], area(edges)
    inside = ((middle > edges[:, :2]) & (middle < edges[:, 2:])).all(axis=2)
    beside = shared_area(edges[:, None] + _SLIVER_PX * OUTWARD, edges) > 0
    is_part = (inside & (size[:, None] < size)) | (beside & (size[:, None] < _SLIVER_SHARE * size))
    return boxes[~is_part.any(axis=1)]


def _is_vacated(image: Image, outlines: NDArray[np.float32], region: tuple[slice, slice]) -> bool:
    """An object that rested long is part of the background. Its empty place then has no edges."""
    padded = tuple(slice(max(side.start - 2, 0), side.stop + 2) for side in region)
    return bool(_edges(image[padded]).sum() < 0.6 * outlines[padded].sum())


def _edges(image: Image) -> NDArray[np.float32]:
    return cv2.morphologyEx(grey(image), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).astype("f4")


def _occupied_cells(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return cv2.resize(mask.astype("f4"), (_GRID, _GRID), interpolation=cv2.INTER_AREA) > 0.02
