"""The drone paper's event frame."""

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.represent.base import Accumulator
from evdata.represent.cells import Cells, locate


class Histogram(Accumulator):
    """Event counts as (2, h, w) uint8, indexed by polarity and saturating at 255."""

    def _blank(self, width: int, height: int) -> NDArray[np.uint8]:
        return np.zeros((2, height, width), np.uint8)

    def _add(self, state: NDArray[np.uint8], events: Events) -> None:
        count(state, locate(events, state.size // 2), 255)


@kernel
def count(counts: NDArray[np.uint8], cells: Cells, limit: int) -> None:
    flat = counts.reshape(-1)
    for i in range(len(cells)):
        # A branch that is nearly always taken is faster here than arithmetic.
        if flat[cells[i]] < limit:
            flat[cells[i]] += 1
