"""What the timeline saw between two frames, at chosen points and for many shifts of the clock."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from evdata.core import progress
from evdata.core.camera import Floats
from evdata.core.clock import Clock
from evdata.core.jit import kernel
from evdata.core.samples import Times
from evdata.sync.films import Film
from evdata.sync.pictures import Picture, blur
from evdata.sync.timelines import MAX_IMBALANCE, Steps, Timeline

SHIFTS = 25
MIDDLE = SHIFTS // 2

_POINTS = 800
_LANES = 32
_SPLINE = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]], np.float32) / 6
"""A cubic B-spline's weights on four neighbours, by power of the fraction past the second."""


class Care(NamedTuple):
    reach: float
    """The largest shift either way, in frame periods."""
    sigma: float
    undoes_lag: bool


class Tables(NamedTuple):
    pairs: NDArray[np.intp]
    clock: Clock
    step_us: float
    """From one shift to the next."""
    sigma: float
    """The blur, in cells."""
    points: Picture
    """(pairs, points, 2)"""
    changes: Picture
    """(pairs, points, shifts)"""
    areas: Floats
    """(pairs,): how many different cells the points are."""

    def at(self, shifts_us: Floats) -> tuple[Picture, Picture, Picture]:
        """The changes at a shift for each point, and their first two derivatives by that shift."""
        place = (shifts_us / self.step_us + MIDDLE).clip(1, SHIFTS - 2.001).astype(np.float32)
        whole = place.astype(np.intp)
        first = whole + np.arange(-1, self.changes.size - 1, SHIFTS).reshape(whole.shape)
        near = self.changes.ravel()[first.ravel() + np.arange(4)[:, None]]
        (a, b, c, d), u = (_SPLINE @ near).reshape(4, *whole.shape), place % 1
        slope, bend = b + u * (2 * c + 3 * u * d), 2 * c + 6 * u * d
        return a + u * (b + u * (c + u * d)), slope / self.step_us, bend / self.step_us**2


def tabulate(
    timeline: Timeline, film: Film, pairs: NDArray[np.intp], clock: Clock, care: Care
) -> Tables:
    reach, sigma, undoes_lag = care
    step_us, radius = reach * film.period_us / MIDDLE, round(2.5 * sigma)
    bell = cv2.getGaussianKernel(2 * radius + 1, sigma, cv2.CV_32F)
    side = np.arange(-radius, radius + 1)
    near = np.add.outer(side * timeline.grid.shape[1], side).ravel()
    points = np.zeros((len(pairs), _POINTS, 2), np.float32)
    moves, areas = np.zeros((len(pairs), _POINTS, 2, SHIFTS), np.float32), np.zeros(len(pairs))
    for number, pair in enumerate(progress.track(pairs, "compare")):
        t0, t1 = clock.to_recording(film.times[pair : pair + 2]).tolist()
        margin = round((MIDDLE + 0.5) * step_us)
        steps = timeline.steps(t0 - margin, t1 + margin, undoes_lag)
        inner = np.abs(steps.t - (t0 + t1) // 2) < (t1 - t0) // 2 + margin // 3
        chosen = _choose_cells(timeline.grid.picture(steps.cells[inner]), radius, pair)
        cells, which = np.unique(chosen, return_inverse=True)
        table = _table(
            steps, (t0, t1), step_us, cells[:, None] + near, np.outer(bell, bell).ravel()
        )
        moves[number], areas[number] = table[which], len(cells)
        points[number] = np.transpose(np.unravel_index(chosen, timeline.grid.shape)[::-1])
    # The light comes back down as far as it goes up, whatever the two thresholds are.
    ups_over_downs = np.divide(*(areas @ moves[..., MIDDLE].sum(axis=1) + 1)[::-1])
    down = float(np.clip(ups_over_downs, 1 / MAX_IMBALANCE, MAX_IMBALANCE))
    changes = moves[:, :, 1] + (-down if film.is_signed else down) * moves[:, :, 0]
    return Tables(pairs, clock, step_us, sigma, points, changes, areas)


def _choose_cells(counts: Picture, margin: int, seed: int) -> NDArray[np.intp]:
    """Spread over where steps cluster. Noise and hot pixels have no active neighbours."""
    active = (counts > 0).astype(np.float32)
    clustered = active * (cv2.boxFilter(active, -1, (3, 3), normalize=False) >= 4)
    density = np.sqrt(blur(clustered, margin / 2.5).clip(0)) + 1e-6
    density[:margin] = density[-margin:] = density[:, :margin] = density[:, -margin:] = 0
    total = density.cumsum(dtype=float)
    strata = np.arange(_POINTS) + np.random.default_rng(seed).random(_POINTS)
    return np.searchsorted(total, strata * total[-1] / _POINTS)


def _table(
    steps: Steps, edges: tuple[int, int], step_us: float, around: NDArray[np.intp], bell: Picture
) -> Picture:
    """(points, 2, shifts): blurred sums of the steps down and up between two shifted edges."""
    is_used = np.zeros(max(around.max(), steps.cells.max(initial=0)) + 1, bool)
    is_used[around] = True
    row_of = is_used.cumsum(dtype=np.int32) * is_used
    rises = np.zeros((row_of.max() + 1, 2 * _LANES), np.float32)
    _add_rises(steps.t, steps.cells, steps.weights, edges, step_us, row_of, rises)
    return _blurred(rises, row_of[around], bell).reshape(-1, 2, _LANES)[..., :SHIFTS].cumsum(axis=2)


@kernel
def _add_rises(
    t: Times,
    cells: NDArray[np.int32],
    weights: Picture,
    edges: tuple[int, int],
    step_us: float,
    row_of: NDArray[np.int32],
    rises: Picture,
) -> None:
    """A step enters the sum as the interval's end passes it, and leaves as its start does."""
    for i in range(len(t)):
        row = row_of[cells[i]]
        if row and weights[i]:
            for side in range(2):
                place = min(max((t[i] - edges[side]) / step_us + MIDDLE + 0.5, 0.0), SHIFTS)
                slot, weight = int(place), (2 * side - 1) * abs(weights[i])
                lane = slot + _LANES * (weights[i] > 0)
                rises[row, lane] += weight * (slot + 1 - place)
                rises[row, lane + 1] += weight * (place - slot)


@kernel
def _blurred(rises: Picture, around: NDArray[np.int32], bell: Picture) -> Picture:
    blurred = np.zeros((len(around), rises.shape[1]), np.float32)
    for i in range(len(around)):
        for j in range(len(bell)):
            total, near, share = blurred[i], rises[around[i, j]], bell[j]
            for lane in range(len(total)):
                total[lane] += share * near[lane]
    return blurred
