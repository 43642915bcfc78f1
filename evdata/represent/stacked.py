"""The input of Recurrent Vision Transformers (Gehrig and Scaramuzza, 2023)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.samples import Times
from evdata.represent.base import Timed
from evdata.represent.cells import locate
from evdata.represent.checks import check_whole
from evdata.represent.vectors import AHEAD, prefetch

MAX_BINS = 1000


@dataclass(frozen=True)
class StackedHistogram(Timed):
    """(2 * bins, h, w) uint8 counts, polarity first, clipped at `cutoff`.

    The bins divide the time from the first event to the last.
    """

    bins: int = 10
    cutoff: int = 10

    def __post_init__(self) -> None:
        check_whole("bins", self.bins, 1, MAX_BINS)
        check_whole("cutoff", self.cutoff, 1, 255)

    def _blank(self, width: int, height: int) -> NDArray[np.uint8]:
        check_whole("bins times pixels", self.bins * width * height, 1, 2**31)
        return np.zeros((2 * self.bins, height, width), np.uint8)

    def _add(self, array: NDArray[np.uint8], events: Events, first: int, last: int) -> None:
        cells = locate(events, array.size // 2)
        _add_bins(cells, events.t, first, last, self.bins, array[0].size)
        _count(array.reshape(-1), cells, self.cutoff)


@kernel
def _add_bins(
    cells: NDArray[np.uint32], t: Times, first: int, last: int, bins: int, pixels: int
) -> None:
    """In float32 and in RVT's order of operations, which decide the events at a bin's edge."""
    span = np.float32(max(last - first, 1))
    for i in range(len(cells)):
        number = np.int32(np.float32(t[i] - first) / span * np.float32(bins))
        cells[i] += min(number, np.int32(bins - 1)) * pixels


@kernel
def _count(counts: NDArray[np.uint8], cells: NDArray[np.uint32], cutoff: int) -> None:
    """Unlike a histogram, this is too large for the cache, and its limit is often reached."""
    for i in range(len(cells)):
        prefetch(counts, cells[min(i + AHEAD, len(cells) - 1)])
        counts[cells[i]] += counts[cells[i]] < cutoff
