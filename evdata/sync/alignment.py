"""Where the film's pixels lie among the timeline's.

One pixel of misalignment reads as several milliseconds, so this is fitted along with the time.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import fft

from evdata.core.alignment import Alignment
from evdata.core.camera import Floats
from evdata.sync.pictures import Picture, View, blur

Warp = Floats
"""The parameters of `basis`, in cells. Zero is identity."""

Flips = tuple[int, int]
"""Along x and y: -1 where the two cameras run opposite ways, as through a beam splitter."""

UPRIGHT = 1, 1
WARP_TERMS = 14
AFFINE_TERMS = 6
SEARCH_WIDTH = 128

_SCALES = np.geomspace(0.4, 2.5, 25)
_MAX_PARALLAX_SHARE = 0.15


def basis(points: Floats | Picture, shape: Sequence[int]) -> Picture:
    """(2, terms, ...): how each warp parameter moves each point along x and along y.

    A shift, a linear part, a quadratic one for perspective, and two terms of radial distortion.
    """
    x, y = ((points[..., axis] - shape[1 - axis] / 2) / (shape[1] / 2) for axis in (0, 1))
    moves, r2 = np.zeros((2, WARP_TERMS, *x.shape), np.float32), x * x + y * y
    for number, term in enumerate((1, x, y, x * x, x * y, y * y)):
        moves[0, 2 * number] = moves[1, 2 * number + 1] = term
    moves[:, -2], moves[:, -1] = (x * r2, y * r2), (x * r2 * r2, y * r2 * r2)
    return moves


def warp_prior(view: View, guess: Warp) -> tuple[Floats, Warp, Floats]:
    """Independent mixes of the parameters, their expected values and their standard deviations.

    Pixels are nearly square, so the linear part is close to a zoom and a turn. Were it free, it
    could imitate a time shift of anything that moves in an ellipse.
    """
    mixes, expected = np.eye(WARP_TERMS), np.zeros(WARP_TERMS)
    mirror = np.sign(np.linalg.det(_linear(guess, view.grid.shape)))
    zoom, turn = [1, 0, 0, mirror], [0, 1, -mirror, 0]
    stretch, shear = [1, 0, 0, -mirror], [0, 1, mirror, 0]
    mixes[2:AFFINE_TERMS, 2:AFFINE_TERMS] = np.divide([zoom, turn, stretch, shear], 2)
    expected[:4] = (mixes @ guess)[:4]
    expected[4] = (mirror - 1) / 2 * view.grid.shape[1] / 2
    if view.shares_lens:
        return mixes, expected, np.full(WARP_TERMS, 1e-3)
    if view.is_aligned:
        expected[2:4] = 0
    similar, quadratic, radial = (0.01, 0.003, 0.003) if view.is_aligned else (0.15, 0.012, 0.06)
    spread = [1, 1, similar, similar, 0.005, 0.005, *[quadratic] * 6, radial, radial / 4]
    return mixes, expected, np.array(spread) * view.grid.shape[1] / 2


def magnification(warp: Warp, shape: Sequence[int]) -> float:
    """How many of the film's cells span one of the timeline's."""
    return float(np.sqrt(abs(np.linalg.det(_linear(warp, shape)))).clip(_SCALES[0], _SCALES[-1]))


def stored(view: View, warp: Warp) -> Alignment:
    """The warp of an uncalibrated pair, from the film's own pixels to the timeline's."""
    stride = max(view.grid.shape[1] // 40, 1)
    cells = view.grid.points()[::stride, ::stride].reshape(-1, 2)
    moved = cells + (warp @ basis(cells, view.grid.shape)).T
    return Alignment.fit(view.onto, view.own_pixels(moved), view.grid.pixels(cells))


def first_guess(
    targets: list[Picture], sources: list[Picture], view: View, flips: Flips
) -> tuple[Warp, float]:
    """The scale and shift that best overlay pairs of activity maps, and their correlation."""
    best_warp, best_score = np.zeros(WARP_TERMS), 0.0
    if view.shares_lens:
        return best_warp, 1
    flips = UPRIGHT if view.is_aligned else flips  # the calibration has turned the pictures
    height, width = view.grid.shape
    shrink = min(SEARCH_WIDTH / width, 1)
    fixed = _shrunk([target[:: flips[1], :: flips[0]] for target in targets], shrink)
    for scale in [1.0] if view.is_aligned else _SCALES:
        scaled = _shrunk(sources, shrink / scale)
        size = [fft.next_fast_len(int(n), True) for n in np.add(fixed.shape, scaled.shape)[1:]]
        spectrum = (fft.rfft2(scaled, size) * fft.rfft2(fixed, size).conj()).sum(axis=0)
        scores = fft.irfft2(spectrum, size)
        rows, columns = (
            np.where(np.arange(n) < extent, np.arange(n), np.arange(n) - n)
            for n, extent in zip(size, scaled.shape[1:], strict=True)
        )
        if view.is_aligned:
            scores *= np.hypot(rows[:, None], columns) <= _MAX_PARALLAX_SHARE * width * shrink
        row, column = np.unravel_index(scores.argmax(), scores.shape)
        if scores[row, column] > best_score:
            shift = np.array([columns[column], rows[row]]) / shrink * scale
            centre = (scale - 1) * np.array([width, height]) / 2 + (scale * np.array(flips) - 1) / 2
            stretch = (scale * np.array(flips) - 1) * width / 2
            best_warp[:AFFINE_TERMS] = *(shift + centre), stretch[0], 0, 0, stretch[1]
            best_score = float(scores[row, column])
    return best_warp, best_score


def _linear(warp: Warp, shape: Sequence[int]) -> Floats:
    return np.eye(2) + warp[2:AFFINE_TERMS].reshape(2, 2).T / (shape[1] / 2)


def _shrunk(pictures: list[Picture], factor: float) -> Picture:
    """Band-passed, so that edges count and not overall levels, and of unit norm together."""
    size = [max(round(side * factor), 1) for side in pictures[0].shape[::-1]]
    small = [np.sqrt(cv2.resize(p, size, interpolation=cv2.INTER_AREA).clip(0)) for p in pictures]
    stack = np.array([blur(picture, 1) - blur(picture, 6) for picture in small])
    return stack / max(np.linalg.norm(stack), 1e-12)
