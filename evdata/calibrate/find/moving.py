"""A moving board in events.

Events are first integrated into rough pictures, good enough to read and follow the board. With its
motion known, the events around each instant are then moved back to that instant. That gives a sharp
picture of the change in brightness, with no memory of earlier errors, in which the points are
measured.
"""

from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.calibrate.find.board_map import BoardMap, cubic_terms
from evdata.calibrate.find.finder import Finder
from evdata.calibrate.find.growth import centres_near, without_strays
from evdata.calibrate.find.symmetry import Picture
from evdata.calibrate.track import Track
from evdata.core import progress
from evdata.core.camera import Floats
from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.samples import Image
from evdata.core.threads import map_ahead
from evdata.formats.calibration.boards import Board
from evdata.store.events.stream import EventStream

STEP_US = 25_000

_RUN_SAMPLES, _RUN_SAMPLE_US, _LONGEST_RUN = 6, 500_000, 64
_SATURATING_SHARE = 0.85
_TRAVEL_PX, _MAX_STEPS = 2.0, 4
_CELL_SHIFT = 3
_BLUR_PX = 0.9
_MAX_MISMATCH = 0.25
_MIN_CONTRAST_SHARE = 0.3


def track_moving(stream: EventStream, board: Board) -> Track:
    steps, finder = edge_steps(stream), Finder(board, blur_px=1.0)
    pictures = integrated(stream, steps)
    rough = Track.of(((t, finder.follow(image)) for t, image in pictures), stream.size)

    def measured(job: tuple[int, Floats, Events, int]) -> tuple[float, Floats | None]:
        row, motion, events, reach_us = job
        picture = _change(events, rough.times[row], reach_us, rough.pixels[row], motion, steps)
        return rough.times[row], _measure(picture, board, rough.pixels[row])

    return Track.of(map_ahead(measured, _jobs(stream, rough)), stream.size, from_events=True)


def edge_steps(stream: EventStream) -> Floats:
    """What a darker and a brighter event are worth, as shares of the usual edge's contrast."""
    counts, (start, stop) = np.zeros((2, _LONGEST_RUN + 1)), stream.span
    for t0 in np.linspace(start, stop, _RUN_SAMPLES, endpoint=False).astype(int).tolist():
        _, x, y, p = stream.window(t0, t0 + _RUN_SAMPLE_US).columns
        _count_runs(x, y, p, np.zeros(stream.size[::-1], np.int32), counts)
    # Runs of one are mostly noise. The others count by the events in them.
    lengths = np.arange(_LONGEST_RUN + 1)
    events = np.cumsum(counts * lengths * (lengths > 1), axis=1)
    usual = np.maximum((events < events[:, -1:] / 2).sum(axis=1), 2)
    return np.array([-1, 1]) / usual


def integrated(stream: EventStream, steps: Floats) -> Iterator[tuple[int, Image]]:
    """Brightness that saturates at black and at white, so each passing edge wipes out errors."""
    brightness, (start, stop) = np.full(stream.size[::-1], 0.5, np.float32), stream.span
    ends = range(start + STEP_US, stop + 1, STEP_US)
    for t in progress.track(ends, f"find the board in {stream.name}"):
        _, x, y, p = stream.window(t - STEP_US, t).columns
        if len(x):
            _integrate(x, y, p, steps / _SATURATING_SHARE, brightness)
            yield t, cv2.convertScaleAbs(cv2.GaussianBlur(brightness, (3, 3), 0.6), alpha=255)


def _jobs(stream: EventStream, rough: Track) -> Iterator[tuple[int, Floats, Events, int]]:
    """Each row's velocities and accelerations, and the events of a long enough window."""
    for row in progress.track(range(len(rough)), f"measure the board in {stream.name}"):
        for apart in range(1, min(_MAX_STEPS, row, len(rough) - 1 - row) + 1):
            if rough.times[row + apart] - rough.times[row - apart] != 2 * apart * STEP_US:
                break
            before, now, after = rough.pixels[[row - apart, row, row + apart]]
            motion = np.c_[(after - before) / 2, (after + before) / 2 - now]
            if (known := np.isfinite(motion[:, 0] + motion[:, 2])).sum() < 6:
                break
            if np.median(np.linalg.norm(motion[known, :2], axis=-1)) >= _TRAVEL_PX:
                t, reach_us = int(rough.times[row]), apart * STEP_US
                yield row, motion, stream.window(t - reach_us, t + reach_us), reach_us
                break


def _change(
    events: Events, t: float, reach_us: int, pixels: Floats, motion: Floats, steps: Floats
) -> Picture:
    known = np.isfinite(motion).all(axis=1)
    low, high = pixels[known].min(axis=0), pixels[known].max(axis=0)
    middle, scale = (low + high) / 2, (high - low).max() / 2
    terms = cubic_terms((pixels[known] - middle) / scale)
    field = np.linalg.solve(
        terms.T @ terms + 1e-3 * np.eye(terms.shape[1]), terms.T @ motion[known]
    )
    cell = 1 << _CELL_SHIFT
    cells = (
        np.stack(np.meshgrid(*(np.arange(0, side, cell) for side in events.size)), -1)
        + (cell - 1) / 2
    )
    unit = (cells.clip(low - cell, high + cell) - middle) / scale
    by_cell = (cubic_terms(unit.reshape(-1, 2)) @ field).reshape(*unit.shape[:2], -1)
    picture = np.zeros(events.size[::-1], np.float32)
    _move_back(*events.columns, int(t), reach_us, by_cell, steps, picture)
    return cv2.GaussianBlur(picture, (0, 0), _BLUR_PX)


def _measure(picture: Picture, board: Board, rough: Floats) -> Floats | None:
    seen, found = np.isfinite(rough[:, 0]), np.full_like(rough, np.nan)
    centres = centres_near(
        picture, board, BoardMap.through(board, rough), board.points[seen, :2], -1
    )
    if not (good := centres.mismatch < _MAX_MISMATCH).any():
        return None
    good &= centres.contrast > _MIN_CONTRAST_SHARE * np.median(centres.contrast[good])
    found[np.flatnonzero(seen)[good]] = centres.pixels[good]
    return without_strays(board, found)


@kernel
def _count_runs(
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
    runs: NDArray[np.int32],
    counts: Floats,
) -> None:
    """Count the finished runs of one polarity at one pixel, by their length."""
    for i in range(len(x)):
        run, sign = runs[y[i], x[i]], 1 if p[i] else -1
        if run * sign < 0:
            counts[1 if run > 0 else 0, min(abs(run), _LONGEST_RUN)] += 1
            run = 0
        runs[y[i], x[i]] = run + sign


@kernel
def _integrate(
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
    steps: Floats,
    brightness: Picture,
) -> None:
    for i in range(len(x)):
        brightness[y[i], x[i]] = min(max(brightness[y[i], x[i]] + steps[p[i]], 0.0), 1.0)


@kernel
def _move_back(
    t: NDArray[np.int64],
    x: NDArray[np.uint16],
    y: NDArray[np.uint16],
    p: NDArray[np.uint8],
    instant: int,
    reach: int,
    motion: Floats,
    steps: Floats,
    picture: Picture,
) -> None:
    """`motion` holds each cell's linear and quadratic displacement after `reach`."""
    right, bottom = picture.shape[1] - 1, picture.shape[0] - 1
    for i in range(len(t)):
        s, row, col = (t[i] - instant) / reach, y[i] >> _CELL_SHIFT, x[i] >> _CELL_SHIFT
        u = x[i] - s * (motion[row, col, 0] + s * motion[row, col, 2])
        v = y[i] - s * (motion[row, col, 1] + s * motion[row, col, 3])
        if 0 <= u < right and 0 <= v < bottom:
            weight, left, top = steps[p[i]] * (1 - abs(s)), int(u), int(v)
            across, lower = u - left, weight * (v - top)
            picture[top, left] += (weight - lower) * (1 - across)
            picture[top, left + 1] += (weight - lower) * across
            picture[top + 1, left] += lower * (1 - across)
            picture[top + 1, left + 1] += lower * across
