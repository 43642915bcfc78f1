"""A smooth map from a board's plane to an image, which needs no calibration."""

from typing import Self

import numpy as np

from evdata.core.camera import Floats
from evdata.core.jit import kernel
from evdata.formats.calibration.boards import Board

_TERMS = 10
_STENCIL = np.array([[0, 0], [1, 0], [-1, 0], [0, 1], [0, -1], [1, 1], [-1, -1]])
_WINDOW_FROM_STENCIL = np.linalg.pinv([[1, u, v, u * u, u * v, v * v] for u, v in _STENCIL])[1:]
_WINDOW_DEGREES = np.array([[1], [1], [2], [2], [2]])


class BoardMap:
    """A homography, and a cubic for what the lens adds."""

    def __init__(self, places: Floats, pixels: Floats) -> None:
        self._middle = places.sum(axis=0) / len(places)
        self._scale = np.abs(places - self._middle).max()
        terms = cubic_terms((places - self._middle) / self._scale)
        self._homography = _homography(terms[:, :3], pixels)
        rest = pixels - self._flat(terms)
        stiffness = 1e-3 if len(places) >= 3 * _TERMS else 0.3
        fitter = np.linalg.inv(terms.T @ terms + stiffness * np.eye(_TERMS)) @ terms.T
        self._bend = fitter @ rest
        leverage = np.einsum("nt,tn->n", terms, fitter)
        self.surprises = np.hypot(*(rest - terms @ self._bend).T) / (1 - leverage)
        """How far each pixel is from where the others put it."""

    @classmethod
    def through(cls, board: Board, found: Floats) -> Self:
        seen = np.isfinite(found[:, 0])
        return cls(board.points[seen, :2], found[seen])

    def __call__(self, places: Floats) -> Floats:
        terms = cubic_terms((places.reshape(-1, 2) - self._middle) / self._scale)
        return (self._flat(terms) + terms @ self._bend).reshape(places.shape)

    def length(self, places: Floats, metres: float) -> Floats:
        """About how many pixels a short length spans at each place."""
        here, there = self(np.array([places, places + metres / 2**0.5]))
        return np.hypot(*(there - here).T)

    def windows(self, places: Floats, reach: float, limit_px: float) -> Floats:
        """For `find_centres`: discs of this radius on the board, or smaller if those look large."""
        windows = _WINDOW_FROM_STENCIL @ self(places[:, None] + reach * _STENCIL)
        shrink = np.minimum(1, limit_px / np.hypot(*windows[:, :2].T).max(axis=0))
        return windows * shrink[:, None, None] ** _WINDOW_DEGREES

    def _flat(self, terms: Floats) -> Floats:
        mapped = terms[:, :3] @ self._homography
        return mapped[:, :2] / np.where(mapped[:, 2:] > 0, mapped[:, 2:], np.nan)


@kernel
def cubic_terms(unit: Floats) -> Floats:
    """Of (n, 2) points, starting with 1, x and y."""
    terms = np.empty((len(unit), _TERMS))
    for n in range(len(unit)):
        x, y = unit[n, 0], unit[n, 1]
        for t, term in enumerate(
            (1.0, x, y, x * x, x * y, y * y, x**3, x * x * y, x * y * y, y**3)
        ):
            terms[n, t] = term
    return terms


def _homography(linear: Floats, pixels: Floats) -> Floats:
    """By linear least squares, since the cubic takes up what that leaves. It acts on rows."""
    centre = pixels.sum(axis=0) / len(pixels)
    pairs = np.zeros((len(pixels), 2, 8))
    pairs[:, 0, :3] = pairs[:, 1, 3:6] = linear
    pairs[:, :, 6:] = (centre - pixels)[:, :, None] * linear[:, None, 1:]
    rows = pairs.reshape(-1, 8)
    h = np.linalg.solve(rows.T @ rows + 1e-9 * np.eye(8), rows.T @ (pixels - centre).ravel())
    depth = np.array([1, h[6], h[7]])
    return np.array([h[:3] + centre[0] * depth, h[3:6] + centre[1] * depth, depth]).T
