"""Where the frames' pixels lie among the events'.

One pixel of misalignment reads as several milliseconds, so this is fitted along with the time.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import fft

from evdata.core.alignment import Alignment
from evdata.core.camera import Floats
from evdata.sync.views import Picture, Views, blur

Warp = Floats
"""The parameters of `basis`: a shift, a linear part and radial distortion. Zero is identity."""

SEARCH_WIDTH = 128
_SCALES = np.geomspace(0.4, 2.5, 25)
_MAX_PARALLAX_SHARE = 0.15


def basis(points: Floats, shape: Sequence[int]) -> Floats:
    """(..., 2, 7): how each warp parameter moves each point."""
    x, y = np.moveaxis((points - np.divide(shape[::-1], 2)) / (shape[1] / 2), -1, 0)
    one, zero, r2 = np.ones_like(x), np.zeros_like(x), x * x + y * y
    along_x = np.stack([one, zero, x, y, zero, zero, x * r2], -1)
    along_y = np.stack([zero, one, zero, zero, x, y, y * r2], -1)
    return np.stack([along_x, along_y], -2)


def stored(views: Views, warp: Warp) -> Alignment:
    """The warp of an uncalibrated pair, from the frames' pixels to the events'."""
    cells = np.moveaxis(np.indices(views.shape)[::-1, ::8, ::8], 0, -1).reshape(-1, 2).astype(float)
    moved = cells + basis(cells, views.shape) @ warp
    pixels = (moved + 0.5) * views.frames.size[0] / views.shape[1] - 0.5
    return Alignment.fit(views.events.name, pixels, (cells + 0.5) * views.cell - 0.5)


def first_guess(
    events: list[Picture], frames: list[Picture], is_aligned: bool
) -> tuple[Warp, float]:
    """The scale and shift that best overlay pairs of activity maps, and their correlation."""
    height, width = events[0].shape
    shrink = min(SEARCH_WIDTH / width, 1)
    targets = _shrunk(events, shrink)
    best_warp, best_score = np.zeros(7), 0.0
    for scale in [1.0] if is_aligned else _SCALES:
        sources = _shrunk(frames, shrink / scale)
        size = [fft.next_fast_len(int(n), True) for n in np.add(targets.shape, sources.shape)[1:]]
        spectrum = (fft.rfft2(sources, size) * fft.rfft2(targets, size).conj()).sum(axis=0)
        scores = fft.irfft2(spectrum, size)
        rows, columns = (
            np.where(np.arange(n) < extent, np.arange(n), np.arange(n) - n)
            for n, extent in zip(size, sources.shape[1:], strict=True)
        )
        if is_aligned:
            scores *= np.hypot(rows[:, None], columns) <= _MAX_PARALLAX_SHARE * width * shrink
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        if scores[row, column] > best_score:
            shift = np.array([columns[column], rows[row]]) / shrink * scale
            centre = (scale - 1) * (np.array([width, height]) / 2 + 0.5)
            stretch = (scale - 1) * width / 2
            best_warp = np.array([*(shift + centre), stretch, 0, 0, stretch, 0])
            best_score = float(scores[row, column])
    return best_warp, best_score


def _shrunk(pictures: list[Picture], factor: float) -> Picture:
    """Band-passed, so that edges count and not overall levels, and of unit norm together."""
    size = [max(round(side * factor), 1) for side in pictures[0].shape[::-1]]
    small = [np.sqrt(cv2.resize(p, size, interpolation=cv2.INTER_AREA).clip(0)) for p in pictures]
    stack = np.array([blur(picture, 1) - blur(picture, 6) for picture in small])
    return stack / max(np.linalg.norm(stack), 1e-12)
