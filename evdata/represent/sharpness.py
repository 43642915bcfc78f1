"""How sharp some windows of events come out when they are turned back by given angles."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from evdata.core.camera import Floats
from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.represent.steadying import KNOTS, Singles, shift

_TILES = 10


class Sharpness:
    """Counts the pairs of events of one polarity that land together, on a grid of `columns`."""

    def __init__(
        self,
        windows: Sequence[Events],
        starts: Sequence[int],
        duration_us: int,
        columns: int,
        most_events: int,
    ) -> None:
        random, (width, height) = np.random.default_rng(0), windows[0].size
        pieces = []
        for events, start in zip(windows, starts, strict=True):
            some = events[np.sort(random.permutation(len(events))[:most_events])]
            knots = np.rint((some.t - start) * (KNOTS - 1) / duration_us).clip(0, KNOTS - 1)
            # Left on the pixels' centres, events would look sharpest when they are not moved.
            x, y = random.random((2, len(some))) + np.stack([some.x, some.y])
            pieces.append(np.c_[x, y, some.p, knots].astype(np.float32))
        self._points, self._scale = pieces, min(columns / width, 1)
        self._grid = np.zeros(
            (2, int(height * self._scale) + 2, int(width * self._scale) + 2), "f4"
        )

    def __call__(self, flows: Singles, turns: Floats) -> Floats:
        """For each window, from its (KNOTS, 3) turns about the camera's axes."""
        pairs = zip(self._points, turns.astype(np.float32, order="C"), strict=True)
        return np.array([_pairs(*pair, flows, self._scale, self._grid) for pair in pairs]) + 1


@kernel
def _pairs(
    points: Singles, turns: Singles, flows: Singles, scale: float, grid: NDArray[np.float32]
) -> float:
    """Each event is spread over four cells, which makes the result smooth in the turns."""
    grid[:] = 0
    totals, tiles_per_cell = np.zeros((_TILES, _TILES)), _TILES / max(grid.shape)
    for i in range(len(points)):
        x, y, p = points[i, 0], points[i, 1], int(points[i, 2])
        dx, dy = shift(flows, x, y, turns, int(points[i, 3]))
        u, v = (x + dx) * scale, (y + dy) * scale
        if not (0 <= u < grid.shape[2] - 1 and 0 <= v < grid.shape[1] - 1):
            continue
        column, row = int(u), int(v)
        right, below = u - column, v - row
        tile = int(y * scale * tiles_per_cell), int(x * scale * tiles_per_cell)
        for down, height in enumerate((1 - below, below)):
            for across, width in enumerate((1 - right, right)):
                totals[tile] += grid[p, row + down, column + across] * height * width
                grid[p, row + down, column + across] += height * width
    # Roots let the whole scenery outvote one busy thing that moves on its own.
    return np.sqrt(totals).sum() ** 2
