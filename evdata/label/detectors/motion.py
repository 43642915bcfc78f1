"""Finds what moves before a fixed camera, against a median background. It needs no download."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core.boxes import from_corners
from evdata.core.samples import Image, Rows
from evdata.label.detectors import Detector
from evdata.label.stages import LabelDetect
from evdata.represent.brightness import grey
from evdata.store.frame_stream import FrameStream
from evdata.store.label_sets import UNNAMED_CLASS

_BACKGROUND_FRAMES, _BACKGROUND_SAMPLES = 300, 21
_MIN_CONTRAST = 14
_NOISE_MULTIPLE = 6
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
    changed = change > threshold
    # When the camera moves, edges change all over the picture, and nothing can be told.
    cells = background.textured_cells
    if cells.sum() > _GRID * 2 and _occupied_cells(changed)[cells].mean() > _MAX_CHANGED_CELLS:
        return None
    reach = max(round(_JOIN_SHARE_OF_WIDTH * image.shape[1]), 2) | 1
    joined = cv2.morphologyEx(
        changed.view(np.uint8), cv2.MORPH_CLOSE, np.ones((reach, reach), np.uint8)
    )
    _, _, blobs, _ = cv2.connectedComponentsWithStats(joined)
    edges, scores = [], []
    for x, y, w, h, pixels in blobs[1:]:
        region = np.s_[y : y + h, x : x + w]
        peak = (
            float(np.percentile(change[region][changed[region]], 90))
            if pixels >= _MIN_AREA_PX
            else 0
        )
        if peak > 2 * threshold and not _is_vacated(image, background, region):
            # Blur and compression leave a faint halo, which is no part of the object.
            left, top, width, height = cv2.boundingRect(
                (change[region] > max(threshold, peak / 4)).view(np.uint8)
            )
            edges.append([x + left, y + top, x + left + width, y + top + height])
            scores.append(1 - threshold / peak)
    return from_corners(edges, t=0, score=np.array(scores))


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
