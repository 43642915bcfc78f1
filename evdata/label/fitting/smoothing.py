"""Penalised least squares along a track, as stiff as its own noise calls for."""

import numpy as np
from scipy.linalg import solveh_banded

from evdata.core.boxes import around, centres, sides
from evdata.core.camera import Floats
from evdata.core.samples import Times

_FOLDS = 3
_MIN_POINTS = 8
_OUTLIER_SIGMAS = 3
_RIDGE = 1e-9
_SMALLEST_SIZE_PX = 16
"""Below this, errors no longer shrink with the box."""


def smoothed_track(t: Times, edges: Floats, weights: Floats) -> Floats:
    """Boxes that are already smooth come back as they are."""
    if np.count_nonzero(weights) < _MIN_POINTS:
        return edges
    sizes = sides(edges)
    scale = np.maximum(sizes.max(axis=1), _SMALLEST_SIZE_PX)[:, None]
    middles = smoothed(t, centres(edges), weights, scale, order=3)
    sizes = smoothed(t, sizes, weights, scale, order=2)
    return around(middles, np.maximum(sizes, sides(edges).min(axis=0) / 2))


def smoothed(
    t: Times, values: Floats, weights: Floats, scale: Floats, order: int, least: float = 1e-3
) -> Floats:
    """(n, k) values, with outliers ignored and those of no weight filled in.

    Their `order`th derivative is penalised, at least by `least` and otherwise as much as best
    predicts held-out values. Errors are expected to grow with `scale`.
    """
    known = np.flatnonzero(weights)
    if len(known) < _MIN_POINTS:
        return np.tile(np.median(values[known], axis=0), (len(t), 1))
    middle = np.median(values[known], axis=0)
    values, penalty = np.where(weights[:, None] > 0, values - middle, 0), _penalty(t, order)

    def fit(stiffness: float, weights: Floats) -> Floats:
        bands = penalty * stiffness
        bands[0] += weights + _RIDGE
        return solveh_banded(bands, values * weights[:, None], lower=True, check_finite=False)

    def held_out_errors(stiffness: float) -> Floats:
        errors = np.zeros(len(t))
        for fold in range(_FOLDS):
            rows, rest = known[1:-1][fold::_FOLDS], weights.copy()
            rest[rows] = 0
            errors[rows] = (np.abs(fit(stiffness, rest) - values) / scale)[rows].mean(axis=1)
        return errors

    candidates = np.geomspace(least, 30.0 ** (order + 1), 4 * order + 2)
    stiffness = min(candidates, key=lambda each: weights @ held_out_errors(each))
    result = fit(stiffness, weights)
    for _ in range(2):
        errors = np.linalg.norm((result - values) / scale, axis=1)
        sigma = max(np.median(errors[known]), 0.01)
        result = fit(stiffness, weights / (1 + (errors / (_OUTLIER_SIGMAS * sigma)) ** 4))
    return result + middle


def _penalty(t: Times, order: int) -> Floats:
    """The lower bands of D'D, where D takes divided differences in units of the usual step."""
    steps = np.maximum(np.diff(t), 1)
    x, rows = np.r_[0, np.cumsum(np.maximum(steps / np.median(steps), 0.2))], np.ones((len(t), 1))
    for k in range(1, order + 1):
        rows = np.pad(rows[1:], ((0, 0), (1, 0))) - np.pad(rows[:-1], ((0, 0), (0, 1)))
        rows *= k / (x[k:] - x[:-k])[:, None]
    bands = np.zeros((order + 1, len(t)))
    for i in range(order + 1):
        for j in range(i + 1):
            bands[i - j, j : j + len(rows)] += rows[:, i] * rows[:, j]
    return bands
