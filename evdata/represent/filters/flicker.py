"""A filter for lights that blink at a steady rate."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.samples import Times
from evdata.represent.cells import Cells, locate
from evdata.represent.checks import check_number
from evdata.represent.filters.base import FLAG_BITS, Filter, Keep, Stamps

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
        now, event, turn = (
            t[i] - origin,
            np.int64(stamps[cells[i], 0]),
            np.int64(stamps[cells[i], 1]),
        )
        cycles, since_turn = turn & _CYCLES, now - (turn >> FLAG_BITS)
        if (p[i] > event & 1) & (now - (event >> FLAG_BITS) <= longest):
            cycles = min(cycles + 1, _CYCLES) if shortest <= since_turn <= longest else 0
            stamps[cells[i], 1], since_turn = now << FLAG_BITS | cycles, 0
        stamps[cells[i], 0] = now << FLAG_BITS | p[i]
        keep[i] = (cycles < _CYCLES) | (since_turn > longest)
