"""The voxel grid of Zhu et al. (2019), as E2VID and DSEC's baselines use it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.samples import Times
from evdata.represent.base import Timed
from evdata.represent.cells import Cells, locate
from evdata.represent.checks import check_whole
from evdata.represent.stacked import MAX_BINS


@dataclass(frozen=True)
class VoxelGrid(Timed):
    """(bins, h, w) float32. An event's sign is shared linearly between the two nearest bins.

    The first bin lies at the first event, and the last bin at the last.
    """

    bins: int = 5

    def __post_init__(self) -> None:
        check_whole("bins", self.bins, 1, MAX_BINS)

    def _blank(self, width: int, height: int) -> NDArray[np.float32]:
        return np.zeros((self.bins, height, width), np.float32)

    def _add(self, array: NDArray[np.float32], events: Events, first: int, last: int) -> None:
        span = max(last - first, 1)
        _share(array.reshape(self.bins, -1), locate(events), events.t, events.p, first, span)


@kernel
def _share(
    grid: NDArray[np.float32], cells: Cells, t: Times, p: NDArray[np.uint8], first: int, span: int
) -> None:
    """Bin by bin and plane by plane, so that each loop works within one plane's memory."""
    gaps, start = len(grid) - 1, 0
    while start < len(t):
        number = min((t[start] - first) * gaps // span, max(gaps - 1, 0))
        stop = len(t)
        if number + 1 < gaps:
            stop = start + 1
            while stop < len(t) and (t[stop] - first) * gaps < (number + 1) * span:
                stop += 1
        times, signs, places = t[start:stop], p[start:stop], cells[start:stop]
        weights = np.empty((2, stop - start), np.float32)
        for i in range(len(times)):
            sign, share = 2 * signs[i] - 1, (times[i] - first) * (gaps / span) - number
            weights[0, i], weights[1, i] = sign * (1 - share), sign * share
        for side in range(min(len(grid), 2)):
            plane, amounts = grid[number + side], weights[side]
            for i in range(len(places)):
                plane[places[i]] += amounts[i]
        start = stop
