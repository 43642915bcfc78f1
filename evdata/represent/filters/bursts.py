"""Filters that judge an event by its own pixel's previous ones."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.core.samples import Times
from evdata.represent.cells import Cells, locate
from evdata.represent.filters.base import FLAG_BITS, Filter, Stamps, check_interval
from evdata.represent.selection import Keep
from evdata.represent.vectors import AHEAD, prefetch

_FIRST, _SECOND, _LATER = 1, 2, 4
"""An event's place in its burst, as bits of a set."""


@dataclass(frozen=True)
class Refractory(Filter):
    """Drops events up to `period_us` after their pixel's last kept one.

    With `restart`, dropped events start the period again too, as in tonic.
    """

    period_us: float = 1000
    restart: bool = False

    def __post_init__(self) -> None:
        check_interval("period_us", self.period_us)

    @property
    def memory_us(self) -> float:
        return self.period_us

    def _judge(self, stamps: Stamps, events: Events, origin: int, keep: Keep) -> None:
        period, restart = int(self.period_us), bool(self.restart)
        _rest(stamps.reshape(-1), locate(events), events.t, origin, period, restart, keep)


@dataclass(frozen=True)
class _Bursts(Filter):
    """A burst is a pixel's run of one polarity, with at most `threshold_us` between events."""

    threshold_us: float = 10_000

    def __post_init__(self) -> None:
        check_interval("threshold_us", self.threshold_us)

    @property
    def memory_us(self) -> float:
        return 2 * self.threshold_us

    @property
    def _places(self) -> int:
        return _FIRST

    def _judge(self, stamps: Stamps, events: Events, origin: int, keep: Keep) -> None:
        flat, threshold = stamps.reshape(-1), int(self.threshold_us)
        _place(flat, locate(events), events.t, events.p, origin, threshold, self._places, keep)


class Trail(_Bursts):
    """Keeps the first event of each burst."""


@dataclass(frozen=True)
class Stc(_Bursts):
    """Spatio-temporal contrast: keeps the second event of each burst, so lone events go.

    Without `cut_trail`, the later ones stay too.
    """

    cut_trail: bool = True

    @property
    def _places(self) -> int:
        return _SECOND if self.cut_trail else _SECOND | _LATER


@kernel
def _rest(
    stamps: Stamps, cells: Cells, t: Times, origin: int, period: int, restart: bool, keep: Keep
) -> None:
    for i in range(len(t)):
        prefetch(stamps, cells[min(i + AHEAD, len(t) - 1)])
        now, before = (t[i] - origin) << FLAG_BITS, np.int64(stamps[cells[i]])
        is_kept = now - before > period << FLAG_BITS
        stamps[cells[i]] = now if restart else before + (now - before) * is_kept
        keep[i] = is_kept


@kernel
def _place(
    stamps: Stamps,
    cells: Cells,
    t: Times,
    p: NDArray[np.uint8],
    origin: int,
    threshold: int,
    places: int,
    keep: Keep,
) -> None:
    """A stamp's flags are whether its event continued a burst, and its polarity."""
    for i in range(len(t)):
        prefetch(stamps, cells[min(i + AHEAD, len(t) - 1)])
        now, before = t[i] - origin, np.int64(stamps[cells[i]])
        continues = np.int64((now - (before >> FLAG_BITS) <= threshold) & (before & 1 == p[i]))
        stamps[cells[i]] = now << FLAG_BITS | continues << 1 | p[i]
        keep[i] = places >> continues + (continues & before >> 1) & 1
