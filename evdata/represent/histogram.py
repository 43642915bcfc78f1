"""The drone paper's event frame."""

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.represent.base import Accumulator
from evdata.represent.cells import find_cells
from evdata.represent.checks import off_sensor

STRIDE_EVENTS = 2048
"""Few enough for their cells to stay in the fastest cache."""


class Histogram(Accumulator):
    """Event counts as (2, h, w) uint8, indexed by polarity and saturating at 255."""

    def _blank(self, width: int, height: int) -> NDArray[np.uint8]:
        return np.zeros((2, height, width), np.uint8)

    def _add(self, state: NDArray[np.uint8], events: Events) -> None:
        x, y, p = events.x, events.y, events.p
        if not (len(x) == len(y) == len(p) and count_events(state, x, y, p)):
            raise off_sensor()


@kernel
def count_events(
    counts: NDArray[np.uint8], x: NDArray[np.uint16], y: NDArray[np.uint16], p: NDArray[np.uint8]
) -> bool:
    """Return whether they all fit."""
    (_, height, width), flat = counts.shape, counts.reshape(-1)
    buffer = np.empty(STRIDE_EVENTS, np.uint32)
    for start in range(0, len(x), STRIDE_EVENTS):
        cells = buffer[: len(x) - start]
        if not find_cells(x[start:], y[start:], p[start:], width, height, width * height, cells):
            return False
        for i in range(len(cells)):
            # A branch that is nearly always taken is faster here than arithmetic.
            if flat[cells[i]] < 255:
                flat[cells[i]] += 1
    return True
