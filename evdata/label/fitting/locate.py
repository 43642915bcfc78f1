"""Finds how far a whole track lies from where it was expected: its parallax, or a misalignment."""

from collections.abc import Callable

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter1d

from evdata.core.boxes import OUTWARD, area, clip, sides
from evdata.core.camera import Floats
from evdata.label.fitting.cloud import Path, gather
from evdata.store.events.stream import EventStream

NEAREST_M = 0.25

_SAMPLE_US = 100_000
_SAMPLES_AT_ONCE = 100
_STEP_SIZES, _MIN_STEP_PX, _MAX_STEPS = 0.12, 1.0, 60
_REACH_SHARE = 0.15
"""Of the sensor's width: how far off an alignment may be for things at other distances."""
_FEW_EVENTS = 10
_MIN_SCORE, _LUCK = 0.13, 0.5
"""A clump of noise can score well once, so the fewer the samples, the higher the bar."""
_FAR_SHIFT_COST = 0.25
_POOLED_SAMPLES, _WHOLE_TRACK_WEIGHT = 1.5, 1.0

_Guesses = Callable[[np.ndarray], Floats]
"""From the rows of a stretch of track to (rows, guesses, 2) shifts. The first guess is none."""


def nearness(events: EventStream, path: Path, parallax: Floats, period_us: int) -> Floats | None:
    """One over each box's distance. `parallax` is each box's shift at one metre.

    A rigid thing's parallax grows with its box, so each guess is a size in metres, and holds for
    a whole stretch. That carries the answer through moments with few events.
    """
    size, length = np.linalg.norm(sides(path.edges), axis=1), np.linalg.norm(parallax, axis=1)

    def guesses(rows: np.ndarray) -> Floats:
        usual = np.median(size[rows])
        steps = length[rows].max() / NEAREST_M / max(_STEP_SIZES * usual / 2, _MIN_STEP_PX / 2)
        ratios = np.linspace(0, 1 / NEAREST_M / usual, int(np.clip(steps, 2, 10 * _MAX_STEPS)))
        return (size[rows, None] * ratios)[..., None] * parallax[rows, None]

    if (found := _best_shifts(events, path, guesses, period_us)) is None:
        return None
    rows, shifts = found
    ratios = np.linalg.norm(shifts, axis=1) / np.maximum(length[rows], 1e-9) / size[rows]
    return _spread(path, rows, ratios[:, None])[:, 0] * size


def misalignment(events: EventStream, path: Path, period_us: int) -> Floats | None:
    """(n, 2) shifts in any direction."""

    def guesses(rows: np.ndarray) -> Floats:
        size, reach = sides(path.edges[rows]).max(axis=1), _REACH_SHARE * events.size[0]
        step = max(_STEP_SIZES * size.min(), _MIN_STEP_PX, reach / _MAX_STEPS)
        line = np.arange(-(count := int(reach / step)), count + 1) * step
        grid = np.stack(np.meshgrid(line, line), -1).reshape(-1, 2)
        grid = grid[np.linalg.norm(grid, axis=1).argsort()]
        return np.broadcast_to(grid, (len(rows), *grid.shape))

    found = _best_shifts(events, path, guesses, period_us)
    return found and _spread(path, *found)


def _best_shifts(
    events: EventStream, path: Path, guesses: _Guesses, period_us: int
) -> tuple[np.ndarray, Floats] | None:
    """The rows at which the object was found, and its shifts there."""
    sampled = np.unique((path.t - path.t[0]) // _SAMPLE_US, return_index=True)[1]
    found_rows, found_shifts = [], []
    for rows in np.array_split(sampled, -(-len(sampled) // _SAMPLES_AT_ONCE)):
        shifts = guesses(rows)
        scores = np.array(
            [_scores(events, path, *each, period_us) for each in zip(rows, shifts, strict=True)]
        )
        nearby = gaussian_filter1d(scores, _POOLED_SAMPLES, axis=0)
        away = np.linalg.norm(shifts[0], axis=1)
        pooled = (nearby + _WHOLE_TRACK_WEIGHT * scores.mean(axis=0)) / (1 + _WHOLE_TRACK_WEIGHT)
        best = (pooled * (1 - _FAR_SHIFT_COST * away / max(away.max(), 1e-9))).argmax(axis=1)
        is_found = nearby[np.arange(len(rows)), best] > _MIN_SCORE + _LUCK / np.sqrt(len(rows))
        found_rows += rows[is_found].tolist()
        found_shifts += shifts[np.arange(len(rows)), best][is_found].tolist()
    return (np.array(found_rows), np.array(found_shifts)) if found_rows else None


def _scores(events: EventStream, path: Path, row: int, shifts: Floats, period_us: int) -> Floats:
    """From 0 to 1: how much each shifted box holds, and how quiet it is around that."""
    edges = path.edges[row]
    inner = edges + np.tile(shifts, 2) + OUTWARD * (1 + np.tile(0.08 * sides(edges), 2))
    outer = inner + OUTWARD * (3 + 0.25 * sides(edges).mean())
    inner, outer = (np.rint(clip(each, events.size)).astype(int) for each in (inner, outer))
    region = np.r_[outer[:, :2].min(axis=0), outer[:, 2:].max(axis=0)]
    if not area(region):
        return np.zeros(len(shifts), np.float32)
    (width, height), (points, weights) = sides(region), gather(events, path, row, region, period_us)
    x, y = np.floor(points - region[:2]).astype(int).T
    rows = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    counts = np.bincount(y[rows] * width + x[rows], weights[rows], width * height).astype(float)
    table = cv2.integral(counts.reshape(height, width))

    def held(boxes: Floats) -> Floats:
        left, top, right, bottom = (boxes - np.tile(region[:2], 2)).T
        return table[bottom, right] - table[top, right] - table[bottom, left] + table[top, left]

    inside = np.maximum(held(inner), 0)
    clutter = (
        np.maximum(held(outer) - inside, 0) * area(inner) / np.maximum(area(outer) - area(inner), 1)
    )
    excess = np.maximum(inside - clutter, 0)
    contrast = excess / (inside + clutter + _FEW_EVENTS)
    # One edge of a plain object has a quiet surround too, but only half of the events.
    mass = excess * contrast
    return (contrast * np.sqrt(mass / max(mass.max(), 1e-9))).astype(np.float32)


def _spread(path: Path, rows: np.ndarray, values: Floats) -> Floats:
    """From some rows to all, smoothly, because the guesses come in steps."""
    values = gaussian_filter1d(values, _POOLED_SAMPLES, axis=0, mode="nearest")
    return np.stack([np.interp(np.arange(len(path.t)), rows, each) for each in values.T], -1)
