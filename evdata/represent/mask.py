"""The binary event mask of the obstacle avoidance paper, its equation 1."""

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.represent.base import Accumulator
from evdata.represent.cells import Cells, locate


class EventMask(Accumulator):
    """(h, w) uint8: 1 where a pixel's brighter and darker events do not cancel."""

    def finish(self, state: NDArray[np.int16]) -> NDArray[np.uint8]:
        return (state != 0).view(np.uint8)

    def _blank(self, width: int, height: int) -> NDArray[np.int16]:
        # Overflow is harmless unless a sum is an exact multiple of 65,536.
        return np.zeros((height, width), np.int16)

    def _add(self, state: NDArray[np.int16], events: Events) -> None:
        _add_signs(state.reshape(-1), locate(events), events.p)


@kernel
def _add_signs(sums: NDArray[np.int16], cells: Cells, p: NDArray[np.uint8]) -> None:
    for i in range(len(cells)):
        sums[cells[i]] += 2 * p[i] - 1
