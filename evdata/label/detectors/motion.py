"""Finds what moves before a fixed camera, against a median background. It needs no download."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core.boxes import area, centres, corners, from_corners
from evdata.core.samples import Image, Rows
from evdata.label.detectors import Detector
from evdata.label.stages import LabelDetect
from evdata.represent.brightness import grey
from evdata.store.frame_stream import FrameStream
from evdata.store.label_sets import UNNAMED_CLASS

_BACKGROUND_FRAMES, _BACKGROUND_SAMPLES = 300, 21
_MIN_CONTRAST, _MAX_THRESHOLD = 14, 60
_NOISE_MULTIPLE = 6
_EDGE_TOLERANCE = 0.3
_MIN_AREA_PX = 9
_JOIN_SHARE_OF_WIDTH = 0.012
_GRID = 8
_MAX_CHANGED_CELLS = 0.6


class _Background(NamedTuple):
    pixels: Image
    edges: NDArray[np.float32]
    textured_cells: NDArray[np.bool_]


def open_motion(frames: FrameStream, options: LabelDetect) -> Detector:
    blocks = max(round(len(frames) / _BACKGROUND_FRAMES), 1)

    @lru_cache(1)
    def background(block: int) -> _Background:
        first, stop = block * len(frames) // blocks, (block + 1) * len(frames) // blocks
        numbers = np.unique(np.linspace(first, stop - 1, _BACKGROUND_SAMPLES).astype(int))
        samples = np.stack([frames[number] for number in numbers], -1)
        samples.sort(kind="stable")
        pixels = np.ascontiguousarray(samples[..., len(numbers) // 2])
        edges = _edges(pixels)
        return _Background(pixels, edges, _occupied_cells(edges > 2 * _MIN_CONTRAST))

    return Detector(
        [UNNAMED_CLASS],
        lambda number, image: _find(image, background(number * blocks // len(frames))),
    )


def _find(image: Image, background: _Background) -> Rows | None:
    change = _change(image, background.pixels)
    threshold = max(_MIN_CONTRAST, _NOISE_MULTIPLE * float(np.median(change[::4, ::4])))
    # When the camera moves, edges change all over the picture, and nothing can be told.
    moved = _occupied_cells(change > threshold)[background.textured_cells]
    if threshold > _MAX_THRESHOLD or (len(moved) > 2 * _GRID and moved.mean() > _MAX_CHANGED_CELLS):
        return None
    # Shake and compression disturb the background's own edges most.
    changed = change > threshold + _EDGE_TOLERANCE * background.edges
    reach = max(round(_JOIN_SHARE_OF_WIDTH * image.shape[1]), 2) | 1
    joined = cv2.morphologyEx(changed.view("u1"), cv2.MORPH_CLOSE, np.ones((reach, reach), "u1"))
    blobs = cv2.connectedComponentsWithStats(joined)[2][1:]
    edges, scores = [], []
    for x, y, w, h, _ in blobs[blobs[:, cv2.CC_STAT_AREA] >= _MIN_AREA_PX]:
        region = np.s_[y : y + h, x : x + w]
        strength = change[region] * changed[region]
        peak = float(np.percentile(strength[changed[region]], 90)) if strength.any() else 0
        if peak > 2 * threshold and not _is_vacated(image, background, region):
            # Blur leaves a faint halo, which is no part of the object.
            left, top, width, height = cv2.boundingRect((strength > peak / 4).view("u1"))
            edges.append([x + left, y + top, x + left + width, y + top + height])
            scores.append(1 - threshold / peak)
    return _without_fragments(from_corners(edges, t=0, score=np.array(scores)))


def _without_fragments(boxes: Rows) -> Rows:
    """A blob centred inside a larger one's box is a highlight or limb of the same object."""
    edges = corners(boxes)
    middle, size = centres(edges)[:, None], area(edges)
    inside = ((middle > edges[:, :2]) & (middle < edges[:, 2:])).all(axis=2)
    return boxes[~(inside & (size[:, None] < size)).any(axis=1)]


def _change(image: Image, background: Image) -> NDArray[np.uint8]:
    """The largest difference of any channel, once a change of exposure is taken out."""
    exposure = np.median(image[::8, ::8].astype(np.int16) - background[::8, ::8])
    levelled = cv2.LUT(background, np.clip(np.arange(256) + exposure, 0, 255).astype(np.uint8))
    return np.maximum.reduce(cv2.split(cv2.absdiff(image, levelled)))


def _is_vacated(image: Image, background: _Background, region: tuple[slice, slice]) -> bool:
    """An object that rested long is part of the background. Its empty place then has no edges."""
    padded = tuple(slice(max(side.start - 2, 0), side.stop + 2) for side in region)
    return bool(_edges(image[padded]).sum() < 0.6 * background.edges[padded].sum())


def _edges(image: Image) -> NDArray[np.float32]:
    return cv2.morphologyEx(grey(image), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).astype("f4")


def _occupied_cells(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return cv2.resize(mask.astype("f4"), (_GRID, _GRID), interpolation=cv2.INTER_AREA) > 0.02
