"""A filter for lights that blink at a steady rate."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.samples import Times
from evdata.represent.cells import Cells, locate
from evdata.represent.checks import check_number
from evdata.represent.filters.base import FLAG_BITS, Filter, Stamps
from evdata.represent.selection import Keep
from evdata.represent.vectors import AHEAD, prefetch

_CYCLES = 3
_MAX_HZ = 100_000


@dataclass(frozen=True)
class Flicker(Filter):
    """Drops a pixel's events once three of its cycles in a row lie in a band, until one does not.

    A cycle runs from one turn from darker to brighter to the next. The default band holds the
    100 and 120 Hz of mains lighting.
    """

    low_hz: float = 85
    high_hz: float = 140

    def __post_init__(self) -> None:
        check_number("low_hz", self.low_hz, 1, _MAX_HZ)
        check_number("high_hz", self.high_hz, self.low_hz, _MAX_HZ)

    @property
    def memory_us(self) -> float:
        return (_CYCLES + 2) * 1e6 / self.low_hz

    def _blank(self, width: int, height: int) -> Stamps:
        return np.zeros((height * width, 2), np.uint32)

    def _judge(self, stamps: Stamps, events: Events, origin: int, keep: Keep) -> None:
        shortest, longest = round(1e6 / self.high_hz), round(1e6 / self.low_hz)
        _follow(stamps, locate(events), events.t, events.p, origin, shortest, longest, keep)


@kernel
def _follow(
    stamps: Stamps,
    cells: Cells,
    t: Times,
    p: NDArray[np.uint8],
    origin: int,
    shortest: int,
    longest: int,
    keep: Keep,
) -> None:
    """A pixel has two stamps: its last event with the polarity, its last turn with the cycles."""
    for i in range(len(t)):
        prefetch(stamps, 2 * cells[min(i + AHEAD, len(t) - 1)])
        now, cell = t[i] - origin, cells[i]
        event, turn = np.int64(stamps[cell, 0]), np.int64(stamps[cell, 1])
        cycles, since_turn = turn & _CYCLES, now - (turn >> FLAG_BITS)
        # Arithmetic in place of branches, which the processor could not predict.
        turns = (p[i] > event & 1) & (now - (event >> FLAG_BITS) <= longest)
        in_band = (shortest <= since_turn) & (since_turn <= longest)
        turn ^= (
            turn ^ (now << FLAG_BITS | (cycles + (cycles < _CYCLES)) & -np.int64(in_band))
        ) & -np.int64(turns)
        stamps[cell, 0], stamps[cell, 1] = now << FLAG_BITS | p[i], turn
        keep[i] = (turn & _CYCLES < _CYCLES) | (now - (turn >> FLAG_BITS) > longest)
