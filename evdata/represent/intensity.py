"""Intensity from events alone, by the high-pass filter of Scheerlinck et al. (2018)."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from evdata.core.events import Events
from evdata.core.jit import kernel
from evdata.represent.base import Surface
from evdata.represent.cells import Cells, blocks, locate
from evdata.represent.checks import check_duration, check_number, check_order
from evdata.represent.time_surface import decays

_TAUS_IN_AN_ERA = 8
_NEGLIGIBLE = 1e-20


@dataclass
class _Sums:
    """Each pixel's signs, as they were worth at `era`. Time then decays all pixels alike."""

    values: NDArray[np.float32]
    era: int = 0
    latest: int | None = None


@dataclass(frozen=True)
class LeakyIntensity(Surface):
    """(h, w) float32 log intensity at the latest event.

    Each event adds or takes away `contrast`, and the sum leaks to 0 with time constant `tau_us`.
    """

    tau_us: float = 300_000
    contrast: float = 0.2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_duration("tau_us", self.tau_us)
        check_number("contrast", self.contrast, 0.001, 1000)

    def surface(self) -> NDArray[np.float32]:
        sums = self._sums
        elapsed = 0 if sums.latest is None else sums.latest - sums.era
        return sums.values * np.float32(self.contrast * math.exp(-elapsed / self.tau_us))

    @cached_property
    def _sums(self) -> _Sums:
        return _Sums(np.zeros(self._shape, np.float32))

    def _update(self, events: Events) -> None:
        sums, era_us = self._sums, round(_TAUS_IN_AN_ERA * self.tau_us)
        check_order(events.t, sums.latest)
        if sums.latest is None:
            sums.era = int(events.t[0])
        sums.latest = int(events.t[-1])
        # Eras lie on a fixed grid, so that the rounding is the same however the stream is cut.
        while len(events):
            if passed_us := (int(events.t[0]) - sums.era) // era_us * era_us:
                _leak(sums.values.reshape(-1), math.exp(-passed_us / self.tau_us))
                sums.era += passed_us
            stop = int(events.t.searchsorted(sums.era + era_us))
            for block in map(self._seen, blocks(events[:stop])):
                worth = decays(block.t, sums.era, self.tau_us)
                _add(sums.values.reshape(-1), locate(block), block.p, worth)
            events = events[stop:]


@kernel
def _add(
    sums: NDArray[np.float32], cells: Cells, p: NDArray[np.uint8], worth: NDArray[np.float32]
) -> None:
    for i in range(len(cells)):
        worth[i] = worth[i] if p[i] else -worth[i]
    for i in range(len(cells)):
        sums[cells[i]] += worth[i]


@kernel
def _leak(sums: NDArray[np.float32], share: float) -> None:
    for i in range(len(sums)):
        left = sums[i] * share
        sums[i] = left if abs(left) > _NEGLIGIBLE else 0
